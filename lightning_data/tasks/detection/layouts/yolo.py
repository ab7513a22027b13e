"""Batches for the losses of Ultralytics' YOLO models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_data.loading.batcher import Destination
from lightning_data.targets.objects import as_xyxy
from lightning_data.tasks.detection.layouts.base import (
    STRIDE,
    Sample,
    Scale,
    TargetFormat,
    Targets,
    as_array,
    canvas_size,
    on_canvas,
    padded_to,
)
from lightning_data.transforms.device import floats_beside

_MASK_RATIO = 4  # the image has this many pixels along a side for each of the masks'
_PER_OBJECT = ("batch_idx", "cls", "bboxes", "keypoints", "area", "iscrowd")


class YoloFormat(TargetFormat):
    """One dict, with the objects of all images end to end. Positions are shares of the padded image."""

    box_format = "cxcywh_normalized"
    has_background = False

    def box_frames(self, sizes: np.ndarray) -> np.ndarray:
        return np.tile(canvas_size(sizes, STRIDE), (len(sizes), 1))

    def pack(self, images: Tensor | list[Tensor]) -> Tensor:
        return on_canvas(images, *canvas_size([image.shape[1:] for image in images], STRIDE))

    def batch(self, packed: Tensor, scale: Scale, targets: Targets, to: Destination) -> dict[str, Any]:
        targets = _largest_first(targets)
        boxes, frames = targets.boxes, self.box_frames(targets.sizes)
        columns = {
            "batch_idx": boxes.image.astype(np.float32),
            "cls": boxes.fields["labels"][:, None].astype(np.float32),
            "bboxes": targets.centred(frames),
            **targets.keypoint_column(frames),
            **_overlapping_masks(targets, *packed.shape[2:]),
            "area": boxes.area.astype(np.float32),
            "iscrowd": boxes.fields["iscrowd"],
            "image_id": targets.image_ids,
            "size": targets.sizes,
            "orig_size": targets.original_sizes,
        }
        tensors = {name: to.tensor(column) for name, column in columns.items()}
        return {"img": scale(packed, targets.sizes), **tensors}

    def row(self, batch: dict[str, Any], place: int) -> dict[str, Tensor]:
        own = batch["batch_idx"] == place
        return {name: column[own if name in _PER_OBJECT else place] for name, column in batch.items()}

    def rows(self, batch: dict[str, Any], counts: np.ndarray) -> list[dict[str, Tensor]]:
        columns = [column.split(counts.tolist()) if name in _PER_OBJECT else column for name, column in batch.items()]
        return [dict(zip(batch, values, strict=True)) for values in zip(*columns, strict=True)]

    def collate(self, samples: Sequence[dict[str, Tensor]]) -> dict[str, Tensor]:
        height, width = canvas_size([sample["img"].shape[1:] for sample in samples])
        rows = [_on_larger_canvas(sample, height, width) for sample in samples]
        for place, row in enumerate(rows):
            row["batch_idx"] = torch.full_like(row["batch_idx"], place)
        batch = {}
        for name in rows[0]:
            join = torch.cat if name in _PER_OBJECT else torch.stack
            batch[name] = join([row[name] for row in rows])
        return batch

    def samples(self, batch: dict[str, Any]) -> list[Sample]:
        frame, samples = np.array(batch["img"].shape[2:]), []
        for place, (height, width) in enumerate(batch["size"].tolist()):
            own = batch["batch_idx"] == place
            xyxy = as_xyxy(as_array(batch["bboxes"][own]), self.box_format, frame)
            labels, crowd = batch["cls"][own, 0].long(), batch["iscrowd"][own]
            sample = Sample.of(batch["img"][place, :, :height, :width], xyxy, labels, crowd, batch["image_id"][place])
            if "masks" in batch:
                numbers = batch["masks"][place].repeat_interleave(_MASK_RATIO, 0).repeat_interleave(_MASK_RATIO, 1)
                sample.add_masks(numbers == numbers.new_tensor(range(1, len(xyxy) + 1))[:, None, None])
            if "keypoints" in batch:
                sample.add_keypoints(batch["keypoints"][own], frame)
            samples.append(sample)
        return samples


def _on_larger_canvas(row: dict[str, Tensor], height: int, width: int) -> dict[str, Tensor]:
    """One image's part of a batch, padded further, with its positions as shares of the new size."""
    down, across = row["img"].shape[1] / height, row["img"].shape[2] / width
    changed = {
        "img": padded_to(row["img"], height, width),
        "bboxes": row["bboxes"] * floats_beside([across, down, across, down], row["bboxes"]),
    }
    if "keypoints" in row:
        changed["keypoints"] = row["keypoints"] * floats_beside([across, down, 1], row["keypoints"])
    for name in row.keys() & {"masks", "sem_masks"}:
        changed[name] = padded_to(row[name], height // _MASK_RATIO, width // _MASK_RATIO)
    return row | changed


def _largest_first(targets: Targets) -> Targets:
    """With masks, each image's objects in the order of falling area, so that small ones are painted over large ones."""
    if targets.masks is None:
        return targets
    return targets.of_objects(np.lexsort([-targets.masks.areas(), targets.boxes.image]))


def _overlapping_masks(targets: Targets, height: int, width: int) -> dict[str, np.ndarray]:
    """``masks``, in which k is an image's k-th object and 0 is none, and ``sem_masks``, which has its class."""
    if targets.masks is None:
        return {}
    shape = (len(targets.sizes), height // _MASK_RATIO, width // _MASK_RATIO)
    numbers, classes = np.zeros(shape, np.int32), np.zeros(shape, np.int32)
    patches = targets.masks.subsampled(_MASK_RATIO).patches()
    objects = zip(patches, targets.boxes.image, targets.slots, targets.boxes.fields["labels"], strict=True)
    for (where, patch), image, slot, label in objects:
        covered = patch.view(bool)
        numbers[image][where][covered] = slot + 1
        classes[image][where][covered] = label
    return {"masks": numbers, "sem_masks": classes}
