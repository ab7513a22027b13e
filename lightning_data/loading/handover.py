"""How a batch gets from a worker to the main process on Linux: through one file in memory, whose pages are reused.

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
_HEADER = 8  # bytes at the start of a slot, for the sequence number of the batch in it


class SharedMemoryCollate:
    """A ``collate_fn`` that leaves each batch in one of the worker's slots, and gives a `BatchHandle` for it.

    Args:
        workers: How many there are.
        prefetch_factor: How many batches PyTorch asks a worker for in advance. Each worker has one slot more than
            that, so that none is written to before it has been read.
    """

    def __init__(self, workers: int, prefetch_factor: int) -> None:
        import resource  # which Windows lacks

        limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
        self._slots, self._sent = prefetch_factor + 1, 0
        if limit == resource.RLIM_INFINITY:
            limit = _FILE
        self._room = limit // (workers * self._slots)
        self._file = memory_file()
        self._file_in_main = self._file  # a worker that is not forked gets the same file under another descriptor
        weakref.finalize(self, os.close, self._file)

    def __call__(self, batch: Any) -> "BatchHandle":
        worker = get_worker_info()
        assert worker is not None
        self._sent += 1
        slot = (worker.id * self._slots + self._sent % self._slots) * self._room
        # The number goes first, so that a reader who finds the old one after copying has copied the old batch.
        os.pwrite(self._file, self._sent.to_bytes(_HEADER), slot)
        offset, size = _Packer(self._file, slot + _HEADER, self._room - _HEADER).pack(batch)
        return BatchHandle(self._file_in_main, slot, self._sent, offset, size)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_file": DupFd(self._file)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _file=state["_file"].detach())


@dataclass(frozen=True)
class BatchHandle:
    """Where a batch lies in the file. It is so small that a worker cannot be killed halfway through sending it.

    Attributes:
        file: The descriptor in the main process.
        slot: Where the batch's slot starts.
        sequence_number: Counts the batches of its worker.
        offset: Where its pickle starts.
        size: The bytes of its pickle.
    """

    file: int
    slot: int
    sequence_number: int
    offset: int
    size: int

    def collect(self, pinned: bool = False) -> Any:
        """A copy of the batch, in memory of its own."""
        pickled = np.empty(self.size, np.uint8)
        _transfer(os.preadv, self.file, pickled, self.offset)
        self._check_slot()  # before the bytes are trusted as a pickle
        batch = _Unpacker(pickled.tobytes(), self.file, pinned).load()
        self._check_slot()
        return batch

    def _check_slot(self) -> None:
        if int.from_bytes(os.pread(self.file, _HEADER, self.slot)) != self.sequence_number:
            raise RuntimeError(
                f"A worker overwrote a batch before it was read: PyTorch {torch.__version__} prefetches in an order "
                "that lightning_data does not expect. Pass num_workers=0, and please report this."
            )

    def pin_memory(self) -> Any:
        """PyTorch's pinning thread calls this, so that the one copy goes straight to pinned memory."""
        return self.collect(pinned=True)


class _Packer(pickle.Pickler):
    def __init__(self, file: int, offset: int, room: int) -> None:
        self._file, self._offset, self._end, self._pickled = file, offset, offset + room, io.BytesIO()
        super().__init__(self._pickled, pickle.HIGHEST_PROTOCOL)

    def pack(self, batch: Any) -> tuple[int, int]:
        """Write the batch's tensors and then its pickle. Returns the offset and the size of the pickle."""
        self.dump(batch)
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
        if self._pinned:
            flat = torch.empty(size, dtype=torch.uint8, pin_memory=True)
        else:
            flat = buffers.empty((size,), np.uint8)
        _transfer(os.preadv, self._file, flat.numpy(), offset)
        return flat.view(dtype).view(shape)


def _transfer(call: Any, file: int, data: np.ndarray, offset: int) -> None:
    done = 0
    while done < len(data):  # one call moves at most 2 GB
        done += call(file, [data[done:]], offset + done)
