import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lightning_data.sampling import multilabel


def tags(seed, rows=400):
    """Twelve classes, from half of the rows down to a few."""
    matrix = np.random.default_rng(seed).random((rows, 12)) < np.geomspace(0.5, 0.01, 12)
    return matrix[:, matrix.any(0)]


@given(st.integers(0, 10**6), st.integers(20, 200))
def test_a_portion_has_its_exact_size_and_every_class_that_two_rows_have_reaches_both_sides(seed, count):
    matrix = tags(seed)
    held = multilabel.portion(np.nonzero(matrix), np.arange(400), count, seed, is_kept=False)
    assert held.sum() == count
    assert matrix[~held].any(0).all()
    assert matrix[held].any(0)[matrix.sum(0) > 2].all()


@given(st.integers(0, 10**6), st.integers(2, 6))
def test_folds_divide_every_class_nearly_evenly(seed, count):
    matrix = tags(seed)
    folds = multilabel.folds(np.nonzero(matrix), np.arange(400), count, seed)
    counts = np.array([matrix[folds == fold].sum(0) for fold in range(count)])
    assert np.ptp(counts, axis=0).max() <= 4
    assert np.ptp(np.bincount(folds)) <= 2


@given(st.integers(0, 10**6))
def test_groups_stay_whole_and_the_order_of_rows_has_no_say(seed):
    matrix, groups = tags(seed), np.arange(400) // 5
    folds = multilabel.folds(np.nonzero(matrix), groups, 4, 0)
    assert (np.ptp(folds.reshape(-1, 5), axis=1) == 0).all()
    order = np.random.default_rng(seed).permutation(400)
    assert np.array_equal(multilabel.folds(np.nonzero(matrix[order]), groups[order], 4, 0), folds[order])


def test_a_subset_keeps_the_classes_that_one_row_has():
    matrix = np.column_stack([np.ones(100, bool), np.eye(100, 3, dtype=bool)])
    kept = multilabel.portion(np.nonzero(matrix), np.arange(100), 5, 0, is_kept=True)
    assert (kept.sum(), kept[:3].all()) == (5, True)
