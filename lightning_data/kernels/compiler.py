"""How kernels are compiled: ahead of use, for stated types, and once for each installation."""

import logging
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.core import event

PIXEL_TYPES = (types.uint8, types.float32)

# Numba notices a change only in a kernel's own file, and would go on using parts from before an upgrade.
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))

_LOG = logging.getLogger("lightning_data")


class _Announcer(event.Listener):
    """Explains the wait, once in a process. Numba calls it only for what it does not find in its cache."""

    announced = False

    def on_start(self, _: event.Event) -> None:
        if not self.announced:
            self.announced = True
            _LOG.warning("lightning_data is compiling its image kernels, which takes up to half a minute, once.")

    def on_end(self, _: event.Event) -> None:
        pass


_ANNOUNCER = _Announcer()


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
        with event.install_listener("numba:compile", _ANNOUNCER):
            return _compiled(function, list(signatures))

    return compile_now


def _compiled(function: Callable[..., Any], signatures: list[tuple[types.Type, ...]]) -> Callable[..., Any]:
    """The kernel from numba's cache if that is sound, else compiled afresh."""
    options = {"nogil": True, "error_model": "numpy"}
    with suppress(Exception):  # unpickling a damaged file can raise anything
        return numba.njit(signatures, cache=True, **options)(function)
    try:
        _remove_cached(function)
        return numba.njit(signatures, cache=True, **options)(function)
    except (RuntimeError, OSError) as error:  # no folder can be written, or the disk is full
        _LOG.warning(
            f"lightning_data cannot keep the kernel {function.__name__}, so every run compiles it: {error}. "
            "Set NUMBA_CACHE_DIR to a folder that can be written."
        )
        return numba.njit(signatures, **options)(function)


def _remove_cached(function: Callable[..., Any]) -> None:
    folder = Path(numba.njit(cache=True)(function).stats.cache_path)
    for file in folder.glob(f"*.{function.__qualname__}-*.nb[ic]"):
        file.unlink(missing_ok=True)


def part(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that only kernels call. It is compiled and cached as part of them."""
    return numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `part`, for hot loops: no call, and no counting of references. The function cannot allocate."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True, "_nrt": False}
    return numba.njit(error_model="numpy", **options)(function)
