"""Batches for the detectors of transformers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from lightning_data.loading.batcher import Destination, stacked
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
from lightning_data.tasks.padding import padding_mask


@dataclass(frozen=True, kw_only=True)
class HuggingFaceFormat(TargetFormat):
    """The keyword arguments of the model, as ``DetrImageProcessor`` makes them. With `masks`, also Mask2Former's."""

    masks: bool = False

    box_format = "cxcywh_normalized"
    has_background = False

    def pack(self, images: Tensor | list[Tensor]) -> Tensor:
        return on_canvas(images, *canvas_size([image.shape[1:] for image in images], STRIDE if self.masks else 1))

    def batch(self, packed: Tensor, scale: Scale, targets: Targets, to: Destination) -> dict[str, Any]:
        per_box = {"class_labels": targets.boxes.fields["labels"], "boxes": targets.centred(targets.sizes)}
        per_box |= targets.keypoint_column(targets.sizes)
        per_image = {"image_id": targets.image_ids[:, None], "size": targets.sizes, "orig_size": targets.original_sizes}
        labels = targets.dicts(per_box, per_image, to)
        batch = {
            "pixel_values": scale(packed, targets.sizes),
            "pixel_mask": padding_mask(packed, targets.sizes),
            "labels": labels,
        }
        if targets.masks is None:
            return batch
        masks = targets.mask_planes(np.tile(packed.shape[2:], (len(packed), 1)), np.float32, to)
        for label, planes in zip(labels, masks, strict=True):
            label["masks"] = planes
        return batch | {"mask_labels": masks, "class_labels": [label["class_labels"] for label in labels]}

    def collate(self, samples: Sequence[dict[str, Any]]) -> dict[str, Any]:
        height = max(sample["pixel_values"].shape[1] for sample in samples)
        width = max(sample["pixel_values"].shape[2] for sample in samples)
        batch = {key: [sample[key] for sample in samples] for key in samples[0]}
        for key in batch.keys() & {"pixel_values", "pixel_mask"}:
            batch[key] = stacked([padded_to(image, height, width) for image in batch[key]])
        if "mask_labels" in batch:
            masks = batch["mask_labels"] = [padded_to(planes, height, width) for planes in batch["mask_labels"]]
            if "labels" in batch:
                batch["labels"] = [label | {"masks": own} for label, own in zip(batch["labels"], masks, strict=True)]
        return batch

    def samples(self, batch: dict[str, Any]) -> list[Sample]:
        samples = []
        for image, target in zip(batch["pixel_values"], batch["labels"], strict=True):
            size = target["size"].numpy(force=True)
            xyxy = as_xyxy(as_array(target["boxes"]), self.box_format, size)
            rest = (target[name] for name in ("class_labels", "iscrowd", "image_id"))
            sample = Sample.of(image[:, : size[0], : size[1]], xyxy, *rest)
            if "masks" in target:
                sample.add_masks(target["masks"])
            if "keypoints" in target:
                sample.add_keypoints(target["keypoints"], size)
            samples.append(sample)
        return samples
