"""Affine warps in place. They equal Pillow's ``Image.transform``, within rounding."""

import numpy as np
from numba import float32, types

from lightning_data.transforms.kernels.compiler import PIXEL_TYPES, kernel, part, reads, writes

_MOST_PIXELS = 2**31 - 1  # of a plane: places are 32-bit


@part
def _nearest(inverse: np.ndarray, height: int, width: int, places: np.ndarray) -> None:
    """Where in the plane each output lies; one past the plane's end for what lies outside it."""
    x_step, y_step = inverse[0, 0], inverse[1, 0]
    for row in range(height):
        out = places[row]
        x_start, y_start = inverse[0, 1] * (row + 0.5) + inverse[0, 2], inverse[1, 1] * (row + 0.5) + inverse[1, 2]
        for column in range(width):
            centre = np.int32(column) + 0.5
            x, y = x_start + x_step * centre, y_start + y_step * centre
            inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
            out[column] = np.int32(np.floor(y) * width + np.floor(x) if inside else float(height * width))


@part
def _bilinear(before: np.ndarray, inverse: np.ndarray, places: np.ndarray, plane: np.ndarray) -> None:
    height, width = plane.shape
    half = 0.5 if plane.itemsize == 1 else 0.0
    for row in range(height):
        for column in range(width):
            if places[row, column] == plane.size:
                plane[row, column] = before[plane.size]
                continue
            x = inverse[0, 0] * (column + 0.5) + inverse[0, 1] * (row + 0.5) + inverse[0, 2] - 0.5
            y = inverse[1, 0] * (column + 0.5) + inverse[1, 1] * (row + 0.5) + inverse[1, 2] - 0.5
            x, y = min(max(x, 0.0), width - 1.0), min(max(y, 0.0), height - 1.0)
            left, top = int(x), int(y)
            at, right, down = top * width + left, int(left + 1 < width), width * (top + 1 < height)
            a, b = float32(before[np.uintp(at)]), float32(before[np.uintp(at + right)])
            c, d = float32(before[np.uintp(at + down)]), float32(before[np.uintp(at + down + right)])
            upper, lower = a + (x - left) * (b - a), c + (x - left) * (d - c)
            plane[row, column] = upper + (y - top) * (lower - upper) + half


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
    size = height * width
    if len(chosen) != count or inverses.shape != (count, 2, 3) or len(fill) != channels or size > _MOST_PIXELS:
        raise ValueError("The pixels and the warps do not match.")
    places, before = np.empty((height, width), np.uint32), np.empty(size + 1, pixels.dtype)
    flat_places = places.reshape(size)
    for n in range(count):
        if not chosen[n]:
            continue
        _nearest(inverses[n], height, width, places)
        for channel in range(channels):
            plane = pixels[n, channel].reshape(size)
            for at in range(size):
                before[at] = plane[at]
            before[size] = fill[channel]
            if smooth:
                _bilinear(before, inverses[n], places, pixels[n, channel])
            else:
                for at in range(size):
                    plane[at] = before[flat_places[at]]
