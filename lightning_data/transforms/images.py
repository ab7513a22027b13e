"""A batch on its way through a stack."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_data.transforms.boxes import Boxes
from lightning_data.transforms.device import floats_beside, to_device
from lightning_data.transforms.motion import Motion, Overlay


@dataclass(frozen=True)
class Scaling:
    """Float pixels are ``brightness * gain + offset``, with brightness in 0..1. One number, or one for each channel."""

    gain: tuple[float, ...] = (1.0,)
    offset: tuple[float, ...] = (0.0,)

    def undo(self, pixels: Tensor) -> Tensor:
        """(..., C, H, W) pixels back in 0..1."""
        offset = floats_beside(self.offset, pixels)[:, None, None]
        gain = floats_beside(self.gain, pixels)[:, None, None]
        return (pixels - offset) / gain


class Images(NamedTuple):
    """The images of a batch, and what changes with them. An op may overwrite the pixels that it is given.

    Attributes:
        pixels: (N, C, H, W) uint8 or float32, contiguous; a list of (C, H, W) while their sizes differ.
        overlay: The targets that follow the pixels, such as boxes.
        scaling: What float pixels mean.
        labels: (N,) int64, or (N, classes) floats after mixing. Present on the device only.
        num_classes: The number of classes, where there are labels.
    """

    pixels: Tensor | list[Tensor]
    overlay: Overlay | None = None
    scaling: Scaling = Scaling()
    labels: Tensor | None = None
    num_classes: int = 0

    @property
    def boxes(self) -> Boxes | None:
        """The overlay, if it is boxes."""
        return self.overlay if isinstance(self.overlay, Boxes) else None

    def moved(self, pixels: Tensor | list[Tensor], motion: Motion) -> "Images":
        """The batch with the new `pixels` that `motion` has made, and with its overlay moved likewise."""
        overlay = None if self.overlay is None else self.overlay.moved(motion)
        return Images(pixels, overlay, self.scaling, self.labels, self.num_classes)

    def select(self, chosen: np.ndarray) -> "Images":
        """The images at these places, which ascend, as a batch of their own."""
        overlay = None if self.overlay is None else self.overlay.on(chosen)
        if isinstance(self.pixels, Tensor):
            return Images(self.pixels.index_select(0, to_device(chosen, self.pixels.device)), overlay, self.scaling)
        return Images([self.pixels[n] for n in chosen], overlay, self.scaling)

    @staticmethod
    def join(parts: Sequence["Images"], places: Sequence[np.ndarray]) -> "Images":
        """The reverse of `select`: one batch from parts, and the places that each part was taken from."""
        singles = [image for part in parts for image in part.pixels]
        pixels = [singles[n] for n in np.argsort(np.concatenate(places))]
        overlays = [part.overlay for part in parts if part.overlay is not None]
        overlay = overlays[0].join(overlays, places) if overlays else None
        return Images(batched(pixels), overlay, parts[0].scaling)


_replace_fields = Images._replace


def _replace(images: Images, /, **changes: Any) -> Images:
    """As for any named tuple, but users' ops may also set the overlay as ``boxes=``."""
    if "boxes" in changes:
        changes["overlay"] = changes.pop("boxes")
    return _replace_fields(images, **changes)


Images._replace = _replace  # type: ignore[method-assign, assignment]  # NamedTuple forbids this within the class


def batched(images: list[Tensor]) -> Tensor | list[Tensor]:
    """One tensor if the images have one shape and type."""
    if any((image.shape, image.dtype) != (images[0].shape, images[0].dtype) for image in images):
        return images
    return torch.stack(images)
