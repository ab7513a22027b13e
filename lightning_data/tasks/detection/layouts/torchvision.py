"""Batches for torchvision's detectors."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lightning_data.loading.batcher import Destination
from lightning_data.tasks.detection.layouts.base import Sample, Scale, TargetFormat, Targets, as_array
from lightning_data.transforms import buffers

Batch = tuple[list[Tensor], list[dict[str, Tensor]]]


class TorchvisionFormat(TargetFormat):
    """A list of images, and a list of dicts."""

    box_format = "xyxy"
    has_background = True

    def pack(self, images: Tensor | list[Tensor]) -> Tensor:
        if isinstance(images, Tensor):
            return images.flatten()
        packed = buffers.empty((sum(image.numel() for image in images),), images[0].numpy().dtype)
        return torch.cat([image.flatten() for image in images], out=packed)

    def batch(self, packed: Tensor, scale: Scale, targets: Targets, to: Destination) -> Batch:
        channels = len(packed) // int(targets.sizes.prod(1).sum())
        shapes = [(1, channels, *size) for size in targets.sizes.tolist()]
        parts = packed.split([math.prod(shape) for shape in shapes])
        per_box = {"boxes": targets.boxes.xyxy.astype(np.float32, order="C"), "labels": targets.boxes.fields["labels"]}
        per_image = {"image_id": targets.image_ids, "orig_size": targets.original_sizes}
        dicts = targets.dicts(per_box | targets.keypoint_column(), per_image, to)
        if targets.masks is not None:
            for target, planes in zip(dicts, targets.mask_planes(targets.sizes, np.uint8, to), strict=True):
                target["masks"] = planes
        images = zip(parts, shapes, targets.sizes[:, None], strict=True)
        return [scale(part.view(shape), size)[0] for part, shape, size in images], dicts

    def collate(self, samples: Sequence[tuple[Tensor, dict[str, Tensor]]]) -> Batch:
        return [image for image, _ in samples], [target for _, target in samples]

    def samples(self, batch: Batch) -> list[Sample]:
        samples = []
        for image, target in zip(*batch, strict=True):
            sample = Sample.of(
                image, as_array(target["boxes"]), target["labels"], target["iscrowd"], target["image_id"]
            )
            if "masks" in target:
                sample.add_masks(target["masks"])
            if "keypoints" in target:
                sample.add_keypoints(target["keypoints"])
            samples.append(sample)
        return samples
