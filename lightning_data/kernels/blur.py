"""A Gaussian blur in place. It equals torchvision's ``gaussian_blur``, within rounding."""

import math

import numpy as np
from numba import float32, types

from lightning_data.kernels.compiler import PIXEL_TYPES, kernel, part, reads, writes

_REACH = 6  # deviations, beyond which a weight is lost in rounding to float32


@part
def _weights(sigma: float, radius: int) -> np.ndarray:
    """From the centre outwards."""
    weights = np.empty(1 + (int(_REACH * sigma) if 0 < _REACH * sigma < radius else radius), np.float32)
    total = -1.0  # the centre is there only once
    for distance in range(len(weights)):
        weights[distance] = math.exp(-0.5 * (distance / sigma) ** 2)
        total += 2 * weights[distance]
    for distance in range(len(weights)):
        weights[distance] /= total
    return weights


@part
def _reflected(at: int, length: int) -> int:
    at = abs(at) % max(1, 2 * length - 2)
    return at if at < length else 2 * length - 2 - at


@part
def _add(total: np.ndarray, weight: float, first: np.ndarray, second: np.ndarray) -> None:
    for at in range(len(total)):
        total[at] += weight * (first[at] + second[at])


@part
def _blur(plane: np.ndarray, down: np.ndarray, across: np.ndarray, half: float) -> None:
    """Each pass adds up whole planes, shifted against each other, a strip of rows at a time."""
    height, width = plane.shape
    top, left = len(down) - 1, len(across) - 1
    stride = width + 2 * left
    padded = np.empty((height + 2 * top, stride), np.float32)
    for y in range(len(padded)):
        source, row = plane[_reflected(y - top, height)], padded[y, left:]
        for x in range(width):
            row[x] = source[x]
        for x in range(left):
            padded[y, x] = source[_reflected(x - left, width)]
            row[width + x] = source[_reflected(width + x, width)]
    flat, strip = padded.reshape(padded.size), max(1, 2048 // stride)
    for start in range(0, height, strip):
        count, at = min(strip, height - start) * stride, (start + top) * stride
        tall, wide = np.zeros(count + 2 * left, np.float32), np.zeros(count, np.float32)
        for distance in range(top + 1):
            weight = down[distance] if distance else down[0] / float32(2)
            _add(tall[:count], weight, flat[at - distance * stride :], flat[at + distance * stride :])
        for distance in range(left + 1):
            weight = across[distance] if distance else across[0] / float32(2)
            _add(wide, weight, tall[left - distance :], tall[left + distance :])
        for y in range(count // stride):
            out, sums = plane[start + y], wide[y * stride :]
            for x in range(width):
                out[x] = sums[x] + half


@kernel(*((writes(pixel, 4), reads(types.float64, 1), types.intp, types.intp, types.float32) for pixel in PIXEL_TYPES))
def blur(pixels: np.ndarray, sigmas: np.ndarray, y_radius: int, x_radius: int, half: float) -> None:
    """Blur each of the (N, C, H, W) images by its own deviation. `half` is added before storing: 0.5 rounds bytes."""
    if len(sigmas) != len(pixels) or min(y_radius, x_radius) < 0 or pixels.shape[2] * pixels.shape[3] == 0:
        raise ValueError("The pixels and the blurs do not match.")
    for n in range(len(pixels)):
        down, across = _weights(sigmas[n], y_radius), _weights(sigmas[n], x_radius)
        for channel in range(pixels.shape[1]):
            _blur(pixels[n, channel], down, across, half)
