"""A model's outputs for one step, checked, and joined over the ranks in the order of the split."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.distributed as dist
from lightning.pytorch import Trainer

from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.combined.datamodule import CombinedDataModule
from lightning_data.errors import listed
from lightning_data.loading.loader import Loader
from lightning_data.results.learnt import Learnt
from lightning_data.sampling.schedule import Position, Step
from lightning_data.tasks.detection.batcher import objects_of
from lightning_data.tasks.segmentation.predictions import logits_of, original_labels
from lightning_data.tasks.segmentation.task import Segmentation
from lightning_data.trainer.joining import running_split
from lightning_data.trainer.ranks import has_peers

_RECORD_KEYS = ("image_id", "category_id", "bbox", "score")
_SUM_TOLERANCE = 0.02  # probabilities may have been rounded to bfloat16
_DIVERGED = "NaN or infinity, as a model does whose training has diverged"
_EXPECTED = {
    "multiclass": "a tensor with a probability for each of the {count} classes in each row, as logits.softmax(1) is",
    "multilabel": "a tensor with a probability for each of the {count} classes in each row, as logits.sigmoid() is",
    "regression": "a tensor with the predicted values of each row",
    "detection": "a list of COCO records for the batch's images, as the DataModule's to_coco() gives",
    "segmentation": "an N x {count} x h x w tensor of logits or probabilities, with a plane for each class",
}


class Outputs(NamedTuple):
    """What a model has predicted for N rows.

    Attributes:
        places: (N,) of the rows in their split, ascending.
        values: (N, classes) probabilities, or (N, k) values; in detection, (N,) lists of COCO records; in
            segmentation, (N,) arrays of labels, each at its image's original size.
    """

    places: np.ndarray
    values: np.ndarray


class _UnfitError(Exception):
    """Says what a model has returned in place of predictions."""


class Collector:
    """Finds the rows of each batch that a Trainer evaluates, and joins what all ranks predict for them.

    Args:
        trainer: The Trainer that is about to evaluate or predict.
        loader: The Trainer's loaders for that.
        user: What messages call the callback.
        fitted: What the model has learnt in an earlier fit. The DataModule's own fit or checkpoint comes first.
    """

    def __init__(self, trainer: Trainer, loader: Any, user: str, fitted: Learnt | None = None) -> None:
        data = getattr(trainer, "datamodule", None)
        if isinstance(data, CombinedDataModule):
            data, loader = _only_set(data, running_split(trainer) or "predict", loader, user)
        if not (isinstance(data, DataModule) and isinstance(loader, Loader) and loader.sampler.schedule.seed is None):
            raise ValueError(
                f"{user} needs a DataModule of lightning_data with its own single loader. Pass the Trainer "
                "datamodule=, not dataloaders=."
            )
        self.data = data
        self.learnt = Learnt.of_run(data._run) or fitted or Learnt.of(data)
        self.source, self.rows = loader.dataset.batcher.source, loader.dataset.rows
        self._trainer, self._loader, self._user = trainer, loader, user
        self._skipped = dict(self.source.row_targets.unusable_rows())

    @property
    def skipped(self) -> Mapping[int, str]:
        """Why each source row that is known to be unreadable is so."""
        return self._skipped | self._loader.config.failures.reasons

    def joined(self, returned: Any, step: int) -> Outputs:
        """All ranks' outputs for a step, each row once. All ranks call it, and all raise if one is at fault.

        The schedule gives every rank equally many steps, and each step a stretch of the split.
        """
        sampler, failures = self._loader.sampler, self._loader.config.failures.reasons
        places = sampler.schedule.step(Position(0, step), sampler.rank).indices
        lost = {row: failures[row] for row in self.rows[places].tolist() if row in failures}
        places = places[~np.isin(self.rows[places], list(lost))]
        try:
            own: Outputs | ValueError = Outputs(places, self._checked(returned, places))
        except _UnfitError as error:
            expected = _EXPECTED[self.learnt.kind].format(count=len(self.learnt.names))
            own = ValueError(f"{self._user} needs predict_step to return {expected}. It returned {error}.")
        except ValueError as error:
            own = error

        shares = [(own, lost)] * self._trainer.world_size
        if has_peers(self._trainer):
            dist.all_gather_object(shares, (own, lost))
        parts = []
        for part, lost in shares:
            if isinstance(part, ValueError):
                raise part
            parts.append(part)
            self._skipped.update(lost)
        # With fewer rows than ranks, every rank has predicted all of them.
        places, firsts = np.unique(np.concatenate([part.places for part in parts]), return_index=True)
        return Outputs(places, np.concatenate([part.values for part in parts])[firsts])

    def _checked(self, returned: Any, places: np.ndarray) -> np.ndarray:
        if self.learnt.kind == "detection":
            return self._records_by_image(returned, places)
        if self.learnt.kind == "segmentation":
            return self._masks_by_image(logits_of(returned), places)
        if not isinstance(returned, torch.Tensor | np.ndarray):
            raise _UnfitError(f"a value of the type {type(returned).__name__}")
        tensor = torch.as_tensor(returned).detach().cpu()
        values = tensor.to(torch.promote_types(tensor.dtype, torch.float32)).numpy()
        shape = f"the shape {values.shape} for {len(places)} rows"
        if values.shape[:1] != places.shape:
            raise _UnfitError(shape)
        values = values.reshape(len(places), -1)
        if self.learnt.kind == "multiclass" and not self.learnt.names:  # shards whose classes were never counted
            numbers = [str(label) for label in range(values.shape[1])]
            self.learnt = replace(self.learnt, names=numbers)
        if self.learnt.names and values.shape[1] != len(self.learnt.names):
            raise _UnfitError(shape)
        if not np.isfinite(values).all():
            raise _UnfitError(_DIVERGED)
        if self.learnt.kind != "regression" and (values.min() < 0 or values.max() > 1):
            raise _UnfitError(f"numbers from {values.min():.3g} to {values.max():.3g}, which look like logits")
        if self.learnt.kind == "multiclass" and np.abs(values.sum(1) - 1).max() > _SUM_TOLERANCE:
            raise _UnfitError('rows that do not add up to 1. If a row can have several classes, use task="multilabel"')
        return values

    def _masks_by_image(self, returned: Any, places: np.ndarray) -> np.ndarray:
        batcher: Any = self._loader.dataset.batcher
        count = len(self.learnt.names)
        if not isinstance(self.data._batch_task.leading, Segmentation):
            raise ValueError("The model predicts masks, but this data is not for segmentation. Predict on NewImages.")
        if not isinstance(returned, torch.Tensor | np.ndarray):
            raise _UnfitError(f"a value of the type {type(returned).__name__}")
        scores = torch.as_tensor(returned).detach()
        if not scores.is_floating_point():
            raise _UnfitError("whole numbers. Leave out the argmax, which is taken at each image's original size")
        if scores.ndim != 4 or scores.shape[:2] != (len(places), count):
            shape = f"the shape {tuple(scores.shape)} for {len(places)} images"
            if count == 2 and scores.shape[1:2] == (1,):
                shape += ". For one logit z, return torch.cat([-z, z], 1)"
            raise _UnfitError(shape)
        if not torch.stack(scores.aminmax()).isfinite().all():
            raise _UnfitError(_DIVERGED)
        placement = batcher.placement(self.rows[places], Step.of(places))
        kind = torch.uint8 if count <= 256 else torch.int32
        masks = (labels.to(kind).numpy(force=True) for labels in original_labels(scores, placement))
        return np.fromiter(masks, object, len(places))

    def _records_by_image(self, returned: Any, places: np.ndarray) -> np.ndarray:
        if not isinstance(returned, list | tuple):
            raise _UnfitError(f"a value of the type {type(returned).__name__}")
        objects = objects_of(self.source)
        by_id: dict[Any, list[Any]] = {objects.own_id(row): [] for row in self.rows[places].tolist()}
        for record in returned:
            if not isinstance(record, Mapping) or any(key not in record for key in _RECORD_KEYS):
                raise _UnfitError(f"items that lack some of the keys {', '.join(_RECORD_KEYS)}")
            plain = {key: value.tolist() if hasattr(value, "tolist") else value for key, value in record.items()}
            rle = plain.get("segmentation")
            if isinstance(rle, Mapping) and isinstance(rle.get("counts"), bytes):  # as pycocotools encodes it
                plain["segmentation"] = {**rle, "counts": rle["counts"].decode()}
            if plain["image_id"] not in by_id:
                raise _UnfitError(f"the image_id {plain['image_id']!r}, which is not in the batch")
            if plain["category_id"] not in objects.category_ids:
                raise _UnfitError(f"the category_id {plain['category_id']!r}, which the data does not have")
            by_id[plain["image_id"]].append(plain)
        return np.fromiter(by_id.values(), object, len(places))


def _only_set(data: CombinedDataModule, split: str, loaders: Any, user: str) -> tuple[DataModule, Any]:
    """The one member that a split has, and its loader."""
    members = data.members(split)
    if len(members) > 1:
        raise ValueError(
            f"{user} covers one data set, but there are {len(members)}: {listed(list(members))}. Pass the Trainer "
            f'one at a time, as in data.members("{split}")[name].'
        )
    ((name, member),) = members.items()
    if isinstance(loaders, Mapping):
        return member, loaders[name]
    return member, loaders
