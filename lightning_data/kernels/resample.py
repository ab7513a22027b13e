"""Render a geometric plan: crop, pad, mirror, turn and resize in one pass, from H x W x C to C x H x W.

A resize equals Pillow's antialiased ``Image.resize`` within rounding, and anything else equals slicing.
"""

import math

import numpy as np
from numba import types

from lightning_data.kernels.arrays import empty, flat, set_bytes, zeros
from lightning_data.kernels.codes import FRAME, KEPT, NEAREST, START, STEP, SUPPORT
from lightning_data.kernels.compiler import PIXEL_TYPES, kernel, reads, writes
from lightning_data.kernels.extremes import max, min
from lightning_data.kernels.lanes import LANES, SIDE, load, prefetch, splat, split_channels, store, transpose
from lightning_data.kernels.parts import allocating, inlined, part

_SLACK = 1e-6  # an edge this close to a pixel boundary lies on it
_CACHE_LINE = 64  # bytes


@inlined
def _filter(distance: float, radius: int) -> float:
    """The tent of bilinear resampling (radius 1), or Keys's cubic with a = -0.5 (radius 2)."""
    if distance >= radius:
        return 0.0
    if radius == 1:
        return 1.0 - distance
    if distance < 1.0:
        return (1.5 * distance - 2.5) * distance * distance + 1.0
    return ((-0.5 * distance + 2.5) * distance - 4.0) * distance + 2.0


@inlined
def _kept(axis: np.ndarray, size: int) -> tuple[int, int]:
    """The outputs of one axis before and after which there is only padding."""
    return max(0, min(size, np.intp(axis[KEPT]))), max(0, min(size, np.intp(axis[KEPT + 1])))


