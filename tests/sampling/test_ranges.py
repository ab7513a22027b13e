"""Ranges of rows behave as the array of those rows does."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_data.errors import DataError
from lightning_data.sampling.ranges import RowRanges, same_rows

ROWS = st.sets(st.integers(0, 25)).map(lambda rows: np.array(sorted(rows), np.int64))


def ranges_of(rows):
    return RowRanges(rows[::-1], rows[::-1] + 1)


@given(ROWS, ROWS, st.slices(25))
def test_ranges_equal_their_array(rows, others, part):
    ranges, places = ranges_of(rows), others[others < len(rows)]
    assert len(ranges) == len(rows)
    assert np.asarray(ranges).tolist() == ranges.tolist() == rows.tolist()
    assert (ranges == 3).tolist() == (rows == 3).tolist()
    for index in (part, places, -1 - places, rows % 2 == 0, *places[:1].tolist()):
        assert ranges[index].tolist() == rows[index].tolist()
    assert ranges.searchsorted(others).tolist() == rows.searchsorted(others).tolist()
    assert same_rows(ranges.at(ranges_of(places)), ranges_of(rows[places]))
    assert same_rows(ranges.without(others), ranges_of(np.setdiff1d(rows, others)))
    assert same_rows(ranges, ranges_of(others)) == np.array_equal(rows, others)
    with pytest.raises(IndexError):
        ranges[len(rows)]


def test_a_billion_rows_are_not_listed():
    with pytest.raises(DataError, match="all 1,000,000,000 rows"):
        np.asarray(RowRanges([0], [10**9]))
