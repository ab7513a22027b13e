"""A split, and the rules by which splits are drawn."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, cast

import numpy as np

from lightning_data.errors import DataError
from lightning_data.sampling.ranges import RowRanges
from lightning_data.sampling.subsets import SubsetMethod
from lightning_data.sources.source import Source


@dataclass(frozen=True)
class Split:
    """Rows of a source, in the order in which they are served.

    Attributes:
        source: Where they are.
        rows: (N,) int64. If the source lies in shards, `RowRanges` stand in for the array.
        full_size: How many there were before any subset or exclusion.
        notes: What was left out, and why.
    """

    source: Source
    rows: np.ndarray
    full_size: int
    notes: Mapping[str, int | str] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Source, rows: np.ndarray | RowRanges | None = None) -> "Split":
        """All of a source, or some of its rows."""
        if rows is None:
            rows = _all_rows(source)
        return cls(source, cast(np.ndarray, rows), len(rows))

    @property
    def is_sharded(self) -> bool:
        """Whether the rows lie in shards."""
        return self.source.shard_layout is not None

    @property
    def ranges(self) -> RowRanges:
        """The rows of a split that lies in shards."""
        return cast(RowRanges, self.rows)

    def keeping(self, rows: np.ndarray | RowRanges) -> "Split":
        """The split with only some of its rows."""
        return replace(self, rows=cast(np.ndarray, rows))

    def noting(self, what: str, note: int | str) -> "Split":
        """The split with one more note, unless there is nothing to tell."""
        return replace(self, notes={**self.notes, what: note}) if note else self

    def without(self, rows: np.ndarray, why: str) -> "Split":
        """The split without some source rows, which are counted under `why`."""
        kept = self.rows_without(rows)
        return self.keeping(kept).noting(why, len(self.rows) - len(kept))

    def rows_without(self, rows: np.ndarray | RowRanges) -> np.ndarray | RowRanges:
        """The rows of the split that are not among some source rows."""
        if self.is_sharded:
            return self.ranges.without(rows)
        return self.rows[~np.isin(self.rows, rows)]


def _all_rows(source: Source) -> np.ndarray | RowRanges:
    layout = source.shard_layout
    if layout is None:
        return np.arange(len(source))
    if layout.row_count != len(source):
        raise DataError(f"{type(source).__name__} has {len(source)} rows, but its shards have {layout.row_count}.")
    return RowRanges([0], [len(source)])


@dataclass(frozen=True, kw_only=True)
class SplitRules:
    """How sources become splits. A field that is not described here is the DataModule's option of that name.

    Attributes:
        needs_labels: Batches have labels, so rows without one are only for prediction.
        root: The folder that the paths in `exclude` may be relative to.
    """

    needs_labels: bool
    root: str
    split_seed: int
    subset_seed: int | None
    groups: Any
    val_split: int | float | Literal["test", "all"] | None
    test_split: int | float | Literal["all"] | None
    split_column: str | None
    fold_column: str | None
    num_folds: int | None
    fold: int | None
    train_subset: int | float | None
    eval_subset: int | float | None
    subset_method: SubsetMethod
    exclude: Any
    on_error: str
