"""How kernels are compiled: ahead of use, for stated types, and once for each installation."""

from collections.abc import Callable
from typing import Any

import numba
from numba import types

PIXEL_TYPES = (types.uint8, types.float32)


def reads(dtype: types.Type, ndim: int) -> types.Array:
    """The type of a contiguous array that a kernel only reads. Read-only memory maps are of this type too."""
    return types.Array(dtype, ndim, "C", readonly=True)


def writes(dtype: types.Type, ndim: int) -> types.Array:
    """The type of a contiguous array that a kernel writes to."""
    return types.Array(dtype, ndim, "C")


def kernel(*signatures: tuple[types.Type, ...]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile a function for each tuple of argument types. Without fast-math, every processor gives the same bits."""

    def compile_now(function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            return numba.njit(list(signatures), cache=True, nogil=True, error_model="numpy")(function)
        except (RuntimeError, OSError):  # numba found no writable folder for its cache, or the disk is full
            return numba.njit(list(signatures), nogil=True, error_model="numpy")(function)

    return compile_now


def part(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that only kernels call. It is compiled and cached as part of them."""
    return numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)
