"""Targets that are one label for each row: none, a class, or values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lightning_data.targets.target import UNLABELLED, Target


@dataclass(frozen=True)
class NoLabels(Target):
    """The target of a source that has no column ``"label"``."""

    row_count: int

    def __len__(self) -> int:
        return self.row_count

    def labelled(self) -> np.ndarray:
        return np.zeros(self.row_count, bool)

    def has_labels(self) -> bool:
        return False


@dataclass(frozen=True)
class ClassLabels(Target):
    """One class for each row.

    Attributes:
        numbers: (N,) int64, with -1 for a row that has none.
    """

    numbers: np.ndarray

    kind = "multiclass"

    def __len__(self) -> int:
        return len(self.numbers)

    def labelled(self) -> np.ndarray:
        return self.numbers != UNLABELLED

    def strata(self) -> np.ndarray:
        return self.numbers

    def class_count(self) -> int:
        return int(self.numbers.max(initial=UNLABELLED)) + 1

    def counts(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(self.numbers[rows] + 1)[1:]

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.numbers[rows]

    def mixable(self, rows: np.ndarray) -> np.ndarray:
        return self.numbers[rows]

    def like(self, labels: np.ndarray) -> "ClassLabels":
        return ClassLabels(labels.argmax(1) if labels.ndim == 2 else labels.astype(np.int64, copy=False))

    def loss_weights(self, rows: np.ndarray, class_total: int) -> np.ndarray:
        return balanced_weights(np.bincount(self.numbers[rows] + 1, minlength=class_total + 1)[1:])

    def codes(self, rows: np.ndarray) -> np.ndarray:
        return self.numbers[rows]

    def caption(self, row: int, classes: Sequence[str]) -> str | None:
        if self.numbers[row] == UNLABELLED:
            return None
        return classes[self.numbers[row]] if len(classes) else str(self.numbers[row])  # they may not be counted

    def mixed_caption(self, label: np.ndarray, classes: Sequence[str]) -> list[str]:
        """The one or two classes that have more than label smoothing gives to all."""
        floor = label.min() if len(label) > 2 else 0.0
        return [f"{label[n]:.0%} {classes[n]}" for n in np.argsort(-label)[:2] if label[n] > floor + 0.005]

    def fingerprinted(self) -> list[np.ndarray]:
        return [self.numbers]


@dataclass(frozen=True)
class Values(Target):
    """A number, or an array of one shape, for each row. Batches get them as they are.

    Attributes:
        values: (N, ...)
    """

    values: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.values[rows]

    def like(self, labels: np.ndarray) -> "Values":
        return Values(labels)

    def caption(self, row: int, classes: Sequence[str]) -> str:
        return np.array2string(np.asarray(self.values[row]), precision=3, threshold=8)


def balanced_weights(counts: np.ndarray) -> np.ndarray:
    """scikit-learn's "balanced" weights from the (classes,) counts, and 0 for a class that does not occur."""
    return np.where(counts > 0, counts.sum() / np.maximum(np.count_nonzero(counts) * counts, 1), 0.0)
