"""Orders of rows in which every prefix has the classes in proportion."""

import numpy as np


def ranks_in_class(strata: np.ndarray, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, how many rows of its class have a lower hash, and how many rows its class has."""
    by_hash = np.argsort(hashes, kind="stable")
    order = by_hash[np.argsort(strata[by_hash], kind="stable")]
    _, starts, counts = np.unique(strata[order], return_index=True, return_counts=True)
    ranks, sizes = np.empty((2, len(order)), np.int64)
    ranks[order] = np.arange(len(order)) - np.repeat(starts, counts)
    sizes[order] = np.repeat(counts, counts)
    return ranks, sizes


def proportional_order(ranks: np.ndarray, sizes: np.ndarray, hashes: np.ndarray, *, cover: bool = False) -> np.ndarray:
    """Rows in the order in which Sainte-Lague's method hands out seats to classes.

    Args:
        ranks: See `ranks_in_class`.
        sizes: See `ranks_in_class`.
        hashes: Decides between classes with the same claim.
        cover: Give every class one row before any class gets a second.
    """
    claims = (ranks + 0.5) / sizes
    return np.lexsort((hashes, claims - (cover & (ranks == 0))))


def share(amount: int | float, total: int) -> int:
    """How many of `total` rows a count or a fraction stands for: at least one, and at most all."""
    if isinstance(amount, int):
        return min(total, amount)
    return min(total, max(1, round(amount * total)))


def rarest_classes(rows: np.ndarray, classes: np.ndarray, row_count: int, class_count: int) -> np.ndarray:
    """(N,) of each row's classes the one that the fewest rows have, or -1. `rows` and `classes` are (M,) pairs."""
    pairs = np.sort(rows * class_count + classes)
    is_new = np.diff(pairs, prepend=-1) > 0  # np.unique is several times slower
    rows, classes = np.divmod(pairs[is_new], max(class_count, 1))
    by_rarity = np.argsort(np.bincount(classes, minlength=class_count), kind="stable")
    rarest = np.full(row_count, class_count)
    np.minimum.at(rarest, rows, np.argsort(by_rarity)[classes])
    return np.append(by_rarity, -1)[rarest]
