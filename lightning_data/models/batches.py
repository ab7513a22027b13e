"""Finding a model's input in a batch, whichever form ``returns`` gave it."""

from collections.abc import Sequence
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


def as_floats(images: Tensor, dtype: Any) -> Tensor:
    """Bytes, from a stack with no scaling op, become floats in 0..1."""
    return images.to(dtype) / 255 if images.dtype == torch.uint8 else images
