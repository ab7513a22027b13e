"""What every data set is underneath: a length, a way to read rows, and columns."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from lightning_data.columns import Strings, hashes
from lightning_data.errors import DataError, did_you_mean
from lightning_data.targets.objects import Objects

UNLABELLED = -1


class Source(ABC):
    """The rows of one split. Define ``__len__`` and `read`, and set `columns`.

    Workers get a copy of the source, so open any file or connection inside `read`, and keep large data in NumPy
    arrays or memory maps, which they share.

    With ``cache=``, a row's pixels are known by a hash of its bytes. To spare a warm epoch the reading, define
    ``location``, a string that names the source, and ``stamps(rows)``, a uint64 for each row that changes with it.

    Attributes:
        columns: One value for each row, by name; any can be named in ``returns`` or ``groups``. ``"label"`` holds
            class numbers (-1 for none), names from `classes`, or floats for regression. ``"path"`` names each row in
            errors, and keeps it in its split when rows are added.
        classes: The name of each class number.
        notes: What `DataModule.info` should tell, such as how many rows were left out and why.
        box_annotations: The boxes, in detection.
        draws_randomly: `read` uses global random generators, so it is called row by row with these seeded.
    """

    classes: Sequence[str] | None = None
    box_annotations: Objects | None = None
    draws_randomly: bool = False

    # Properties, so that ``self.columns["label"] = ...`` does not fill a dict that all sources share.
    @cached_property
    def columns(self) -> Mapping[str, Any]:
        return {}

    @cached_property
    def notes(self) -> Mapping[str, int | str]:
        return {}

    @abstractmethod
    def __len__(self) -> int:
        """The number of rows."""

    @abstractmethod
    def read(self, rows: np.ndarray) -> Sequence[Any] | np.ndarray:
        """The images of some rows, as one N x H x W (x C) array or as a list.

        Each in a list is the bytes of an image file, a PIL image, or an H x W (x C) array. Arrays hold uint8, or
        floats in 0..1. `rows` are in any order, and may repeat. Raise `DataError` for a row that cannot be read.
        """

    def prefetch(self, rows: np.ndarray) -> None:  # noqa: B027
        """A hint that these rows will soon be read, given where there are no workers to wait side by side."""

    def describe(self, row: int) -> str:
        """What a message calls a row."""
        return str(self.checked_columns["path"][row]) if "path" in self.checked_columns else f"row {row}"

    def fingerprint(self) -> int:
        """A number that changes if the rows do, and is the same for a copy of the data somewhere else."""
        arrays = [np.array(len(self)), self.row_identities, *(() if self.row_labels is None else (self.row_labels,))]
        if self.box_annotations is not None:
            arrays += [self.box_annotations.offsets, self.box_annotations.xyxy, self.box_annotations.labels]
        return checksum(arrays)

    # What follows is derived. Its names leave the obvious ones, such as ``labels`` and ``table``, to subclasses.

    @cached_property
    def checked_columns(self) -> dict[str, np.ndarray | Strings]:
        """`columns`, checked, as arrays."""
        table = {name: self._checked(name, column) for name, column in self.columns.items()}
        if isinstance(names := table.get("label"), Strings):
            table["label"] = self._numbered(names)
        return table

    def _checked(self, name: str, column: Any) -> np.ndarray | Strings:
        what = f'The column "{name}" of {type(self).__name__}'
        try:
            values = column if isinstance(column, Strings) else _as_column(column)
        except ValueError as error:
            raise DataError(f"{what} must have text, or numbers of one shape, in every row: {error}") from None
        if len(values) != len(self):
            raise DataError(f"{what} has {len(values)} values, but there are {len(self)} rows.")
        return values

    def _numbered(self, names: Strings) -> np.ndarray:
        numbers = {str(name): number for number, name in enumerate(() if self.classes is None else self.classes)}
        try:
            return np.fromiter(map(numbers.__getitem__, names), np.int64, len(names))
        except KeyError as error:
            raise DataError(
                f'{type(self).__name__} has the label "{error.args[0]}", which is not in its attribute classes. List '
                f"every name there, or use class numbers, with -1 for none.{did_you_mean(error.args[0], numbers)}"
            ) from None

    @cached_property
    def row_labels(self) -> np.ndarray | None:
        """(N,) int64 class numbers, if the column ``"label"`` holds such."""
        column = self.checked_columns.get("label")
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
    def row_strata(self) -> np.ndarray:
        """(N,) the class by which each row is stratified."""
        if self.box_annotations is not None:
            return self.box_annotations.rarest_labels()
        return np.zeros(len(self), np.int64) if self.row_labels is None else self.row_labels

    @cached_property
    def row_identities(self) -> np.ndarray:
        """(N,) uint64, which a row keeps when others are added: a hash of its path, else its number."""
        paths = self.checked_columns.get("path")
        return hashes(paths) if isinstance(paths, Strings) else np.arange(len(self), dtype=np.uint64)

    def count_classes(self, rows: np.ndarray) -> np.ndarray:
        """How many of `rows`, or of their boxes, each class has, up to the last class that has any."""
        if self.box_annotations is not None:
            return np.bincount(self.box_annotations.labels[self.box_annotations.boxes_of(rows)[0]])
        return np.zeros(0, np.int64) if self.row_labels is None else np.bincount(self.row_labels[rows] + 1)[1:]


def _as_column(column: Any) -> np.ndarray | Strings:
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
    for array in arrays:
        start = zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data, start)
    return start
