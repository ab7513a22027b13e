"""Bytes to floats in one pass. They are written past the caches, for the reason that `streams` gives."""

import numpy as np
from numba import types

from lightning_data.kernels.compiler import kernel, reads, writes
from lightning_data.kernels.extremes import min
from lightning_data.kernels.lanes import LANES, SIDE, end_streams, load, splat, stream


@kernel((reads(types.uint8, 3), reads(types.float32, 1), reads(types.float32, 1), writes(types.float32, 3)))
def scale(pixels: np.ndarray, gain: np.ndarray, offset: np.ndarray, out: np.ndarray) -> None:
    """``out[:] = pixels.float() * gain[:, None] + offset[:, None]``, to the bit, for (N, C, H * W) arrays."""
    count, channels, length = out.shape
    if pixels.shape != out.shape or not len(gain) == len(offset) == channels:
        raise ValueError("The pixels, the scaling and the output do not match.")
    for n in range(count):
        for channel in range(channels):
            source, target = pixels[n, channel], out[n, channel]
            first = -np.intp(target.ctypes.data // 4) & (SIDE - 1)  # only whole cache lines can be streamed
            last = length - ((length - first) & (SIDE - 1))
            if last - first < LANES:
                first = last = np.intp(0)
            gains, offsets = splat(gain, channel), splat(offset, channel)
            for start in range(first, last, LANES):
                at = min(start, last - LANES)  # the last vector overlaps the one before
                stream(target, at, load(source, at) * gains + offsets)
            for edge in range(first + length - last):
                at = edge if edge < first else edge - first + last
                target[at] = np.float32(source[at]) * gain[channel] + offset[channel]
    end_streams()
