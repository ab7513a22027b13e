"""How fast batches come, and where their time goes."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from time import perf_counter
from typing import Any

import numpy as np

from lightning_data.decoding.reader import PictureReader
from lightning_data.loading.batcher import Destination
from lightning_data.loading.dataset import SplitDataset
from lightning_data.sampling.schedule import Position, Schedule
from lightning_data.transforms.rendering import Picture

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
    dataset.batcher = dataset.batcher.with_reader(lambda reader: _TimedReader(reader, clock))
    position, rows = Position(), 0
    while clock.total < seconds:
        step = schedule.step(position := position.following(len(schedule)))
        with clock.stage(TRANSFORMING):
            assembled = dataset.assemble(step)
        with clock.stage(FINISHING):
            dataset.finish(assembled, to)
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


class _TimedReader:
    """Reads as a `PictureReader` does, and books the time of reading and of decoding."""

    def __init__(self, reader: PictureReader, clock: _Clock) -> None:
        self._reader, self._clock = reader, clock

    def read(self, rows: np.ndarray) -> Any:
        with self._clock.stage(READING):
            pictures = self._reader.read(rows)
        if not isinstance(pictures, list):
            return pictures
        return list(map(self._timed, pictures))

    def read_item(self, row: int) -> tuple[Any, Any]:
        with self._clock.stage(READING):
            picture, label = self._reader.read_item(row)
        return self._timed(picture), label

    def _timed(self, picture: Any) -> Any:
        return picture if isinstance(picture, np.ndarray) else _TimedPicture(picture, self._clock)


class _TimedPicture:
    def __init__(self, picture: Picture, clock: _Clock) -> None:
        self.shape, self._picture, self._clock = picture.shape, picture, clock

    def decode(self, window: tuple[slice, slice], shrink: float) -> tuple[np.ndarray, np.ndarray | None]:
        with self._clock.stage(DECODING):
            return self._picture.decode(window, shrink)
