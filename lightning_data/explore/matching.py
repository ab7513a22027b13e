"""Group copies without comparing all pairs."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

_NEIGHBOURS = 4  # in each sorted order
_MOST_DIFFERING = 0.1  # of a hash's bits
_MOST_DIFFERING_IN_WORD = 16
_ROUNDS = 3

Verify = Callable[[np.ndarray], np.ndarray]
"""From (M, 2) pairs of rows to (M,) whether each is a pair of copies."""


def groups_of_copies(digests: np.ndarray, hashes: np.ndarray, verify: Verify) -> list[np.ndarray]:
    """The rows of each group of two or more, in order of their first.

    Rows with one digest are copies, and one stands for all. Among the rest, only the closest suspects that would join
    two groups are verified, so there are fewer than `_ROUNDS` verifications a row, however alike the data is.

    Args:
        digests: (N,) of the exact content.
        hashes: (N, words) uint64, perceptual.
        verify: Decides about suspects.
    """
    _, distinct, stand_in = np.unique(digests, return_index=True, return_inverse=True)
    count = len(distinct)
    pairs, distances = _suspects(hashes[distinct])
    group, confirmed = np.arange(count), pairs[:0]
    for _ in range(_ROUNDS):
        if not len(pairs):
            break
        # Confirmed pairs weigh least, so the forest adds only what joins their groups. A weight of 0 would be no edge.
        weights = np.concatenate([np.ones(len(confirmed)), distances + 2.0])
        forest = minimum_spanning_tree(_graph(np.concatenate([confirmed, pairs]), weights, count)).tocoo()
        tried = np.sort(np.stack([forest.row, forest.col], 1)[forest.data > 1].astype(np.int64))
        confirmed = np.concatenate([confirmed, tried[verify(distinct[tried])]])
        group = connected_components(_graph(confirmed, np.ones(len(confirmed)), count), directed=False)[1]
        left = (group[pairs[:, 0]] != group[pairs[:, 1]]) & ~np.isin(pairs @ [count, 1], tried @ [count, 1])
        pairs, distances = pairs[left], distances[left]
    group = group[stand_in]
    rows = np.flatnonzero(np.bincount(group)[group] > 1)
    rows = rows[np.argsort(group[rows], kind="stable")]
    groups = np.split(rows, np.flatnonzero(np.diff(group[rows])) + 1) if len(rows) else []
    return sorted(groups, key=lambda members: members[0])


def _suspects(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(M, 2) ascending pairs of rows with close hashes, and (M,) how many of their bits differ.

    Sorted by any one word, a row lies beside those that share most of its leading bits. That is a bucket whose size
    adapts to the data, so that thousands of similar pictures cost no more than any others.
    """
    count, words = hashes.shape
    found: list[np.ndarray] = []
    for word in hashes.T:
        order = np.argsort(word, kind="stable")
        keys = word[order]
        for gap in range(1, _NEIGHBOURS + 1):
            near = np.flatnonzero(np.bitwise_count(keys[gap:] ^ keys[:-gap]) <= _MOST_DIFFERING_IN_WORD)
            pairs = np.sort(np.stack([order[near], order[near + gap]], 1))
            found.append(pairs[_distances(hashes, pairs) <= _MOST_DIFFERING * 64 * words] @ [count, 1])
    pairs = np.stack(np.divmod(np.unique(np.concatenate(found)), max(count, 1)), 1)
    return pairs, _distances(hashes, pairs)


def _distances(hashes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    blocks = np.array_split(pairs, 1 + len(pairs) // 2**14)
    return np.concatenate([np.bitwise_count(hashes[block[:, 0]] ^ hashes[block[:, 1]]).sum(1) for block in blocks])


def _graph(pairs: np.ndarray, weights: np.ndarray, count: int) -> coo_array:
    return coo_array((weights, tuple(pairs.T.astype(np.int32))), shape=(count, count))
