"""Colour jitter, greying, solarising and blur."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from lightning_data.kernels.codes import Edit
from lightning_data.notices import notice
from lightning_data.sampling.keyed import Draws
from lightning_data.transforms import arguments, limits
from lightning_data.transforms.arguments import Size
from lightning_data.transforms.base import PixelOp
from lightning_data.transforms.edits import Editing
from lightning_data.transforms.images import Images, Scaling

_JITTERS = {"brightness": Edit.BRIGHTNESS, "contrast": Edit.CONTRAST, "saturation": Edit.COLOR, "hue": Edit.HUE}


@dataclass(frozen=True)
class ColorJitter(Editing):
    """Change brightness, contrast, saturation and hue by uniform amounts, in a random order.

    Args:
        brightness: Multiply by 1 +- this (but no less than 0), or by a factor within a range.
        contrast: Likewise for the distance from the image's mean grey.
        saturation: Likewise for the distance from each pixel's grey.
        hue: Turn the colour wheel by +- this share of a turn, or by one within a range. At most 0.5.
    """

    brightness: float | Sequence[float] | None = None
    contrast: float | Sequence[float] | None = None
    saturation: float | Sequence[float] | None = None
    hue: float | Sequence[float] | None = None

    def __post_init__(self) -> None:
        if np.abs(self._ranges.get(Edit.HUE, 0)).max() > 0.5:
            raise ValueError(f"ColorJitter: hue={self.hue!r} must lie within -0.5 and 0.5, which are half a turn.")

    @cached_property
    def _ranges(self) -> dict[Edit, tuple[float, float]]:
        """The range of amounts for each edit that can change anything."""
        ranges = {}
        for name, edit in _JITTERS.items():
            if getattr(self, name) is None:
                continue
            neutral, least = (0, -np.inf) if edit == Edit.HUE else (1, 0)
            if len(values := arguments.numbers(self, name, (1, 2), least)) == 2 or edit == Edit.HUE:
                low, high = arguments.interval(self, name, least)
            else:
                low, high = max(0, 1 - values[0]), 1 + values[0]
            if not low == high == neutral:
                ranges[edit] = low, high
        return ranges

    def draw(self, draws: Draws, height: int, width: int) -> list[tuple[np.ndarray, np.ndarray]]:
        if not self._ranges:
            return []
        edits, ranges = np.array(list(self._ranges)), np.array(list(self._ranges.values()), float)
        lows, highs = ranges[:, :1], ranges[:, 1:]
        fractions = draws.fractions(2 * len(edits))
        amounts = fractions[: len(edits)] * (highs - lows) + lows
        order = fractions[len(edits) :].argsort(0)
        return list(zip(edits[order], amounts[order, np.arange(len(draws))], strict=True))


@dataclass(frozen=True)
class RandomHSV(Editing):
    """Change hue, saturation and value by uniform amounts, as YOLO does. Saturation and value are clipped.

    Args:
        hue: Turn the colour wheel by +- this share of a turn.
        saturation: Multiply by 1 +- this.
        value: Multiply by 1 +- this.
    """

    hue: float = 0.015
    saturation: float = 0.7
    value: float = 0.4

    def __post_init__(self) -> None:
        for name in "hue", "saturation", "value":
            arguments.probability(self, name)

    @property
    def kernels(self) -> Sequence[str]:
        return ("hsv",)

    def draw(self, draws: Draws, height: int, width: int) -> list[tuple[np.ndarray, np.ndarray]]:
        changes = np.stack([draws.uniform(-most, most) for most in (self.hue, self.saturation, self.value)], axis=1)
        return [(np.full(len(draws), Edit.HUE), changes + np.array([0, 1, 1]))]  # one step, with three amounts

    def _edit(self, pixels: np.ndarray, edits: np.ndarray, amounts: np.ndarray) -> None:
        from lightning_data.kernels.hsv import change_hsv

        planes = pixels.reshape(*pixels.shape[:2], -1)
        change_hsv(planes, amounts.astype(np.float32), 255 if pixels.dtype == np.uint8 else 1)


@dataclass(frozen=True)
class PhotoMetricDistortion(Editing):
    """Change brightness, contrast, saturation and hue, each for half of the images, as mmsegmentation does.

    Every result is clipped. For half of the images, the change of contrast comes last.

    Args:
        brightness_delta: Add +- this many grey levels of 255.
        contrast_range: Multiply by a factor in this range.
        saturation_range: Multiply HSV's saturation by a factor in this range.
        hue_delta: Turn the colour wheel by a whole number from minus this up to but without this, of 180.
    """

    brightness_delta: int = 32
    contrast_range: Sequence[float] = (0.5, 1.5)
    saturation_range: Sequence[float] = (0.5, 1.5)
    hue_delta: int = 18

    def __post_init__(self) -> None:
        arguments.count(self, "brightness_delta", 0, 255)
        arguments.interval(self, "contrast_range", 0)
        arguments.interval(self, "saturation_range", 0)
        arguments.count(self, "hue_delta", 0, 90)

    @property
    def kernels(self) -> Sequence[str]:
        return "adjust", "hsv"

    def draw(self, draws: Draws, height: int, width: int) -> list[tuple[np.ndarray, np.ndarray]]:
        offset = draws.coin(0.5) * draws.uniform(-self.brightness_delta, self.brightness_delta)
        contrast = np.where(draws.coin(0.5), draws.uniform(*self.contrast_range), 1)
        saturation = np.where(draws.coin(0.5), draws.uniform(*self.saturation_range), 1)
        hue = draws.coin(0.5) * (draws.integers(2 * self.hue_delta) - self.hue_delta) / 180
        is_last = draws.uniform() < 0.5
        amounts = [offset, np.where(is_last, 1, contrast), hue, saturation, np.where(is_last, contrast, 1)]
        return [(np.full(len(draws), Edit.HUE), np.stack(amounts, axis=1))]  # one step, with five amounts

    def _edit(self, pixels: np.ndarray, edits: np.ndarray, amounts: np.ndarray) -> None:
        from lightning_data.kernels.hsv import change_hsv

        offsets, contrast_before, hues, saturations, contrast_after = amounts.T
        for image, offset in zip(pixels, offsets.tolist(), strict=True):
            _brighten(image, offset)
        super()._edit(pixels, np.where(contrast_before == 1, Edit.IDENTITY, Edit.BRIGHTNESS), contrast_before)
        for n in np.flatnonzero((hues != 0) | (saturations != 1)):
            change = np.array([[hues[n], saturations[n], 1]], np.float32)
            change_hsv(pixels[n].reshape(1, pixels.shape[1], -1), change, 255 if pixels.dtype == np.uint8 else 1)
        super()._edit(pixels, np.where(contrast_after == 1, Edit.IDENTITY, Edit.BRIGHTNESS), contrast_after)


def _brighten(image: np.ndarray, levels: float) -> None:
    """Add grey levels of 255 in place, and clip. Bytes are rounded down."""
    if image.dtype != np.uint8:
        np.clip(image + levels / 255, 0, 1, out=image)
    elif whole := math.floor(levels):
        np.clip(image, np.uint8(max(0, -whole)), np.uint8(min(255, 255 - whole)), out=image)
        image += np.uint8(whole % 256)


@dataclass(frozen=True)
class RandomGrayscale(Editing):
    """Make images grey. They keep their number of channels.

    Args:
        p: The share of images that this is done to.
    """

    p: float = 0.1

    def __post_init__(self) -> None:
        arguments.probability(self)

    def draw(self, draws: Draws, height: int, width: int) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(np.where(draws.coin(self.p), Edit.COLOR, Edit.IDENTITY), np.zeros(len(draws)))]


@dataclass(frozen=True)
class Grayscale(Editing):
    """Make every image grey.

    Args:
        num_output_channels: 1, or 3 equal ones.
    """

    num_output_channels: int = 1

    def __post_init__(self) -> None:
        if self.num_output_channels not in (1, 3):
            raise ValueError(f"Grayscale: num_output_channels={self.num_output_channels!r} must be 1 or 3.")

    def draw(self, draws: Draws, height: int, width: int) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(np.full(len(draws), Edit.COLOR), np.zeros(len(draws)))]

    def apply(self, images: Images, draws: Draws) -> Images:
        images = super().apply(images, draws)
        pixels, scaling = images.pixels, images.scaling
        assert isinstance(pixels, Tensor)
        if pixels.shape[1] == self.num_output_channels:
            return images
        first = pixels[:, :1].repeat(1, self.num_output_channels, 1, 1)
        return images._replace(pixels=first, scaling=Scaling(scaling.gain[:1], scaling.offset[:1]))


@dataclass(frozen=True)
class RandomSolarize(Editing):
    """Invert the values from a threshold on.

    Args:
        threshold: A grey level in 0..255. On float images, a number up to 1 is a share of white instead.
        p: The share of images that this is done to.
    """

    threshold: float
    p: float = 0.5

    def __post_init__(self) -> None:
        if arguments.numbers(self, "threshold", (1,), 0)[0] > 255:
            raise ValueError(f"RandomSolarize: threshold={self.threshold!r} must be a grey level, at most 255.")
        arguments.probability(self)

    def draw(self, draws: Draws, height: int, width: int) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(np.where(draws.coin(self.p), Edit.SOLARIZE, Edit.IDENTITY), np.full(len(draws), self.threshold))]

    def _edit(self, pixels: np.ndarray, edits: np.ndarray, amounts: np.ndarray) -> None:
        if pixels.dtype != np.uint8 and self.threshold <= 1:
            amounts = amounts * 255
        elif 0 < self.threshold < 1:
            message = f"RandomSolarize: threshold={self.threshold:g} inverts all but black, as the pixels are bytes."
            notice(message, f"{message} Give a grey level in 0..255, or put the op after the scaling op.")
        super()._edit(pixels, edits, amounts)


@dataclass(frozen=True)
class GaussianBlur(PixelOp):
    """Blur with a Gaussian. The image is reflected at its edges.

    Args:
        kernel_size: The odd side of the filter, or its (width, height).
        sigma: The deviation in pixels, or a range to draw it from.
    """

    kernel_size: Size
    sigma: float | Sequence[float] = (0.1, 2.0)

    @property
    def kernels(self) -> Sequence[str]:
        return ("blur",)

    def __post_init__(self) -> None:
        if not all(side % 2 for side in arguments.lengths(self, "kernel_size", most=limits.BLUR_KERNEL)):
            raise ValueError(f"GaussianBlur: kernel_size={self.kernel_size!r} must be odd.")
        if len(arguments.numbers(self, "sigma", (1, 2), 1e-6)) == 2:
            arguments.interval(self, "sigma")

    def change(self, pixels: Tensor, images: Images, draws: Draws) -> Tensor:
        from lightning_data.kernels.blur import blur

        pixels = pixels.contiguous()
        width, height = np.resize(arguments.lengths(self, "kernel_size"), 2)
        sigmas = draws.uniform(*np.resize(self.sigma, 2))
        blur(pixels.numpy(), sigmas, height // 2, width // 2, 0.5 if pixels.dtype == torch.uint8 else 0)
        return pixels
