"""Decode a window of a baseline JPEG. Blocks below it are not read, and those above and beside it not transformed.

At full size the pixels equal libjpeg's defaults (its accurate integer transform and "fancy" upsampling), and so
Pillow's, bit for bit. At a reduced size each is the mean of those that it stands for.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numba import types

from lightning_data.kernels.arrays import empty, set_bytes, zeros
from lightning_data.kernels.compiler import kernel, reads, writes
from lightning_data.kernels.dct import set_steps, transform
from lightning_data.kernels.extremes import max, min
from lightning_data.kernels.huffman import CODE_SIZE, SPARE_BYTES, build_code, read_block, unstuffed
from lightning_data.kernels.integers import Integers, Memory, formula
from lightning_data.kernels.parts import inlined

_RUN = 16  # pixels that are coloured at once
SPARE_PIXELS = _RUN
"""The output has room for this many after its last."""


def _colours(
    doubled: bool,
    planes: Memory,
    luma: Integers,
    near: Integers,
    far: Integers,
    plane: Integers,
    even: Integers,
    odd: Integers,
    out: Memory,
    to: Integers,
) -> None:
    """A run of RGB pixels. Chroma is 3/4 the nearest sample and 1/4 the next, on each axis that is subsampled.

    Args:
        doubled: A chroma sample is two pixels wide.
        near: Where the blue chroma of the nearest row is, or that of one sample before if `doubled`.
        far: The same for the next row.
        plane: How much further the red chroma lies.
        even: What is added to even pixels' sixteenths for rounding; `odd` likewise.
    """
    lanes, chroma = range(_RUN), []
    for offset in 0, plane:
        own = other = planes.load(near + offset, _RUN) * 3 + planes.load(far + offset, _RUN)
        if doubled:
            own, other = own.pick([n // 2 + 1 for n in lanes]), own.pick([n // 2 + n % 2 * 2 for n in lanes])
        total = own * 3 + other
        chroma.append(((total + even).pick([n + n % 2 * _RUN for n in lanes], total + odd) >> 4) - 128)
    y, (blue, red) = planes.load(luma, _RUN), chroma
    r, g, b = (
        (y + ((part + 32768) >> 16)).as_bytes() for part in (red * 91881, blue * -22554 - red * 46802, blue * 116130)
    )
    woven = [n + channel * _RUN for n in lanes for channel in range(3)]
    out.store(to, r.pick(range(2 * _RUN), g).pick(woven, b.pick(range(2 * _RUN))))


_plain_colours, _doubled_colours = (formula(partial(_colours, doubled)) for doubled in (False, True))
_greys = formula(lambda planes, luma, out, to: out.store(to, planes.load(luma, _RUN).as_bytes()))


class _Axis(NamedTuple):
    """The rows, or the columns, in reduced pixels. A unit is one block of each chroma, with its blocks of luma."""

    length: int  # of the picture
    start: int  # of the window
    stop: int
    lumas: int  # blocks in a unit
    doubled: bool  # a chroma sample stands for two pixels
    unit: int  # its length
    first: int  # the first unit that the window needs
    units: int  # how many it needs


@inlined
def _axis(length: int, start: int, stop: int, lumas: int, side: int, chroma_side: int) -> _Axis:
    if not 0 <= start < stop <= length:
        raise ValueError("The window is empty, or not inside the picture.")
    unit, doubled = lumas * side, lumas * side > chroma_side
    first, last = max(0, start - doubled) // unit, min(length - 1, stop - 1 + doubled) // unit
    return _Axis(length, start, stop, lumas, doubled, unit, first, last + 1 - first)


@inlined
def _layout(ys: _Axis, xs: _Axis) -> tuple[int, int]:
    """The lengths of a row and of a plane of samples. Each row begins with a spare one, and ends with a spare run."""
    stride = 1 + xs.units * xs.unit + _RUN
    return stride, ys.units * ys.unit * stride


@inlined
def _transform_row(
    blocks: np.ndarray, steps: np.ndarray, ys: _Axis, xs: _Axis, row: int, channels: int, planes: np.ndarray
) -> None:
    """From one row of units' coefficients to samples."""
    (stride, plane), lumas, components = _layout(ys, xs), ys.lumas * xs.lumas, len(steps) // 64
    unit_size = 64 * (lumas + components - 1)
    for n in range(lumas + min(components, channels) - 1):
        component = max(0, n + 1 - lumas)
        high, wide = (ys.unit >> ys.doubled, xs.unit >> xs.doubled) if component else (ys.unit, xs.unit)
        side = wide if component else wide // xs.lumas
        y, x = (0, 0) if component else divmod(n, xs.lumas)
        to = 1 + component * plane + (row * high + y * side) * stride + x * side
        for block in range(n * 64, xs.units * unit_size, unit_size):
            transform(side, blocks, block, steps, component * 64, planes, to, stride)
            to += wide


