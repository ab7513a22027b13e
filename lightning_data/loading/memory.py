"""Memory that a loader shares with its workers."""

import ctypes
import os
import sys
import weakref
from multiprocessing.heap import Arena
from typing import Any

HAS_MEMORY_FILES = sys.platform == "linux"


def memory_file() -> int:
    """The descriptor of a new file in memory. It has no name to leave behind, and ``/dev/shm`` does not limit it.

    Python's own ``os.memfd_create`` is missing from many builds.
    """
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"lightning_data", 1)  # 1: close it on exec
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def shared_block(size: int) -> Any:
    """An object whose ``buffer`` of `size` bytes a process attaches to when it is spawned with it."""
    if HAS_MEMORY_FILES:
        os.ftruncate(descriptor := memory_file(), size)
        block = Arena(size, descriptor)
    else:
        block = Arena(size)
    if os.name == "posix":
        weakref.finalize(block, os.close, block.fd)
    return block
