"""Targets that are a class for each pixel."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from lightning_data.columns import checksum
from lightning_data.errors import DataError
from lightning_data.targets.label_map import UNKNOWN, LabelMap, plain_map
from lightning_data.targets.mask_advice import check_255, check_palette, unknown_values
from lightning_data.targets.stored_mask import StoredMask, read_mask
from lightning_data.targets.target import Target

_ROWS_AT_ONCE = 16
_FINGERPRINTED_ROWS = 16


class Masks(Target):
    """A mask for each row, for semantic segmentation. Masks are read when they are needed.

    Only the constructor is public. The methods and attributes are the package's own, and may change.

    Args:
        read: Takes an array of rows, and gives each one's mask: the bytes of an image file or of a ``.npy`` file, a
            PIL image, or an array of H x W values or H x W x 3 colours. Workers get a copy of it.
        count: The number of rows.
        labelled: (N,) whether each row has a mask. By default all have.
        unusable: A message for each row whose mask is known to be missing. Such rows raise it, or are skipped.
        describe: Takes a row, and gives what a message calls its mask.
        label_map: What the stored values mean, unless the DataModule's ``label_map`` says so.
        classes: The name of each label, unless the DataModule's ``classes`` says so.
        stamps: (N,) numbers that change with the masks, such as the sizes of their files. With them a resumed run
            notices a change in any mask, and without them in a sample.

    Attributes:
        meaning: The map that is in force. A DataModule settles it, on a copy, for all of its splits together.
    """

    kind = "segmentation"

    def __init__(
        self,
        read: Callable[[np.ndarray], Sequence[Any] | np.ndarray],
        count: int,
        *,
        labelled: Any = None,
        unusable: Mapping[int, str] | None = None,
        describe: Callable[[int], str] | None = None,
        label_map: Mapping[Any, Any] | None = None,
        classes: Sequence[str] | None = None,
        stamps: Any = None,
    ) -> None:
        if not callable(read):
            raise ValueError("Masks takes a function from rows to their masks. For an array, pass array.__getitem__.")
        self.read, self._describe = read, describe
        self._labelled = np.ones(count, bool) if labelled is None else np.asarray(labelled, bool)
        if self._labelled.shape != (count,):
            raise ValueError(f"labelled has the shape {self._labelled.shape}, but there are {count} rows.")
        self._unusable = dict(unusable or {})
        self.label_map = None if label_map is None else plain_map(label_map)
        self.classes = None if classes is None else [str(name) for name in classes]
        self._stamps = np.asarray([] if stamps is None else stamps)
        self._meaning: LabelMap | None = None
        self._apply_exif = True

    def settled(self, meaning: LabelMap, apply_exif: bool = True) -> Self:
        """A copy whose values have this meaning."""
        masks = copy.copy(self)
        masks._meaning, masks._apply_exif = meaning, apply_exif
        return masks

    @property
    def meaning(self) -> LabelMap:
        if self._meaning is None:
            raise ValueError("These masks have no labels yet. Pass their source to a DataModule.")
        return self._meaning

    @property
    def ignore_index(self) -> int:
        """The label of pixels that are not learnt from."""
        return self.meaning.ignore_index

    @property
    def dtype(self) -> np.dtype:
        """The type of the labels: the smallest that holds the classes and `ignore_index`."""
        return self.meaning.dtype

    def meaning_of(self, row: int) -> LabelMap:
        """The map that is in force for one row."""
        return self.meaning

    def describe(self, row: int) -> str:
        """What a message calls a row's mask."""
        return f"The mask of row {row}" if self._describe is None else self._describe(row)

    def stored(self, row: int) -> StoredMask:
        """The values that a row's mask stores."""
        (content,) = self._contents(np.array([row]))
        return read_mask(content, self.describe(row), self._apply_exif)

    def labels(self, rows: np.ndarray) -> list[np.ndarray]:
        """(H, W) the labels of each of some rows. They may share memory with the data, so do not write to them."""
        rows = np.asarray(rows)
        return [self.to_labels(content, row) for content, row in zip(self._contents(rows), rows.tolist(), strict=True)]

    def to_labels(self, content: Any, row: int) -> np.ndarray:
        """(H, W) the labels of a mask that has been read already, as together with its image."""
        mask, labels = self._looked_up(content, row)
        if np.array_equal(labels, mask.present):
            return np.ascontiguousarray(mask.values, self.dtype)
        return mask.relabelled(labels.astype(self.dtype))

    def __len__(self) -> int:
        return len(self._labelled)

    def labelled(self) -> np.ndarray:
        return self._labelled

    def unusable_rows(self) -> Mapping[int, str]:
        return self._unusable

    def class_count(self) -> int:
        return len(self.class_names() or ())

    def class_names(self) -> Sequence[str] | None:
        return self.classes if self._meaning is None else self._meaning.classes

    def fingerprinted(self) -> list[np.ndarray]:
        return [self._labelled, self._stamps, self._sample_checksum]

    @cached_property
    def _sample_checksum(self) -> np.ndarray:
        rows, total = np.flatnonzero(self._labelled), 0
        for row in rows[:: 1 + len(rows) // _FINGERPRINTED_ROWS].tolist():
            try:
                total = checksum(self.stored(row).runs, total)
            except DataError:
                continue  # it is reported when it is served
        return np.array(total)

    def _contents(self, rows: np.ndarray) -> Iterator[Any]:
        if len(missing := rows[~self._labelled[rows]]):
            raise DataError(f"Row {missing[0]} has no mask.")
        if faults := [self._unusable[row] for row in rows.tolist() if row in self._unusable]:
            raise DataError(faults[0])
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[first : first + _ROWS_AT_ONCE]
            contents = self.read(some)
            if len(contents) != len(some):
                raise ValueError(f"The function of Masks gave {len(contents)} masks for {len(some)} rows.")
            yield from contents

    def _looked_up(self, content: Any, row: int) -> tuple[StoredMask, np.ndarray]:
        """A mask, and the label of each value that is `present` in it."""
        name, meaning = self.describe(row), self.meaning
        mask = read_mask(content, name, self._apply_exif)
        labels = meaning.lookup(mask)
        if labels.min() == UNKNOWN:
            raise DataError(unknown_values(name, mask, meaning))
        check_255(name, mask, meaning)
        check_palette(name, mask, meaning)
        return mask, labels
