"""Affine warps in place. They equal Pillow's ``Image.transform``, within rounding."""

import numpy as np
from numba import float32, types

from lightning_data.kernels.arrays import copy, empty, flat
from lightning_data.kernels.compiler import PIXEL_TYPES, kernel, reads, writes
from lightning_data.kernels.extremes import max, min
from lightning_data.kernels.parts import inlined, part

_MOST_PIXELS = 2**31 - 1  # of a plane: places are 32-bit


@part
def _locate(
    inverse: np.ndarray, height: int, width: int, smooth: bool, places: np.ndarray, offsets: np.ndarray
) -> None:
    """For each output, the place of its input, and how far to the right of that and below it the exact point lies.

    What lies outside gets the place after the plane's last.
    """
    x_step, y_step, inset = inverse[0, 0], inverse[1, 0], 0.5 if smooth else 0.0
    for row in range(height):
        place, right, down = places[row * width :], offsets[0, row * width :], offsets[1, row * width :]
        x_start, y_start = inverse[0, 1] * (row + 0.5) + inverse[0, 2], inverse[1, 1] * (row + 0.5) + inverse[1, 2]
        for column in range(width):
            centre = np.int32(column) + 0.5
            x, y = x_start + x_step * centre, y_start + y_step * centre
            inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
            x = min(max(x - inset, 0.0), width - 1.0) if inside else 0.0
            y = min(max(y - inset, 0.0), height - 1.0) if inside else float(height)
            place[column] = np.int32(np.floor(y) * width + np.floor(x))
            if smooth:
                right[column], down[column] = x - np.floor(x), y - np.floor(y)


@inlined
def _between(values: np.ndarray, at: int, offset: float) -> float:
    first = float32(values[np.uintp(at)])
    return first + offset * (float32(values[np.uintp(at + 1)]) - first)


@kernel(
    *(
        (writes(pixel, 4), reads(types.boolean, 1), reads(types.float64, 3), types.boolean, reads(types.float32, 1))
        for pixel in PIXEL_TYPES
    )
)
def warp(pixels: np.ndarray, chosen: np.ndarray, inverses: np.ndarray, smooth: bool, fill: np.ndarray) -> None:
    """Warp the chosen ones of (N, C, H, W) images.

    Args:
        chosen: (N,) which images.
        inverses: (N, 2, 3) takes an output's (x, y, 1) to the input's (x, y), from the top left corner.
        smooth: Bilinear, not nearest.
        fill: (C,) the value of what comes from outside.
    """
    count, channels, height, width = pixels.shape
    size, half = height * width, float32(0.5 if pixels.itemsize == 1 else 0)
    if len(chosen) != count or inverses.shape != (count, 2, 3) or len(fill) != channels or size > _MOST_PIXELS:
        raise ValueError("The pixels and the warps do not match.")
    places, offsets = empty(size, np.uint32), empty((2, size), np.float32)
    before = empty(size + width + 2, pixels.dtype)  # the plane, then fill as far as any neighbour reaches
    for n in range(count):
        if not chosen[n]:
            continue
        _locate(inverses[n], height, width, smooth, places, offsets)
        for channel in range(channels):
            plane = flat(pixels[n, channel])
            copy(plane, before)
            for at in range(size, len(before)):
                before[at] = fill[channel]
            if smooth:
                for at in range(size):
                    upper = _between(before, np.intp(places[at]), offsets[0, at])
                    lower = _between(before, places[at] + width, offsets[0, at])
                    plane[at] = upper + offsets[1, at] * (lower - upper) + half
            else:
                for at in range(size):
                    plane[at] = before[places[at]]
