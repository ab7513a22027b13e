"""Ops that crop and pad."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from lightning_data.errors import DataError, check_choice
from lightning_data.sampling.keyed import Draws
from lightning_data.transforms import arguments, limits
from lightning_data.transforms.arguments import Fill, Size
from lightning_data.transforms.base import Geometric, Guided, Transform
from lightning_data.transforms.extension import Extend
from lightning_data.transforms.plan import Plan
from lightning_data.transforms.rasters import Rasters

PaddingMode = Literal["constant", "edge", "reflect", "symmetric"]


def random_corner(spare: np.ndarray, draws: Draws) -> np.ndarray:
    """(2, N) a uniform place for windows that are `spare` pixels smaller than their images."""
    return np.floor(draws.fractions(2) * (spare + 1))


def _margins(op: "RandomCrop | Pad") -> np.ndarray:
    """(2, 2, 1) the op's ``padding``: (top, left) and (bottom, right)."""
    return np.resize(np.array(arguments.lengths(op, "padding", (1, 2, 4), 0), float), (2, 2, 1))[:, ::-1]


@dataclass(frozen=True)
class RandomCrop(Geometric):
    """Pad, then crop at a random place.

    Args:
        size: The side of the crop, or its (height, width).
        padding: Pixels to add first: on all sides, (left and right, top and bottom), or (left, top, right, bottom).
        pad_if_needed: Pad an image that is smaller than the crop, instead of failing.
        fill: The value of constant padding, or one for each channel.
        padding_mode: What `padding` is made of, as in `numpy.pad`.
    """

    size: Size
    padding: Size = 0
    pad_if_needed: bool = False
    fill: Fill = 0
    padding_mode: PaddingMode = "constant"

    def __post_init__(self) -> None:
        object.__setattr__(self, "padding", 0 if self.padding is None else self.padding)  # torchvision's default
        _ = self._size, self._margins, arguments.numbers(self, "fill")
        check_choice("RandomCrop: padding_mode", self.padding_mode, get_args(PaddingMode))
        is_constant, has_padding = self.padding_mode == "constant", self._margins.any()
        if not is_constant and self.pad_if_needed:
            arguments.unused(self, "padding_mode", "on what pad_if_needed adds, which is always filled with fill.")
        elif not is_constant and not has_padding:
            arguments.unused(self, "padding_mode", "without padding. Pass padding, or leave it out.")
        if np.any(self.fill) and not (self.pad_if_needed or (is_constant and has_padding)):
            arguments.unused(self, "fill", "without constant padding or pad_if_needed. Leave it out.")

    @cached_property
    def _size(self) -> np.ndarray:
        return arguments.size(self)

    @cached_property
    def _margins(self) -> np.ndarray:
        return _margins(self)

    def parts(self) -> list[Transform]:
        if self.padding_mode == "constant":
            return [self]
        crop = replace(self, padding=0, padding_mode="constant", fill=self.fill if self.pad_if_needed else 0)
        return [Extend(self._margins, self.padding_mode), crop]

    def plan(self, plan: Plan, draws: Draws) -> None:
        before, after = self._margins  # a window that reaches outside the image is padded, so there is no pad to plan
        spare = plan.size + (before + after - self._size)
        if spare.min() < 0:
            missing = np.maximum(-spare, 0)
            if not self.pad_if_needed:
                height, width = (spare + self._size)[:, missing.sum(0).argmax()]
                raise DataError(
                    f"An image of {height:.0f} x {width:.0f} pixels, padding included, is smaller than "
                    f"RandomCrop(size={self.size}). Resize it first, or pass pad_if_needed=True."
                )
            before, spare = before + missing, spare + 2 * missing
        plan.crop(random_corner(spare, draws) - before, self._size)


@dataclass(frozen=True)
class CenterCrop(Geometric):
    """Crop the middle. An image that is too small is padded with 0.

    Args:
        size: The side of the crop, or its (height, width).
        round_down: Where the middle lies between two pixels, start at the earlier one, as transformers does. By
            default the even one is taken, as in torchvision.
    """

    size: Size
    round_down: bool = False

    def __post_init__(self) -> None:
        arguments.size(self)

    @property
    def fill(self) -> float:
        return 0

    def plan(self, plan: Plan, draws: Draws) -> None:
        size = arguments.size(self)
        spare = (plan.size - size) / 2
        corner = np.floor(spare) if self.round_down else np.round(spare)
        plan.crop(np.where(spare < 0, np.ceil(spare), corner), size)  # an odd pixel of padding goes at the end


