"""Workers that are not forked attach to a data set's large arrays, instead of each getting a copy."""

import io
import mmap
import os
import pickle
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_data.loading.memory import shared_block

_LARGE = 1 << 16  # bytes
_ALIGNMENT = 64


class Shared:
    """Stands for a data set in the arguments of workers, and arrives as that data set.

    A memory map of a file is mapped again. Other large arrays are copied once, into a block that all workers map.
    """

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._block: Any = None
        self._spans: list[slice] = []

    def __reduce__(self) -> tuple[Any, ...]:
        """It is pickled anew for each worker, as locks and descriptors can only be for the process that is starting."""
        pickled, large = io.BytesIO(), list[memoryview]()

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            if len(data := buffer.raw()) >= _LARGE:
                large.append(data)
            return len(data) < _LARGE

        _Pickler(pickled, 5, True, stays_inside).dump(self._dataset)
        starts = np.cumsum([0, *(len(data) + -len(data) % _ALIGNMENT for data in large)]).tolist()
        spans = [slice(start, start + len(data)) for start, data in zip(starts, large, strict=False)]
        if spans != self._spans:
            self._block, self._spans = shared_block(starts[-1]), spans
            for span, data in zip(spans, large, strict=True):
                self._block.buffer[span] = data
        return _attached, (pickled.getvalue(), self._block, spans)


def _attached(pickled: bytes, block: Any, spans: list[slice]) -> Any:
    return pickle.loads(pickled, buffers=[memoryview(block.buffer)[span] for span in spans])


class _Pickler(ForkingPickler):
    """NumPy and Arrow offer their bytes to the buffer callback only for plain, contiguous arrays."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is Tensor and _is_plain(value) and value.nbytes >= _LARGE:
            return torch.from_numpy, (value.numpy(),)
        if type(value) not in (np.ndarray, np.memmap) or value.nbytes < _LARGE or value.dtype.hasobject:
            return NotImplemented
        if (whole := _mapped_file(value)) is not None:
            layout = value.shape, value.dtype, value.ctypes.data - whole.ctypes.data, value.strides
            return _mapped, (whole.filename, whole.flags.writeable, whole.offset, whole.nbytes, *layout)
        return np.ascontiguousarray(value).__reduce_ex__(5)


def _is_plain(tensor: Tensor) -> bool:
    ordinary = tensor.is_cpu and tensor.layout == torch.strided and tensor.dtype != torch.bfloat16
    return ordinary and not (tensor.requires_grad or tensor.is_shared())


def _mapped_file(array: np.ndarray) -> np.memmap | None:
    """The memory map that an array is a view of, if its file holds the same bytes: a copy-on-write one's may not."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap) and array.mode != "c":
        return array if os.path.isfile(array.filename or "") else None
    return None


def _mapped(
    path: str, writable: bool, start: int, size: int, shape: Any, dtype: np.dtype, offset: int, strides: Any
) -> np.ndarray:
    whole = np.memmap(path, np.uint8, "r+" if writable else "r", start, (size,))
    return np.ndarray(shape, dtype, whole, offset, strides)
