"""The cache's file: decoded pixels that any number of processes read and add to. ``docs/images.md`` has the format.

It is read through a memory map but written with plain writes, for which a full disk is an error and not a signal.
Bytes are only ever appended, but for the header and single entries, so pixels that a process holds never change.
"""

import mmap
import os
import shutil
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

import numpy as np
from filelock import FileLock

from lightning_data.notices import notice

VERSION = 1
_MAGIC = b"LDPIXELS"
_HEADER = struct.Struct("<8sQ16sQQ")  # magic, version, this file's own token, the index's offset and its rows
_IDENTITY, _STAMP, _OFFSET, _SIZE, _FULL_SIZE, _CHECK = range(6)  # an entry's uint64; a size is height << 32 | width
_ENTRY_BYTES = 48
_SAMPLES = np.arange(32, dtype=np.uint64)
_MIXERS = np.uint64(0x9E3779B97F4A7C15) ** (_SAMPLES + 1)
_MOST_BLOAT = 2.5  # a file that is this many times the size of what is in use is begun again
_SPARE_BYTES, _SPARE_SHARE = 2**30, 0.02  # of the disk, the lesser of which is left for checkpoints and logs

Stored = tuple[np.ndarray, tuple[int, int]]
"""(h, w, C) pixels, and the height and width of the picture that they show."""


