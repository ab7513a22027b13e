"""What every target format does, and the pieces that they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_data.loading.batcher import Destination
from lightning_data.transforms import buffers
from lightning_data.transforms.boxes import Boxes

Scale = Callable[[Tensor], Tensor]
"""Runs the stack's scaling op on (N, C, H, W) pixels."""


@dataclass(frozen=True)
class Targets:
    """What a batch says about its N images, as flat columns.

    Attributes:
        boxes: In the transformed images, with the fields ``labels``, ``iscrowd`` and ``id``.
        image_ids: (N,) int64.
        sizes: (N, 2) height and width after the transforms.
        original_sizes: (N, 2) before them.
    """

    boxes: Boxes
    image_ids: np.ndarray
    sizes: np.ndarray
    original_sizes: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        """(N,) how many boxes each image has."""
        return np.bincount(self.boxes.image, minlength=len(self.sizes))

    def centred(self) -> np.ndarray:
        """(M, 4) float32, cxcywh as shares of the unpadded size."""
        low, high, sides = self.boxes.xyxy[:, :2], self.boxes.xyxy[:, 2:], self.sizes[self.boxes.image, ::-1]
        return np.hstack([(low + high) / 2 / sides, (high - low) / sides]).astype(np.float32)

    def dicts(
        self, per_box: Mapping[str, np.ndarray], per_image: Mapping[str, np.ndarray], to: Destination
    ) -> list[dict[str, Tensor]]:
        """A dict for each image, with its part of the given columns and of ``area`` and ``iscrowd``."""
        per_box = {**per_box, "area": self.boxes.area.astype(np.float32), "iscrowd": self.boxes.fields["iscrowd"]}
        counts = self.counts.tolist()
        columns = {name: to.tensor(column).split(counts) for name, column in per_box.items()}
        columns |= {name: to.tensor(column).unbind() for name, column in per_image.items()}
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


class Sample(NamedTuple):
    """One image of a batch, whatever its format.

    Attributes:
        pixels: (C, H, W) as the model gets them, without padding.
        xyxy: (M, 4) pixels.
        labels: (M,) places in the DataModule's `classes`.
        crowd: (M,) bool.
        image_id: As the batch has it.
    """

    pixels: Tensor
    xyxy: np.ndarray
    labels: np.ndarray
    crowd: np.ndarray
    image_id: int

    @classmethod
    def of(cls, pixels: Tensor, xyxy: np.ndarray, labels: Tensor, crowd: Tensor, image_id: Tensor) -> "Sample":
        """From the tensors of a batch."""
        return cls(pixels, xyxy, labels.numpy(force=True), crowd.bool().numpy(force=True), int(image_id))


class TargetFormat(ABC):
    """Lays out a batch for one family of models.

    Attributes:
        box_format: Of its boxes, which are in the transformed image.
        has_background: Label 0 means no object.
        trains_on_crowds: Crowd boxes are in training batches too.
        side: The height and width of every batch, if they are fixed.
    """

    box_format: ClassVar[str]
    has_background: ClassVar[bool]
    trains_on_crowds: ClassVar[bool] = False
    side: int | None = None

    @abstractmethod
    def pack(self, images: list[Tensor]) -> Tensor:
        """In a worker: (C, H, W) images of any sizes as one tensor."""

    @abstractmethod
    def batch(self, packed: Tensor, scale: Scale, targets: Targets, to: Destination) -> Any:
        """In the main process: the batch."""

    @abstractmethod
    def collate(self, samples: Sequence[Any]) -> Any:
        """The batch of some samples of a plain data set, each of which is the only row of a batch."""

    @abstractmethod
    def samples(self, batch: Any) -> list[Sample]:
        """The reverse of `batch`, for a look at it."""


def as_array(values: Any) -> np.ndarray:
    """float64, from a list, an array, or a tensor of any type on any device."""
    return np.asarray(values.detach().cpu().double() if isinstance(values, Tensor) else values, np.float64)


def on_canvas(images: list[Tensor], height: int, width: int) -> Tensor:
    """(N, C, height, width) with each image at the top left. The padding is left as it is, for `clear_padding`."""
    canvas = buffers.empty((len(images), len(images[0]), height, width), images[0].numpy().dtype)
    for place, image in zip(canvas.numpy(), images, strict=True):
        place[:, : image.shape[1], : image.shape[2]] = image.numpy()
    return canvas


def clear_padding(canvas: Tensor, sizes: np.ndarray) -> Tensor:
    """Set (N, ..., H, W) to 0 outside each image of `sizes` (N, 2), in place."""
    for image, (height, width) in zip(canvas, sizes.tolist(), strict=True):
        image[..., height:, :] = 0
        image[..., :height, width:] = 0
    return canvas


def padding_mask(canvas: Tensor, sizes: np.ndarray) -> Tensor:
    """(N, H, W) int64: 1 on each image, and 0 on its padding."""
    shape = (len(canvas), *canvas.shape[2:])
    mask = buffers.empty(shape, np.int64) if canvas.is_cpu else canvas.new_empty(shape, dtype=torch.int64)
    for image, (height, width) in zip(mask, sizes.tolist(), strict=True):
        image[:height, :width] = 1
    return clear_padding(mask, sizes)
