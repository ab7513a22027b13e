"""Smaller copies of a split."""

import math
from typing import Literal

import numpy as np

from lightning_data.sampling.keyed import keyed
from lightning_data.sampling.strata import proportional_order, ranks_in_class, share

SubsetMethod = Literal["stratified", "nested", "per_class", "first"]


def subset(
    strata: np.ndarray, identities: np.ndarray, amount: int | float, method: SubsetMethod, seed: int
) -> np.ndarray:
    """The places of the rows that a subset keeps, in the order in which it serves them.

    Args:
        strata: (N,) the class of each row.
        identities: (N,) integers: a hash of each row's path, or its number.
        amount: A count or a fraction of the rows; under ``"per_class"``, of each class.
        method: ``"stratified"`` gives scikit-learn's rows, and the ``"nested"`` ones where scikit-learn refuses.
        seed: Picks the rows.
    """
    if method == "first":
        return np.arange(share(amount, len(strata)))
    if method == "stratified" and _scikit_learn_accepts(strata, amount):
        from sklearn.model_selection import StratifiedShuffleSplit

        splitter = StratifiedShuffleSplit(n_splits=1, test_size=amount, random_state=seed)
        _, kept = next(splitter.split(strata, strata))
        return kept
    hashes = keyed(identities, "subset", seed)
    ranks, sizes = ranks_in_class(strata, hashes)
    if method == "per_class":
        quota = amount if isinstance(amount, int) else np.maximum(1, np.round(amount * sizes))
        return np.flatnonzero(ranks < quota)
    order = proportional_order(ranks, sizes, hashes, cover=True)
    return np.sort(order[: share(amount, len(strata))])


def _scikit_learn_accepts(strata: np.ndarray, amount: int | float) -> bool:
    """Whether every class has two rows, and both the subset and the rest have room for every class."""
    counts = np.unique(strata, return_counts=True)[1]
    size = amount if isinstance(amount, int) else math.ceil(amount * len(strata))
    return bool(counts.min() >= 2) and len(counts) <= size <= len(strata) - len(counts)
