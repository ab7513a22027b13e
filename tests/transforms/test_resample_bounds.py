"""The rendering kernel stays inside its arrays, whatever plan it is given."""

import ctypes
import mmap
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightning_data.kernels.resample import render

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")


def fenced(shape, dtype, at_end):
    """An array that begins or ends at a page which cannot be touched, so that a step outside is a crash."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    room = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * mmap.PAGESIZE), np.uint8)
    for fence in 0, mmap.PAGESIZE + room:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + fence), mmap.PAGESIZE, 0) == 0
    start = mmap.PAGESIZE + (room - size) * at_end
    return memory[start : start + size].view(dtype).reshape(shape)


@settings(max_examples=30)
@given(st.integers(0, 2**32))
def test_any_plan_gives_a_mix_of_the_picture_and_the_fill(seed):
    rng = np.random.default_rng(seed)
    for _ in range(100):
        dtype, channels, at_end = rng.choice([np.uint8, np.float32]), rng.integers(1, 6), rng.integers(2)
        picture = fenced((1, *rng.integers(1, 50, 2), channels), dtype, at_end)
        out = fenced((1, channels, *rng.integers(1, 50, 2)), dtype, at_end)
        picture[:], axes = 100, rng.uniform(-20, 70, (1, 2, 9))
        axes[..., 2] = rng.choice([-1, 1], 2) * np.exp(rng.uniform(-3, 4, 2))
        if rng.integers(2):
            axes[..., 3:] = np.sort(axes[..., 3:].reshape(2, 3, 2)).reshape(2, 6)
        if rng.integers(3) == 0:
            axes, axes[..., 2] = axes.round(), np.sign(axes[..., 2])
        render(
            picture,
            np.zeros(1, int),
            axes,
            rng.integers(2, size=1).astype(bool),
            rng.integers(2),
            np.full(channels, 50, np.float32),
            out,
        )
        assert 49.9 < out.min() <= out.max() < 100.1
