"""Write large outputs straight to memory.

An ordinary store first reads its cache line from memory, and pushes another line out of the cache. For an output that
no cache holds, that is twice the traffic, and it leaves the interpreter to fetch all its own code and data again.
"""

import numpy as np
from numba import types

from lightning_data.kernels.arrays import empty, flat, zeros
from lightning_data.kernels.compiler import kernel, reads, writes
from lightning_data.kernels.extremes import max, min
from lightning_data.kernels.lanes import LANES, SIDE, end_streams, load, stream
from lightning_data.kernels.parts import part


@part
def _streamed(out: np.ndarray) -> tuple[int, int]:
    """From where to where some floats can be streamed: whole vectors that begin on a cache line."""
    first = min(-np.intp(out.ctypes.data // 4) & (SIDE - 1), len(out))
    return first, len(out) - (len(out) - first) % LANES


@part
def _scale_rows(pixels: np.ndarray, width: int, gains: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    """Scale rows that lie end to end. `gains` and `offsets` are for each column, and go on for LANES into the next."""
    first, last = _streamed(out)
    for edge in range(first + len(out) - last):
        at = edge if edge < first else edge - first + last
        out[at] = np.float32(pixels[at]) * gains[at % width] + offsets[at % width]
    column, step = first % width, LANES % width
    for at in range(first, last, LANES):
        stream(out, at, load(pixels, at) * load(gains, column) + load(offsets, column))
        column += step if column + step < width else step - width


@kernel(
    (
        reads(types.uint8, 4),
        reads(types.int64, 2),
        reads(types.float32, 1),
        reads(types.float32, 1),
        writes(types.float32, 4),
    )
)
def scale_within(pixels: np.ndarray, sizes: np.ndarray, gain: np.ndarray, offset: np.ndarray, out: np.ndarray) -> None:
    """Like `scale`, for (N, C, H, W) arrays. What is below or to the right of an image of (N, 2) `sizes` becomes 0."""
    count, channels, height, width = out.shape
    if pixels.shape != out.shape or sizes.shape != (count, 2) or not len(gain) == len(offset) == channels or not width:
        raise ValueError("The pixels, their sizes, the scaling and the output do not match.")
    length = width + LANES
    gains, offsets, nothing = empty(length, np.float32), empty(length, np.float32), zeros(length, np.float32)
    for n in range(count):
        end = max(0, min(sizes[n, 0], height)) * width
        for channel in range(channels):
            for column in range(width):
                gains[column] = gain[channel] if column < sizes[n, 1] else 0
                offsets[column] = offset[channel] if column < sizes[n, 1] else 0
            for column in range(LANES):
                gains[width + column], offsets[width + column] = gains[column], offsets[column]
            source, target = flat(pixels[n, channel]), flat(out[n, channel])
            _scale_rows(source[:end], width, gains, offsets, target[:end])
            _scale_rows(source[end:], width, nothing, nothing, target[end:])
    end_streams()


@kernel((reads(types.float32, 1), writes(types.float32, 1)))
def repeat(row: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with `row`, again and again. The bits are only moved, so these may be views of any other type."""
    width = len(row)
    if not width:
        raise ValueError("There is nothing to repeat.")
    longer = empty(width + LANES, np.float32)
    for column in range(width):
        longer[column] = row[column]
    for column in range(LANES):
        longer[width + column] = longer[column]
    first, last = _streamed(out)
    for edge in range(first + len(out) - last):
        at = edge if edge < first else edge - first + last
        out[at] = row[at % width]
    column, step = first % width, LANES % width
    for at in range(first, last, LANES):
        stream(out, at, load(longer, column))
        column += step if column + step < width else step - width
    end_streams()
