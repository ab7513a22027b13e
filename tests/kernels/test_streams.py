"""Streamed outputs equal NumPy's, wherever in a cache line they begin and end."""

import numpy as np
import pytest

from lightning_data.kernels.scale import scale
from lightning_data.kernels.streams import scale_within
from lightning_data.transforms import buffers

GUARD = 7


def guarded(shape, dtype, start):
    """An array that begins `start` items into a larger one, and a function that checks the items around it."""
    size = int(np.prod(shape))
    whole = np.full(start + size + 64, GUARD, dtype)

    def is_intact():
        return (whole[:start] == GUARD).all() and (whole[start + size :] == GUARD).all()

    return whole[start : start + size].reshape(shape), is_intact


@pytest.mark.parametrize("length", [1, 15, 47, 48, 49, 63, 64, 131, 1024])
def test_scaling_equals_a_product_and_a_sum(length):
    rng = np.random.default_rng(length)
    gain, offset = rng.normal(size=(2, 3)).astype(np.float32)
    pixels = rng.integers(0, 256, (2, 3, length), np.uint8)
    for start in range(16):
        out, is_intact = guarded(pixels.shape, np.float32, start)
        scale(pixels, gain, offset, out)
        assert out.tobytes() == (pixels * gain[:, None] + offset[:, None]).tobytes()
        assert is_intact()


@pytest.mark.parametrize("width", [1, 5, 47, 48, 49, 131])
def test_scaling_within_sizes_equals_scaling_and_then_clearing(width):
    rng = np.random.default_rng(width)
    gain, offset = rng.normal(size=(2, 3)).astype(np.float32)
    pixels = rng.integers(0, 256, (4, 3, 23, width), np.uint8)
    for start in range(16):
        sizes = np.array([[23, width], [0, 0], *rng.integers(1, [24, width + 1], (2, 2))])
        expected = pixels * gain[:, None, None] + offset[:, None, None]
        for image, (rows, columns) in zip(expected, sizes, strict=True):
            image[:, rows:] = image[:, :, columns:] = 0
        out, is_intact = guarded(pixels.shape, np.float32, start)
        scale_within(pixels, sizes, gain, offset, out)
        assert out.tobytes() == expected.tobytes()
        assert is_intact()


@pytest.mark.parametrize("shape", [(0, 9), (1, 1), (100, 1), (7, 23), (7, 24), (5, 131)])
def test_filling_repeats_every_bit_of_a_row(shape):
    row = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, shape[1])
    for start in range(8):
        out, is_intact = guarded(shape, np.int64, start)
        buffers.fill(out, row)
        assert (out == row).all()
        assert is_intact()


def test_zeros_are_zeros_in_recycled_memory():
    buffers.zeros(100_001, np.uint8).fill(255)
    zeros = buffers.zeros(100_001, np.uint8)
    assert zeros.shape == (100_001,)
    assert not zeros.any()


def test_memory_is_recycled_for_another_shape_but_not_while_a_view_is_kept():
    buffers._idle.clear()
    kept = buffers.zeros(300_000, np.uint8)[:10]
    address = kept.ctypes.data
    other = buffers.zeros(400_000, np.uint8)
    assert other.ctypes.data != address
    del kept
    assert buffers.zeros(400_000, np.uint8).ctypes.data == address
