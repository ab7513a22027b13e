"""The two kinds of op: those that change pixels, and those that only move them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from lightning_data.sampling.keyed import Draws
from lightning_data.transforms.images import Images
from lightning_data.transforms.motion import MovedBoxes
from lightning_data.transforms.plan import Plan
from lightning_data.transforms.rasters import Rasters

Others = Callable[[Draws], Images]
"""Draws a row of the training split for each sample, and takes it through the ops before the one that asks."""


class Transform:
    """An op in a stack. Subclasses are frozen dataclasses, whose fields are what a config or checkpoint stores.

    A new op overrides `apply`, and takes all its random numbers from the `Draws` that it is given.

    Attributes:
        on_device: The op works on tensors of any device, and so runs on the trainer's if it follows the scaling op.
        scales: The op gives the floats their units.
        mixes: The op combines rows and their labels.
        moves_pixels: The op takes pixels to other places. It then returns ``images.moved(pixels, motion)``.
    """

    on_device: ClassVar[bool] = False
    scales: ClassVar[bool] = False
    mixes: ClassVar[bool] = False
    moves_pixels: ClassVar[bool] = False

    def apply(self, images: Images, draws: Draws) -> Images:
        """Transform a batch. Its ``pixels`` are one tensor: images of different sizes come one at a time."""
        raise NotImplementedError

    @property
    def companions(self) -> int:
        """The most other rows that the op puts into a sample. An op that has any overrides `combine`, not `apply`."""
        return 0

    def combine(self, images: Images, draws: Draws, others: Others) -> Images:
        """Transform a batch, whose images may differ in size, with the help of other rows."""
        raise NotImplementedError

    @property
    def kernels(self) -> Sequence[str]:
        """The modules of `lightning_data.kernels` that the op uses."""
        return ()

    def parts(self) -> list["Transform"]:
        """The simpler ops that run in this one's place."""
        return [self]


class PixelOp(Transform, ABC):
    """An op that changes the values of pixels, and leaves overlays and labels alone."""

    def apply(self, images: Images, draws: Draws) -> Images:
        assert isinstance(images.pixels, Tensor)
        return images._replace(pixels=self.change(images.pixels, images, draws))

    @abstractmethod
    def change(self, pixels: Tensor, images: Images, draws: Draws) -> Tensor:
        """The new (N, C, H, W) pixels of `images`."""


class Geometric(Transform, ABC):
    """An op that crops, pads, flips, turns or resizes. Consecutive ones add up to one `Plan`, rendered once."""

    moves_pixels = True

    @abstractmethod
    def plan(self, plan: Plan, draws: Draws) -> None:
        """Add this op to the plan of each image."""

    @property
    def rendering(self) -> dict[str, Any]:
        """The ``fill`` and ``interpolation`` that the op needs. Ops that disagree are rendered apart."""
        names = [name for name in ("fill", "interpolation") if hasattr(self, name)]
        return {name: np.ravel(getattr(self, name)).tolist() for name in names}


class Filtering(Geometric):
    """A geometric op that also drops boxes, by what it has done to them."""

    @abstractmethod
    def keeps(self, before: MovedBoxes, after: MovedBoxes) -> np.ndarray:
        """(M,) whether each box stays, from where the plan had it before this op and has it now."""


class Guided(Geometric):
    """A geometric op that looks at the label masks to decide what it does."""

    def plan(self, plan: Plan, draws: Draws) -> None:
        raise ValueError(f"{type(self).__name__} looks at label masks, and this data has none. Use RandomCrop.")

    @abstractmethod
    def plan_for(self, masks: Rasters, plan: Plan, draws: Draws) -> None:
        """Add this op to the plan of each image. `masks` are as they were before the plan."""


Op = Transform | Callable[..., Any]
"""What may stand in a stack: one of our ops, or any callable."""
