"""Hue, saturation and value in one pass, in place, on planes of bytes or of floats in 0..1.

It equals ``colorsys.rgb_to_hsv``, a shift and two clipped products, and ``colorsys.hsv_to_rgb``, rounded once.
"""

import numpy as np
from numba import float32, types

from lightning_data.kernels.compiler import PIXEL_TYPES, kernel, reads, writes
from lightning_data.kernels.parts import inlined, part

_TINY = np.float32(1e-30)


@inlined
def _clipped(value: float, high: float) -> float:
    value = value if value > 0 else float32(0)
    return value if value < high else high


@inlined
def _stored(value: float, white: float) -> float:
    """What goes into a plane. Through int32, a byte is rounded by vector instructions."""
    return float32(np.int32(value + float32(0.5))) if white > 1 else value


@part
def _change(red: np.ndarray, green: np.ndarray, blue: np.ndarray, amounts: np.ndarray, white: float) -> None:
    shift, saturation, value = float32(6) * amounts[0], amounts[1], amounts[2]
    one, two, four, six = float32(1), float32(2), float32(4), float32(6)
    for at in range(len(red)):
        r, g, b = float32(red[at]), float32(green[at]), float32(blue[at])
        high, low = (r, g) if r > g else (g, r)
        high, low = (high if high > b else b), (low if low < b else b)
        chroma = high - low
        sector = float32(0) if high == r else two if high == g else four
        lean = g - b if high == r else b - r if high == g else r - g
        hue = sector + lean / (chroma + _TINY) + shift  # in sixths of a turn
        hue -= six * np.floor(hue * float32(1 / 6))
        new_high = _clipped(high * value, white)
        new_chroma = new_high * _clipped(chroma * saturation / (high + _TINY), one)
        red[at] = _stored(new_high - new_chroma * _clipped(two - abs(hue - float32(3)), one), white)
        green[at] = _stored(new_high - new_chroma * _clipped(abs(hue - two) - one, one), white)
        blue[at] = _stored(new_high - new_chroma * _clipped(abs(hue - four) - one, one), white)


@kernel(*((writes(pixel, 3), reads(types.float32, 2), types.float32) for pixel in PIXEL_TYPES))
def change_hsv(planes: np.ndarray, amounts: np.ndarray, white: float) -> None:
    """Change (N, 1 or 3, pixels) images by (N, 3) `amounts`: turns of hue, and factors of saturation and value."""
    count, channels, length = planes.shape
    if amounts.shape != (count, 3) or channels not in (1, 3):
        raise ValueError("The pixels and the amounts do not match.")
    for n in range(count):
        if channels == 3:
            _change(planes[n, 0], planes[n, 1], planes[n, 2], amounts[n], white)
        else:
            for at in range(length):
                planes[n, 0, at] = _stored(_clipped(float32(planes[n, 0, at]) * amounts[n, 2], white), white)