@inlined
def _paint(planes: np.ndarray, ys: _Axis, xs: _Axis, channels: int, out: np.ndarray) -> None:
    """From samples to the window's pixels. What a run writes past the end of a row, the next row writes over."""
    (stride, plane), top, left = _layout(ys, xs), ys.first * ys.unit, xs.first * xs.unit
    if xs.doubled:  # the picture's edges repeat
        end = min(xs.length + 1 - left, xs.units * xs.unit) // 2
        for at in range(1 + plane, 3 * plane, stride):
            planes[at - 1], planes[at + end] = planes[at], planes[at + end - 1]
    for y in range(ys.start, ys.stop):
        near, far, even, odd = y - top, y - top, 4, 8
        if ys.doubled:
            near, far = near // 2, min(max(0, y // 2 + y % 2 * 2 - 1), (ys.length - 1) // 2) - top // 2
            even, odd = (8, 7) if xs.doubled else (4 + y % 2 * 4, 4 + y % 2 * 4)
        near, far = plane + near * stride, plane + far * stride
        for x in range((xs.start >> xs.doubled << xs.doubled) - left, xs.stop - left, _RUN):
            luma, to = 1 + (y - top) * stride + x, (y * xs.length + left + x) * channels
            if channels == 1:
                _greys(planes, luma, out, to)
            elif xs.doubled:
                _doubled_colours(planes, luma, near + x // 2, far + x // 2, plane, even, odd, out, to)
            else:
                _plain_colours(planes, luma, near + 1 + x, far + 1 + x, plane, even, odd, out, to)


@inlined
def _read_unit(
    stream: np.ndarray, position: int, codes: np.ndarray, lumas: int, dc: np.ndarray, blocks: np.ndarray, block: int
) -> int:
    """Write a unit's blocks from ``blocks[block]`` on, and return the position after it."""
    for n in range(lumas + len(dc) - 1):
        component = max(0, n + 1 - lumas)
        position, change = read_block(stream, position, codes, 2 * CODE_SIZE * (component > 0), blocks, block + 64 * n)
        dc[np.uintp(component)] += change
        blocks[np.uintp(block + 64 * n)] = dc[np.uintp(component)]
    return position


@kernel(
    (
        reads(types.uint8, 1),
        reads(types.uint8, 2),
        reads(types.uint8, 2),
        types.UniTuple(types.intp, 5),
        types.UniTuple(types.intp, 4),
        types.intp,
        types.intp,
        writes(types.uint8, 1),
    )
)
def decode(
    scan: np.ndarray,
    definitions: np.ndarray,
    quantisers: np.ndarray,
    frame: tuple[int, int, int, int, int],
    window: tuple[int, int, int, int],
    factor: int,
    channels: int,
    out: np.ndarray,
) -> bool:
    """Write the window's pixels to their places in `out`. False if the file is irregular or cut off.

    Args:
        scan: The file from its first coded byte on.
        definitions: (2 or 4, 272) the DC and the AC Huffman table of luma, then of chroma.
        quantisers: (1 or 3, 64) for each component, in zigzag order.
        frame: The height and width, the luma blocks down and across in a unit (1 or 2), and the units between restarts.
        window: Top, bottom, left and right, in reduced pixels.
        factor: 1, 2, 4 or 8.
        channels: 3, or 1 for luma alone.
        out: The reduced picture's H x W x C values, and `SPARE_PIXELS`.
    """
    height, width, down, across, interval = frame
    components, side = len(quantisers), 8 // factor
    # Chroma that is subsampled both ways is reduced by half as much, and then needs no upsampling.
    chroma_side = 2 * side if factor > 1 and down == across == 2 else side
    ys = _axis(-(-height // factor), window[0], window[1], down, side, chroma_side)
    xs = _axis(-(-width // factor), window[2], window[3], across, side, chroma_side)
    if len(out) != (ys.length * xs.length + SPARE_PIXELS) * channels or len(definitions) != components + 1:
        raise ValueError("The output or the tables do not match the frame.")

    codes, steps = empty(len(definitions) * CODE_SIZE, np.int64), empty(components * 64, np.int32)
    for n in range(len(definitions)):
        if not build_code(definitions[n], n % 2 == 0, codes[n * CODE_SIZE :]):
            return False
    for n in range(components):
        set_steps(quantisers[n], chroma_side if n else side, steps[64 * n :])
    columns = -(-xs.length // xs.unit)
    units = -(-ys.length // ys.unit) * columns
    interval = interval or units
    stream, bounds = empty(len(scan) + SPARE_BYTES, np.uint8), empty(-(-units // interval) + 1, np.int64)
    if not unstuffed(scan, stream, bounds):
        return False

    plane, unit_size = _layout(ys, xs)[1], 64 * (down * across + components - 1)
    planes, dc = empty(3 * plane, np.uint8), zeros(components, np.int64)
    blocks = empty((xs.units + 1) * unit_size, np.int16)  # the last takes the units that are passed over
    if components < channels:
        set_bytes(planes[plane:], 128)
    restart = (ys.first * columns + xs.first) // interval  # the intervals before it need not be read
    row, column = divmod(restart * interval, columns)
    position, until_restart = 0, 0
    while row < ys.first + ys.units:
        if until_restart == 0:
            position, restart, until_restart = bounds[restart], restart + 1, interval
            set_bytes(dc, 0)
        place = column - xs.first if row >= ys.first and 0 <= column - xs.first < xs.units else xs.units
        if place == 0:
            set_bytes(blocks, 0)
        position = _read_unit(stream, position, codes, down * across, dc, blocks, place * unit_size)
        if position > bounds[restart]:
            return False
        if place == xs.units - 1:
            _transform_row(blocks, steps, ys, xs, row - ys.first, channels, planes)
        row, column = (row, column + 1) if column + 1 < columns else (row + 1, 0)
        until_restart -= 1
    _paint(planes, ys, xs, channels, out)
    return True
