"""Dividing rows that have several classes each, so that every class is divided in proportion.

This is iterative stratification (Sechidis, Tsoumakas and Vlahavas, 2011), a class at a time: the rarest class deals
out its rows first, and each later one makes up for what the rows that are already placed have brought with them.
"""

import numpy as np

from lightning_data.sampling.keyed import keyed
from lightning_data.sampling.strata import share

Memberships = tuple[np.ndarray, np.ndarray]
"""(M,) places of rows, and (M,) a class that each has."""


def portion(
    memberships: Memberships, identities: np.ndarray, amount: int | float, seed: int, *, is_kept: bool
) -> np.ndarray:
    """(N,) whether each row is in a portion of the size `amount`. As far as there is room, both sides get every class.

    Args:
        memberships: The classes of the rows.
        identities: (N,) integers. Rows with the same one stay together.
        amount: A count or a fraction of the rows.
        seed: Picks the rows.
        is_kept: The portion is what is trained on, so it gets the classes that only one row has.
    """
    wanted = share(amount, len(identities))
    _, unit_of, sizes = np.unique(identities, return_inverse=True, return_counts=True)
    shares = np.array([wanted, len(identities) - wanted]) / len(identities)
    sides, sequence = _deal(memberships, identities, shares, seed, favoured=0 if is_kept else 1)
    # To reach the exact size, the units that were placed last change sides: they have only common classes.
    claims = np.concatenate([sequence[sides[sequence] == 0], sequence[sides[sequence] == 1][::-1]])
    if not is_kept:
        claims = claims[:-1]  # something is left to train on
    chosen = np.zeros(len(sizes), bool)
    if len(claims):
        chosen[claims[: np.abs(np.cumsum(sizes[claims]) - wanted).argmin() + 1]] = True
    return chosen[unit_of]


def folds(memberships: Memberships, identities: np.ndarray, num_folds: int, seed: int) -> np.ndarray:
    """(N,) the fold of each row. Rows with the same identity stay together."""
    units, unit_of = np.unique(identities, return_inverse=True)
    if len(units) < num_folds:
        raise ValueError(f"num_folds={num_folds} is more than the {len(units)} training rows or groups. Use fewer.")
    return _deal(memberships, identities, np.full(num_folds, 1 / num_folds), seed, favoured=None)[0][unit_of]


def _deal(
    memberships: Memberships, identities: np.ndarray, shares: np.ndarray, seed: int, favoured: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The side of each unit, which is a distinct identity, and the units in the order in which they were placed."""
    from scipy.sparse import coo_array

    units, unit_of, sizes = np.unique(identities, return_inverse=True, return_counts=True)
    hashes = keyed(units, "multilabel", seed)
    places, classes = memberships
    shape = len(units), int(classes.max(initial=0)) + 1
    counts = coo_array((np.ones(len(places)), (unit_of[places], classes)), shape).tocsc()
    sides, room = np.full(len(units), -1), shares * len(identities)
    sequence = []

    def place(members: np.ndarray, weights: np.ndarray, had: np.ndarray, wanted: np.ndarray) -> None:
        """Place the free ones of some units, each of which brings `weights` toward what the sides want."""
        free = np.flatnonzero(sides[members] < 0)
        free = free[np.argsort(hashes[members[free]])]
        order = np.argsort(-room, kind="stable")
        if favoured is not None:
            order = np.array([favoured, 1 - favoured])
        lacking = order[(had[order] == 0) & ((room[order] > 0) | (order == favoured))]
        dealt = _cut(weights[free], lacking, order, wanted - had)
        sides[members[free]] = dealt
        np.subtract.at(room, dealt, sizes[members[free]])
        sequence.append(members[free])

    for label in np.argsort(np.diff(counts.indptr), kind="stable"):
        own = slice(counts.indptr[label], counts.indptr[label + 1])
        members, weights = counts.indices[own], counts.data[own]
        had = np.bincount(sides[members] + 1, weights, len(shares) + 1)[1:]
        place(members, weights, had, shares * weights.sum())
    place(np.arange(len(units)), sizes, np.ones(len(shares)), room + 1)  # those without a class fill what is left
    return sides, np.concatenate(sequence)


def _cut(weights: np.ndarray, lacking: np.ndarray, order: np.ndarray, needs: np.ndarray) -> np.ndarray:
    """The side of each of some units: one for each side that is `lacking`, and the rest by the sides' `needs`."""
    lacking = lacking[: len(weights)]
    first, rest = weights[: len(lacking)], weights[len(lacking) :]
    needs = needs - np.bincount(lacking, first, len(needs))
    bounds = np.cumsum(np.maximum(needs[order], 1e-9))
    middles = (np.cumsum(rest) - rest / 2) / max(rest.sum(), 1)
    return np.concatenate([lacking, order[np.searchsorted(bounds / bounds[-1], middles)]])
