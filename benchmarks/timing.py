"""The method of every comparison: images for each CPU-second, taking turns, best of three."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

Pass = Callable[[], float]
"""Loads one epoch, and returns its images for each CPU-second."""

ROUNDS = 3
OURS, BASELINE, FLOOR, RELEASE = "lightning_data", "torchvision", "floor", "first release"


def passes(batches: Iterable[Any], size: Callable[[Any], int] = lambda batch: len(batch[0])) -> Pass:
    """Time passes over a loader, counting the CPU time of all threads."""

    def one() -> float:
        start = time.process_time()
        images = sum(map(size, batches))
        return images / (time.process_time() - start)

    return one


def take_turns(contestants: Mapping[str, Pass]) -> dict[str, float]:
    """The best rate of each, after a pass to warm up. Turns spread the machine's moods over all of them."""
    for one in contestants.values():
        one()
    rounds = [{name: one() for name, one in contestants.items()} for _ in range(ROUNDS)]
    return {name: max(rates[name] for rates in rounds) for name in contestants}
