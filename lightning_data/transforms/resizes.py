"""Ops that resize. All of them antialias."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lightning_data.sampling.keyed import Draws
from lightning_data.transforms import arguments, limits
from lightning_data.transforms.arguments import Fill, Size
from lightning_data.transforms.base import Geometric
from lightning_data.transforms.crops import random_corner
from lightning_data.transforms.plan import Plan

_ATTEMPTS = 10


@dataclass(frozen=True)
class _Resizing(Geometric):
    """Checks what all resizing ops have."""

    def __post_init__(self) -> None:
        arguments.interpolation(self)
        if getattr(self, "antialias", True) is not True:
            raise ValueError(f"{type(self).__name__} always antialiases, as Pillow does. Leave out antialias.")


@dataclass(frozen=True)
class Resize(_Resizing):
    """Resize, with torchvision's rounding.

    Args:
        size: The length of the short side, or (height, width).
        interpolation: ``"bilinear"``, ``"bicubic"`` or ``"nearest"``.
        max_size: With one `size`, shrink further if the long side would exceed this.
        antialias: Always true.
    """

    size: Size
    interpolation: str = "bilinear"
    max_size: int | None = None
    antialias: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.size(self)
        sides = arguments.lengths(self, "size")
        if self.max_size is not None:
            if len(sides) == 2:
                raise ValueError("Resize: max_size goes with a single size, the short side's. Leave one out.")
            arguments.lengths(self, "max_size", (1,), least=sides[0], most=np.inf)

    def plan(self, plan: Plan, draws: Draws) -> None:
        if np.size(self.size) == 2:
            plan.resize(arguments.size(self))
            return
        size = np.ravel(self.size) * plan.size // plan.size.min(0)
        if self.max_size is not None:
            size = np.where(size.max(0) > self.max_size, self.max_size * size // size.max(0), size)
        plan.resize(np.maximum(size, 1))


@dataclass(frozen=True)
class RandomResize(_Resizing):
    """Resize the short side to a random length, with torchvision's rounding.

    Args:
        min_size: The least length.
        max_size: The length stays below this, as in torchvision.
        interpolation: ``"bilinear"``, ``"bicubic"`` or ``"nearest"``.
        antialias: Always true.
    """

    min_size: int
    max_size: int
    interpolation: str = "bilinear"
    antialias: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.lengths(self, "min_size", (1,))
        arguments.lengths(self, "max_size", (1,), least=self.min_size + 1)

    def plan(self, plan: Plan, draws: Draws) -> None:
        short = self.min_size + draws.integers(self.max_size - self.min_size)
        plan.resize(short * plan.size // plan.size.min(0))


@dataclass(frozen=True)
class RandomShortestSize(_Resizing):
    """Resize the short side to one of several lengths, with DETR's rounding: at 800 and 1333, 360 x 640 is 750 x 1333.

    Args:
        min_size: The lengths to choose from.
        max_size: Shrink further if the long side would exceed this.
        interpolation: ``"bilinear"``, ``"bicubic"`` or ``"nearest"``.
        antialias: Always true.
    """

    min_size: Size
    max_size: int | None = None
    interpolation: str = "bilinear"
    antialias: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.lengths(self, "min_size", None)
        if self.max_size is not None:
            arguments.lengths(self, "max_size", (1,), most=np.inf)

    def plan(self, plan: Plan, draws: Draws) -> None:
        choices, cap = np.ravel(self.min_size), self.max_size or np.inf
        wanted = choices[draws.integers(len(choices))] if len(choices) > 1 else choices
        short, long = plan.size.min(0), plan.size.max(0)
        wanted = np.where(long / short * wanted > cap, np.round(cap * short / long), wanted)
        plan.resize(np.clip(wanted * plan.size // short, 1, cap))  # DETR's own long side can end a little above the cap


@dataclass(frozen=True)
class RandomRescale(_Resizing):
    """Resize the short side to a random multiple of `size`, with mmsegmentation's rounding.

    Args:
        size: The length of the short side at a multiple of 1.
        max_size: Shrink further if the long side would exceed the same multiple of this.
        scale_range: The least and the greatest multiple.
        interpolation: ``"bilinear"``, ``"bicubic"`` or ``"nearest"``.
    """

    size: int
    max_size: int
    scale_range: Sequence[float] = (0.5, 2.0)
    interpolation: str = "bilinear"

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.lengths(self, "size", (1,))
        arguments.lengths(self, "max_size", (1,), least=self.size, most=np.inf)
        if arguments.interval(self, "scale_range", 0)[1] > limits.MAGNIFICATION:
            raise ValueError(
                f"RandomRescale: scale_range={self.scale_range!r} is past the limit of {limits.MAGNIFICATION}."
            )

    def plan(self, plan: Plan, draws: Draws) -> None:
        low, high = self.scale_range
        multiple = low if low == high else draws.uniform(low, high)
        short, long = np.floor(self.size * multiple), np.floor(self.max_size * multiple)
        factor = np.minimum(short / plan.size.min(0), long / plan.size.max(0))
        plan.resize(np.maximum(np.floor(plan.size * factor + 0.5), 1))


@dataclass(frozen=True)
class RandomResizedCrop(_Resizing):
    """Crop a random area and aspect ratio, then resize.

    Args:
        size: The side of the result, or its (height, width).
        scale: The least and the greatest share of the image's area.
        ratio: The least and the greatest width over height.
        interpolation: ``"bilinear"``, ``"bicubic"`` or ``"nearest"``.
        antialias: Always true.
    """

    size: Size
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: str = "bilinear"
    antialias: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self._size
        arguments.interval(self, "ratio", 1e-6)
        if arguments.interval(self, "scale", 0)[0] > 1:
            arguments.unused(self, "scale", "as no crop is larger than its image. Give shares between 0 and 1.")

    def plan(self, plan: Plan, draws: Draws) -> None:
        height, width = plan.size
        attempts = self._attempts(height * width, draws)
        fits = ((attempts > 0) & (attempts <= plan.size[:, None])).all(0)
        first_fit, found = attempts[:, fits.argmax(0), np.arange(len(draws))], fits.any(0)
        # Where no attempt fits, torchvision takes the largest central window of an allowed ratio.
        largest = np.clip(np.rint([width / self.ratio[0], height * self.ratio[1]]), 1, plan.size)
        size = np.where(found, first_fit, largest)
        spare = plan.size - size
        plan.crop(np.where(found, random_corner(spare, draws.for_op(0)), spare // 2), size)
        plan.resize(self._size)

    def _attempts(self, areas: np.ndarray, draws: Draws) -> np.ndarray:
        """(2, attempts, N) random heights and widths for crops of images with these `areas`."""
        (least, most), (tallest, widest) = self.scale, np.log(self.ratio)
        fractions = draws.fractions(2 * _ATTEMPTS)
        area = areas * (fractions[0::2] * (most - least) + least)
        ratio = np.exp(fractions[1::2] * (widest - tallest) + tallest)
        return np.rint(np.sqrt([area / ratio, area * ratio]))

    @cached_property
    def _size(self) -> np.ndarray:
        return arguments.size(self)


@dataclass(frozen=True)
class LargeScaleJitter(_Resizing):
    """Fit the image into a random multiple of `size`, crop at random what exceeds `size`, and pad what is missing.

    As in "Simple Copy-Paste is a Strong Data Augmentation Method for Instance Segmentation". Padding goes below and
    to the right.

    Args:
        size: The side of the result, or its (height, width).
        scale_range: The least and the greatest multiple.
        interpolation: ``"bilinear"``, ``"bicubic"`` or ``"nearest"``.
        fill: The value of the padding, or one for each channel.
    """

    size: Size
    scale_range: Sequence[float] = (0.1, 2.0)
    interpolation: str = "bilinear"
    fill: Fill = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.size(self)
        arguments.numbers(self, "fill")
        if arguments.interval(self, "scale_range", 0)[1] > limits.MAGNIFICATION:
            raise ValueError(
                f"LargeScaleJitter: scale_range={self.scale_range!r} must be at most {limits.MAGNIFICATION}, "
                "which is the limit."
            )

    def plan(self, plan: Plan, draws: Draws) -> None:
        size = arguments.size(self)
        factor = (size / plan.size).min(0) * draws.uniform(*self.scale_range)
        plan.resize(np.maximum(np.floor(plan.size * factor), 1))
        plan.crop(random_corner(np.maximum(plan.size - size, 0), draws), size)
