"""A column of text without a Python object for each row."""

import unicodedata
from array import array
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from lightning_data.sampling.keyed import digest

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
    normal = (unicodedata.normalize("NFC", text).encode(errors="surrogateescape") for text in texts)
    return np.fromiter(map(digest, normal), np.uint64)
