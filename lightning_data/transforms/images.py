"""A batch on its way through a stack."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_data.transforms.boxes import Boxes


@dataclass(frozen=True)
class Scaling:
    """Float pixels are ``brightness * gain + offset``, with brightness in 0..1. One number, or one for each channel."""

    gain: tuple[float, ...] = (1.0,)
    offset: tuple[float, ...] = (0.0,)

    def undo(self, pixels: Tensor) -> Tensor:
        """(..., C, H, W) pixels back in 0..1."""
        return (pixels - pixels.new_tensor(self.offset)[:, None, None]) / pixels.new_tensor(self.gain)[:, None, None]


class Images(NamedTuple):
    """The images of a batch, and what changes with them. An op may overwrite the pixels that it is given.

    Attributes:
        pixels: (N, C, H, W) uint8 or float32, contiguous; a list of (C, H, W) while their sizes differ.
        boxes: Their boxes, in detection.
        scaling: What float pixels mean.
        labels: (N,) int64, or (N, classes) floats after mixing. Present on the device only.
        num_classes: The number of classes, where there are labels.
    """

    pixels: Tensor | list[Tensor]
    boxes: Boxes | None = None
    scaling: Scaling = Scaling()
    labels: Tensor | None = None
    num_classes: int = 0

    def select(self, chosen: np.ndarray) -> "Images":
        """The images at these places, which ascend, as a batch of their own."""
        pixels = self.pixels[chosen] if isinstance(self.pixels, Tensor) else [self.pixels[n] for n in chosen]
        return Images(pixels, None if self.boxes is None else self.boxes.on(chosen), self.scaling)

    @staticmethod
    def join(parts: Sequence["Images"], places: Sequence[np.ndarray]) -> "Images":
        """The reverse of `select`: one batch from parts, and the places that each part was taken from."""
        singles = [image for part in parts for image in part.pixels]
        pixels = [singles[n] for n in np.argsort(np.concatenate(places))]
        boxes = [part.boxes for part in parts if part.boxes is not None]
        return Images(batched(pixels), Boxes.join(boxes, places) if boxes else None, parts[0].scaling)


def batched(images: list[Tensor]) -> Tensor | list[Tensor]:
    """One tensor if the images have one shape and type."""
    if any((image.shape, image.dtype) != (images[0].shape, images[0].dtype) for image in images):
        return images
    return torch.stack(images)
