"""A schedule behind PyTorch's sampler interfaces."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch.distributed as dist
from torch.utils.data import DistributedSampler, SequentialSampler

from lightning_data.errors import warn
from lightning_data.sampling.schedule import Position, Schedule, Step

_LOOKS = 2  # so many passes over one epoch may be broken off without a warning, as in a notebook
_REPEATED_EPOCHS = 5  # fewer new loaders of one epoch are more likely a comparison than a training loop

LonePasses = Counter[tuple[int, ...]]
"""For each seed, epoch, rank and number of ranks: how many loaders have served that epoch whole, and nothing else."""


class Sampler(DistributedSampler[int], SequentialSampler):
    """One rank's view of a schedule, and a position in it.

    Lightning replaces any sampler that is not a `DistributedSampler` under DDP, and any that is not a
    `SequentialSampler` under ``overfit_batches``; so this one inherits from both, only for their types.

    Args:
        schedule: What is served.
        rank: `None` follows ``torch.distributed``, whose process group may start after the sampler is made.
        epoch: The epoch of the first pass.
        endless: A pass runs on from epoch to epoch, and the next goes on where it stopped.
        lone_passes: Shared by the samplers of one split, to notice a loop that makes a new loader for each epoch.
    """

    def __init__(
        self,
        schedule: Schedule,
        rank: int | None,
        epoch: int = 0,
        endless: bool = False,
        lone_passes: LonePasses | None = None,
    ) -> None:
        self._schedule = schedule
        self._rank = rank
        self._only_forward = epoch > 0 or endless
        self._resuming = False
        self._broken_off: Counter[int] = Counter()  # passes, by epoch, since the position was last set
        self._lone_passes = LonePasses() if lone_passes is None else lone_passes
        self._is_fresh = True  # it has finished no pass, and nobody has set its position
        self._counted_as: tuple[int, ...] | None = None  # its entry in `lone_passes`
        self.position = Position(epoch)
        self.endless = endless

    @property
    def schedule(self) -> Schedule:
        """The schedule, for the current number of ranks."""
        if self._follows_process_group() and self._schedule.world_size != dist.get_world_size():
            self._schedule = replace(self._schedule, world_size=dist.get_world_size())
        return self._schedule

    @property
    def rank(self) -> int:  # type: ignore[override]
        if self._follows_process_group():
            return dist.get_rank()
        return self._rank or 0

    @property
    def num_replicas(self) -> int:  # type: ignore[override]
        return self.schedule.world_size

    @property
    def epoch(self) -> int:  # type: ignore[override]
        return self.position.epoch

    @property
    def has_own_rank(self) -> bool:
        """Whether it was given its rank, rather than following ``torch.distributed``."""
        return self._rank is not None

    def _follows_process_group(self) -> bool:
        return self._rank is None and dist.is_available() and dist.is_initialized()

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of `epoch`. A finished pass moves on by itself, so only a loop that breaks off needs this.

        A sampler that was resumed or started at a later epoch only moves forward, since Fabric counts from 0.
        """
        self._is_fresh = False
        if epoch > self.epoch or not self._only_forward:
            self.position = Position(epoch)
            self._broken_off.clear()

    def resume(self, position: Position, seed: int | None) -> None:
        """Make the next pass begin at `position`, and run to the end of that cycle."""
        if seed != self._schedule.seed:
            self._schedule = replace(self._schedule, seed=seed)
        self.position = position
        self._only_forward = self._resuming = True
        self._is_fresh = False
        self._broken_off.clear()

    def begin(self, may_warn: bool = True) -> Position:
        """Start a pass: where it was resumed, else at the top of the current epoch, with a warning if that recurs."""
        if self._counted_as is not None:  # the loader is kept for another epoch
            self._lone_passes[self._counted_as] -= 1
            self._counted_as = None
        if not (self._resuming or self.endless):
            if may_warn and self.position.step > 0:
                self._count_broken_off_pass()
            self.position = Position(self.epoch)
        self._resuming = False
        return self.position

    def end(self, may_warn: bool = True) -> None:
        """Note a finished pass, with a warning if several fresh loaders have each served only this same epoch."""
        was_fresh, self._is_fresh = self._is_fresh, False
        if not (was_fresh and may_warn) or self.schedule.seed is None:
            return
        epoch = self.epoch - 1
        self._counted_as = self.schedule.seed, epoch, self.rank, self.num_replicas
        self._lone_passes[self._counted_as] += 1
        if self._lone_passes[self._counted_as] == _REPEATED_EPOCHS:
            self._lone_passes[self._counted_as] += _REPEATED_EPOCHS  # so that it never falls below this number again
            warn(
                f"{_REPEATED_EPOCHS} new training loaders have each served epoch {epoch}, with the same rows in the "
                "same order and the same augmentation. Keep one loader for all epochs, or pass epoch= to each new one."
            )

    def _count_broken_off_pass(self) -> None:
        self._broken_off[self.epoch] += 1
        training = self.schedule.seed is not None
        if training and self._broken_off[self.epoch] == _LOOKS + 1:
            warn(
                f"{_LOOKS + 1} passes over this training loader were broken off, the last after {self.position.step} "
                f"of {len(self.schedule)} batches. Each time, epoch {self.epoch} starts again with the same rows and "
                "the same augmentation. To go on, make the loader with endless=True or with a new epoch=, or call "
                "loader.sampler.set_epoch(epoch) before each pass."
            )

    def steps_from(self, start: Position) -> Iterator[Step | list[int]]:
        """This rank's steps from `start` to the end of the pass. In evaluation, each is a list of places."""
        return _steps(self.schedule, self.rank, start, self.endless)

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
        return self.sampler.steps_from(self.sampler.position)

    def set_epoch(self, epoch: int) -> None:
        """As `Sampler.set_epoch`. transformers' Trainer calls it when it resumes within an epoch."""
        self.sampler.set_epoch(epoch)


def _steps(schedule: Schedule, rank: int, start: Position, endless: bool) -> Iterator[Step | list[int]]:
    position, steps = start, len(schedule)
    while endless or position.epoch == start.epoch:
        step = schedule.step(position, rank)
        if schedule.seed is None:
            yield step.indices.tolist()  # prediction writers are handed these lists
        else:
            yield step
        position = position.following(steps)
