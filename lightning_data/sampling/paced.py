"""The schedule of a data set that is trained on beside others, in epochs of a length that they share."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

from lightning_data.sampling.keyed import digest
from lightning_data.sampling.schedule import Position, Schedule, Step


class Pace(NamedTuple):
    """The place of a data set among others.

    Attributes:
        name: Sets its order and draws apart from theirs, even if all have the same rows and the same seed.
        steps: The length of an epoch.
    """

    name: str
    steps: int


@dataclass(frozen=True, eq=False, kw_only=True)
class PacedSchedule(Schedule):
    """A training schedule whose epochs have the length of its `pace`. Stored runs depend on its order.

    If the rows run out sooner, they go through further cycles. If an epoch ends first, the next one goes on where it
    stopped, so that all rows come equally often.
    """

    pace: Pace

    @classmethod
    def of(cls, schedule: Schedule, pace: Pace) -> "PacedSchedule":
        """A schedule at another pace."""
        return cls(**_arguments(schedule), pace=pace)

    @cached_property
    def _alone(self) -> Schedule:
        arguments = _arguments(self)
        arguments["seed"] = digest(f"{self.seed}/{self.pace.name}".encode())
        return Schedule(**arguments)

    def __len__(self) -> int:
        return self.pace.steps

    def rows_of(self, rank: int) -> int:
        """How many rows a rank gets in the first epoch."""
        cycles, rest = divmod(len(self), len(self._alone))
        full_step = (self.substeps or 1) * self.global_batch_size // self.world_size
        return cycles * self._alone.rows_of(rank) + rest * full_step

    def step(self, position: Position, rank: int | None = None) -> Step:
        own_steps = len(self._alone)
        if own_steps <= len(self) or self.frozen:
            return self._alone.step(position, rank)
        own_position = Position(*divmod(position.epoch * len(self) + position.step, own_steps))
        return replace(self._alone.step(own_position, rank), epoch=position.epoch)  # which some ops change with


def _arguments(schedule: Schedule) -> dict:
    return {field.name: getattr(schedule, field.name) for field in fields(Schedule) if field.init}
