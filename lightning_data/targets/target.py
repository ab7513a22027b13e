"""What every kind of target can tell about its rows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal

import numpy as np

from lightning_data.errors import DataError

UNLABELLED = -1
"""The class number of a row that has no label."""

LabelKind = Literal["multiclass", "multilabel", "regression", "segmentation"]


class Target(ABC):
    """What is known of every row of a source without decoding it, held as columns.

    The defaults are those of rows that have no classes and no geometry. A new kind overrides what it has.

    Attributes:
        kind: The value of the option ``task`` that stands for this kind, if one does.
        has_rare_strata: Many strata have few rows, so a subset must take care to keep one of each.
    """

    kind: ClassVar[LabelKind | None] = None
    has_rare_strata: ClassVar[bool] = False

    @abstractmethod
    def __len__(self) -> int:
        """The number of rows."""

    def labelled(self) -> np.ndarray:
        """(N,) whether each row has a target to learn from."""
        return np.ones(len(self), bool)

    def has_labels(self) -> bool:
        """Whether any row has a target to learn from."""
        return bool(self.labelled().any())

    def unlabelled_rows(self) -> np.ndarray:
        """The rows that have no target, ascending."""
        return np.flatnonzero(~self.labelled())

    def strata(self) -> np.ndarray:
        """(N,) int64: the group by which each row is stratified."""
        return np.zeros(len(self), np.int64)

    def memberships(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """(M,) places in `rows` and a class that each has, if splits are to stratify by all of a row's classes."""
        return None

    def balance_bins(self, rows: np.ndarray) -> np.ndarray | None:
        """The group of each of some rows, where ``balance_classes`` can serve groups equally often."""
        return self.strata()[rows] if self.counts(rows).any() else None

    def loss_weights(self, rows: np.ndarray, class_total: int) -> np.ndarray:
        """(classes,) the weights that make every class of some rows count alike in a loss."""
        raise DataError("Class weights need a class, or a set of classes, for each row, and the labels are neither.")

    def class_count(self) -> int:
        """How many classes there must be, at least, for every label to have one."""
        return 0

    def class_names(self) -> Sequence[str] | None:
        """The name of each class, if the target itself has them."""
        return None

    def placeholder_classes(self) -> Sequence[int]:
        """The classes that have a number, but that no row is meant to have."""
        return ()

    def counts(self, rows: np.ndarray) -> np.ndarray:
        """How often each class occurs on some rows, up to the last class that does."""
        return np.zeros(0, np.int64)

    def take(self, rows: np.ndarray) -> np.ndarray:
        """The field ``label`` of a batch of these rows."""
        return np.full(len(rows), UNLABELLED)

    def mixable(self, rows: np.ndarray) -> np.ndarray | None:
        """The labels of some rows for MixUp: (N,) class numbers, or (N, k) floats; `None` if they cannot be mixed."""
        return None

    def like(self, labels: np.ndarray) -> "Target":
        """A target of the same kind for other rows, from their part of the column ``"label"``."""
        raise NotImplementedError

    def measurements(self, rows: np.ndarray) -> np.ndarray:
        """(N, k) the numbers to regress on those of some rows that have them; empty for other kinds."""
        return np.zeros((0, 0))

    def codes(self, rows: np.ndarray) -> np.ndarray:
        """int64 numbers that differ where the labels of these rows contradict each other; -1 contradicts none."""
        return np.full(len(rows), UNLABELLED)

    def caption(self, row: int, classes: Sequence[str]) -> str | None:
        """A row's label in words."""
        return None

    def mixed_caption(self, label: np.ndarray, classes: Sequence[str]) -> list[str]:
        """Lines for a sample whose (k,) label has been mixed with another's."""
        return []

    def fingerprinted(self) -> list[np.ndarray]:
        """The arrays that go into the source's fingerprint. Checkpoints store that, so this list must not change."""
        return []

    def sizes(self) -> np.ndarray | None:
        """(N, 2) the height and width that each image must have, if the target has positions in it."""
        return None

    def outlines(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The boxes on some rows, as (M, 4) xyxy in pixels, and their (M,) classes."""
        return np.zeros((0, 4)), np.zeros(0, np.int64)

    def flaws(self, rows: np.ndarray) -> list[tuple[int, str]]:
        """The places in `rows` whose targets an audit should report, each with the reason."""
        return []

    def unusable_rows(self) -> Mapping[int, str]:
        """The rows that are already known not to load, each with a message."""
        return {}

    def remarks(self) -> Mapping[str, int | str]:
        """What `DataModule.info` should tell, such as how many boxes were clipped."""
        return {}


def items_of(offsets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the items that some rows have, and for each the place of its row in `rows`.

    Args:
        offsets: (N + 1,) where each row's items begin.
        rows: In any order.
    """
    starts = offsets[rows]
    counts = offsets[rows + 1] - starts
    places = np.repeat(np.arange(len(rows)), counts)
    first_of_row = np.cumsum(counts) - counts
    return np.arange(len(places)) + (starts - first_of_row)[places], places
