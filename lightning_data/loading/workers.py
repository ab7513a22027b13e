"""How many workers a loader gets, and how they behave as processes."""

import errno
import gc
import mmap
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

_MOST = 16  # beyond this, the main process is the limit
# A worker that is not forked imports torch and the user's script for itself, which takes seconds and this much memory.
_UNFORKED_BYTES = 750 << 20
_STEPS_TO_REPAY_A_START = 16
_SHARE_OF_MEMORY = 0.25  # for the workers of one loader. A fit has two loaders.
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# Schedulers signal every process of a job. A worker that died of it would end the run before its checkpoint.
_PREEMPTING = [signal.SIGTERM, signal.SIGUSR1] if sys.platform == "linux" else []


class WorkerStartError(RuntimeError):
    """Workers that are not forked cannot be given their job. The message names the cause and the fix."""


class DefaultWorkers(int):
    """A number of workers that the user did not choose. If they cannot start, the loader does without them."""


@cache
def usable_cores() -> int:
    """The cores that this process may run on, within its container's quota."""
    from joblib import cpu_count

    return cpu_count()


@cache
def usable_memory() -> int:
    """The bytes of memory that this machine has, or its container's limit if that is lower."""
    if sys.platform == "win32":
        return 16 << 30  # the standard library cannot tell there, so take a common laptop's
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for file in map(Path, _CONTAINER_LIMITS):
        if os.access(file, os.R_OK) and (limit := file.read_text().strip()).isdecimal():
            memory = min(memory, int(limit))
    return memory


def default_start_method() -> str:
    """How new processes are started. Unlike a plain ``get_start_method()``, asking leaves it open to change."""
    return multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]


def suitable_workers(steps: int, ranks_on_node: int) -> int:
    """The default number of workers for a loader of `steps` batches: as many as cores, work and memory allow."""
    cores = usable_cores() // ranks_on_node
    if cores > 4:
        cores -= 1  # for the main process
    workers = min(cores, _MOST, steps)
    if default_start_method() != "fork":
        affordable = int(usable_memory() * _SHARE_OF_MEMORY / ranks_on_node / _UNFORKED_BYTES)
        workers = min(workers, affordable, steps // _STEPS_TO_REPAY_A_START)
    if workers < 2:
        return 0
    return DefaultWorkers(workers)


@contextmanager
def starting_workers(count: int, forked: bool) -> Iterator[None]:
    """Explain a full ``/dev/shm``, and hold off preempting signals and the garbage collector until `start_worker`."""
    before, was_collecting = None, gc.isenabled()
    gc.disable()
    if forked and _PREEMPTING:
        before = signal.pthread_sigmask(signal.SIG_BLOCK, _PREEMPTING)
    try:
        yield
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        needed = (3 * count + 8) * mmap.PAGESIZE  # a page for each lock: 3 for each queue, and 5 for an event
        raise OSError(
            errno.ENOSPC,
            f"/dev/shm is full, and the queues of {count} workers need {needed >> 10} KB of it. Free some, "
            "enlarge it (docker run --shm-size=1g), or pass num_workers=0.",
        ) from error
    finally:
        if was_collecting:
            gc.enable()
        if before is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


def start_worker(_number: int) -> None:
    """Set up a worker: it ignores a scheduler's signals, exits when its parent does, and uses one core."""
    gc.freeze()  # the parent's garbage may hold CUDA tensors, and a forked process that frees one is aborted
    gc.enable()
    if _PREEMPTING:
        signal.pthread_sigmask(signal.SIG_BLOCK, _PREEMPTING)
        threading.Thread(target=_obey_only_the_parent, daemon=True).start()
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)  # PyTorch limits only its own threads
    if "cv2" in sys.modules:  # as under albumentations
        sys.modules["cv2"].setNumThreads(0)


def _obey_only_the_parent() -> None:
    """Exit on a SIGTERM from the parent, which is how PyTorch stops a worker, and ignore it from anyone else."""
    parent = multiprocessing.parent_process()
    while parent is not None and signal.sigwaitinfo([signal.SIGTERM]).si_pid != parent.pid:
        pass
    os._exit(0)


def _end_with_the_parent() -> None:
    """Exit when the parent does.

    PyTorch waits for ``getppid()`` to change. It never does under a fork server, or if the parent died first.
    """
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
