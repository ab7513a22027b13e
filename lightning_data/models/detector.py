"""A detector of objects, with or without their masks or keypoints."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from lightning_data.datamodules.base import DataModule
from lightning_data.errors import check_choice, check_count, warn
from lightning_data.models.detection_networks import architectures, build_network
from lightning_data.models.sets import data_at, data_of_stage, log_at, training_parts
from lightning_data.targets.objects import id_number
from lightning_data.tasks.detection.batcher import objects_of
from lightning_data.tasks.detection.coco_records import IouType, Record, evaluate
from lightning_data.tasks.detection.layouts.base import Sample
from lightning_data.tasks.detection.task import Detection
from lightning_data.transforms import CopyPaste
from lightning_data.transforms.foreign import members

_FAMILIES = {"masks": "maskrcnn", "keypoints": "keypointrcnn"}  # by the option that serves what they learn
_COCO_KEYPOINTS = 17


class Detector(LightningModule):
    """One of torchvision's detectors. It trains with AdamW, and reports COCO's mean average precision.

    It takes batches in any ``target_format``, from the DataModule that the Trainer is given. Only for
    ``"torchvision"`` does the network resize and normalise images by itself.

    Args:
        num_classes: The DataModule's `num_classes`. The command line takes it from the data.
        architecture: The name of a Faster R-CNN, RetinaNet or FCOS in ``torchvision.models.detection``. For data with
            ``masks=True`` that of a Mask R-CNN, and for ``keypoints=True`` that of a Keypoint R-CNN.
            Each R-CNN also comes small enough for a CPU, as in ``"maskrcnn_resnet18_small"``.
        pretrained_backbone: Start from ImageNet weights, which torchvision downloads.
        min_size: The network resizes the short side to this. By default the architecture's own.
        max_size: Its cap on the long side, likewise.
        learning_rate: AdamW's.
        weight_decay: AdamW's.
        num_keypoints: For a Keypoint R-CNN, the points of each object. By default COCO's 17.
    """

    def __init__(
        self,
        num_classes: int,
        architecture: str = "fasterrcnn_mobilenet_v3_large_320_fpn",
        pretrained_backbone: bool = False,
        min_size: int | None = None,
        max_size: int | None = None,
        learning_rate: float = 1e-4,
        weight_decay: float = 1e-4,
        num_keypoints: int | None = None,
    ) -> None:
        super().__init__()
        check_count("num_classes", num_classes)
        check_choice("architecture", architecture, architectures())
        self.save_hyperparameters()
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self._architecture = architecture
        self._parts = [part for part, family in _FAMILIES.items() if architecture.startswith(family)]
        if num_keypoints is not None:
            check_count("num_keypoints", num_keypoints)
            if "keypoints" not in self._parts:
                raise ValueError(f'num_keypoints is for a Keypoint R-CNN, not for "{architecture}". Leave it out.')
        elif "keypoints" in self._parts:
            num_keypoints = _COCO_KEYPOINTS
        self._num_keypoints = num_keypoints
        options = {"min_size": min_size, "max_size": max_size, "num_keypoints": num_keypoints}
        given = {name: value for name, value in options.items() if value is not None}
        self._given_sizes = [name for name in ("min_size", "max_size") if name in given]
        # The network has a background of its own, as not every format has one.
        self.network = build_network(architecture, num_classes + 1, pretrained_backbone, **given)
        self._records: dict[int, dict[int, list[Record]]] = {}  # by dataloader_idx, and by the image's id in a batch

    def setup(self, stage: str) -> None:
        """Refuse data that does not fit the network. Leave resizing and normalising to a format that does them."""
        sets = [_with_boxes(data) for data in data_of_stage(self, stage)] or [_with_boxes(None)]
        if stage != "predict":
            for data in sets:
                self._check_data(data)
        are_prepared = {data._shared_options.target_format != "torchvision" for data in sets}
        if len(are_prepared) > 1:
            raise ValueError('Give target_format="torchvision" to all data sets or to none: the others resize images.')
        if are_prepared.pop():
            self.network.transform.normalize, self.network.transform.resize = _same_image, _same_sample
            for name in self._given_sizes:
                warn(f'{name} has no effect: only with target_format="torchvision" does the network resize images.')

    def training_step(self, batch: Any) -> Tensor:
        """The sum of the network's losses. Crowds are left out."""
        samples = [sample for data, part in training_parts(self, batch) for sample in _with_boxes(data).samples(part)]
        losses = self.network(_pixels(samples), [self._target(sample) for sample in samples])
        loss = torch.stack([*losses.values()]).sum()
        self.log("train_loss", loss, prog_bar=True, batch_size=len(samples))
        return loss

    def validation_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> None:
        """Gather what ``val_map`` and its kin need."""
        self._evaluate(batch, dataloader_idx)

    def test_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> None:
        """Gather what ``test_map`` and its kin need."""
        self._evaluate(batch, dataloader_idx)

    def on_validation_epoch_end(self) -> None:
        """Log ``val_map``, ``val_map_50``, ``val_map_75``, and ``val_map_small``, ``_medium`` and ``_large``.

        These are for boxes. ``val_mask_map`` or ``val_keypoint_map`` and their kin are logged too, if there are any.
        """
        self._report("val")

    def on_test_epoch_end(self) -> None:
        """Log the same for the test split."""
        self._report("test")

    def predict_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> list[dict[str, Any]]:
        """COCO result records, with masks or keypoints if the network predicts them."""
        data = self._data_at(dataloader_idx)
        return self._detect(data.samples(batch), data)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """AdamW, at a constant rate."""
        return torch.optim.AdamW(self.parameters(), self.learning_rate, weight_decay=self.weight_decay)

    def _data_at(self, dataloader_idx: int) -> DataModule:
        return _with_boxes(data_at(self, dataloader_idx))

    def _check_data(self, data: DataModule) -> None:
        task = data._scorer.task
        pastes = any(isinstance(member, CopyPaste) for op in task.ops(True) for member in members(op))
        for part, family in _FAMILIES.items():
            served = getattr(task, part)
            if part == "masks" and served and pastes:  # which needs them, whatever the network learns
                continue
            if part in self._parts and not served:
                raise ValueError(f'"{self._architecture}" learns {part}. Give the DataModule {part}=True.')
            if served and part not in self._parts:
                raise ValueError(
                    f'The data has {part}=True, but "{self._architecture}" does not learn {part}. Leave that out, or '
                    f'use architecture="{family}_resnet50_fpn".'
                )
        if self._num_keypoints is None:
            return
        for source in data._corpus.sources.values():
            keypoints = objects_of(source).keypoints
            if keypoints is not None and len(keypoints) and len(keypoints.names) != self._num_keypoints:
                raise ValueError(
                    f"The data has {len(keypoints.names)} keypoints for each object, but the network predicts "
                    f"{self._num_keypoints}. Give the Detector num_keypoints={len(keypoints.names)}."
                )

    def _target(self, sample: Sample) -> dict[str, Tensor]:
        single = ~sample.crowd
        target = {
            "boxes": torch.tensor(sample.xyxy[single], dtype=torch.float32, device=self.device),
            "labels": torch.tensor(sample.labels[single] + 1, device=self.device),
        }
        if sample.masks is not None and "masks" in self._parts:
            target["masks"] = torch.tensor(sample.masks[single], dtype=torch.uint8, device=self.device)
        if sample.keypoints is not None:
            target["keypoints"] = torch.tensor(sample.keypoints[single], dtype=torch.float32, device=self.device)
        return target

    def _detect(self, samples: Sequence[Sample], data: DataModule) -> list[Record]:
        found = []
        for outputs in self.network(_pixels(samples)):
            is_object = outputs["labels"] > 0  # RetinaNet and FCOS predict the background like any class
            if not is_object.all():
                outputs = {name: column[is_object] for name, column in outputs.items()}
            found.append(outputs | {"labels": outputs["labels"] - 1})
        names = "boxes", "scores", "labels", *self._parts
        columns: dict[str, Any] = {name: [one[name] for one in found] for name in names}
        return data.to_coco([sample.image_id for sample in samples], **columns, box_format="xyxy_transformed")

    def _evaluate(self, batch: Any, dataloader_idx: int = 0) -> None:
        data = self._data_at(dataloader_idx)
        samples = data.samples(batch)
        by_image = self._records.setdefault(dataloader_idx, {})
        by_image.update({sample.image_id: [] for sample in samples})
        for record in self._detect(samples, data):
            by_image[id_number(record["image_id"])].append(record)

    def _report(self, stage: str) -> None:
        gathered, self._records = self._records, {}
        for dataloader_idx, own in gathered.items():
            self._report_set(stage, dataloader_idx, own)

    def _report_set(self, stage: str, dataloader_idx: int, own: dict[int, list[Record]]) -> None:
        ranks: list[Any] = [own] * self.trainer.world_size
        if len(ranks) > 1:
            torch.distributed.all_gather_object(ranks, own)
        by_image = {image_id: records for rank in ranks for image_id, records in rank.items()}
        truth = self._data_at(dataloader_idx)._scorer.coco_ground_truth_of(list(by_image))
        records = list(chain(*by_image.values()))
        prefixes: dict[IouType, str] = {"bbox": stage}
        if "masks" in self._parts:
            prefixes["segm"] = f"{stage}_mask"
        if "keypoints" in self._parts:
            prefixes["keypoints"] = f"{stage}_keypoint"
        for iou_type, prefix in prefixes.items():
            for name, value in evaluate(truth, records, iou_type).means().items():
                log_at(self, {f"{prefix}_{name}": value}, dataloader_idx, prog_bar=name == "map", sync_dist=True)


def _with_boxes(data: DataModule | None) -> DataModule:
    if data is None or not isinstance(data._batch_task.leading, Detection):
        raise ValueError("Detector needs a DataModule with boxes, as in trainer.fit(model, CocoDataModule(...)).")
    return data


def _pixels(samples: Sequence[Sample]) -> list[Tensor]:
    """The images as floats. Bytes are divided by 255, as Ultralytics' trainer does it."""
    return [sample.pixels / 255 if sample.pixels.dtype == torch.uint8 else sample.pixels for sample in samples]


def _same_image(image: Tensor) -> Tensor:
    return image


def _same_sample(image: Tensor, target: Any = None) -> tuple[Tensor, Any]:
    return image, target
