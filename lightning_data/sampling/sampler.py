"""A schedule behind PyTorch's sampler interfaces."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch.distributed as dist
from torch.utils.data import DistributedSampler, SequentialSampler

from lightning_data.sampling.schedule import Position, Schedule, Step


class Sampler(DistributedSampler[int], SequentialSampler):
    """One rank's view of a schedule, and a position in it.

    Lightning replaces any sampler that is not a `DistributedSampler` under DDP, and any that is not a
    `SequentialSampler` under ``overfit_batches``; this one is both, and takes no code from either.

    Args:
        schedule: What is served.
        rank: `None` follows ``torch.distributed``, whose process group may start after the sampler is made.
        epoch: The epoch of the first pass.
        endless: A pass runs on from epoch to epoch, and the next goes on where it stopped.
    """

    def __init__(self, schedule: Schedule, rank: int | None, epoch: int = 0, endless: bool = False) -> None:
        self._schedule = schedule
        self._rank = rank
        self._placed = epoch > 0
        self._resuming = False
        self.position = Position(epoch)
        self.endless = endless

    @property
    def schedule(self) -> Schedule:
        """The schedule for the number of ranks that there are now."""
        if self._follows_process_group() and self._schedule.world_size != dist.get_world_size():
            self._schedule = replace(self._schedule, world_size=dist.get_world_size())
        return self._schedule

    @property
    def rank(self) -> int:  # type: ignore[override]
        return dist.get_rank() if self._follows_process_group() else self._rank or 0

    @property
    def num_replicas(self) -> int:  # type: ignore[override]
        return self.schedule.world_size

    @property
    def epoch(self) -> int:  # type: ignore[override]
        return self.position.epoch

    def _follows_process_group(self) -> bool:
        return self._rank is None and dist.is_available() and dist.is_initialized()

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of `epoch`. Not needed: a finished pass moves on by itself.

        A sampler that was resumed or started at a later epoch only moves forward, since Fabric counts from 0.
        """
        if epoch > self.epoch or not (self._placed or self.endless):
            self.position = Position(epoch)

    def resume(self, position: Position, seed: int | None) -> None:
        """Make the next pass begin at `position`, and run to the end of that cycle."""
        if seed != self._schedule.seed:
            self._schedule = replace(self._schedule, seed=seed)
        self.position = position
        self._placed = self._resuming = True

    def begin(self) -> Position:
        """Start a pass: where it was resumed, else at the top of the current epoch."""
        if not (self._resuming or self.endless):
            self.position = Position(self.epoch)
        self._resuming = False
        return self.position

    def __iter__(self) -> Iterator[int]:
        for step in range(len(self.schedule)):
            yield from self.schedule.step(Position(self.epoch, step), self.rank).indices.tolist()

    def __len__(self) -> int:
        return self.schedule.rows_of(self.rank)


class BatchSampler:
    """The steps from the sampler's position on. It takes the arguments of PyTorch's because ``predict`` rebuilds it."""

    def __init__(self, sampler: Sampler, batch_size: int, drop_last: bool) -> None:
        self.sampler = sampler
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __len__(self) -> int:
        return len(self.sampler.schedule)

    def __iter__(self) -> Iterator[Any]:
        return _steps(self.sampler.schedule, self.sampler.rank, self.sampler.position, self.sampler.endless)


def _steps(schedule: Schedule, rank: int, start: Position, endless: bool) -> Iterator[Step | list[int]]:
    position, steps = start, len(schedule)
    while endless or position.epoch == start.epoch:
        step = schedule.step(position, rank)
        yield step.indices.tolist() if schedule.seed is None else step  # prediction writers are handed these lists
        position = position.following(steps)
