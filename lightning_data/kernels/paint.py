"""Paint a mask that is given as vertical spans of pixels."""

import numpy as np
from numba import types

from lightning_data.kernels.compiler import PIXEL_TYPES, kernel, reads, writes
from lightning_data.kernels.extremes import max, min

_NUMBERS = reads(types.int32, 1)


@kernel(*((_NUMBERS, _NUMBERS, _NUMBERS, writes(pixel, 2)) for pixel in PIXEL_TYPES))
def paint(column: np.ndarray, top: np.ndarray, bottom: np.ndarray, plane: np.ndarray) -> None:
    """Set spans to 1 on an (H, W) plane of zeros. No two may touch in a column.

    Each span is marked with 1 where it begins and with -1 after its end, and the rows are then summed downwards.
    """
    height, width = plane.shape
    if not len(column) == len(top) == len(bottom):
        raise ValueError("The columns and the rows of the spans do not match.")
    left, right, first, last = width, 0, height, 0
    for span in range(len(column)):
        x, start, stop = column[span], top[span], bottom[span]
        if not (0 <= x < width and 0 <= start < stop <= height):
            raise ValueError("A mask reaches outside its image.")
        plane[start, x] = 1
        if stop < height:
            plane[stop, x] = -1
        left, right, first, last = min(left, x), max(right, x + 1), min(first, start), max(last, stop)
    for y in range(first + 1, min(last + 1, height)):
        above, row = plane[y - 1][left:right], plane[y][left:right]
        for at in range(len(row)):
            row[at] += above[at]
