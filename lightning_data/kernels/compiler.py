"""How kernels are compiled: ahead of use, for stated types, and once for each installation."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba import types

PIXEL_TYPES = (types.uint8, types.float32)

# Numba notices a change only in a kernel's own file, and would go on using parts from before an upgrade.
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def reads(dtype: types.Type, ndim: int) -> types.Array:
    """The type of a contiguous array that a kernel only reads. Read-only memory maps are of this type too."""
    return types.Array(dtype, ndim, "C", readonly=True)


def writes(dtype: types.Type, ndim: int) -> types.Array:
    """The type of a contiguous array that a kernel writes to."""
    return types.Array(dtype, ndim, "C")


def kernel(*signatures: tuple[types.Type, ...]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile a function for each tuple of argument types. Without fast-math, every processor gives the same bits."""

    def compile_now(function: Callable[..., Any]) -> Callable[..., Any]:
        function.__qualname__ += f"_{_SOURCES:08x}"  # which names its cache
        try:
            return numba.njit(list(signatures), cache=True, nogil=True, error_model="numpy")(function)
        except (RuntimeError, OSError):  # numba found no writable folder for its cache, or the disk is full
            return numba.njit(list(signatures), nogil=True, error_model="numpy")(function)

    return compile_now


def part(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that only kernels call. It is compiled and cached as part of them."""
    return numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `part`, for hot loops: no call, and no counting of references. The function cannot allocate."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True, "_nrt": False}
    return numba.njit(error_model="numpy", **options)(function)
