"""Ops that hold other ops."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_data.sampling.keyed import Draws
from lightning_data.transforms import arguments, limits
from lightning_data.transforms.base import Filtering, Geometric, Guided, Op, Others, Transform
from lightning_data.transforms.colour import ColorJitter, GaussianBlur, RandomGrayscale, RandomHSV, RandomSolarize
from lightning_data.transforms.device import to_device
from lightning_data.transforms.images import Images
from lightning_data.transforms.mixing import in_pairs, one_hot
from lightning_data.transforms.plan import Plan
from lightning_data.transforms.scaling import Flatten
from lightning_data.transforms.sequence import expanded, rows_of_sample, run, staged

_COLOUR_OPS = ColorJitter, GaussianBlur, RandomGrayscale, RandomHSV, RandomSolarize


@dataclass(frozen=True)
class RandomApply(Transform):
    """Apply a stack to some of the images.

    Args:
        transforms: The stack.
        p: The share of images that get it.
    """

    transforms: Sequence[Op]
    p: float = 0.5

    def __post_init__(self) -> None:
        _check_list(self)
        arguments.probability(self)
        self.parts()

    def parts(self) -> list[Transform]:
        return [_fork(self, [[], self.transforms], self._choose)]

    def _choose(self, draws: Draws) -> np.ndarray:
        return draws.coin(self.p)


@dataclass(frozen=True)
class RandomChoice(Transform):
    """Give each image one of several ops or stacks; each pair of images, if one of them is `MixUp` or `CutMix`.

    Args:
        transforms: The choices: each an op, or a list of them.
        p: Their weights. By default they are equal.
    """

    transforms: Sequence[Sequence[Op] | Op]  # in this order, or jsonargparse saves a list as a callable
    p: Sequence[float] | None = None

    def __post_init__(self) -> None:
        _check_list(self)
        if not self.transforms or (
            self.p is not None and not sum(arguments.numbers(self, "p", (len(self.transforms),), 0))
        ):
            raise ValueError("RandomChoice needs at least one choice with a weight above 0.")
        self.parts()

    def parts(self) -> list[Transform]:
        return [_fork(self, [ops if isinstance(ops, Sequence) else [ops] for ops in self.transforms], self._choose)]

    def _choose(self, draws: Draws) -> np.ndarray:
        bounds = np.cumsum([1.0] * len(self.transforms) if self.p is None else self.p)
        return np.searchsorted(bounds[:-1], draws.uniform(0.0, bounds[-1]), side="right")


@dataclass(frozen=True, init=False)
class Views(Transform):
    """Make ``image`` a tuple: each stack draws independently from one decoding. Ops after this apply to every view.

    Args:
        views: A list of ops for each view.
        stacks: The same as one list, as a config writes it.
    """

    stacks: Sequence[Sequence[Op]]

    def __init__(self, *views: Sequence[Op], stacks: Sequence[Sequence[Op]] = ()) -> None:
        object.__setattr__(self, "stacks", [*views, *stacks])
        if not self.stacks or not all(isinstance(stack, Sequence) for stack in self.stacks):
            raise ValueError("Views takes one list of ops for each view, as in Views([...], [...]).")
        if len(self.stacks) > limits.REPEATS:
            raise ValueError(f"Views has {len(self.stacks):,} stacks, and the limit is {limits.REPEATS}.")


def _check_list(op: RandomApply | RandomChoice) -> None:
    if not isinstance(op.transforms, Sequence):
        raise ValueError(f"{type(op).__name__} takes a list of ops, as in {type(op).__name__}([...]).")


def _fork(owner: Transform, stacks: Sequence[Sequence[Op]], choose: Callable[[Draws], np.ndarray]) -> Transform:
    """The op that runs: part of the surrounding plan if all of it can be rendered at once."""
    branches = [expanded(stack) for stack in stacks]
    ops = [op for branch in branches for op in branch]
    for op in ops:
        if op.scales or isinstance(op, Flatten | Views):
            raise ValueError(
                f"{type(op).__name__} must treat a whole batch alike. Move it out of {type(owner).__name__}."
            )
    if any(op.mixes for op in ops):
        if not all(op.on_device for op in ops):
            raise ValueError(
                f"MixUp and CutMix run on the device, so {type(owner).__name__} cannot hold them together with "
                "a crop, a colour op or a callable. Move those out of it."
            )
        return _MixingFork(branches, choose)
    need_only_the_plan = all(isinstance(op, Geometric) and not isinstance(op, Filtering | Guided) for op in ops)
    if need_only_the_plan and len(staged(ops)) <= 1:
        return _PlannedFork(branches, choose)
    if ops and all(type(op) in _COLOUR_OPS for op in ops):
        return _ColourFork(branches, choose)
    return (_DeviceFork if all(op.on_device for op in ops) else _Fork)(branches, choose)


@dataclass(frozen=True)
class _Fork(Transform):
    branches: list[list[Any]]
    choose: Callable[[Draws], np.ndarray]

    @property
    def kernels(self) -> Sequence[str]:
        return [module for branch in self.branches for op in branch for module in op.kernels]

    def _taken(self, draws: Draws) -> Iterator[tuple[list[Any], np.ndarray, Draws]]:
        """Each branch that has samples, with their places and their draws."""
        choices = self.choose(in_pairs(draws) if self.mixes else draws)
        for number, branch in enumerate(self.branches):
            if len(places := np.flatnonzero(choices == number)):
                yield branch, places, draws.select(places).for_op(number)

    @property
    def companions(self) -> int:
        return self._rows_of_sample - 1

    @cached_property
    def _rows_of_sample(self) -> int:
        return max(map(rows_of_sample, self.branches))

    def apply(self, images: Images, draws: Draws) -> Images:
        return self.combine(images, draws, None)

    def combine(self, images: Images, draws: Draws, others: Others | None) -> Images:
        taken = list(self._taken(draws))
        parts = [run(staged(branch), images.select(places), own, others) for branch, places, own in taken]
        joined = Images.join(parts, [places for _, places, _ in taken])
        return images._replace(pixels=joined.pixels, overlay=joined.overlay, scaling=joined.scaling)


class _ColourFork(_Fork):
    """A fork whose ops change only the values of pixels, so that their results can be written back into the batch."""

    def apply(self, images: Images, draws: Draws) -> Images:
        assert isinstance(images.pixels, Tensor)
        batch = images.pixels.numpy()
        for branch, places, own in self._taken(draws):
            if len(places) == len(batch):
                return run(staged(branch), images, own)
            if branch:
                part = Images(torch.from_numpy(batch[places]), scaling=images.scaling)
                batch[places] = np.asarray(run(staged(branch), part, own).pixels)
        return images


class _DeviceFork(_Fork):
    on_device = True


class _MixingFork(_DeviceFork):
    """A fork with MixUp or CutMix. Both rows of a pair take the same branch, and all labels become floats."""

    mixes = True

    @property
    def num_classes(self) -> int:
        return max(getattr(op, "num_classes", 0) or 0 for branch in self.branches for op in branch)

    def apply(self, images: Images, draws: Draws) -> Images:
        if images.overlay is not None:  # masks, which are mixed in the worker
            return super().apply(images, draws)
        images = one_hot(images, self.num_classes)
        pixels, labels = images.pixels, images.labels
        assert isinstance(pixels, Tensor)
        for branch, places, own in self._taken(draws):
            rows = to_device(places, pixels.device)
            part = images._replace(pixels=pixels[rows], labels=None if labels is None else labels[rows])
            part = run(staged(branch), part, own)
            assert isinstance(part.pixels, Tensor)
            pixels[rows] = part.pixels
            if labels is not None and part.labels is not None:
                labels[rows] = part.labels
        return images


class _PlannedFork(_Fork, Geometric):
    @property
    def rendering(self) -> dict[str, Any]:
        return {name: value for branch in self.branches for op in branch for name, value in op.rendering.items()}

    def plan(self, plan: Plan, draws: Draws) -> None:
        for branch, places, own in self._taken(draws):
            part = plan[places]
            for place, op in enumerate(branch):
                op.plan(part, own.for_op(place))
            plan[places] = part
