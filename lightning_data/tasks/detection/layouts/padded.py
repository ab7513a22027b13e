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
    on_canvas,
)
from lightning_data.tasks.padding import padding_mask
from lightning_data.transforms import resizes
from lightning_data.transforms.base import Geometric, Transform
from lightning_data.transforms.crops import RandomSizeCrop
from lightning_data.transforms.mosaic import Mosaic

NO_IMAGE = -1
"""The ``image/id`` of a row that only fills up a batch. 0 is an id that real images have."""

_MOST_MASK_BYTES = 2**27  # for one image


@dataclass(frozen=True, kw_only=True)
class PaddedFormat(TargetFormat):
    """Images padded to `side` squared, boxes to `max_boxes`, and the rows to the loader's batch size."""

    side: int
    max_boxes: int
    masks: bool = False

    box_format = "cxcywh_normalized"
    has_background = True
    trains_on_crowds = True

    def __post_init__(self) -> None:
        mask_bytes = self.max_boxes * self.side**2
        if self.masks and mask_bytes > _MOST_MASK_BYTES:
            raise ValueError(
                f'With target_format="padded", the {self.max_boxes} masks of {self.side} x {self.side} pixels would '
                f"take {mask_bytes >> 20:,} MiB for each image, and the limit is {_MOST_MASK_BYTES >> 20}. Lower "
                "max_boxes or image_size, or use another target_format."
            )

    def pack(self, images: Tensor | list[Tensor]) -> Tensor:
        return on_canvas(images, self.side, self.side)

    def batch(self, packed: Tensor, scale: Scale, targets: Targets, to: Destination) -> dict[str, Any]:
        boxes, slots, rows = targets.boxes, targets.slots, max(to.capacity, len(packed))

        def per_box(column: np.ndarray) -> Tensor:
            table = np.zeros((rows, self.max_boxes, *column.shape[1:]), column.dtype)
            table[boxes.image, slots] = column
            return to.tensor(table)

        def per_image(column: np.ndarray, filler: int = 0) -> np.ndarray:
            return np.concatenate([column, np.full((rows - len(column), *column.shape[1:]), filler, column.dtype)])

        optional = {name: per_box(column) for name, column in targets.keypoint_column(targets.sizes).items()}
        if targets.masks is not None:
            planes = np.zeros((rows, self.max_boxes, self.side, self.side), np.uint8)
            targets.masks.paint(planes[image, slot] for image, slot in zip(boxes.image, slots, strict=True))
            optional["masks"] = to.tensor(planes)
        sizes = per_image(targets.sizes)
        canvas = packed if rows == len(packed) else pad(packed, (0, 0, 0, 0, 0, 0, 0, rows - len(packed)))
        return {
            "inputs": scale(canvas, sizes),
            "padding_mask": padding_mask(canvas, sizes),
            "batch_mask": to.tensor(per_image(np.ones(len(packed), np.int64))),
            "label": {
                "boxes": per_box(targets.centred(targets.sizes)),
                "labels": per_box(boxes.fields["labels"]),
                "area": per_box(boxes.area.astype(np.float32)),
                "is_crowd": per_box(boxes.fields["iscrowd"]),
                "objects/id": per_box(boxes.fields["id"]),
                "image/id": to.tensor(per_image(targets.image_ids, NO_IMAGE)),
                "size": to.tensor(sizes),
                "orig_size": to.tensor(per_image(targets.original_sizes)),
                **optional,
            },
        }

    def collate(self, samples: Sequence[dict[str, Any]]) -> dict[str, Any]:
        return stacked(samples)

    def samples(self, batch: dict[str, Any]) -> list[Sample]:
        samples = []
        for row in (batch["batch_mask"] == 1).nonzero().tolist():  # a row has two indices under substeps
            label = {name: column[*row] for name, column in batch["label"].items()}
            size, used = label["size"].numpy(force=True), label["labels"] > 0
            pixels = batch["inputs"][*row][:, : size[0], : size[1]]
            xyxy = as_xyxy(as_array(label["boxes"][used]), self.box_format, size)
            sample = Sample.of(pixels, xyxy, label["labels"][used], label["is_crowd"][used], label["image/id"])
            if "masks" in label:
                sample.add_masks(label["masks"][used])
            if "keypoints" in label:
                sample.add_keypoints(label["keypoints"][used], size)
            samples.append(sample)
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
            case Mosaic(size=size):
                bound = 2 * size
            case RandomSizeCrop(max_size=cap):
                bound = min(bound, cap)
            case Geometric() if hasattr(op, "size"):
                bound = np.max(op.size)
            case _ if hasattr(op, "branches"):
                bound = max(longest_side(branch, bound) for branch in op.branches)
    return bound
