"""How fast batches come, and where their time goes."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from time import perf_counter
from typing import Any

import numpy as np

from lightning_data.loading.batcher import Destination
from lightning_data.loading.dataset import SplitDataset
from lightning_data.sampling.schedule import Position, Schedule, Step
from lightning_data.tasks.images import PictureBatcher
from lightning_data.transforms.rendering import Picture, Pictures

READING, DECODING, TRANSFORMING, FINISHING = "reading", "decoding", "transforming", "finishing"


def batches_per_second(batches: Iterable[Any], warm_up: int, seconds: float) -> float:
    """The rate of an endless loader, after `warm_up` batches have started its workers and drained their head start."""
    stream = islice(batches, warm_up - 1, None)
    next(stream)
    start, count = perf_counter(), 0
    while not count or perf_counter() - start < seconds:
        count += sum(1 for _ in islice(stream, warm_up))  # whole rounds, as workers deliver in bursts
    return count / (perf_counter() - start)


def stages(dataset: SplitDataset, schedule: Schedule, seconds: float) -> dict[str, float]:
    """The seconds that a row spends in each stage, in this process alone."""
    clock, to = _Clock(), Destination(capacity=schedule.largest_step)
    dataset.finish(dataset.assemble(schedule.step(Position())), to)  # loads the kernels
    dataset = copy.copy(dataset)
    if isinstance(batcher := dataset.batcher, PictureBatcher):

        def pictures(rows: np.ndarray, step: Step) -> Pictures:
            with clock.stage(READING):
                read = batcher.pictures(rows, step)
            if isinstance(read, np.ndarray):
                return read
            return [picture if isinstance(picture, np.ndarray) else _TimedPicture(picture, clock) for picture in read]

        dataset.batcher = copy.copy(batcher)
        vars(dataset.batcher)["pictures"] = pictures
    position, rows = Position(), 0
    while clock.total < seconds:
        step = schedule.step(position := position.following(len(schedule)))
        with clock.stage(TRANSFORMING):
            parcel = dataset.assemble(step)
        with clock.stage(FINISHING):
            dataset.finish(parcel, to)
        rows += len(step)
    names = [name for name in (READING, DECODING, TRANSFORMING, FINISHING) if name in clock.seconds]
    return {name: clock.seconds[name] / rows for name in names}


@dataclass
class _Clock:
    """Adds up the time of each stage, less that of the stages within it."""

    seconds: dict[str, float] = field(default_factory=dict)

    @property
    def total(self) -> float:
        return sum(self.seconds.values())

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start, before = perf_counter(), self.total
        yield
        self.seconds[name] = self.seconds.get(name, 0) + perf_counter() - start - (self.total - before)


class _TimedPicture:
    def __init__(self, picture: Picture, clock: _Clock) -> None:
        self.shape, self._picture, self._clock = picture.shape, picture, clock

    def decode(self, window: tuple[slice, slice], shrink: float) -> tuple[np.ndarray, np.ndarray | None]:
        with self._clock.stage(DECODING):
            return self._picture.decode(window, shrink)
