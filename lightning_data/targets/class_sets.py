"""The target of multi-label data: any number of classes for each row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lightning_data.errors import DataError
from lightning_data.sampling.keyed import keyed
from lightning_data.sampling.strata import rarest_classes
from lightning_data.targets.target import UNLABELLED, Target, items_of

_MOST_NAMED = 4  # classes in the caption of a mixed sample
_LEAST_NAMED = 0.05  # the weight that a class must have there, which is more than smoothing gives to all


@dataclass(frozen=True)
class ClassSets(Target):
    """M classes on N rows, in the order of the rows. A row names a class at most once, and may have none.

    Attributes:
        offsets: (N + 1,) int64, where each row's classes begin.
        numbers: (M,) int64.
        class_total: The number of classes.
        known: (N,) false for a row whose classes are not known, as in a test split.
    """

    offsets: np.ndarray
    numbers: np.ndarray
    class_total: int
    known: np.ndarray

    kind = "multilabel"
    has_rare_strata = True

    @classmethod
    def of_pairs(cls, rows: np.ndarray, numbers: np.ndarray, class_total: int, known: np.ndarray) -> "ClassSets":
        """From (M,) rows and the (M,) classes that they have, in any order and perhaps repeated."""
        width = max(class_total, 1)
        pairs = np.sort(rows.astype(np.int64) * width + numbers)
        rows, numbers = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], width)
        return cls(np.searchsorted(rows, np.arange(len(known) + 1)), numbers, class_total, known)

    @classmethod
    def of_matrix(cls, matrix: np.ndarray) -> "ClassSets":
        """From (N, classes) zeros and ones. A row that is all NaN, or all -1, is not known."""
        known = ~((matrix != matrix) | (matrix == UNLABELLED)).all(1)
        wrong = known[:, None] & (matrix != 0) & (matrix != 1)
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            raise DataError(
                f"Row {row} has {matrix[row, column]:g} for the class {column}, but multi-label data has 0 or 1. "
                'For other numbers, pass task="regression".'
            )
        rows, numbers = np.nonzero(matrix == 1)
        return cls.of_pairs(rows, numbers, matrix.shape[1], known)

    def __len__(self) -> int:
        return len(self.known)

    def like(self, labels: np.ndarray) -> "ClassSets":
        if labels.ndim == 1:
            known = labels != UNLABELLED
            return self.of_pairs(np.flatnonzero(known), labels[known], self.class_total, known)
        return self.of_matrix(labels)

    def labelled(self) -> np.ndarray:
        return self.known

    def memberships(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        items, places = items_of(self.offsets, rows)
        return places, self.numbers[items]

    def strata(self) -> np.ndarray:
        """(N,) the rarest class of each row; -1 if it has none."""
        return rarest_classes(*self.memberships(np.arange(len(self))), len(self), self.class_total)

    def class_count(self) -> int:
        return self.class_total

    def counts(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(self.memberships(rows)[1])

    def loss_weights(self, rows: np.ndarray, class_total: int) -> np.ndarray:
        """For each class, its negative rows over its positive ones: the ``pos_weight`` of PyTorch's losses."""
        positive = np.bincount(self.memberships(rows)[1], minlength=class_total)
        is_mixed = (positive > 0) & (positive < len(rows))  # for any other class, a weight would only do harm
        return np.where(is_mixed, (len(rows) - positive) / np.maximum(positive, 1), 1.0)

    def take(self, rows: np.ndarray) -> np.ndarray:
        matrix = np.zeros((len(rows), self.class_total), np.float32)
        matrix[self.memberships(rows)] = 1
        matrix[~self.known[rows]] = UNLABELLED
        return matrix

    def mixable(self, rows: np.ndarray) -> np.ndarray:
        return self.take(rows)

    def codes(self, rows: np.ndarray) -> np.ndarray:
        places, numbers = self.memberships(rows)
        sums = np.zeros(len(rows), np.uint64)
        np.add.at(sums, places, keyed(numbers, "class"))
        return np.where(self.known[rows], (sums >> 1).astype(np.int64), UNLABELLED)

    def caption(self, row: int, classes: Sequence[str]) -> str | None:
        if not self.known[row]:
            return None
        numbers = self.numbers[self.offsets[row] : self.offsets[row + 1]]
        return ", ".join(classes[number] for number in numbers) or "no class"

    def mixed_caption(self, label: np.ndarray, classes: Sequence[str]) -> list[str]:
        heaviest = np.argsort(-label, kind="stable")[:_MOST_NAMED]
        return [f"{label[number]:.0%} {classes[number]}" for number in heaviest if label[number] > _LEAST_NAMED]

    def fingerprinted(self) -> list[np.ndarray]:
        return [self.offsets, self.numbers, self.known]
