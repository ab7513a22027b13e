"""How many workers a loader gets."""

import os

_MOST = 16  # beyond this, the main process is the limit


def usable_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def suitable_workers(steps: int, ranks_on_node: int) -> int:
    """This rank's share of the cores, less one for itself where there are many, and no more than there is work for."""
    cores = usable_cores() // ranks_on_node
    workers = min(cores - (cores > 4), _MOST, steps)
    return workers if workers > 1 else 0
