"""Which training rows are held out for validation. Each function returns a mask of them."""

import warnings
from itertools import islice

import numpy as np

from lightning_data.sampling.keyed import keyed
from lightning_data.sampling.strata import proportional_order, ranks_in_class, share

_MOST_DENSE_CELLS = 2**24  # groups times classes: scikit-learn keeps a few float64 tables of that size


def holdout(strata: np.ndarray, identities: np.ndarray, amount: int | float, seed: int) -> np.ndarray:
    """Hold out the rows of each class that have the lowest hashes, so that adding a file does not redraw the others.

    Rows with the same identity are one group and stay together. The last group of a class stays in training.

    Args:
        strata: (N,) the class of each row.
        identities: (N,) integers: a hash of each row's group or path, or its number.
        amount: A count or a fraction of the rows.
        seed: Picks the hash.
    """
    groups, group_of, members = np.unique(identities, return_inverse=True, return_counts=True)
    hashes = keyed(groups, "holdout", seed)
    ranks, sizes = ranks_in_class(_rarest(strata, group_of), hashes)
    order = proportional_order(ranks, sizes, hashes)
    order = order[ranks[order] < sizes[order] - 1]
    taken = np.cumsum(members[order])
    held = np.zeros(len(groups), bool)
    if len(order):
        closest = np.abs(taken - share(amount, len(strata))).argmin()
        held[order[: closest + 1]] = True
    return held[group_of]


def _rarest(strata: np.ndarray, group_of: np.ndarray) -> np.ndarray:
    """The class that stands for each group: the one among its rows that has the fewest rows overall."""
    _, class_of, counts = np.unique(strata, return_inverse=True, return_counts=True)
    rarest = np.full(group_of.max() + 1, np.iinfo(np.int64).max)
    np.minimum.at(rarest, group_of, counts[class_of] * len(counts) + class_of)
    return rarest % len(counts)


def k_fold(strata: np.ndarray, groups: np.ndarray | None, num_folds: int, fold: int, seed: int) -> np.ndarray:
    """The test rows of scikit-learn's shuffled `StratifiedKFold`, or of its `StratifiedGroupKFold`."""
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    if groups is None:
        splitter, available, unit = StratifiedKFold, len(strata), "rows"
    else:
        splitter, available, unit = StratifiedGroupKFold, len(np.unique(groups)), "groups"
    if available < num_folds:
        raise ValueError(f"num_folds={num_folds} is more than the {available} training {unit}. Use fewer folds.")
    _, class_sizes = np.unique(strata, return_counts=True)
    if class_sizes.max() < num_folds:  # no class can be in every fold
        strata = np.zeros_like(strata)
    elif groups is not None and len(class_sizes) > 1 and available * len(class_sizes) > _MOST_DENSE_CELLS:
        from lightning_data.sampling.group_folds import group_folds

        return group_folds(strata, groups, num_folds, seed) == fold
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # the caller names such classes
        warnings.filterwarnings("ignore", "The number of unique classes")  # many small classes are still classes
        folds = splitter(num_folds, shuffle=True, random_state=seed).split(strata, strata, groups)
        _, rows = next(islice(folds, fold, None))
    held = np.zeros(len(strata), bool)
    held[rows] = True
    return held
