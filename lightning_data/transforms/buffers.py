"""Recycled memory for batches. Touching fresh pages can cost more than the kernel that fills them."""

import math
import weakref
from collections import deque

import numpy as np
import numpy.typing as npt
import torch

_ALIGNMENT = 64
_SMALL = 1 << 16  # below this, the allocator recycles well enough
_idle: deque[np.ndarray] = deque(maxlen=10)


def empty(shape: tuple[int, ...], dtype: npt.DTypeLike) -> torch.Tensor:
    """Like `torch.empty` on the CPU. The memory is reused only once no tensor or view of it is left."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < _SMALL:
        return torch.from_numpy(np.empty(shape, dtype))
    block = _block(size)
    view = np.ndarray(shape, dtype, buffer=block)
    weakref.finalize(view, _idle.append, block).atexit = False  # the tensor's storage holds the only reference
    return torch.from_numpy(view)


def zeros(size: int, dtype: npt.DTypeLike) -> np.ndarray:
    """A large flat array of zeros, in recycled memory."""
    words = empty((-(-size * np.dtype(dtype).itemsize // 4),), np.int32).numpy()
    fill(words, 0)
    return words.view(dtype)[:size]


def fill(array: np.ndarray, row: npt.ArrayLike) -> None:
    """``array[:] = row``, written past the caches. The array is contiguous, and its items have 4 or 8 bytes."""
    from lightning_data.kernels.streams import repeat

    repeat(np.array(row, array.dtype, ndmin=1).view(np.float32), array.reshape(-1).view(np.float32))


def _block(size: int) -> np.ndarray:
    for _ in range(len(_idle)):
        try:
            block = _idle.pop()  # the latest is the likeliest to be in the processor's cache
        except IndexError:  # another thread took it
            break
        if size <= len(block) <= 4 * size:
            return block
        _idle.appendleft(block)
    size = 1 << (size - 1).bit_length()  # so that it fits later batches of other shapes; untouched pages cost nothing
    fresh = np.empty(size + _ALIGNMENT, np.uint8)
    start = -fresh.ctypes.data % _ALIGNMENT
    return fresh[start : start + size]
