"""How a parcel gets from a worker to the main process on Linux: through one file in memory, whose pages are reused.

PyTorch would put each tensor in a new file in ``/dev/shm``. That costs both sides fresh pages, costs a descriptor for
as long as a batch is kept, and hangs or ends in a bus error when the folder is as small as Docker makes it.
"""

import errno
import io
import os
import pickle
import weakref
from dataclasses import dataclass
from multiprocessing.reduction import DupFd
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import get_worker_info

from lightning_data.loading.memory import memory_file
from lightning_data.transforms import buffers

_FILE = 1 << 48  # bytes that the slots divide among them. Only the pages that are written to take memory.


class SharedMemoryCollate:
    """A ``collate_fn`` that leaves each parcel in one of the worker's slots, and gives a `BatchHandle` for it.

    Args:
        workers: How many there are.
        prefetch_factor: PyTorch asks a worker for a parcel when it hands out the one that many before, so with one slot
            more than that, none is written to before it has been read.
    """

    def __init__(self, workers: int, prefetch_factor: int) -> None:
        import resource  # which Windows lacks

        limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
        self._slots, self._sent = prefetch_factor + 1, 0
        self._room = (_FILE if limit == resource.RLIM_INFINITY else limit) // (workers * self._slots)
        self._file = self._home = memory_file()  # its number here, and in the main process
        weakref.finalize(self, os.close, self._file)

    def __call__(self, parcel: Any) -> "BatchHandle":
        worker = get_worker_info()
        assert worker is not None
        self._sent += 1
        packer = _Packer(self._file, (worker.id * self._slots + self._sent % self._slots) * self._room, self._room)
        return BatchHandle(self._home, *packer.pack(parcel))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_file": DupFd(self._file)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _file=state["_file"].detach())


@dataclass(frozen=True)
class BatchHandle:
    """Where the pickle of a parcel lies. It is so small that a worker cannot be killed halfway through sending it."""

    file: int
    offset: int
    size: int

    def collect(self, pinned: bool = False) -> Any:
        """A copy of the parcel, in memory of its own."""
        pickled = np.empty(self.size, np.uint8)
        _transfer(os.preadv, self.file, pickled, self.offset)
        return _Unpacker(pickled.tobytes(), self.file, pinned).load()

    def pin_memory(self) -> Any:
        """PyTorch's pinning thread calls this, so that the one copy goes straight to pinned memory."""
        return self.collect(pinned=True)


class _Packer(pickle.Pickler):
    def __init__(self, file: int, offset: int, room: int) -> None:
        self._file, self._offset, self._end, self._pickled = file, offset, offset + room, io.BytesIO()
        super().__init__(self._pickled, pickle.HIGHEST_PROTOCOL)

    def pack(self, parcel: Any) -> tuple[int, int]:
        self.dump(parcel)
        return self._write(np.frombuffer(self._pickled.getvalue(), np.uint8)), self._pickled.tell()

    def persistent_id(self, value: Any) -> Any:
        if type(value) is not Tensor or value.layout != torch.strided or not value.numel():
            return None
        flat = value.detach().contiguous().as_strided((value.numel(),), (1,))
        return self._write(flat.view(torch.uint8).numpy()), value.dtype, value.shape

    def _write(self, data: np.ndarray) -> int:
        offset, self._offset = self._offset, self._offset + len(data)
        if self._offset > self._end:
            raise OSError(errno.EFBIG, "The workers' batches exceed `ulimit -f`. Raise it, or lower num_workers.")
        _transfer(os.pwritev, self._file, data, offset)
        return offset


class _Unpacker(pickle.Unpickler):
    def __init__(self, pickled: bytes, file: int, pinned: bool) -> None:
        super().__init__(io.BytesIO(pickled))
        self._file, self._pinned = file, pinned

    def persistent_load(self, place: tuple[int, torch.dtype, torch.Size]) -> Tensor:
        offset, dtype, shape = place
        size = shape.numel() * dtype.itemsize
        flat = torch.empty(size, dtype=torch.uint8, pin_memory=True) if self._pinned else buffers.empty((size,), "u1")
        _transfer(os.preadv, self._file, flat.numpy(), offset)
        return flat.view(dtype).view(shape)


def _transfer(call: Any, file: int, data: np.ndarray, offset: int) -> None:
    done = 0
    while done < len(data):  # one call moves at most 2 GB
        done += call(file, [data[done:]], offset + done)
