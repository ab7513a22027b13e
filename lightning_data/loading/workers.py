"""How many workers a loader gets, and how they behave as processes."""

import errno
import mmap
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_MOST = 16  # beyond this, the main process is the limit
# Schedulers signal every process of a job. A worker that died of it would end the run before its checkpoint.
_PREEMPTING = [signal.SIGTERM, signal.SIGUSR1] if sys.platform == "linux" else []


@cache
def usable_cores() -> int:
    """The cores that this process may run on, within its container's quota."""
    from joblib import cpu_count

    return cpu_count()


def suitable_workers(steps: int, ranks_on_node: int) -> int:
    """This rank's share of the cores, less one for itself where there are many, and no more than there is work for."""
    if steps < 2:
        return 0
    cores = usable_cores() // ranks_on_node
    workers = min(cores - (cores > 4), _MOST, steps)
    return workers if workers > 1 else 0


@contextmanager
def starting_workers(count: int, forked: bool) -> Iterator[None]:
    """Around the start of workers. Forked ones inherit blocked signals, and so are safe from their first moment."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _PREEMPTING) if forked and _PREEMPTING else None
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
        if before is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


def start_worker(_number: int) -> None:
    """Leave preemption to the parent, end with it, and keep to one core. PyTorch limits only its own threads."""
    if _PREEMPTING:
        signal.pthread_sigmask(signal.SIG_BLOCK, _PREEMPTING)
        threading.Thread(target=_obey_only_the_parent, daemon=True).start()
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    if "cv2" in sys.modules:  # as under albumentations
        sys.modules["cv2"].setNumThreads(0)


def _obey_only_the_parent() -> None:
    parent = multiprocessing.parent_process()
    while parent is not None and signal.sigwaitinfo([signal.SIGTERM]).si_pid != parent.pid:
        pass
    os._exit(0)


def _end_with_the_parent() -> None:
    """PyTorch watches for ``getppid()`` to change, which it never does in a late starter or under a fork server."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
