"""The folds of scikit-learn's ``StratifiedGroupKFold``, without its dense table of groups by classes.

scikit-learn breaks ties by the rounding of its sums. So every sum here runs over the same numbers in the same order,
although most of them are zeros.
"""

import numpy as np
from scipy.sparse import csr_array

_CELLS_AT_ONCE = 2**16


def group_folds(strata: np.ndarray, groups: np.ndarray, num_folds: int, seed: int) -> np.ndarray:
    """(N,) the fold of each row, for two classes or more. Memory grows with rows plus classes.

    The groups are shuffled, and those with the most uneven classes are placed first. Each goes to the fold where it
    leaves the classes most evenly spread over the folds.
    """
    _, class_of, class_sizes = np.unique(strata, return_inverse=True, return_counts=True)
    _, group_of = np.unique(groups, return_inverse=True)
    counts = csr_array((np.ones(len(strata)), (group_of, class_of)))
    shuffled = np.random.RandomState(seed).permutation(counts.shape[0])
    order = shuffled[np.argsort(-_row_deviations(counts)[shuffled], kind="stable")]

    folds = _Folds(num_folds, class_sizes)
    fold_of_group = np.empty(len(order), np.int64)
    for group in order.tolist():
        cells = slice(counts.indptr[group], counts.indptr[group + 1])
        fold_of_group[group] = folds.place(counts.indices[cells], counts.data[cells])
    return fold_of_group[group_of]


def _row_deviations(counts: csr_array) -> np.ndarray:
    """The standard deviation of each row. Only a few rows are dense at a time."""
    rows, columns = counts.shape
    step = max(2, _CELLS_AT_ONCE // columns)
    return np.concatenate([counts[start : start + step].toarray().std(axis=1) for start in range(0, rows, step)])


class _Folds:
    """Folds that are filled group by group."""

    def __init__(self, num_folds: int, class_sizes: np.ndarray) -> None:
        self._class_sizes = class_sizes
        self._counts = np.zeros((num_folds, len(class_sizes)))
        self._sizes = [0.0] * num_folds
        # The deviation of each class's share over the folds, once for each fold that a group could go to.
        self._spreads = np.zeros((num_folds, len(class_sizes)))
        self._choices = np.eye(num_folds)[:, :, None]

    def place(self, classes: np.ndarray, counts: np.ndarray) -> int:
        """Add a group that has `counts` rows of `classes` to the best fold, and return that fold."""
        trials = self._counts[:, None, classes] + self._choices * counts  # (fold, choice, class)
        spreads = np.ascontiguousarray(trials / self._class_sizes[classes]).std(axis=0)
        self._spreads[:, classes] = spreads
        costs = self._spreads.mean(axis=1).tolist()

        best = 0
        for fold, cost in enumerate(costs):
            tied = abs(cost - costs[best]) <= 1e-8 + 1e-5 * costs[best]  # as np.isclose, which is slow on scalars
            if cost < costs[best] or (tied and self._sizes[fold] < self._sizes[best]):
                best = fold
        self._spreads[:, classes] = spreads[best]
        self._counts[best, classes] += counts
        self._sizes[best] += float(counts.sum())
        return best
