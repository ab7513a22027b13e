"""From the tensors that a stack gives back to pixels that people can look at."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from lightning_data.errors import DataError
from lightning_data.transforms.base import Transform
from lightning_data.transforms.foreign import Foreign, members
from lightning_data.transforms.images import Images, Scaling
from lightning_data.transforms.stack import Phase


def viewable_pixels(
    phase: Phase, started: Sequence[Images], finished: Sequence[Images], place: int, shape: tuple[int, ...]
) -> list[np.ndarray]:
    """Each view of one sample as (H, W, C) uint8, or floats in 0..1.

    Args:
        phase: Has made the views.
        started: What its stack's `start` gave.
        finished: What its stack's `finish` gave.
        place: Of the sample in the batch.
        shape: (H, W, C) of its picture before any op.
    """
    pixels: list[np.ndarray] = []
    for view, before, after in zip(phase.views, started, finished, strict=True):
        pixels += _unscaled(_tensors(after, place, before, shape), after.scaling, view.ops)
    if not pixels:
        raise DataError("The transforms return nothing that can be drawn as an image.")
    return pixels


def _tensors(after: Images, place: int, before: Images, picture: tuple[int, ...]) -> list[Tensor]:
    """The (C, H, W) images of one sample, whatever a callable has nested or stacked them in, or an op flattened."""
    ragged = isinstance(after.pixels, list) and all(getattr(image, "ndim", 0) == 3 for image in after.pixels)
    leaves = [leaf for leaf in tree_leaves(after.pixels) if isinstance(leaf, Tensor) and leaf.ndim > 1]
    images: list[Tensor] = []
    for image in [after.pixels[place]] if ragged else [leaf[place] for leaf in leaves]:
        if image.ndim > 1:
            images += image.reshape(-1, *(1, *image.shape)[-3:])
        elif isinstance(before.pixels, Tensor) and before.pixels.ndim == 4:  # by Flatten
            images.append(image.reshape(*before.pixels.shape[2:], -1).permute(2, 0, 1))
        else:  # by a callable: a row of pixels, unless it has the original's size
            height, width, channels = picture if len(image) == math.prod(picture) else (1, len(image), 1)
            images.append(image.reshape(channels, height, width))
    return images


def _unscaled(images: list[Tensor], scaling: Scaling, ops: Sequence[Transform]) -> Iterator[np.ndarray]:
    """(H, W, C) uint8, or floats in 0..1. What a callable has scaled in some unknown way is stretched to that range."""
    callables = [member for op in ops if isinstance(op, Foreign) for member in members(op)]
    foreign = [_normalisation(op) for op in callables if type(op).__name__ == "Normalize" and op.std is not None]
    for image in images:
        if image.dtype != torch.uint8:
            image = image.float()
            for one in [scaling, *reversed(foreign)]:
                image = one.undo(image)
            low, high = min(image.min().item(), 0), max(image.max().item(), 1)
            if callables and not foreign:
                image = (image - low) / (high - low)
        yield image.permute(1, 2, 0).numpy(force=True)


def _normalisation(op: Any) -> Scaling:
    """What the ``Normalize`` of torchvision or albumentations does."""
    mean, std = (np.ravel(np.asarray(values)) for values in (op.mean, op.std))
    return Scaling(tuple(1 / std), tuple(-mean / std))