@dataclass(frozen=True)
class RandomSizeCrop(Geometric):
    """Crop a random height and width at a random place, as DETR does. No side exceeds the image's.

    Args:
        min_size: The least height and width.
        max_size: The greatest height and width.
    """

    min_size: int
    max_size: int

    def __post_init__(self) -> None:
        arguments.lengths(self, "min_size", (1,), most=np.inf)
        arguments.lengths(self, "max_size", (1,), least=self.min_size, most=np.inf)

    def plan(self, plan: Plan, draws: Draws) -> None:
        least, most = np.minimum(plan.size, self.min_size), np.minimum(plan.size, self.max_size)
        size = least + np.array([draws.integers(choices) for choices in most - least + 1])
        plan.crop(random_corner(plan.size - size, draws), size)


@dataclass(frozen=True)
class RandomMixedCrop(Guided):
    """Crop at a random place where no class fills most of the mask, as mmsegmentation does. It never pads.

    Args:
        size: The greatest side of the crop, or its greatest (height, width).
        max_share: A crop is drawn again if one class has this share of its pixels that are not ignored, or more.
        redraws: After so many, the last crop is taken as it is.
    """

    size: Size
    max_share: float = 0.75
    redraws: int = 10

    def __post_init__(self) -> None:
        arguments.size(self)
        arguments.probability(self, "max_share")
        arguments.count(self, "redraws", 0, limits.REPEATS)

    def plan_for(self, masks: Rasters, plan: Plan, draws: Draws) -> None:
        size = np.minimum(plan.size, arguments.size(self))
        spare = plan.size - size
        corners = random_corner(spare, draws)
        unsettled = np.flatnonzero(spare.any(0))
        for _ in range(self.redraws):
            trial = plan[unsettled]
            trial.crop(corners[:, unsettled], size[:, unsettled])
            crops = trial.rasters(masks.on(unsettled).planes, masks.ignore_index)
            unsettled = unsettled[np.array([self._is_dominated(crop, masks.ignore_index) for crop in crops], bool)]
            if not len(unsettled):
                break
            corners[:, unsettled] = random_corner(spare, draws)[:, unsettled]
        plan.crop(corners, size)

    def _is_dominated(self, crop: np.ndarray, ignore_index: int) -> bool:
        labels = crop.ravel()
        starts = np.append(0, np.flatnonzero(labels[1:] != labels[:-1]) + 1)  # runs are far fewer than pixels
        lengths, counted = np.diff(starts, append=len(labels)), labels[starts] != ignore_index
        counts = np.bincount(labels[starts][counted], lengths[counted])
        return bool(counts.max(initial=0) >= self.max_share * counts.sum())


@dataclass(frozen=True)
class Pad(Geometric):
    """Add pixels around each image.

    Args:
        padding: On all sides, (left and right, top and bottom), or (left, top, right, bottom).
        fill: The value of constant padding, or one for each channel, in the pixels' units at this point.
        padding_mode: What the padding is made of, as in `numpy.pad`.
    """

    padding: Size
    fill: Fill = 0
    padding_mode: PaddingMode = "constant"

    def __post_init__(self) -> None:
        _margins(self)
        check_choice("Pad: padding_mode", self.padding_mode, get_args(PaddingMode))
        if any(arguments.numbers(self, "fill")) and self.padding_mode != "constant":
            arguments.unused(self, "fill", "without constant padding. Leave it out.")

    def parts(self) -> list[Transform]:
        if self.padding_mode == "constant":
            return [self]
        return [Extend(_margins(self), self.padding_mode)]

    def plan(self, plan: Plan, draws: Draws) -> None:
        plan.pad(*_margins(self))


@dataclass(frozen=True)
class PadToSquare(Geometric):
    """Pad the short side on both ends, until it is as long as the other.

    Args:
        fill: The value of the padding, or one for each channel.
    """

    fill: Fill = 0

    def __post_init__(self) -> None:
        arguments.numbers(self, "fill")

    def plan(self, plan: Plan, draws: Draws) -> None:
        missing = plan.size.max(0) - plan.size
        plan.pad(missing // 2, missing - missing // 2)


@dataclass(frozen=True)
class PadToSize(Geometric):
    """Pad to the right and below, until no side is shorter than `size`.

    Args:
        size: The least side, or the least (height, width).
        fill: The value of the padding, or one for each channel, in the pixels' units at this point.
    """

    size: Size
    fill: Fill = 0

    def __post_init__(self) -> None:
        arguments.size(self)
        arguments.numbers(self, "fill")

    def plan(self, plan: Plan, draws: Draws) -> None:
        plan.pad(np.zeros((2, 1)), np.maximum(arguments.size(self) - plan.size, 0))
