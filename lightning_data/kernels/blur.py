"""A Gaussian blur in place. It equals torchvision's ``gaussian_blur``, within rounding."""

import math

import numpy as np
from numba import types

from lightning_data.kernels.arrays import empty, flat, zeros
from lightning_data.kernels.compiler import PIXEL_TYPES, kernel, reads, writes
from lightning_data.kernels.extremes import max, min
from lightning_data.kernels.lanes import LANES, load, splat, store
from lightning_data.kernels.parts import allocating, inlined

_REACH = 6  # deviations, beyond which a weight is lost in rounding to float32


@allocating
def _weights(sigma: float, radius: int) -> np.ndarray:
    """A Gaussian's weights from its centre outwards. Both sides together add up to 1."""
    weights = empty(1 + (np.intp(_REACH * sigma) if 0 < _REACH * sigma < radius else radius), np.float32)
    total = -1.0  # the centre is there only once
    for distance in range(len(weights)):
        weights[distance] = math.exp(-0.5 * (distance / sigma) ** 2)
        total += 2 * weights[distance]
    for distance in range(len(weights)):
        weights[distance] /= total
    return weights


@inlined
def _reflected(at: int, length: int) -> int:
    at = abs(at) % max(1, 2 * length - 2)
    return at if at < length else 2 * length - 2 - at


@inlined
def _convolve(values: np.ndarray, first: int, step: int, weights: np.ndarray, out: np.ndarray, count: int) -> None:
    """Filter `count` values from `first` on, with neighbours `step` apart. Both arrays need LANES spare places."""
    for done in range(0, count, LANES):
        at = first + done
        total = splat(weights, 0) * load(values, at)
        for distance in range(1, len(weights)):
            pair = load(values, at - distance * step) + load(values, at + distance * step)
            total = total + splat(weights, distance) * pair
        store(out, done, total)


@allocating
def _blur(image: np.ndarray, down: np.ndarray, across: np.ndarray, half: float) -> None:
    """Each pass runs over a strip of padded rows as if they were one long row."""
    channels, height, width = image.shape
    top, left = len(down) - 1, len(across) - 1
    stride = width + 2 * left
    strip, values = max(1, 2048 // stride), flat(image)
    padded = zeros((height + 2 * top) * stride + LANES, image.dtype)
    tall, wide = zeros(strip * stride + 2 * left + LANES, np.float32), zeros(strip * stride + LANES, np.float32)
    rounded, margins = empty(strip * stride, image.dtype), empty((2, left), np.intp)
    for x in range(left):
        margins[0, x], margins[1, x] = _reflected(x - left, width), _reflected(width + x, width)
    for channel in range(channels):
        for y in range(height + 2 * top):
            source, row = (channel * height + _reflected(y - top, height)) * width, y * stride
            for x in range(width):
                padded[np.uintp(row + left + x)] = values[np.uintp(source + x)]
            for x in range(left):
                padded[row + x] = values[source + margins[0, x]]
                padded[row + left + width + x] = values[source + margins[1, x]]
        for start in range(0, height, strip):
            rows = min(strip, height - start)
            _convolve(padded, (start + top) * stride, stride, down, tall, rows * stride)
            _convolve(tall, left, 1, across, wide, rows * stride)
            for at in range(rows * stride):
                rounded[at] = wide[at] + half
            for y in range(rows):
                row = (channel * height + start + y) * width
                for x in range(width):
                    values[np.uintp(row + x)] = rounded[np.uintp(y * stride + x)]


@kernel(*((writes(pixel, 4), reads(types.float64, 1), types.intp, types.intp, types.float32) for pixel in PIXEL_TYPES))
def blur(pixels: np.ndarray, sigmas: np.ndarray, y_radius: int, x_radius: int, half: float) -> None:
    """Blur each of the (N, C, H, W) images by its own deviation. `half` is added before storing: 0.5 rounds bytes."""
    if len(sigmas) != len(pixels) or min(y_radius, x_radius) < 0 or pixels.shape[2] * pixels.shape[3] == 0:
        raise ValueError("The pixels and the blurs do not match.")
    for n in range(len(pixels)):
        down, across = _weights(sigmas[n], y_radius), _weights(sigmas[n], x_radius)
        _blur(pixels[n], down, across, half)
