"""Which rows make step s of epoch e on rank r. All of it is arithmetic, so any step can be had at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lightning_data.sampling.keyed import Draws, keyed
from lightning_data.sampling.order import Order, Purpose, TableOrder
from lightning_data.sampling.ranges import RowRanges


class Position(NamedTuple):
    """A batch of a run. `step` counts batches within the epoch, and may go past the loader's length: see `Schedule`."""

    epoch: int = 0
    step: int = 0

    def following(self, steps_per_epoch: int) -> "Position":
        """The position of the next batch. After the last batch of any cycle, that is the start of the next epoch."""
        if (self.step + 1) % steps_per_epoch == 0:
            return Position(self.epoch + 1, 0)
        return Position(self.epoch, self.step + 1)


@dataclass(frozen=True)
class BatchSize:
    """A number of rows, for each device or for all of them together, and the option that set it."""

    rows: int
    per_device: bool
    option: str = "batch_size"

    def over(self, world_size: int) -> int:
        """The global batch size on that many devices."""
        if self.per_device:
            return self.rows * world_size
        if self.rows % world_size:
            below = self.rows - self.rows % world_size
            choices = " or ".join(str(size) for size in (below, below + world_size) if size)
            raise ValueError(f"{self.option}={self.rows} does not divide among {world_size} devices. Use {choices}.")
        return self.rows


@dataclass(frozen=True)
class Step:
    """The samples of one batch on one rank.

    Attributes:
        indices: (N,) their places in the split.
        keys: (N,) uint64, from which all their random numbers come.
        slots: (N,) their places in the global batch.
        batch_size: The number of rows in the global batch.
        substeps: How many batches of equal size these are, if they are a group of substeps.
        epoch: The epoch that they belong to; 0 in evaluation.
        shards: In training on shards, those that this rank needs now, and then those that it needs soon.
    """

    indices: np.ndarray
    keys: np.ndarray
    slots: np.ndarray
    batch_size: int
    substeps: int | None = None
    epoch: int = 0
    shards: tuple[int, ...] = ()

    @classmethod
    def of(cls, indices: np.ndarray) -> "Step":
        """The step that evaluates these places. Its keys depend on them alone, so a random op always does the same."""
        return cls(indices, keyed(indices, "evaluation"), np.arange(len(indices)), len(indices))

    @classmethod
    def join(cls, steps: Sequence["Step"], substeps: int | None = None) -> "Step":
        """The samples of several steps in one. They must agree in their epoch and their batch size."""
        indices = np.concatenate([step.indices for step in steps])
        keys = np.concatenate([step.keys for step in steps])
        slots = np.concatenate([step.slots for step in steps])
        shards = tuple(dict.fromkeys(shard for step in steps for shard in step.shards))
        return cls(indices, keys, slots, steps[0].batch_size, substeps, steps[0].epoch, shards)

    def __len__(self) -> int:
        return len(self.indices)

    def select(self, chosen: np.ndarray) -> "Step":
        """Some of the samples, as a plain batch without substeps."""
        return Step(self.indices[chosen], self.keys[chosen], self.slots[chosen], self.batch_size, epoch=self.epoch)

    def draws(self) -> Draws:
        """The random numbers of these samples."""
        return Draws(self.keys, self.slots, self.batch_size, np.zeros(len(self), bool), epoch=self.epoch)


class _Round(NamedTuple):
    """One round through all the rows. Without substeps, its number is the epoch."""

    number: int
    cycle: int

    def purpose(self, seed: int) -> Purpose:
        """What the round's random numbers are keyed by. Stored runs depend on it."""
        if self.cycle == 0:
            return seed, self.number
        return seed, self.number, "cycle", self.cycle


