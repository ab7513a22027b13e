"""Workers that are not forked attach to a data set's large arrays, instead of each getting a copy."""

import io
import mmap
import os
import pickle
from multiprocessing.reduction import ForkingPickler
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from lightning_data.loading.memory import shared_block
from lightning_data.loading.workers import WorkerStartError

_LARGE = 1 << 16  # bytes
_ALIGNMENT = 64
_MAKE_IT_IMPORTABLE = (
    "Define transforms and sources at the top level of a file, outside any `if __name__` block and not as lambdas, "
    "and let them open their files on first use; or pass num_workers=0."
)


class SharedDataset:
    """Takes a data set's place in the arguments of workers, and is unpickled as that data set.

    A memory map of a file is mapped again. Other large arrays are copied once, into a block that all workers map.
    """

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._block: Any = None
        self._spans: list[slice] = []
        self._pickles: list[Any] = []  # kept until the workers end, since Windows frees a block that nobody holds

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the data set anew for each worker: locks and descriptors are pickled for one process only."""
        pickled, large = _pickled(self._dataset)
        spans, end = [], 0
        for data in large:
            spans.append(slice(end, end + len(data)))
            end += len(data) + -len(data) % _ALIGNMENT
        if spans != self._spans:
            self._block, self._spans = shared_block(end), spans
            for span, data in zip(spans, large, strict=True):
                self._block.buffer[span] = data
        # In the pipe to the worker, a long pickle would block until the worker has imported everything. Workers would
        # then start one after another, and one that died meanwhile would hang this process.
        pickle_block = shared_block(len(pickled))
        pickle_block.buffer[:] = pickled
        self._pickles.append(pickle_block)
        return _attached, (pickle_block, self._block, spans)


def _pickled(dataset: Any) -> tuple[bytes, list[memoryview]]:
    """The pickle of a data set, and the bytes of the large arrays that were left out of it."""
    pickled, large = io.BytesIO(), list[memoryview]()

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        data = buffer.raw()
        if len(data) < _LARGE:
            return True
        large.append(data)
        return False

    try:
        _Pickler(pickled, 5, True, stays_inside).dump(dataset)
    except Exception as error:  # an object's own __reduce__ may raise anything
        raise WorkerStartError(
            f"Workers get their data by pickle on this system, and that failed: {error}. {_MAKE_IT_IMPORTABLE}"
        ) from error
    return pickled.getvalue(), large


def _attached(pickle_block: Any, block: Any, spans: list[slice]) -> Any:
    """In a worker: the data set, with its large arrays in the shared block."""
    try:
        return pickle.loads(pickle_block.buffer, buffers=[memoryview(block.buffer)[span] for span in spans])
    except Exception as error:  # as for a class from a notebook, which exists only in the main process
        return _MissingDataset(f"A worker could not rebuild its data from a pickle: {error}. {_MAKE_IT_IMPORTABLE}")


class _MissingDataset:
    """Answers every request with the reason why a worker has no data set. A worker that crashed could not say why."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def __getitems__(self, _samples: Any) -> WorkerStartError:
        return WorkerStartError(self._reason)

    @property
    def batcher(self) -> NoReturn:
        raise WorkerStartError(self._reason)


class _Pickler(ForkingPickler):
    """Makes large tensors and arrays contiguous NumPy arrays, as only those offer their bytes to a buffer callback."""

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
