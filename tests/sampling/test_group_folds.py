import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedGroupKFold

from lightning_data.sampling.group_folds import group_folds
from lightning_data.sampling.splits import k_fold


def scikit_learns_folds(strata, groups, num_folds, seed):
    folds = np.empty(len(strata), np.int64)
    splitter = StratifiedGroupKFold(num_folds, shuffle=True, random_state=seed)
    for fold, (_, rows) in enumerate(splitter.split(strata, strata, groups)):
        folds[rows] = fold
    return folds


@pytest.mark.filterwarnings("ignore:The least populated class", "ignore:The number of unique classes")
@given(
    st.sampled_from([2, 3, 9, 150, 9000]), st.integers(12, 60), st.integers(2, 11), st.booleans(), st.integers(0, 99)
)
def test_the_folds_are_scikit_learns(classes, group_count, num_folds, pure, seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(group_count, size=max(200, 2 * classes)) * 7
    strata = (
        rng.integers(-1, classes - 1, groups.max() + 1)[groups] if pure else rng.integers(classes, size=len(groups))
    )
    strata[:num_folds] = 0
    assume(len(set(strata)) > 1 and len(set(groups)) >= num_folds)
    expected = scikit_learns_folds(strata, groups, num_folds, seed)
    assert group_folds(strata, groups, num_folds, seed).tolist() == expected.tolist()


def test_many_groups_and_classes_need_no_table_of_both():
    groups = np.repeat(np.arange(3000), 2)
    strata = np.arange(6000)
    strata[:4] = 0
    tracemalloc.start()
    held = k_fold(strata, groups, num_folds=2, fold=0, seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 6000  # an eighth of one table
    assert held.sum() == 3000
    assert np.array_equal(held[::2], held[1::2])
