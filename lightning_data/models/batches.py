"""Finding a model's input in a batch, whichever form ``returns`` gave it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves


def images_of(batch: Any, dims: Sequence[int]) -> Tensor:
    """The first tensor whose rows have the shape `dims`, with its leading axes."""
    for value in tree_leaves(batch):
        if isinstance(value, Tensor) and value.ndim > len(dims) and value.shape[-len(dims) :] == tuple(dims):
            return value
    raise ValueError(f"The batch has no images of the model's dims={tuple(dims)}. Check returns and the transforms.")


def images_of_any_size(batch: Any, dims: Sequence[int]) -> Tensor:
    """As `images_of`, but (C, H, W) images may have another height and width, as under progressive resizing."""
    first = tree_leaves(batch)[0]
    if len(dims) == 3 and isinstance(first, Tensor) and first.ndim > 3 and first.shape[-3] == dims[0]:
        with suppress(ValueError):
            return images_of(batch, dims)
        return first
    return images_of(batch, dims)


def views_of(batch: Any, dims: Sequence[int]) -> Sequence[Tensor]:
    """The views of a batch's images, which may differ in size. Without `Views` there is one."""
    fields = batch.values() if isinstance(batch, Mapping) else batch
    for field in fields:
        is_sequence = isinstance(field, tuple | list) and len(field) > 0
        if is_sequence and all(getattr(view, "ndim", 0) == len(dims) + 1 for view in field):
            return field
    return [images_of(batch, dims)]


def as_floats(images: Tensor, dtype: Any) -> Tensor:
    """The images as floats. uint8 images, from a stack with no scaling op, are scaled to 0..1."""
    return images.to(dtype) / 255 if images.dtype == torch.uint8 else images
