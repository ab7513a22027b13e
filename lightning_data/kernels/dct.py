"""From a JPEG block's 8 x 8 coefficients to its samples, or to their means in squares of 2, 4 or 8.

The means need no full transform. Averaging damps each frequency, and makes it look like a lower one, its alias. So the
damping is made part of the quantiser's steps, the aliases are added up, and a smaller transform does the rest.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial, reduce
from operator import add

import numpy as np

from lightning_data.kernels.huffman import ZIGZAG
from lightning_data.kernels.integers import Integers, Memory, formula
from lightning_data.kernels.parts import inlined

_BITS = 13  # after the point, in constants
_ALIASES: dict[int, list[tuple[int, ...]]] = {2: [(0, 2, 4, 6), (1, 3, 5, 7)], 4: [(0, 4), (1, 7), (2, 6), (3, 5)]}
"""By the side of the result, the frequencies that look like each of its own. Of those like 0, the rest average out."""


def _wave(frequency: int, at: int, size: int) -> float:
    """The transform's basis, scaled as in libjpeg."""
    return math.sqrt(2) * math.cos((2 * at + 1) * frequency * math.pi / (2 * size)) if frequency else 1.0


def _damping(size: int) -> np.ndarray:
    """(64,) in fixed point, what is left of each coefficient in its alias."""
    left, group = np.zeros(8), 8 // size
    for alias, frequencies in enumerate(_ALIASES[size]):
        for frequency in frequencies:
            left[frequency] = sum(_wave(frequency, at, 8) for at in range(group)) / group / _wave(alias, 0, size)
    return np.outer(left, left).ravel() * (1 << _BITS)


_DAMPING_2, _DAMPING_4 = _damping(2), _damping(4)


@inlined
def set_steps(quantiser: np.ndarray, size: int, steps: np.ndarray) -> None:
    """Fill ``steps[:64]`` for `transform`, from a quantisation table in zigzag order."""
    for n in range(64):
        at = ZIGZAG[n]
        steps[at] = round(quantiser[n] * (_DAMPING_2[at] if size == 2 else _DAMPING_4[at] if size == 4 else 1.0))


def _eight_points(x: list[Integers], shift: int) -> list[Integers]:
    """Loeffler, Ligtenberg and Moschytz's transform, with the constants and the rounding of libjpeg's accurate one."""
    shared = (x[2] + x[6]) * 4433
    low, high = shared - x[6] * 15137, shared + x[2] * 6270
    plus, minus = (x[0] + x[4]) << _BITS, (x[0] - x[4]) << _BITS
    even = [plus + high, minus + low, minus - low, plus - high]
    shared = (x[1] + x[3] + x[5] + x[7]) * 9633
    outer, inner = (x[1] + x[7]) * 7373, (x[3] + x[5]) * 20995
    left, right = shared - (x[1] + x[5]) * 3196, shared - (x[3] + x[7]) * 16069
    odd = [
        x[1] * 12299 - outer + left,
        x[3] * 25172 - inner + right,
        x[5] * 16819 - inner + left,
        x[7] * 2446 - outer + right,
    ]
    points = [even[n] + odd[n] for n in range(4)] + [even[n] - odd[n] for n in (3, 2, 1, 0)]
    return [_rounded(point, shift) for point in points]


def _sum(terms: Iterable[Integers]) -> Integers:
    return reduce(add, terms)


def _rounded(value: Integers, shift: int) -> Integers:
    return (value + (1 << (shift - 1))) >> shift


def _transposed(rows: list[Integers]) -> list[Integers]:
    for lanes in (0, 8, 1, 9, 4, 12, 5, 13), (0, 1, 8, 9, 4, 5, 12, 13):
        rows = [rows[n].pick([lane + half for lane in lanes], rows[n + 1]) for n in range(0, 8, 2) for half in (0, 2)]
        rows = [rows[n] for n in (0, 2, 1, 3, 4, 6, 5, 7)]
    return [
        rows[n].pick([lane + half for lane in (0, 1, 2, 3, 8, 9, 10, 11)], rows[n + 4])
        for half in (0, 4)
        for n in (0, 2, 1, 3)
    ]


def _means(size: int, row: Callable[[int], Integers]) -> list[Integers]:
    """The samples of a block that is reduced to `size` x `size`, two rows to a vector.

    Four rows would take fewer steps, but products of 512 bits slow some processors' clocks.
    """
    aliases, places = _ALIASES[size], [(y, x) for y in range(2) for x in range(size)]
    waves = [[round(_wave(n, at, size) * (1 << _BITS)) for at in range(size)] for n in range(size)]
    folded = [_rounded(_sum(map(row, frequencies)), _BITS - 2) for frequencies in [(0,), *aliases[1:]]]
    upper = range(size // 2)  # the lower rows differ only in the sign of the odd frequencies
    even, odd = ([_sum(folded[n] * waves[n][y] for n in range(first, size, 2)) for y in upper] for first in (0, 1))
    rows = [even[y] + odd[y] for y in upper] + [even[y] - odd[y] for y in reversed(upper)]

    def across(first: Integers, second: Integers) -> Integers:
        pair = _sum(first.pick([8 * y + aliases[x][n] for y, x in places], second) for n in range(8 // size))
        pair = _rounded(pair, _BITS)
        return _sum(pair.pick([y * size + n for y, _ in places]) * (waves[n] * 2) for n in range(size))

    return [_rounded(across(*rows[y : y + 2]), _BITS + 5) for y in range(0, size, 2)]


def _block(
    size: int,
    blocks: Memory,
    block: Integers,
    steps: Memory,
    table: Integers,
    planes: Memory,
    to: Integers,
    stride: Integers,
) -> None:
    def row(frequency: int) -> Integers:
        return blocks.load(block + 8 * frequency, 8) * steps.load(table + 8 * frequency, 8)

    if size == 8:
        vectors = _transposed(_eight_points(_transposed(_eight_points(list(map(row, range(8))), _BITS - 2)), _BITS + 5))
    else:
        vectors = [_rounded(row(0), 3)] if size == 1 else _means(size, row)
    for y in range(size):
        vector, place = divmod(y, size // len(vectors))
        samples = (vectors[vector] + 128).as_bytes()
        planes.store(to + stride * y, samples.pick(range(place * size, (place + 1) * size)))


_block_1, _block_2, _block_4, _block_8 = (formula(partial(_block, size)) for size in (1, 2, 4, 8))


@inlined
def transform(
    size: int, blocks: np.ndarray, block: int, steps: np.ndarray, table: int, planes: np.ndarray, to: int, stride: int
) -> None:
    """From ``blocks[block:]`` and ``steps[table:]`` to `size` rows, `stride` apart from ``planes[to]`` on."""
    if size == 8:
        _block_8(blocks, block, steps, table, planes, to, stride)
    elif size == 4:
        _block_4(blocks, block, steps, table, planes, to, stride)
    elif size == 2:
        _block_2(blocks, block, steps, table, planes, to, stride)
    else:
        _block_1(blocks, block, steps, table, planes, to, stride)
