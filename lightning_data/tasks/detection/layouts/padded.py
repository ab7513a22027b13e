"""Batches of one fixed shape, for compiled models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.functional import pad

from lightning_data.loading.batcher import Destination, stacked
from lightning_data.targets.objects import as_xyxy
from lightning_data.tasks.detection.layouts.base import (
    Sample,
    Scale,
    TargetFormat,
    Targets,
    as_array,
    clear_padding,
    on_canvas,
    padding_mask,
)
from lightning_data.transforms import resizes
from lightning_data.transforms.base import Geometric, Transform
from lightning_data.transforms.crops import RandomSizeCrop

NO_IMAGE = -1
"""The ``image/id`` of a row that only fills up a batch. 0 is an id that real images have."""


@dataclass(frozen=True, kw_only=True)
class PaddedFormat(TargetFormat):
    """Images padded to `side` squared, boxes to `max_boxes`, and the rows to the loader's batch size."""

    side: int
    max_boxes: int

    box_format = "cxcywh_normalized"
    has_background = True
    trains_on_crowds = True

    def pack(self, images: list[Tensor]) -> Tensor:
        return on_canvas(images, self.side, self.side)

    def batch(self, packed: Tensor, scale: Scale, targets: Targets, to: Destination) -> dict[str, Any]:
        boxes, counts, rows = targets.boxes, targets.counts, max(to.capacity, len(packed))
        slots = np.arange(len(boxes)) - (np.cumsum(counts) - counts)[boxes.image]

        def per_box(column: np.ndarray) -> Tensor:
            table = np.zeros((rows, self.max_boxes, *column.shape[1:]), column.dtype)
            table[boxes.image, slots] = column
            return to.tensor(table)

        def per_image(column: np.ndarray, filler: int = 0) -> np.ndarray:
            return np.concatenate([column, np.full((rows - len(column), *column.shape[1:]), filler, column.dtype)])

        sizes = per_image(targets.sizes)
        canvas = packed if rows == len(packed) else pad(packed, (0, 0, 0, 0, 0, 0, 0, rows - len(packed)))
        return {
            "inputs": clear_padding(scale(canvas), sizes),
            "padding_mask": padding_mask(canvas, sizes),
            "batch_mask": to.tensor(per_image(np.ones(len(packed), np.int64))),
            "label": {
                "boxes": per_box(targets.centred()),
                "labels": per_box(boxes.fields["labels"]),
                "area": per_box(boxes.area.astype(np.float32)),
                "is_crowd": per_box(boxes.fields["iscrowd"]),
                "objects/id": per_box(boxes.fields["id"]),
                "image/id": to.tensor(per_image(targets.image_ids, NO_IMAGE)),
                "size": to.tensor(sizes),
                "orig_size": to.tensor(per_image(targets.original_sizes)),
            },
        }

    def collate(self, samples: Sequence[dict[str, Any]]) -> dict[str, Any]:
        return stacked(samples)

    def samples(self, batch: dict[str, Any]) -> list[Sample]:
        real, samples = batch["batch_mask"] == 1, []
        columns = (batch["label"][name][real] for name in ("size", "boxes", "labels", "is_crowd", "image/id"))
        for image, size, boxes, labels, crowd, image_id in zip(batch["inputs"][real], *columns, strict=True):
            used = labels > 0
            xyxy = as_xyxy(as_array(boxes[used]), self.box_format, size.numpy(force=True))
            samples.append(Sample.of(image[:, : size[0], : size[1]], xyxy, labels[used], crowd[used], image_id))
        return samples


def longest_side(ops: Sequence[Transform], bound: float = np.inf) -> float:
    """The longest side that our own ops give an image whose sides are at most `bound`; infinite if none caps it."""
    for op in ops:
        match op:
            case resizes.Resize(size=size) if np.size(size) == 2:
                bound = np.max(size)
            case resizes.Resize(max_size=cap) | resizes.RandomShortestSize(max_size=cap):
                bound = cap or np.inf
            case resizes.RandomResize():
                bound = np.inf
            case RandomSizeCrop(max_size=cap):
                bound = min(bound, cap)
            case Geometric() if hasattr(op, "size"):
                bound = np.max(op.size)
            case _ if hasattr(op, "branches"):
                bound = max(longest_side(branch, bound) for branch in op.branches)
    return bound
