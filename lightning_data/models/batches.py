"""Finding a model's input in a batch, whichever form ``returns`` gave it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves


def images_of(batch: Any, dims: Sequence[int], dtype: torch.dtype | str) -> Tensor:
    """The first tensor whose rows have the shape `dims`, with its leading axes. Bytes become floats in 0..1."""
    for value in tree_leaves(batch):
        if isinstance(value, Tensor) and value.ndim > len(dims) and value.shape[-len(dims) :] == tuple(dims):
            return value.to(dtype) / 255 if value.dtype == torch.uint8 else value
    raise ValueError(f"The batch has no images of the model's dims={tuple(dims)}. Check returns and the transforms.")
