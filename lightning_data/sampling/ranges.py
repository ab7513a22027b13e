"""Ascending rows that are held as ranges, for data sets that are too large for a number for each row."""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from lightning_data.errors import DataError

MAX_LISTED_ROWS = 10**8
"""More rows than this are not turned into an array."""


class RowRanges(NDArrayOperatorsMixin):
    """Stands in for an ascending (N,) int64 array. It has a length and is indexed like one.

    NumPy's functions and operators take it too, but first turn it into the array.

    Args:
        starts: (R,) the first row of each range. The ranges may come in any order, but must not overlap.
        stops: (R,) the row after the last of each.
    """

    def __init__(self, starts: Any, stops: Any) -> None:
        starts, stops = np.asarray(starts, np.int64), np.asarray(stops, np.int64)
        has_rows = starts < stops
        starts, stops = np.sort(starts[has_rows]), np.sort(stops[has_rows])
        # Ranges that touch are joined, so that the same rows always have the same checksum.
        self.starts = np.setdiff1d(starts, stops, assume_unique=True)
        self.stops = np.setdiff1d(stops, starts, assume_unique=True)
        self._places = np.concatenate([[0], np.cumsum(self.stops - self.starts)])  # of each range's first row

    def __len__(self) -> int:
        return int(self._places[-1])

    def __getitem__(self, places: Any) -> Any:
        """The row at a place, or an array of the rows at some places or in a slice."""
        if isinstance(places, slice):
            chosen = range(len(self))[places]
            _check_listable(len(chosen))
            places = np.arange(chosen.start, chosen.stop, chosen.step)
        places = np.asarray(places)
        if places.dtype == bool:
            return self[:][places]
        places = places.astype(np.int64, copy=False)
        if places.size and not -len(self) <= places.min() <= places.max() < len(self):
            raise IndexError(f"A place is out of range: there are {len(self):,} rows.")
        places = places % max(len(self), 1)
        ranges = np.searchsorted(self._places, places, side="right") - 1
        return self.starts[ranges] + (places - self._places[ranges])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        arrays = [one[:] if isinstance(one, RowRanges) else one for one in inputs]
        return getattr(ufunc, method)(*arrays, **options)

    def tolist(self) -> list[int]:
        """All rows."""
        return self[:].tolist()

    def searchsorted(self, rows: np.ndarray) -> np.ndarray:
        """How many of these rows are below each of `rows`."""
        whole = np.searchsorted(self.stops, rows, side="right")
        next_starts = np.append(self.starts, np.iinfo(np.int64).max)[whole]
        return self._places[whole] + np.maximum(rows - next_starts, 0)

    def at(self, places: "RowRanges") -> "RowRanges":
        """The rows at some places."""
        cuts = np.unique(np.concatenate([self._places, places.starts, places.stops]))
        chosen = np.diff(places.searchsorted(cuts)) > 0
        firsts = self[cuts[:-1][chosen]]
        return RowRanges(firsts, firsts + np.diff(cuts)[chosen])

    def without(self, rows: "RowRanges | np.ndarray") -> "RowRanges":
        """These rows without some others, which need not be among them."""
        if not isinstance(rows, RowRanges):
            rows = RowRanges(np.unique(rows), np.unique(rows) + 1)
        cuts = np.unique(np.concatenate([self.starts, self.stops, rows.starts, rows.stops]))
        kept = np.diff(self.searchsorted(cuts)) > np.diff(rows.searchsorted(cuts))
        return RowRanges(cuts[:-1][kept], cuts[1:][kept])


def same_rows(first: np.ndarray | RowRanges, second: np.ndarray | RowRanges) -> bool:
    """Whether two splits of one source have the same rows in the same order."""
    return all(map(np.array_equal, arrays_of(first), arrays_of(second)))


def arrays_of(rows: np.ndarray | RowRanges) -> list[np.ndarray]:
    """The arrays that some rows are held in, for a checksum."""
    return [rows.starts, rows.stops] if isinstance(rows, RowRanges) else [rows]


def _check_listable(count: int) -> None:
    if count > MAX_LISTED_ROWS:
        raise DataError(
            f"This needs a list of all {count:,} rows of a split, and the limit is {MAX_LISTED_ROWS:,}. "
            "Take fewer rows, with train_subset or eval_subset."
        )
