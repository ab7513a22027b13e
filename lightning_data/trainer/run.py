"""One call of ``Trainer.fit``, as its DataModule knows it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.utilities.parsing import lightning_getattr, lightning_setattr

from lightning_data.loading import state
from lightning_data.sampling.schedule import Position, Schedule
from lightning_data.trainer import position as progress


def global_seed() -> int:
    """The seed of the last ``seed_everything``, else 0."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0))


@dataclass(eq=False)
class Run:
    """A fit. It has no position of its own for a look at the data to move: that is read off the Trainer's counters.

    Attributes:
        trainer: Runs it.
        seed: Decides order and augmentation.
        world_size: The number of data-parallel ranks.
        tuned: The option that a batch size finder varies, if there is one.
        begun: The Trainer has asked for a batch.
    """

    trainer: Trainer
    seed: int
    world_size: int
    tuned: str | None = field(init=False)
    begun: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        callbacks = vars(self.trainer)["callbacks"]
        self.tuned = next(filter(None, (getattr(callback, "_batch_arg_name", None) for callback in callbacks)), None)

    def limit_tuning(self, rows: int) -> None:
        """Keep the Tuner's batch size within the data. It stops only after doubling past it, where no batch is full."""
        if self.tuned in ("batch_size", "global_batch_size"):
            model = self.trainer.lightning_module
            lightning_setattr(model, self.tuned, min(lightning_getattr(model, self.tuned) or rows, rows))

    def start(self, _schedule: Schedule) -> tuple[Position, int] | None:
        """The position and the seed of a pass, if it is the Trainer's own. A look at the same loader is not."""
        if not progress.is_fetching(self.trainer):
            return None
        self.begun = True
        return progress.upcoming(self.trainer), self.seed

    def state_dict(self, global_batch_size: int, settings: Mapping[str, Any]) -> dict[str, Any]:
        """What a checkpoint stores."""
        return state.save(progress.settled(self.trainer), self.seed, global_batch_size, self.world_size, settings)

    def resume(self, saved: Mapping[str, Any], schedule: Schedule, settings: Mapping[str, Any]) -> None:
        """Make the Trainer go on from the state in the checkpoint that it is loading."""
        if not self.begun:  # else the Tuner is undoing its trials, and puts the counters back itself
            progress.realign(self.trainer, state.restore(saved, schedule, settings), len(schedule))
