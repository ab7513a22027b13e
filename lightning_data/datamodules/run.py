"""What a DataModule knows of a Trainer: where it runs, and how far its training has come."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from lightning.pytorch import Trainer

from lightning_data.errors import check_count
from lightning_data.loading import state
from lightning_data.loading.batcher import Destination
from lightning_data.sampling.schedule import Position, Schedule

_TRUE_PRECISIONS = {"16-true": torch.float16, "bf16-true": torch.bfloat16, "64-true": torch.float64}


def global_seed() -> int:
    """The seed of the last ``seed_everything``, else 0."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0))


@dataclass(frozen=True)
class Placement:
    """Where a loader runs.

    Attributes:
        rank: The data-parallel rank; `None` follows ``torch.distributed``.
        world_size: The number of data-parallel ranks.
        ranks_on_node: How many processes share this machine's cores.
        to: Where batches go.
    """

    rank: int | None = None
    world_size: int = 1
    ranks_on_node: int = 1
    to: Destination = Destination()

    @classmethod
    def of(cls, trainer: Trainer | None) -> "Placement":
        """That of a running Trainer's process, or of a process without one."""
        if trainer is None:
            return cls(ranks_on_node=int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
        shard = trainer.distributed_sampler_kwargs or {"rank": 0, "num_replicas": 1}  # not the global rank
        to = Destination(trainer.strategy.root_device, _TRUE_PRECISIONS.get(str(trainer.precision), torch.float32))
        return cls(shard["rank"], shard["num_replicas"], trainer.num_devices, to)

    def given(self, rank: int | None, world_size: int | None, device: str | torch.device | None) -> "Placement":
        """This placement, with what a caller of ``loader()`` has asked for."""
        place = replace(self, to=Destination(torch.device("cpu" if device is None else device)))
        if rank is None and world_size is None:
            return place
        if world_size is None or (rank is None and world_size != 1):
            raise ValueError("rank and world_size go together. Pass both, or neither to follow torch.distributed.")
        check_count("world_size", world_size)
        if rank is not None and rank not in range(world_size):
            raise ValueError(f"rank={rank!r} must be from 0 to {world_size - 1}, as world_size is {world_size}.")
        return replace(place, rank=rank or 0, world_size=world_size)


class Run:
    """The position of a Trainer's own pass over the training data, which is what a checkpoint stores.

    Attributes:
        seed: The run's seed.
        world_size: Its number of data-parallel ranks.
        position: Of the next batch.
    """

    def __init__(self, seed: int, world_size: int, saved: Mapping[str, Any] | None = None) -> None:
        self.seed, self.world_size = seed, world_size
        self.position = Position() if saved is None else Position(saved["epoch"], saved["step"])
        self._saved = saved
        self._serving: tuple[Trainer, Schedule, Mapping[str, Any]] | None = None
        self._in_flight: tuple[Position, int] | None = None

    @classmethod
    def load(cls, state_dict: Mapping[str, Any]) -> "Run":
        """The run that a checkpoint describes."""
        saved = state.checked(state_dict)
        return cls(saved["seed"], saved["world_size"], saved)

    def goes_on_in(self, trainer: Trainer) -> bool:
        """Whether ``trainer.fit`` continues this run, as when it is called again with more epochs."""
        return self._serving is not None and self._serving[0] is trainer and _batches_done(trainer) > 0

    def serve(self, trainer: Trainer, schedule: Schedule, settings: Mapping[str, Any]) -> None:
        """Follow the training loader that `trainer` is being given."""
        if self._saved is not None:
            self.position, self._saved = state.restore(self._saved, schedule, settings), None
        self.world_size, self._serving = schedule.world_size, (trainer, schedule, settings)

    def cursor(self) -> "Run | None":
        """The run, if the caller is the Trainer's own pass. A callback's look at the same loader is not."""
        loaders = self._serving and self._serving[0].fit_loop._combined_loader
        passes = loaders._iterator.iterators if loaders and loaders._iterator is not None else []
        return self if any(getattr(iterator, "gi_running", False) for iterator in passes) else None

    def begin(self) -> Position:
        """Where the Trainer's pass starts. Its own epoch count is ignored: resuming can make it run ahead."""
        return self.position

    def advance(self) -> None:
        """A batch is about to be handed to the Trainer."""
        assert self._serving is not None
        trainer, schedule, _ = self._serving
        self._in_flight = self.position, _batches_done(trainer)
        self.position = self.position.following(int(min(len(schedule), trainer.num_training_batches)))

    def state_dict(self) -> dict[str, Any]:
        """The state, in which a batch that was handed out but not trained on is still to come."""
        if self._serving is None:
            return dict(self._saved or {})
        trainer, schedule, settings = self._serving
        position = self.position
        if self._in_flight is not None and self._in_flight[1] == _batches_done(trainer):
            position = self._in_flight[0]
        return state.save(position, schedule, settings)


def _batches_done(trainer: Trainer) -> int:
    total: Any = trainer.fit_loop.epoch_loop.batch_progress.total
    return total.processed
