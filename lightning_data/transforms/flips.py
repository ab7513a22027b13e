"""Ops that mirror and turn."""

from dataclasses import dataclass

from lightning_data.sampling.keyed import Draws
from lightning_data.transforms import arguments
from lightning_data.transforms.base import Geometric
from lightning_data.transforms.plan import Plan


@dataclass(frozen=True)
class _Sometimes(Geometric):
    p: float = 0.5

    def __post_init__(self) -> None:
        arguments.probability(self)


@dataclass(frozen=True)
class RandomHorizontalFlip(_Sometimes):
    """Swap left and right.

    Args:
        p: The share of images that are mirrored.
    """

    def plan(self, plan: Plan, draws: Draws) -> None:
        plan.flip(1, draws.coin(self.p))


@dataclass(frozen=True)
class RandomVerticalFlip(_Sometimes):
    """Swap top and bottom.

    Args:
        p: The share of images that are mirrored.
    """

    def plan(self, plan: Plan, draws: Draws) -> None:
        plan.flip(0, draws.coin(self.p))


@dataclass(frozen=True)
class RandomQuarterTurn(_Sometimes):
    """Rotate by 90, 180 or 270 degrees, with equal odds.

    Args:
        p: The share of images that are turned.
    """

    def plan(self, plan: Plan, draws: Draws) -> None:
        turns = draws.coin(self.p) * (1 + draws.integers(3))  # anticlockwise
        plan.transpose(turns % 2 == 1)
        plan.flip(0, (turns == 1) | (turns == 2))
        plan.flip(1, turns >= 2)
