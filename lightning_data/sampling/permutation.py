"""Random permutations that are computed for single numbers, without a table. They are part of the stored format."""

import numpy as np

from lightning_data.sampling.keyed import keyed

_ROUNDS = 8


def permuted(numbers: np.ndarray, sizes: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Where each number goes in the permutation of ``range(size)`` that its key picks. All three are (N,).

    A Feistel network shuffles the cells of the smallest square that holds `size` numbers. A number that lands beyond
    the size is sent through again (cycle walking; Black and Rogaway, 2002).
    """
    sides = np.ceil(np.sqrt(sizes)).astype(np.uint64)
    sizes, numbers = sizes.astype(np.uint64), numbers.astype(np.uint64)
    walking = np.arange(len(numbers))
    while len(walking):
        side, key = sides[walking], keys[walking]
        left, right = np.divmod(numbers[walking], side)
        for round_number in range(_ROUNDS):
            left, right = right, (left + (keyed(key + right, "feistel", round_number) >> np.uint64(1))) % side
        numbers[walking] = left * side + right
        walking = walking[numbers[walking] >= sizes[walking]]
    return numbers.astype(np.int64)