@dataclass(frozen=True, eq=False)
class Schedule:
    """Cuts one global order into global batches, and each of those into one contiguous slice for each rank.

    A Trainer may cycle through a short loader several times in an epoch, beside a longer one. So a step past the end
    belongs to cycle ``step // len(schedule)`` of its epoch, and each cycle has an order and draws of its own.

    Attributes:
        indices: (N,) the places in the split that are served.
        batch: The batch size.
        world_size: The number of data-parallel ranks.
        seed: Decides order and augmentation in training; `None` in evaluation, which has neither.
        shuffle: Draw a new order for each epoch.
        drop_last: Leave out the rows that do not fill a batch.
        balance: (N,) classes that are to be served equally often.
        weights: (N,) how often each place is to be served, relative to the others.
        repeats: Serve each row of the order this many times in a row, until the epoch is full.
        substeps: Serve groups of this many batches.
        paired: Keep rows 2i and 2i + 1 on one rank, for ops that mix them.
        frozen: Serve the first cycle of the first epoch every time.
        order: Another order than the one that `shuffle`, `balance` and `weights` give.
    """

    indices: np.ndarray | RowRanges
    batch: BatchSize
    world_size: int = 1
    seed: int | None = None
    shuffle: bool = False
    drop_last: bool = False
    balance: np.ndarray | None = None
    weights: np.ndarray | None = None
    repeats: int = 1
    substeps: int | None = None
    paired: bool = False
    frozen: bool = False
    order: Order | None = None

    def __post_init__(self) -> None:
        size, rows = self.global_batch_size, len(self.indices)
        if self.drop_last and rows < size:
            raise ValueError(
                f"The training split has {rows} rows, fewer than one batch of {size}, so an epoch would be empty. "
                f"Lower {self.batch.option}, or pass drop_last=False."
            )
        if self.paired and size // self.world_size % 2:
            raise ValueError(
                f"Mixup and CutMix pair adjacent rows, but {self.batch.option}={self.batch.rows} gives each device "
                f"{size // self.world_size}. Give each device an even number."
            )

    @cached_property
    def global_batch_size(self) -> int:
        """The rows of a full batch, over all ranks."""
        return self.batch.over(self.world_size)

    @cached_property
    def _order(self) -> Order:
        return self.order or TableOrder(len(self.indices), self.shuffle, self.balance, self.weights)

    @cached_property
    def _batches(self) -> int:
        """How many batches an order is cut into. A last one without a row for every rank joins the one before."""
        full, rest = divmod(len(self.indices), self.global_batch_size)
        if not self.drop_last and self._units(rest) >= self.world_size:
            return full + 1
        return max(1, full)

    @cached_property
    def largest_step(self) -> int:
        """The most rows that any rank gets in one batch."""
        last = self._slice(self._bounds(self._batches - 1)[1], 0)
        return max(self.global_batch_size // self.world_size, last.stop - last.start)

    def __len__(self) -> int:
        return -(-self._batches // (self.substeps or 1))

    def rows_of(self, rank: int) -> int:
        """How many rows a rank gets in an epoch."""
        last = self._slice(self._bounds(self._batches - 1)[1], rank)
        full = len(self) * (self.substeps or 1) - 1
        return full * (self.global_batch_size // self.world_size) + last.stop - last.start

    def step(self, position: Position, rank: int | None = None) -> Step:
        """The samples of `rank` at `position`, or those of all ranks."""
        epoch = position.epoch
        cycle, step = divmod(position.step, len(self))
        if self.frozen:
            epoch = cycle = 0
        if self.substeps is None:
            return self._batch(epoch, _Round(epoch, cycle), step, rank)
        # If a round ends partway through a group of substeps, the group is filled from the next round.
        first = (epoch * len(self) + step) * self.substeps
        parts = []
        for batch in range(first, first + self.substeps):
            round_number, number = divmod(batch, self._batches)
            parts.append(self._batch(epoch, _Round(round_number, cycle), number, rank))
        return Step.join(parts, self.substeps)

    def _batch(self, epoch: int, round_: _Round, number: int, rank: int | None) -> Step:
        start, size = self._bounds(number)
        part = self._slice(size, rank)
        order = self._order
        positions = order.arranged(np.arange(start, start + size))[part]
        if self.seed is None:
            return Step.of(self.indices[order.places(positions, ())])
        purpose = round_.purpose(self.seed)
        keys = keyed(positions, "sample", *purpose)
        if self.repeats > 1:
            positions = order.originals(positions, self.repeats, 2 if self.paired else 1)
        indices, slots = self.indices[order.places(positions, purpose)], np.arange(part.start, part.stop)
        return Step(indices, keys, slots, size, epoch=epoch, shards=order.shards(positions, purpose))

    def _bounds(self, number: int) -> tuple[int, int]:
        """Where a global batch starts in the order, and its size."""
        start = number * self.global_batch_size
        if number == self._batches - 1 and not self.drop_last:
            return start, len(self.indices) - start
        return start, self.global_batch_size

    def _units(self, rows: int) -> int:
        """How many pieces some rows can be divided into: pairs if they are paired, else single rows."""
        return (rows + 1) // 2 if self.paired else rows

    def _slice(self, size: int, rank: int | None) -> slice:
        """A rank's part of a global batch. If there is not a row for each rank, each takes all: means stay exact."""
        each, extra = divmod(self._units(size), self.world_size)
        if rank is None or not each:
            return slice(0, size)
        rows_per_unit = 2 if self.paired else 1
        start = (rank * each + min(rank, extra)) * rows_per_unit  # the first `extra` ranks get one unit more
        stop = ((rank + 1) * each + min(rank + 1, extra)) * rows_per_unit
        return slice(start, min(stop, size))
