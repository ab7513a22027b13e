"""How kernels are compiled: when they are first needed, for stated types, and once for each installation."""

import gc
import logging
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from filelock import FileLock
from numba import types
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.np.numpy_support import as_dtype

from lightning_data.kernels.parts import Pipeline

PIXEL_TYPES = (types.uint8, types.float32)

Signature = tuple[types.Type, ...]

# Numba notices a change only in a kernel's own file, and would go on using parts from before an upgrade.
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": Pipeline}
_PATIENCE = 60  # seconds to wait for another process that is compiling the same kernel

_LOG = logging.getLogger("lightning_data")

if hasattr(os, "register_at_fork"):  # or a worker that is forked while a thread compiles could never take the lock
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


class _Announcer(event.Listener):
    """Explains the wait, once in a process. Numba calls it only for what it does not find in its cache."""

    announced = False

    def on_start(self, _: event.Event) -> None:
        if not self.announced:
            self.announced = True
            _LOG.warning("lightning_data is compiling its image kernels, which takes some seconds, once.")

    def on_end(self, _: event.Event) -> None:
        pass


_ANNOUNCER = _Announcer()


def reads(dtype: types.Type, ndim: int) -> types.Array:
    """The type of a contiguous array that a kernel only reads. Read-only memory maps are of this type too."""
    return types.Array(dtype, ndim, "C", readonly=True)


def writes(dtype: types.Type, ndim: int) -> types.Array:
    """The type of a contiguous array that a kernel writes to."""
    return types.Array(dtype, ndim, "C")


def kernel(*signatures: Signature) -> Callable[[Callable[..., Any]], "Kernel"]:
    """Make a function a `Kernel`. Its signatures differ in the dtypes of arrays, and the usual one comes first."""
    return partial(Kernel, signatures=signatures)


class Kernel:
    """A function that is compiled for each signature at the first call that needs it.

    There is no fast-math, so every processor gives the same bits.
    """

    def __init__(self, function: Callable[..., Any], signatures: Sequence[Signature]) -> None:
        self._function, self._name, self.__doc__ = function, function.__name__, function.__doc__
        self._varying = [place for place, kinds in enumerate(zip(*signatures, strict=True)) if len(set(kinds)) > 1]
        self._signatures = {
            tuple(as_dtype(signature[place].dtype) for place in self._varying): signature for signature in signatures
        }
        self._compiled: dict[tuple[np.dtype, ...], Any] = {}

    def __call__(self, *arguments: Any) -> Any:
        dtypes = tuple([arguments[place].dtype for place in self._varying])
        return (self._compiled.get(dtypes) or self._compile(dtypes))(*arguments)

    def prepare(self) -> None:
        """Compile the usual signature before workers start, and the others too if workers cannot share them."""
        for dtypes in self._signatures:
            if self._compile(dtypes).stats.cache_path:
                return

    def _compile(self, dtypes: tuple[np.dtype, ...]) -> Any:
        if dtypes not in self._signatures:
            raise TypeError(f"The kernel {self._name} takes no arrays of {', '.join(map(str, dtypes))}.")
        with global_compiler_lock:
            if dtypes not in self._compiled:
                # This names the cache's files. Numba does not tell code that checks bounds from code that does not.
                checks = ["checked"] if numba.config.BOUNDSCHECK else []
                self._function.__qualname__ = "_".join([self._name, *map(str, dtypes), *checks, f"{_SOURCES:08x}"])
                with event.install_listener("numba:compile", _ANNOUNCER), _no_garbage_collection():
                    self._compiled[dtypes] = _compiled(self._function, self._signatures[dtypes])
        return self._compiled[dtypes]


def _compiled(function: Callable[..., Any], signature: Signature) -> Any:
    """The kernel from numba's cache if that is sound, else compiled afresh."""
    try:
        folder = Path(numba.njit(cache=True)(function).stats.cache_path)
        with _turn(folder / f"{function.__qualname__}.lock"):
            with suppress(Exception):  # unpickling a damaged file can raise anything
                return numba.njit([signature], cache=True, **_OPTIONS)(function)
            for file in folder.glob(f"*.{function.__qualname__}-*.nb[ic]"):
                file.unlink(missing_ok=True)
            return numba.njit([signature], cache=True, **_OPTIONS)(function)
    except (RuntimeError, OSError) as error:  # no folder can be written, or the disk is full
        _LOG.warning(
            f"lightning_data cannot keep the kernel {function.__name__}, so every run compiles it: {error}. "
            "Set NUMBA_CACHE_DIR to a folder that can be written."
        )
        return numba.njit([signature], **_OPTIONS)(function)


@contextmanager
def _turn(lock: Path) -> Iterator[None]:
    """Let one worker or rank compile, while the others wait for its result. Without the lock, each one compiles."""
    with ExitStack() as held:
        with suppress(OSError, NotImplementedError):  # the wait is over, or the file system has no locks
            held.enter_context(FileLock(lock, timeout=_PATIENCE, poll_interval=0.01))
        yield


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Numba makes millions of small objects, and the collector would go through them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
