"""What every data set is underneath: a length, a way to read rows, and columns."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from lightning_data.errors import DataError
from lightning_data.sources.annotations import Annotations
from lightning_data.sources.strings import Strings, hashes

UNLABELLED = -1


class Source(ABC):
    """The rows of one split. Define ``__len__`` and `read`, and set `columns`.

    Workers get a copy of the source, so open any file or connection inside `read`, and keep large data in NumPy
    arrays or memory maps, which they share.

    Attributes:
        columns: One value for each row, by name; any can be named in ``returns`` or ``groups``. ``"label"`` holds
            class numbers, -1 for none. ``"path"`` names each row in errors, and keeps it in its split when rows
            are added.
        classes: The name of each class number.
        notes: What `DataModule.info` should tell, such as how many rows were left out and why.
        annotations: The boxes, in detection.
        draws_randomly: `read` uses global random generators, so it is called row by row with these seeded.
    """

    columns: Mapping[str, Any] = {}
    classes: Sequence[str] | None = None
    notes: Mapping[str, int | str] = {}
    annotations: Annotations | None = None
    draws_randomly: bool = False

    @abstractmethod
    def __len__(self) -> int:
        """The number of rows."""

    @abstractmethod
    def read(self, rows: np.ndarray) -> Sequence[Any] | np.ndarray:
        """The images of some rows, as one N x H x W (x C) array or as a list.

        Each in a list is the bytes of an image file, a PIL image, or an H x W (x C) array. Arrays hold uint8, or
        floats in 0..1. Raise `DataError` for a row that cannot be read.
        """

    def describe(self, row: int) -> str:
        """What a message calls a row."""
        return str(self.table["path"][row]) if "path" in self.table else f"row {row}"

    def fingerprint(self) -> int:
        """A number that changes if the rows do, and is the same for a copy of the data somewhere else."""
        arrays = [np.array(len(self)), self.identities, *(() if self.labels is None else (self.labels,))]
        if self.annotations is not None:
            arrays += [self.annotations.offsets, self.annotations.xyxy, self.annotations.labels]
        return checksum(arrays)

    @cached_property
    def table(self) -> dict[str, np.ndarray | Strings]:
        """`columns`, checked, as arrays."""
        table: dict[str, np.ndarray | Strings] = {}
        for name, column in self.columns.items():
            if len(column) != len(self):
                raise DataError(
                    f'{type(self).__name__} has {len(self)} rows, but its column "{name}" has {len(column)} values.'
                )
            values = column if isinstance(column, Strings) else np.asarray(column)
            textual = isinstance(values, np.ndarray) and values.dtype.kind in "OUST"
            table[name] = Strings.of(map(str, values)) if textual else values
        return table

    @cached_property
    def labels(self) -> np.ndarray | None:
        """(N,) int64 class numbers, if the column ``"label"`` holds such."""
        column = self.table.get("label")
        if not isinstance(column, np.ndarray) or column.ndim != 1 or column.dtype.kind not in "iub":
            return None
        labels, limit = column.astype(np.int64, copy=False), np.inf if self.classes is None else len(self.classes)
        if len(wrong := np.flatnonzero((labels < UNLABELLED) | (labels >= limit))):
            known = "" if self.classes is None else f" to {len(self.classes) - 1}"
            raise DataError(
                f"{self.describe(wrong[0])} has the label {labels[wrong[0]]}. Labels run from 0{known}, "
                "and -1 means none."
            )
        return labels

    @cached_property
    def strata(self) -> np.ndarray:
        """(N,) the class by which each row is stratified."""
        if self.annotations is not None:
            return self.annotations.rarest_labels()
        return np.zeros(len(self), np.int64) if self.labels is None else self.labels

    @cached_property
    def identities(self) -> np.ndarray:
        """(N,) uint64, which a row keeps when others are added: a hash of its path, else its number."""
        paths = self.table.get("path")
        return hashes(paths) if isinstance(paths, Strings) else np.arange(len(self), dtype=np.uint64)

    def class_counts(self, rows: np.ndarray) -> np.ndarray:
        """How many of `rows`, or of their boxes, each class has, up to the last class that has any."""
        if self.annotations is not None:
            return np.bincount(self.annotations.labels[self.annotations.boxes_of(rows)[0]])
        return np.zeros(0, np.int64) if self.labels is None else np.bincount(self.labels[rows] + 1)[1:]


def checksum(arrays: Iterable[np.ndarray], start: int = 0) -> int:
    """A CRC-32 of the bytes of some arrays, continued from `start`."""
    for array in arrays:
        start = zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data, start)
    return start
