"""Ops that decide the units and the shape in which the model gets its pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from lightning_data.errors import warn
from lightning_data.sampling.keyed import Draws
from lightning_data.transforms import arguments, buffers
from lightning_data.transforms.base import PixelOp, Transform
from lightning_data.transforms.device import to_device
from lightning_data.transforms.images import Images, Scaling

_BYTES = Scaling((255.0,))


class Scale(Transform):
    """An op that gives floats in stated units, whatever units they were in before."""

    on_device = True
    scales = True

    @property
    def kernels(self) -> Sequence[str]:
        return ("scale",)

    @cached_property
    def scaling(self) -> Scaling:
        """The units of the result."""
        raise NotImplementedError

    def apply(self, images: Images, draws: Draws) -> Images:
        from lightning_data.kernels.scale import scale

        pixels = images.pixels
        assert isinstance(pixels, Tensor)
        before = _BYTES if pixels.dtype == torch.uint8 else images.scaling
        gain, offset = _conversion(before, self.scaling, pixels.shape[1], type(self).__name__)
        if pixels.dtype == torch.uint8 and pixels.is_cpu:
            scaled, flat = buffers.empty(pixels.shape, np.float32), (*pixels.shape[:2], -1)
            scale(pixels.contiguous().numpy().reshape(flat), gain, offset, scaled.numpy().reshape(flat))
        else:
            gains, offsets = to_device(np.stack([gain, offset]), pixels.device)
            scaled = (pixels * gains[:, None, None]).add_(offsets[:, None, None])
        return images._replace(pixels=scaled, scaling=self.scaling)

    def within(self, pixels: Tensor, sizes: np.ndarray) -> Tensor:
        """Scale (N, C, H, W) bytes on the CPU. What is below or to the right of images of (N, 2) `sizes` becomes 0."""
        from lightning_data.kernels.streams import scale_within

        gain, offset = _conversion(_BYTES, self.scaling, pixels.shape[1], type(self).__name__)
        scaled = buffers.empty(pixels.shape, np.float32)
        scale_within(pixels.contiguous().numpy(), np.ascontiguousarray(sizes, np.int64), gain, offset, scaled.numpy())
        return scaled


@lru_cache(maxsize=64)
def _conversion(before: Scaling, after: Scaling, channels: int, op: str) -> tuple[np.ndarray, np.ndarray]:
    """(C,) float32 each: the gain and the offset that lead from one scaling to the other."""
    gain = np.divide(after.gain, before.gain)
    offset = after.offset - gain * before.offset
    return arguments.per_channel(gain.tolist(), channels, op), arguments.per_channel(offset.tolist(), channels, op)


@dataclass(frozen=True)
class ToRange(Scale):
    """Map 0..255 (or 0..1, for images that are floats already) linearly to floats.

    Args:
        low: What black becomes.
        high: What white becomes.
    """

    low: float = 0.0
    high: float = 1.0

    def __post_init__(self) -> None:
        if arguments.numbers(self, "low", (1,)) >= arguments.numbers(self, "high", (1,)):
            raise ValueError(f"ToRange: low={self.low} must be below high={self.high}.")

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling((self.high - self.low,), (self.low,))


@dataclass(frozen=True)
class Normalize(Scale):
    """Subtract a mean and divide by a deviation. It needs no `ToRange` before it.

    Args:
        mean: One number, or one for each channel, on a scale of 0..1.
        std: Likewise.
    """

    mean: float | Sequence[float]
    std: float | Sequence[float]

    def __post_init__(self) -> None:
        mean, std = arguments.numbers(self, "mean"), arguments.numbers(self, "std", least=1e-12)
        if len(mean) != len(std) and 1 not in (len(mean), len(std)):
            raise ValueError(
                f"Normalize: mean has {len(mean)} values and std has {len(std)}. Give one for each channel."
            )
        if max(*mean, *std) > 1:
            warn(
                f"Normalize(mean={self.mean!r}, std={self.std!r}) has numbers above 1, but it takes them on a scale of "
                "0..1, even for bytes and after ToRange(0, 255). If they are on a scale of 0..255, divide them by 255."
            )

    @cached_property
    def scaling(self) -> Scaling:
        mean, std = np.array(arguments.numbers(self, "mean")), np.array(arguments.numbers(self, "std"))
        return Scaling(tuple((1 / std).tolist()), tuple((-mean / std).tolist()))


@dataclass(frozen=True)
class Clip(PixelOp):
    """Limit values to a range, in the pixels' units at this point.

    Args:
        low: The least value.
        high: The greatest value.
    """

    low: float
    high: float

    on_device = True

    def __post_init__(self) -> None:
        arguments.numbers(self, "high", (1,), least=arguments.numbers(self, "low", (1,))[0])

    def change(self, pixels: Tensor, images: Images, draws: Draws) -> Tensor:
        low, high = self.low, self.high
        if pixels.dtype == torch.uint8:  # torch refuses, or wraps around, a bound that is no byte
            low, high = np.clip([low, high], 0, 255).tolist()
        return pixels.clamp(low, high).to(pixels.dtype)


@dataclass(frozen=True)
class Flatten(PixelOp):
    """Make each image a vector, in height, width, channel order. It must be the last op."""

    on_device = True

    def change(self, pixels: Tensor, images: Images, draws: Draws) -> Tensor:
        return pixels.permute(0, 2, 3, 1).flatten(1)
