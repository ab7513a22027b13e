"""The members of a detection DataModule that lead from a model's predictions to a score."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_data.datamodules.detection import Detection, annotations_of
from lightning_data.datamodules.partition import Split
from lightning_data.errors import check_choice, warn
from lightning_data.sampling.schedule import Step
from lightning_data.targets.objects import BOX_FORMATS, Objects, id_number
from lightning_data.tasks.detection.layouts.base import Sample, as_array
from lightning_data.tasks.detection.layouts.padded import NO_IMAGE
from lightning_data.tasks.detection.predictions import Frame, checked_xyxy

_TRANSFORMED = "xyxy_transformed"
_SPLIT_OF_STAGE = {"train": "train", "sanity_check": "val", "validate": "val", "test": "test", "predict": "predict"}


class _Image(NamedTuple):
    """An image of a batch: its place there, its place in its split, and its row in the annotations."""

    slot: int
    place: int
    row: int
    annotations: Objects

    @property
    def name(self) -> str:
        return f"image {self.annotations.own_id(self.row)!r}"


class Scoring(Detection):
    """`Detection`, and the way back from its evaluation batches to the original pixels and ids."""

    def samples(self, batch: Any) -> list[Sample]:
        """A batch of any format, image by image: unpadded pixels, xyxy boxes in them, labels, crowd flags and id."""
        return self._format.samples(batch)

    def to_coco(
        self,
        image_ids: Any,
        boxes: Any,
        scores: Any,
        labels: Any,
        *,
        box_format: str | None = None,
        split: str | None = None,
    ) -> list[dict[str, Any]]:
        """COCO result records, in the original pixels and ids, for the predictions on one evaluation batch.

        Labels that belong to no class (the background, padding, unused ids) and rows that only fill up a
        ``"padded"`` batch give no record.

        Args:
            image_ids: The batch's N image ids.
            boxes: (N, M, 4), or an (M, 4) for each image.
            scores: (N, M), or an (M,) for each image.
            labels: Likewise, numbered as the batch's are.
            box_format: By default that of the batch, in its transformed images. Else ``"xyxy"``, ``"xywh"`` or
                ``"cxcywh"`` in the original pixels, or one of these with ``"_normalized"`` for shares of their size;
                or ``"xyxy_transformed"``, in the pixels of the transformed images.
            split: Where the images are, if splits share ids. By default the one that the running Trainer is on,
                else the first of val, test, predict and train that has them.
        """
        images = self._find(image_ids, split, boxes=boxes, scores=scores, labels=labels)
        places = {label: place for place, label in enumerate(self._labels.tolist())}
        records = []
        for image, xyxy in zip(images, self._original_boxes(images, boxes, box_format), strict=True):
            own_scores, own_labels = as_array(scores[image.slot]), as_array(labels[image.slot])
            if not own_scores.shape == own_labels.shape == (len(xyxy),):
                raise ValueError(
                    f"{image.name} has {len(xyxy)} boxes, but scores of shape {own_scores.shape} and labels of shape "
                    f"{own_labels.shape}. Give one score and one label for each box."
                )
            known = (own_labels >= 0) & (own_labels <= max(places, default=0)) & (own_labels % 1 == 0)
            if not known.all():
                raise ValueError(
                    f"{image.name} has the label {own_labels[known.argmin()]:g}, but labels run from 0 to "
                    f'{max(places, default=0)}. A model trained on the data\'s own ids needs category_ids="original".'
                )
            image_id, category_ids = image.annotations.own_id(image.row), image.annotations.category_ids
            xywh = np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]])
            records += [
                {"image_id": image_id, "category_id": category_ids[places[label]], "bbox": box, "score": score}
                for box, score, label in zip(xywh.tolist(), own_scores.tolist(), own_labels.tolist(), strict=True)
                if label in places
            ]
        return records

    def original_boxes(
        self, image_ids: Any, boxes: Any, *, box_format: str | None = None, split: str | None = None
    ) -> list[Tensor]:
        """Each image's boxes as (M, 4) xyxy in its original pixels, on the CPU. The arguments are `to_coco`'s."""
        images = self._find(image_ids, split, boxes=boxes)
        return [torch.from_numpy(xyxy).float() for xyxy in self._original_boxes(images, boxes, box_format)]

    def ground_truth(self, image_ids: Any, *, split: str | None = None) -> list[dict[str, Tensor]]:
        """The targets for torchmetrics' ``MeanAveragePrecision``, on the CPU. The arguments are `to_coco`'s.

        Returns:
            For each image, ``boxes`` (xyxy) and ``area`` in its original pixels, ``labels`` numbered as a batch's
            are, and ``iscrowd``.
        """
        targets = []
        for _, _, row, known in self._find(image_ids, split):
            own = slice(*known.offsets[row : row + 2])
            targets.append(
                {
                    "boxes": torch.tensor(known.xyxy[own], dtype=torch.float32),
                    "labels": torch.tensor(self._labels[known.labels[own]]),
                    "area": torch.tensor(known.area[own], dtype=torch.float32),
                    "iscrowd": torch.tensor(known.crowd[own], dtype=torch.int64),
                }
            )
        return targets

    def _original_boxes(self, images: Sequence[_Image], boxes: Any, box_format: str | None) -> Iterator[np.ndarray]:
        if box_format is not None:
            check_choice("box_format", box_format, [*BOX_FORMATS, _TRANSFORMED])
        stack, in_frame = self._stack(False), "xyxy" if box_format == _TRANSFORMED else self._format.box_format
        for image in images:
            own, size = as_array(boxes[image.slot]), image.annotations.sizes[image.row]
            if own.size and own.shape[1:] != (4,):
                raise ValueError(f"The boxes of {image.name} have the shape {own.shape}. Give each image an (M, 4).")
            own = own.reshape(-1, 4)
            if box_format in BOX_FORMATS:
                yield checked_xyxy(own, box_format, size, image.name)
                continue
            shape = (int(size[0]), int(size[1]), self._decode_options.channels)
            frame = Frame.after(stack, shape, Step.of(np.array([image.place])))
            yield frame.original(checked_xyxy(own, in_frame, frame.size, image.name))

    def _find(self, image_ids: Any, split: str | None, **others: Any) -> list[_Image]:
        """The images of a batch that are not filler. Each of `others` must have an item for each id."""
        ids = [own.item() if hasattr(own, "item") else own for own in image_ids]
        for name, values in others.items():
            if len(values) != len(ids):
                raise ValueError(f"There are {len(ids)} image ids, but {name} for {len(values)} images.")
        slots = [slot for slot, own in enumerate(ids) if own != NO_IMAGE]
        numbers = np.array([id_number(ids[slot]) for slot in slots], np.int64)
        names = [name for name in ("val", "test", "predict", "train") if name in self._splits]
        found = {name: _places(self._split(name), numbers) for name in (names if split is None else [split])}
        if not (holders := [name for name, places in found.items() if len(places) == len(slots)]):
            raise ValueError(f"{'No split has' if split is None else f'The {split} split lacks'} the image ids {ids}.")
        name = self._likeliest(holders) if slots else holders[0]
        rows, annotations = self._split(name).rows, annotations_of(self._split(name).source)
        return [_Image(slot, at, int(rows[at]), annotations) for slot, at in zip(slots, found[name], strict=True)]

    def _likeliest(self, holders: list[str]) -> str:
        """Of the splits that have some ids, the one that they came from. Roboflow numbers each split from 0."""
        trainer = getattr(self, "trainer", None)
        if trainer is not None and (running := _SPLIT_OF_STAGE.get(trainer.state.stage, "")) in holders:
            return running
        first = holders[0]
        if rivals := [name for name in holders if self._split(name).source is not self._split(first).source]:
            warn(f"The {first} and {rivals[0]} splits both have these image ids. Taking {first}'s; pass split= to say.")
        return first


def _places(split: Split, numbers: np.ndarray) -> list[int]:
    """The place in a split of each of these image ids that it has."""
    own = annotations_of(split.source).image_ids[split.rows]
    hits = np.flatnonzero(np.isin(own, numbers))
    places = dict(zip(own[hits].tolist(), hits.tolist(), strict=True))
    return [places[number] for number in numbers.tolist() if number in places]
