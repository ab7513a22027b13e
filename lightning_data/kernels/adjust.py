"""The edits that change colours, in place, on planes of bytes or of floats in 0..1.

On bytes each equals Pillow's (``ImageEnhance``, ``ImageOps``) within rounding, and on floats torchvision's. Storing a
float in a byte truncates it, as both of them do.
"""

import numpy as np
from numba import float32, types

from lightning_data.kernels.arrays import copy, empty, flat, zeros
from lightning_data.kernels.codes import Edit
from lightning_data.kernels.compiler import PIXEL_TYPES, kernel, reads, writes
from lightning_data.kernels.extremes import max, min
from lightning_data.kernels.parts import allocating, by_pixel_type, inlined, part

_RED, _GREEN, _BLUE = (np.float32(weight / 65536) for weight in (19595, 38470, 7471))  # Pillow's; exact on bytes
_FIXED_POINT = np.float32(1 << 22)  # sums of integers can be vectorised, and sums of floats cannot


@inlined
def _clipped(value: float, high: float) -> float:
    """A value clipped to its range. NaN becomes 0, so that the result is safe as an index."""
    value = value if value > 0 else float32(0)
    return value if value < high else high


@inlined
def _rounded(value: float, white: float) -> float:
    return np.floor(value + float32(0.5)) if white > 1 else value


@inlined
def _grey(red: float, green: float, blue: float, white: float) -> float:
    return _rounded(float32(red) * _RED + float32(green) * _GREEN + float32(blue) * _BLUE, white)


@inlined
def _stretched(value: float, base: float, factor: float, white: float) -> float:
    return _clipped(base + factor * (float32(value) - base), white)


@part
def _mean_grey(red: np.ndarray, green: np.ndarray, blue: np.ndarray, white: float) -> float:
    total = np.intp(0)
    for at in range(len(red)):
        total += np.intp(np.int32(_clipped(_grey(red[at], green[at], blue[at], white), white) * _FIXED_POINT))
    return _rounded(float32(total / len(red) / _FIXED_POINT), white)


@part
def _stretch(values: np.ndarray, base: float, factor: float, white: float) -> None:
    for at in range(len(values)):
        values[at] = _stretched(values[at], base, factor, white)


@part
def _saturate(red: np.ndarray, green: np.ndarray, blue: np.ndarray, factor: float, white: float) -> None:
    for at in range(len(red)):
        r, g, b = red[at], green[at], blue[at]
        grey = _grey(r, g, b, white)
        red[at] = _stretched(r, grey, factor, white)
        green[at] = _stretched(g, grey, factor, white)
        blue[at] = _stretched(b, grey, factor, white)


@inlined
def _primary(sixths: float, high: float, chroma: float, white: float) -> float:
    """The value of a channel whose own colour lies `sixths` of a turn from the pixel's hue."""
    distance = abs(sixths - float32(6) * np.floor(sixths * float32(1 / 6) + float32(0.5)))
    return _clipped(_rounded(high - chroma * _clipped(distance - float32(1), float32(1)), white), white)


@part
def _turn_hue(red: np.ndarray, green: np.ndarray, blue: np.ndarray, turns: float, white: float) -> None:
    for at in range(len(red)):
        r, g, b = float32(red[at]), float32(green[at]), float32(blue[at])
        high = max(r, g, b)
        chroma = high - min(r, g, b)
        sector = float32(0) if high == r else float32(2) if high == g else float32(4)
        lean = g - b if high == r else b - r if high == g else r - g
        hue = sector + lean / max(chroma, float32(1e-30)) + float32(6) * turns
        red[at] = _primary(hue, high, chroma, white)
        green[at] = _primary(hue - float32(2), high, chroma, white)
        blue[at] = _primary(hue - float32(4), high, chroma, white)


@inlined
def _column(above: np.ndarray, row: np.ndarray, below: np.ndarray, x: int) -> float:
    at = np.uintp(x)
    return float32(above[at]) + float32(row[at]) + float32(below[at])


@allocating
def _sharpen(plane: np.ndarray, factor: float, white: float) -> None:
    """Stretch from Pillow's ``SMOOTH``, which leaves the outermost pixels alone."""
    before = empty(plane.shape, plane.dtype)
    copy(plane, before)
    for y in range(len(plane) - 2):
        above, row, below, out = before[y], before[y + 1], before[y + 2], plane[y + 1]
        for x in range(len(row) - 2):
            total = float32(4) * float32(row[x + 1]) + _column(above, row, below, x)
            total += _column(above, row, below, x + 1)
            total += _column(above, row, below, x + 2)
            out[x + 1] = _stretched(row[x + 1], _rounded(total / float32(13), white), factor, white)