@allocating
def _weights(axis: np.ndarray, size: int, length: int, radius: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of `size` outputs, its first input of `length`, the weights from there on, and what they add up to.

    The rest of 1 belongs to the fill. Whatever the plan says, every weight lies on an input.
    """
    stretch = max(1.0, abs(axis[STEP]))
    reach = 0.5 if radius == NEAREST else radius * stretch
    low, high = max(0, math.floor(axis[SUPPORT] + _SLACK)), min(length, math.ceil(axis[SUPPORT + 1] - _SLACK))
    frame_low, frame_high = math.floor(axis[FRAME] + _SLACK), math.ceil(axis[FRAME + 1] - _SLACK)
    taps = max(1, min(math.ceil(2 * reach), high - low))
    firsts, weights, sums = empty(size, np.intp), zeros((size, taps), np.float32), zeros(size, np.float32)
    for output in range(size):
        firsts[output] = min(low, length - 1)
    kept = _kept(axis, size)
    for output in range(kept[0], kept[1]):
        centre = axis[START] + (output + 0.5) * axis[STEP]
        begin = math.floor(centre - reach + 0.5)
        first = max(0, min(max(begin, low), high - taps))
        total = inside = 0.0
        for at in range(max(begin, frame_low), min(begin + math.ceil(2 * reach), frame_high)):
            weight = 1.0 if radius == NEAREST else _filter(abs(at + 0.5 - centre) / stretch, radius)
            total += weight
            if first <= at < first + taps and low <= at < high:
                weights[output, at - first] = weight
                inside += weight
        if total != 0.0 and low < high:
            for tap in range(taps):
                weights[output, tap] /= total
            firsts[output], sums[output] = first, inside / total
    return firsts, weights, sums


@part
def _bounds(values: np.ndarray) -> tuple[int, int]:
    """The least and the greatest of at least one value."""
    least = most = values[0]
    for at in range(len(values)):
        least, most = min(least, values[at]), max(most, values[at])
    return least, most


@part
def _blend_rows(
    picture: np.ndarray, left: int, firsts: np.ndarray, weights: np.ndarray, tile: np.ndarray, band: np.ndarray
) -> None:
    """Resample SIDE rows vertically, into ``band[value, row]``. `left` values of each row are passed over."""
    stride, taps = picture.shape[1] * picture.shape[2], weights.shape[1]
    span = firsts[SIDE - 1] - firsts[0]  # negative if the picture is upside down
    for chunk in range(0, len(band) - SIDE, LANES):
        for row in range(taps + abs(span)):  # the next band's rows are too many streams for the processor to foresee
            prefetch(picture, (min(firsts[0], firsts[SIDE - 1]) + span + row) * stride + left + chunk)
        for row in range(SIDE):
            at = firsts[row] * stride + left + chunk
            if at + (taps - 1) * stride + LANES <= picture.size:
                total = splat(weights, row * taps) * load(picture, at)
                for tap in range(1, taps):
                    total = total + splat(weights, row * taps + tap) * load(picture, at + tap * stride)
                store(tile, row * LANES, total)
            else:  # a vector would reach past the picture's last pixel
                set_bytes(tile[row], 0)
                for tap in range(taps):
                    for lane in range(min(LANES, picture.size - at - tap * stride)):
                        tile[row, lane] += weights[row, tap] * np.float32(flat(picture)[at + tap * stride + lane])
        for column in range(0, LANES, SIDE):
            transpose(tile, column, band, (chunk + column) * SIDE, SIDE)


@inlined
def _fill(values: np.ndarray, value: float) -> None:
    for at in range(len(values)):
        values[at] = value


@part
def _pad(rows: tuple[int, int], columns: tuple[int, int], fill: np.ndarray, out: np.ndarray) -> None:
    """Fill what is outside a range of rows and one of columns, rounding as `store` does."""
    for channel in range(len(out)):
        value = max(0, min(fill[channel] + np.float32(0.5), 255)) if out.itemsize == 1 else fill[channel]
        for y in range(out.shape[1]):
            left, right = columns if rows[0] <= y < rows[1] else (0, 0)
            _fill(out[channel, y][:left], value)
            _fill(out[channel, y][right:], value)


@allocating
def _resize(picture: np.ndarray, axes: np.ndarray, radius: int, fill: np.ndarray, out: np.ndarray) -> None:
    """Work on bands of SIDE output rows, one row to a lane, so that both passes run on whole vectors.

    `out` must have at least SIDE rows and columns: its last tiles overlap the ones before.
    """
    channels, height, width = out.shape
    row_firsts, row_weights, row_sums = _weights(axes[0], height, picture.shape[0], radius)
    firsts, weights, sums = _weights(axes[1], width, picture.shape[1], radius)
    taps, (left, right) = weights.shape[1], _bounds(firsts)
    chunks = ((right + taps - left) * channels + LANES - 1) // LANES
    band = zeros((chunks * LANES + SIDE, SIDE), np.float32)  # with spare rows for the lanes beyond the last channel
    tile, padding = zeros((SIDE, LANES), np.float32), zeros((2, LANES), np.float32)
    done = empty((SIDE, LANES), out.dtype)  # bytes are quicker to transpose than floats
    rows, columns = _kept(axes[0], height), _kept(axes[1], width)
    _pad(rows, columns, fill, out)
    for band_top in range(rows[0], rows[1], SIDE):
        top = min(band_top, height - SIDE)
        _blend_rows(picture, left * channels, row_firsts[top:], row_weights[top:], tile, band)
        for first_channel in range(0, channels, 3):
            group = min(3, channels - first_channel)
            for lane in range(group * SIDE):
                padding[0, lane] = fill[first_channel + lane // SIDE]
                padding[1, lane] = padding[0, lane] * row_sums[top + lane % SIDE]
            share, filled = np.float32(0), load(padding, 0)  # what the fill adds to a column whose weights sum to this
            for tile_left in range(columns[0], columns[1], SIDE):
                x = min(tile_left, width - SIDE)
                for column in range(x, x + SIDE):
                    at = ((firsts[column] - left) * channels + first_channel) * SIDE
                    if sums[column] != share:
                        share, filled = sums[column], load(padding, 0) - load(padding, LANES) * splat(sums, column)
                    total = filled + splat(weights, column * taps) * load(band, at)
                    for tap in range(1, taps):
                        total = total + splat(weights, column * taps + tap) * load(band, at + tap * channels * SIDE)
                    store(done, (column - x) * LANES, total)
                for channel in range(group):
                    at = ((first_channel + channel) * height + top) * width + x
                    transpose(done, channel * SIDE, out, at, width)
                    for ahead in range(0, SIDE * SIDE, _CACHE_LINE):  # this tile's share of the next band's memory
                        prefetch(out, at + SIDE * width + (SIDE - 1) * x + ahead)


@inlined
def _copied(axis: np.ndarray, size: int, length: int) -> tuple[int, int, np.intp, int]:
    """The outputs `low` to `high` that show an input, which is ``origin + output * step``."""
    step = 1 if axis[STEP] > 0 else -1
    origin = np.intp(axis[START]) - (step < 0)
    first, last = max(0, np.intp(axis[SUPPORT])), min(length, np.intp(axis[SUPPORT + 1]))
    low, high = (first - origin, last - origin) if step > 0 else (origin - last + 1, origin - first + 1)
    return max(0, low, np.intp(axis[KEPT])), min(size, high, np.intp(axis[KEPT + 1])), origin, step


@part
def _copy(picture: np.ndarray, following: int, axes: np.ndarray, fill: np.ndarray, out: np.ndarray) -> None:
    """Crop, pad and flip a picture into `out`, without resampling.

    `following` is the offset of a picture that is needed soon. It is prefetched, or small pictures would keep the
    processor waiting for memory.
    """
    channels, height, width = out.shape
    top, bottom, y_origin, y_step = _copied(axes[0], height, picture.shape[0])
    left, right, x_origin, x_step = _copied(axes[1], width, picture.shape[1])
    if bottom - top < height or right - left < width:
        for channel in range(channels):
            _fill(flat(out[channel]), fill[channel])
    if right - left < SIDE or channels == 2 or channels > 3:
        for channel in range(channels):
            for y in range(top, bottom):
                for x in range(left, right):
                    out[channel, y, x] = picture[y_origin + y * y_step, x_origin + x * x_step, channel]
        return
    for y in range(top, bottom):
        row = (y_origin + y * y_step) * picture.shape[1] + x_origin - (SIDE - 1) * (x_step < 0)
        for start in range(left, right, SIDE):
            x = min(start, right - SIDE)  # the last vector overlaps the one before
            prefetch(picture, following + (y * picture.shape[1] + start - left) * channels)
            if channels == 3:
                split_channels(picture, (row + x * x_step) * 3, out, y * width + x, height * width, 3, x_step < 0)
            else:
                split_channels(picture, row + x * x_step, out, y * width + x, 0, 1, x_step < 0)


@part
def _take_corner(image: np.ndarray, turned: bool, out: np.ndarray) -> None:
    """Fill `out` from the top left of a (C, H, W) image, or of its transpose."""
    channels, height, width = out.shape
    down, across = (1, image.shape[2]) if turned else (image.shape[2], 1)
    for channel in range(channels):
        plane = flat(image[channel])
        for y in range(height):
            for x in range(width):
                out[channel, y, x] = plane[np.uintp(y * down + x * across)]


@inlined
def _whole_pixels(axis: np.ndarray) -> bool:
    return abs(axis[STEP]) == 1.0 and axis[START] % 1.0 == axis[SUPPORT] % 1.0 == axis[SUPPORT + 1] % 1.0 == 0.0


@kernel(
    *(
        (
            reads(pixel, 4),
            reads(types.intp, 1),
            reads(types.float64, 3),
            reads(types.boolean, 1),
            types.intp,
            reads(types.float32, 1),
            writes(pixel, 4),
        )
        for pixel in PIXEL_TYPES
    )
)
def render(
    pictures: np.ndarray,
    picks: np.ndarray,
    axes: np.ndarray,
    turned: np.ndarray,
    radius: int,
    fill: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` (N, C, h, w) from ``pictures[picks]`` (N, H, W, C).

    Args:
        axes: (N, 2, fields), a `Plan`'s numbers for the picture's rows and for its columns.
        turned: (N,) whether the picture's rows become the output's columns.
        radius: Of the filter, as in `codes.RADII`.
        fill: (C,) the value of padding.
    """
    count, channels, height, width = out.shape
    if not len(picks) == len(axes) == len(turned) == count or not pictures.shape[3] == len(fill) == channels:
        raise ValueError("The pictures, the plan and the output do not match.")
    for n in range(count):
        if pictures.size == 0 or not 0 <= picks[n] < len(pictures):
            raise ValueError("A picture is missing, or has no pixels.")
        rows, columns = (width, height) if turned[n] else (height, width)
        copied = _whole_pixels(axes[n, 0]) and _whole_pixels(axes[n, 1])
        direct = not turned[n] and (copied or min(rows, columns) >= SIDE)
        target = out[n] if direct else empty((channels, max(rows, SIDE), max(columns, SIDE)), out.dtype)
        if copied:
            following = (picks[min(n + 2, count - 1)] - picks[n]) * (pictures.size // len(pictures))
            _copy(pictures[picks[n]], following, axes[n], fill, target)
        else:
            _resize(pictures[picks[n]], axes[n], radius, fill, target)
        if not direct:
            _take_corner(target, turned[n], out[n])
