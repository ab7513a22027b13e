"""Lists of different lengths, as two arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lightning_data.targets.target import items_of


@dataclass(frozen=True)
class Ragged:
    """N lists, end to end.

    Attributes:
        offsets: (N + 1,) int64, where each list begins.
        values: The items of all lists: an array, or a `Ragged` if the items are lists too.
    """

    offsets: np.ndarray
    values: Any

    @classmethod
    def of(cls, lengths: Any, values: Any) -> "Ragged":
        """Cut `values` into lists of (N,) `lengths`."""
        offsets = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=offsets[1:])
        return cls(offsets, values)

    @classmethod
    def concatenate(cls, parts: Sequence["Ragged"]) -> "Ragged":
        """The lists of all parts."""
        values = [part.values for part in parts]
        joined = cls.concatenate(values) if isinstance(values[0], Ragged) else np.concatenate(values)
        return cls.of(np.concatenate([part.lengths for part in parts]), joined)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, numbers: np.ndarray) -> "Ragged":
        """The lists that have these numbers, in any order."""
        if len(numbers) == len(self) and (numbers == np.arange(len(self))).all():
            return self
        items, _ = items_of(self.offsets, numbers)
        return Ragged.of(self.offsets[numbers + 1] - self.offsets[numbers], self.values[items])

    @property
    def lengths(self) -> np.ndarray:
        """(N,) how many items each list has."""
        return self.offsets[1:] - self.offsets[:-1]

    def owners(self) -> np.ndarray:
        """For each item, the number of its list."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def owner(self, item: int) -> int:
        """The number of the list that holds one item."""
        return int(np.searchsorted(self.offsets, item, side="right")) - 1

    def filtered(self, kept: np.ndarray) -> "Ragged":
        """The same lists, with only the items for which `kept` is true."""
        items = np.flatnonzero(kept)
        return Ragged(np.searchsorted(items, self.offsets), self.values[items])
