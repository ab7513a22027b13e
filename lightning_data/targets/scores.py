"""The target of regression: one or several numbers for each row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lightning_data.sampling.keyed import keyed
from lightning_data.targets.target import UNLABELLED, Target

_MOST_BINS = 10
_ROWS_PER_BIN = 10  # at least, on average, so that every fold can have rows of every bin


def usual_value_names(count: int) -> list[str]:
    """Names for the values of a regression whose data does not name them."""
    return ["value"] if count == 1 else [f"value_{number}" for number in range(count)]


@dataclass(frozen=True)
class Scores(Target):
    """Numbers to regress. Where a row has several, the first decides splits and balancing.

    Attributes:
        values: (N,) or (N, k) float32, NaN for a row that has none.
        names: Of the k values.
    """

    values: np.ndarray
    names: Sequence[str]

    kind = "regression"

    def __len__(self) -> int:
        return len(self.values)

    def like(self, labels: np.ndarray) -> "Scores":
        return replace(self, values=labels.astype(np.float32))

    def labelled(self) -> np.ndarray:
        return ~np.isnan(self._table).any(1)

    def strata(self) -> np.ndarray:
        """(N,) the quantile of each row, among up to ten; -1 if it has no value."""
        known, first = self.labelled(), self._table[:, 0]
        if not known.any():
            return np.full(len(self), UNLABELLED)
        bins = int(np.clip(known.sum() // _ROWS_PER_BIN, 1, _MOST_BINS))
        edges = np.quantile(first[known], np.arange(1, bins) / bins, method="lower")
        return np.where(known, np.searchsorted(edges, first), UNLABELLED)

    def balance_bins(self, rows: np.ndarray) -> np.ndarray:
        """Ten ranges of equal width. Quantiles would be balanced already."""
        first = self._table[rows, 0]
        return np.searchsorted(np.linspace(np.nanmin(first), np.nanmax(first), _MOST_BINS + 1)[1:-1], first)

    def class_count(self) -> int:
        return len(self.names)

    def class_names(self) -> Sequence[str]:
        return self.names

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.values[rows]

    def mixable(self, rows: np.ndarray) -> np.ndarray:
        return self._table[rows]

    def measurements(self, rows: np.ndarray) -> np.ndarray:
        return self._table[rows[self.labelled()[rows]]]

    def codes(self, rows: np.ndarray) -> np.ndarray:
        bits = (self._table[rows] + np.float32(0)).view(np.uint32)  # adding 0 makes -0.0 into 0.0
        sums = sum(keyed(column, "value", number) for number, column in enumerate(bits.T))
        return np.where(self.labelled()[rows], (np.asarray(sums) >> 1).astype(np.int64), UNLABELLED)

    def caption(self, row: int, classes: Sequence[str]) -> str | None:
        if np.isnan(self._table[row]).any():
            return None
        return ", ".join(self.mixed_caption(self._table[row], classes))

    def mixed_caption(self, label: np.ndarray, classes: Sequence[str]) -> list[str]:
        return [f"{name} {value:.4g}" for name, value in zip(classes, label.tolist(), strict=False)]

    def fingerprinted(self) -> list[np.ndarray]:
        return [self.values]

    @property
    def _table(self) -> np.ndarray:
        """The values as (N, k), also where k is 1."""
        return self.values.reshape(len(self), len(self.names))
