"""Bytes to floats in one pass."""

import numpy as np
from numba import types

from lightning_data.kernels.compiler import kernel, reads, writes


@kernel((reads(types.uint8, 3), reads(types.float32, 1), reads(types.float32, 1), writes(types.float32, 3)))
def scale(pixels: np.ndarray, gain: np.ndarray, offset: np.ndarray, out: np.ndarray) -> None:
    """``out[:] = pixels.float() * gain[:, None] + offset[:, None]``, to the bit, for (N, C, H * W) arrays."""
    if pixels.shape != out.shape or not len(gain) == len(offset) == out.shape[1]:
        raise ValueError("The pixels, the scaling and the output do not match.")
    for n in range(out.shape[0]):
        for channel in range(out.shape[1]):
            a, b = gain[channel], offset[channel]
            for at in range(out.shape[2]):
                out[n, channel, at] = np.float32(pixels[n, channel, at]) * a + b