class PixelFile:
    """A file of decoded pixels by row. If it cannot be used or cannot grow, it warns once and finds no new rows.

    Args:
        path: The file, which need not exist.
        identities: (N,) distinct uint64, by which rows are recognised when others have been added or removed.
        channels: Of all pictures.
        existing: Gives the identities of all rows that still exist, in this run or not. Without it, all are kept.
    """

    def __init__(
        self, path: Path, identities: np.ndarray, channels: int, existing: Callable[[], np.ndarray] | None = None
    ) -> None:
        self.path, self._channels = path, channels
        self._slots = np.arange(len(identities))  # each row's place in the index, which also has other runs' rows
        self._entries = 0
        self._topic, self._token, self._index, self._opened_at = uuid4().hex, b"", 0, 0
        self._map: mmap.mmap | None = None
        self._growing = True
        with self._or_warning():
            path.parent.mkdir(parents=True, exist_ok=True)
            with self._lock():
                self._adopt(identities, existing)

    def get(self, rows: np.ndarray, stamps: np.ndarray) -> list[Stored | None]:
        """Read-only views of the rows that were stored with these stamps."""
        found: list[Stored | None] = [None] * len(rows)
        memory = self._mapped(self._opened_at)
        if memory is None:
            return found
        entries = np.ndarray((self._entries, 6), np.uint64, memory, self._index)[self._slots[rows]]
        places = np.flatnonzero(_is_whole(entries))
        starts, lengths = entries[places, _OFFSET], self._bytes(entries[places])
        memory = self._mapped(int((starts + lengths).max(initial=0)))
        if memory is not None:
            places = places[entries[places, _STAMP] == stamps[places] ^ _sampled(memory, starts, lengths)]
            entries = entries[places]
            for place, (offset, size, full) in zip(places.tolist(), entries[:, _OFFSET:_CHECK].tolist(), strict=True):
                pixels = np.ndarray((*divmod(size, 2**32), self._channels), np.uint8, memory, offset)
                found[place] = pixels, divmod(full, 2**32)
        return found

    def put(self, row: int, stamp: int, pixels: np.ndarray, size: tuple[int, int]) -> None:
        """Store a row, at most once in a run: a file that changes all the time does not fill the disk."""
        if not self._growing:
            return
        at = self._index + int(self._slots[row]) * _ENTRY_BYTES
        with self._or_warning(), self._lock(), self._opened("r+b") as file:
            file.seek(at)
            entry = np.frombuffer(file.read(_ENTRY_BYTES), np.uint64).reshape(1, 6).copy()
            if _is_whole(entry)[0] and entry[0, _OFFSET] >= self._opened_at:
                return
            sizes = [height << 32 | width for height, width in (pixels.shape[:2], size)]
            entry[0, _STAMP:_CHECK] = np.array([stamp, self._append(file, pixels), *sizes], np.uint64)
            entry[:, _STAMP] ^= _sampled(pixels.data, np.zeros(1, np.uint64), self._bytes(entry))
            entry[:, _CHECK] = _check(entry)
            file.seek(at)  # only now, so that an entry never points at pixels that a kill has kept from being written
            file.write(entry.data)

    def _adopt(self, identities: np.ndarray, existing: Callable[[], np.ndarray] | None) -> None:
        """Give each row a place in the index. Other rows keep theirs, as this run may use only part of the data."""
        old, length = self._read_index()
        index = old[~repeated(old[:, _IDENTITY])]  # version 0.1.0 confused rows that share a path
        is_cut_off = _is_whole(index) & (index[:, _OFFSET] + self._bytes(index) > length)
        index[is_cut_off, _STAMP:] = 0
        new = identities[~np.isin(identities, index[:, _IDENTITY], assume_unique=True)]
        if len(new) and existing is not None:
            is_ours = np.isin(index[:, _IDENTITY], identities)
            if self._is_bloated(length, index[is_ours], len(new)):
                index = index[is_ours | np.isin(index[:, _IDENTITY], existing())]
        if not length or self._is_bloated(length, index, len(new)):
            self.path.unlink(missing_ok=True)  # a process that has it mapped keeps its pixels
            self._token, index, old, new = uuid4().bytes, index[:0], old[:0], identities
            self._index = _HEADER.size
            self.path.write_bytes(_HEADER.pack(_MAGIC, VERSION, self._token, self._index, 0))
        blank = np.zeros((len(new), 6), np.uint64)
        blank[:, _IDENTITY] = new
        index = np.concatenate([index, blank])
        if not np.array_equal(index, old):
            with self._opened("r+b") as file:
                self._index = self._append(file, index)
                file.seek(0)
                file.write(_HEADER.pack(_MAGIC, VERSION, self._token, self._index, len(index)))
        order = np.argsort(index[:, _IDENTITY])
        self._slots = order[np.searchsorted(index[order, _IDENTITY], identities)]
        self._entries, self._opened_at = len(index), self.path.stat().st_size

    def _is_bloated(self, length: int, entries: np.ndarray, new_rows: int) -> bool:
        pixels = int(self._bytes(entries[_is_whole(entries)]).sum())
        return length > _MOST_BLOAT * (_HEADER.size + (len(entries) + new_rows) * _ENTRY_BYTES + pixels)

    def _read_index(self) -> tuple[np.ndarray, int]:
        """The entries and the file's length; none and 0 if it is absent, damaged or of another version."""
        with suppress(FileNotFoundError, struct.error), self.path.open("rb") as file:
            magic, version, self._token, self._index, rows = _HEADER.unpack(file.read(_HEADER.size))
            length = file.seek(0, os.SEEK_END)
            if (magic, version) == (_MAGIC, VERSION) and self._index + rows * _ENTRY_BYTES <= length:
                file.seek(self._index)
                return np.frombuffer(file.read(rows * _ENTRY_BYTES), np.uint64).reshape(rows, 6), length
        return np.zeros((0, 6), np.uint64), 0

    def _append(self, file: BinaryIO, array: np.ndarray) -> int:
        disk = shutil.disk_usage(self.path.parent)
        if disk.free - array.nbytes < min(_SPARE_BYTES, _SPARE_SHARE * disk.total):
            raise OSError("the disk is nearly full")
        file.write(bytes(-file.seek(0, os.SEEK_END) % 8))
        offset = file.tell()
        file.write(array.data)
        return offset

    def _bytes(self, entries: np.ndarray) -> np.ndarray:
        return (entries[:, _SIZE] >> 32) * (entries[:, _SIZE] & 0xFFFFFFFF) * self._channels

    def _mapped(self, length: int) -> mmap.mmap | None:
        """A map of at least `length` bytes, if the file is there and has them."""
        if self._map is not None and not length <= len(self._map) <= self._map.size():
            self._map = None  # too short; or the file has been cut, and reading past its end would be a bus error
        if self._opened_at and self._map is None:
            with self._or_warning(), self._opened("rb") as file:
                self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return self._map if self._map is not None and len(self._map) >= length else None

    @contextmanager
    def _opened(self, mode: str) -> Iterator[Any]:
        with self.path.open(mode) as file:
            is_ours = file.read(_HEADER.size).startswith(self._token, 16)
            if not is_ours or file.seek(0, os.SEEK_END) < self._opened_at:
                raise OSError("another program has replaced or damaged the file")
            yield file

    def _lock(self) -> FileLock:
        """A new lock on the file, since a forked worker must not share one. It is released if its process is killed."""
        return FileLock(self.path.with_suffix(".lock"), timeout=120, poll_interval=0.0005)

    @contextmanager
    def _or_warning(self) -> Iterator[None]:
        try:
            yield
        except (OSError, NotImplementedError) as error:  # the second, from a file system without locks
            self._growing = False
            notice(
                self._topic,
                f"The cache {self.path} takes no more images: {getattr(error, 'strerror', None) or error}. The others "
                "are decoded every time, to the same batches. Pass a folder with room as cache=, or a cache_max_side.",
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_map": None}


def repeated(identities: np.ndarray) -> np.ndarray:
    """(N,) whether each occurs more than once."""
    _, inverse, counts = np.unique(identities, return_inverse=True, return_counts=True)
    return counts[inverse] > 1


def _check(entries: np.ndarray) -> np.ndarray:
    return entries[:, :_CHECK] @ _MIXERS[:_CHECK] | 1


def _sampled(memory: mmap.mmap | memoryview, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """A hash of evenly spaced bytes of each picture. Hashing them all would take as long as using them."""
    places = starts[:, None] + (lengths[:, None] - 1) * _SAMPLES // _SAMPLES[-1]
    return np.frombuffer(memory, np.uint8)[places] @ _MIXERS


def _is_whole(entries: np.ndarray) -> np.ndarray:
    """(N,) whether each entry is complete. A blank one is not, nor is one that is still being written."""
    return entries[:, _CHECK] == _check(entries)