@part
def _posterize(values: np.ndarray, bits: float, white: float) -> None:
    levels = float32(2) ** bits
    step = float32(256 if white > 1 else 1) / levels
    for at in range(len(values)):
        values[at] = np.floor(_clipped(float32(values[at]) * (float32(1) / step), levels - float32(1))) * step


@part
def _solarize(values: np.ndarray, level: float, white: float) -> None:
    threshold = (level - float32(1e-3)) * white / float32(255)  # a float that stands for `level` may be just below it
    for at in range(len(values)):
        value = float32(values[at])
        values[at] = white - value if value >= threshold else value


@part
def _autocontrast(values: np.ndarray, white: float) -> None:
    least = most = values[0]
    for at in range(len(values)):
        least, most = min(least, values[at]), max(most, values[at])
    low, high = float32(least), float32(most)
    if low < high:
        for at in range(len(values)):
            values[at] = _clipped((float32(values[at]) - low) * white / (high - low), white)


@allocating
def _equalizer(levels: np.ndarray) -> np.ndarray:
    """Pillow's table for a plane of bytes, with the last entry repeated."""
    counts = zeros((4, 256), np.uint32)  # in four, since neighbours are alike and would wait for each other
    for at in range(len(levels) // 4):
        for lane in range(4):
            counts[lane, levels[np.uintp(4 * at + lane)]] += 1
    for at in range(len(levels) // 4 * 4, len(levels)):
        counts[0, levels[at]] += 1
    below, darker = zeros(257, np.intp), 0
    for level in range(256):
        count = np.intp(counts[0, level] + counts[1, level] + counts[2, level] + counts[3, level])
        below[level + 1] = below[level] + count
        darker = below[level] if count else darker
    table, step = empty(257, np.uint8), darker // 255
    for level in range(257):
        table[level] = min(255, (below[min(level, 255)] + step // 2) // step if step else level)
    return table


def _equalize_bytes(values: np.ndarray) -> None:
    table = _equalizer(values)
    for at in range(len(values)):
        values[at] = table[values[at]]


def _equalize_floats(values: np.ndarray) -> None:
    """Floats are counted at the nearest of 256 levels, and then read between the table's entries."""
    levels, white = empty(len(values), np.uint8), float32(1)
    for at in range(len(values)):
        levels[at] = _clipped(values[at], white) * 255 + 0.5
    table = _equalizer(levels)
    for at in range(len(values)):
        level = _clipped(values[at], white) * 255
        below = np.intp(level)
        low, high = np.float64(table[below]), np.float64(table[below + 1])
        values[at] = (low + (level - below) * (high - low)) / 255


_equalize = by_pixel_type(_equalize_bytes, _equalize_floats)


@kernel(*((writes(pixel, 4), reads(types.intp, 1), reads(types.float32, 1), types.float32) for pixel in PIXEL_TYPES))
def adjust(pixels: np.ndarray, edits: np.ndarray, amounts: np.ndarray, white: float) -> None:
    """Give each of the (N, 1 or 3, H, W) images its `Edit`, unless that is a warp. `white` is 255 or 1."""
    count, channels, height, width = pixels.shape
    if not len(edits) == len(amounts) == count or (channels != 1 and channels != 3) or height * width == 0:
        raise ValueError("The pixels and the edits do not match.")
    for n in range(count):
        edit, amount = edits[n], amounts[n]
        red, green, blue = flat(pixels[n, 0]), flat(pixels[n, channels // 2]), flat(pixels[n, channels - 1])
        if edit == Edit.COLOR and channels == 3:
            _saturate(red, green, blue, amount, white)
        elif edit == Edit.HUE and channels == 3:
            _turn_hue(red, green, blue, amount, white)
        base = _mean_grey(red, green, blue, white) if edit == Edit.CONTRAST else float32(0)
        for channel in range(channels):
            values = flat(pixels[n, channel])
            if edit == Edit.BRIGHTNESS or edit == Edit.CONTRAST:
                _stretch(values, base, amount, white)
            elif edit == Edit.SHARPNESS:
                _sharpen(pixels[n, channel], amount, white)
            elif edit == Edit.POSTERIZE:
                _posterize(values, amount, white)
            elif edit == Edit.SOLARIZE or edit == Edit.INVERT:
                _solarize(values, amount if edit == Edit.SOLARIZE else float32(-np.inf), white)
            elif edit == Edit.AUTOCONTRAST:
                _autocontrast(values, white)
            elif edit == Edit.EQUALIZE:
                _equalize(values)
