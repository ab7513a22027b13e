"""The training feeds of several data sets that serve each step together."""

from collections.abc import Mapping
from dataclasses import replace

from lightning_data.loading.feed import Feed
from lightning_data.loading.workers import DefaultWorkers, suitable_workers
from lightning_data.sampling.paced import Pace


def epoch_steps(feed: Feed, world_size: int) -> int:
    """The length of an epoch of one feed by itself."""
    return len(feed.schedule("train", True, 0, world_size, quietly=True))


def paced(feed: Feed, name: str, steps: int) -> Feed:
    """A feed with epochs of that many steps, and with an order and draws that go by its name."""
    return replace(feed, pace=Pace(name, steps))


def sharing_workers(feeds: Mapping[str, Feed], steps: int, world_size: int, ranks_on_node: int) -> dict[str, Feed]:
    """The feeds, with the default workers of one loader divided among them by their rows in a step.

    A feed whose number of workers was chosen keeps it, and leaves the others fewer. If there are any workers at all,
    each feed that can use them gets at least one.
    """
    rows = {
        name: feed.rules.size(True).over(world_size) * (feed.rules.substeps or 1)
        for name, feed in feeds.items()
        if feed.rules.num_workers is None and feed.dataset("train", True).batcher.wants_workers
    }
    available = suitable_workers(steps, ranks_on_node)
    shared = dict(feeds)
    if not (rows and available):
        return shared
    workers = dict.fromkeys(rows, 1)
    chosen = sum(feed.rules.num_workers or 0 for feed in feeds.values())
    for _ in range(available - chosen - len(rows)):
        busiest = max(rows, key=lambda name: rows[name] / workers[name])
        workers[busiest] += 1
    for name, count in workers.items():
        shared[name] = replace(feeds[name], rules=replace(feeds[name].rules, num_workers=DefaultWorkers(count)))
    return shared
