"""Brightness, contrast and channel order, on bytes or on scaled floats."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lightning_data.sampling.keyed import Draws
from lightning_data.transforms import arguments
from lightning_data.transforms.base import PixelOp
from lightning_data.transforms.device import floats_beside, to_device
from lightning_data.transforms.images import Images


@dataclass(frozen=True)
class _Adjustment(PixelOp):
    """Changes each image by a uniform amount within +-`factor`, and clips it."""

    factor: float
    value_range: Sequence[float] | None = None

    on_device = True

    def __post_init__(self) -> None:
        arguments.numbers(self, "factor", (1,), least=0)
        if self.value_range is not None:
            arguments.numbers(self, "value_range", (2,))
            arguments.interval(self, "value_range")

    def change(self, pixels: Tensor, images: Images, draws: Draws) -> Tensor:
        floats = pixels.float()
        if self.value_range is not None:
            low, high = floats_beside(self.value_range, pixels)
        elif pixels.dtype == torch.uint8:
            low, high = floats_beside((0, 255), pixels)
        else:
            low = floats_beside(images.scaling.offset, pixels)[:, None, None]
            high = low + floats_beside(images.scaling.gain, pixels)[:, None, None]
        amounts = floats_beside(draws.uniform(-self.factor, self.factor), pixels)[:, None, None, None]
        floats = self._adjusted(floats, amounts, high - low).clamp_(low, high)
        return floats.round_().to(torch.uint8) if pixels.dtype == torch.uint8 else floats

    @abstractmethod
    def _adjusted(self, pixels: Tensor, amounts: Tensor, width: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class RandomBrightness(_Adjustment):
    """Add one offset to a whole image, and clip. (`ColorJitter` multiplies instead.)

    Args:
        factor: The greatest offset, as a share of the width of the value range.
        value_range: The values of black and white. By default, what the ops before have made them.
    """

    def _adjusted(self, pixels: Tensor, amounts: Tensor, width: Tensor) -> Tensor:
        return pixels + amounts * width


@dataclass(frozen=True)
class RandomContrast(_Adjustment):
    """Stretch each channel about its own mean by one factor for the whole image, and clip.

    Args:
        factor: The stretch is uniform in 1 +- `factor`.
        value_range: The values of black and white. By default, what the ops before have made them.
    """

    def _adjusted(self, pixels: Tensor, amounts: Tensor, width: Tensor) -> Tensor:
        mean = pixels.mean(3, keepdim=True).mean(2, keepdim=True)  # short sums round alike on any number of threads
        return pixels + amounts * (pixels - mean)


@dataclass(frozen=True)
class RandomChannelPermutation(PixelOp):
    """Put the channels in a uniformly random order, which may be the one they had.

    Args:
        p: The share of images that this is done to.
    """

    p: float = 1.0

    on_device = True

    def __post_init__(self) -> None:
        arguments.probability(self)

    def change(self, pixels: Tensor, images: Images, draws: Draws) -> Tensor:
        count, channels = pixels.shape[:2]
        chosen = draws.coin(self.p)
        orders = np.argsort([draws.uniform() * chosen for _ in range(channels)], axis=0, kind="stable").T
        planes = (orders + channels * np.arange(count)[:, None]).ravel()
        return pixels.flatten(0, 1).index_select(0, to_device(planes, pixels.device)).view(pixels.shape)
