"""Columns: a value for each row, with no Python object for each."""

import zlib
from array import array
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from lightning_data.sampling.keyed import digest
from lightning_data.spelling import composed

_CHUNK = 1 << 16


class Strings:
    """UTF-8 text end to end in one array. Reading it touches no reference count, so forked workers keep sharing it.

    Attributes:
        data: uint8, all rows' bytes.
        offsets: (N + 1,) int64, where each row begins.
    """

    def __init__(self, data: np.ndarray, offsets: np.ndarray) -> None:
        self.data = data
        self.offsets = offsets

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Strings":
        """Pack texts. File names that are not valid Unicode survive the round trip."""
        data, offsets = bytearray(), array("q", [0])
        for text in texts:
            data += text.encode(errors="surrogateescape")
            offsets.append(len(data))
        return cls(np.frombuffer(data, np.uint8), np.frombuffer(offsets, np.int64))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> str:
        return str(self.data.data[self.offsets[row] : self.offsets[row + 1]], errors="surrogateescape")

    def __iter__(self) -> Iterator[str]:
        data = self.data.data
        for first in range(0, len(self), _CHUNK):
            for start, stop in pairwise(self.offsets[first : first + _CHUNK + 1].tolist()):
                yield str(data[start:stop], errors="surrogateescape")

    def take(self, rows: np.ndarray) -> list[str]:
        """The texts of some rows."""
        return [self[row] for row in rows.tolist()]


def hashes(texts: Iterable[str]) -> np.ndarray:
    """A uint64 for each text, the same whether its accents are composed (as on Linux) or not (as on macOS)."""
    normal = (composed(text).encode(errors="surrogateescape") for text in texts)
    return np.fromiter(map(digest, normal), np.uint64)


def to_column(column: Any) -> np.ndarray | Strings:
    """Numbers as an array that a tensor can be made of, and all else, such as paths and dates, as text."""
    if isinstance(column, list | tuple) and all(isinstance(value, str) for value in column):
        return Strings.of(column)  # NumPy would give every row the size of the longest
    values = np.asarray(column)
    if values.dtype == object and values.ndim and not any(isinstance(value, str | bytes) for value in values):
        values = np.array(values.tolist())  # as pandas holds a vector in each row
    if values.dtype.kind in "biufc" and values.ndim:
        return values.astype(values.dtype.newbyteorder("="), copy=False)
    if values.ndim != 1:
        raise ValueError(f"it is {values.dtype} of shape {values.shape}.")
    if (row := next((row for row, value in enumerate(values) if value is None), None)) is not None:
        raise ValueError(f'row {row} has None. Use NaN, "" or, for a label, -1.')
    return Strings.of(value.decode() if isinstance(value, bytes) else str(value) for value in values)


def checksum(arrays: Iterable[np.ndarray], start: int = 0) -> int:
    """A CRC-32 of the bytes of some arrays, continued from `start`."""
    for values in arrays:
        start = zlib.crc32(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data, start)
    return start
