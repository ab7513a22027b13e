"""Random erasing, with torchvision's arguments and timm's."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, get_args

import numpy as np
import torch
from torch import Tensor

from lightning_data.errors import check_choice, check_count
from lightning_data.sampling.keyed import Draws, keyed
from lightning_data.transforms import arguments, limits
from lightning_data.transforms.base import PixelOp
from lightning_data.transforms.device import to_device
from lightning_data.transforms.images import Images

EraseMode = Literal["const", "rand", "pixel"]

_ATTEMPTS = 10


@dataclass(frozen=True)
class RandomErasing(PixelOp):
    """Overwrite random rectangles. Noise is standard normal, so put it after `Normalize`; on bytes it is uniform.

    Args:
        p: The share of images that this is done to.
        scale: The least and the greatest share of the image's area.
        ratio: The least and the greatest height over width.
        value: What ``"const"`` writes, or one value for each channel, in the pixels' units at this point.
            ``"random"`` stands for ``mode="pixel"``.
        inplace: Has no effect: the data itself is never changed.
        mode: Write `value` (``"const"``), one random colour (``"rand"``) or noise (``"pixel"``).
        count: The area is shared among 1 to this many rectangles.
        splits: If above 1, the first 1 / `splits` of the global batch stays clean.
    """

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: float | Sequence[float] | Literal["random"] = 0
    inplace: bool = False
    mode: EraseMode = "const"
    count: int = 1
    splits: int = 0

    on_device = True

    def __post_init__(self) -> None:
        check_choice("RandomErasing: mode", self.mode, get_args(EraseMode))
        if isinstance(self.value, str):
            check_choice("RandomErasing: value", self.value, ["random"])
            if self.mode == "rand":
                arguments.unused(self, "mode", 'beside value="random", which means mode="pixel". Leave one out.')
            vars(self).update(value=0, mode="pixel")
        arguments.probability(self)
        arguments.interval(self, "ratio", 1e-6)
        if any(arguments.numbers(self, "value")) and self.mode != "const":
            arguments.unused(self, "value", f'with mode="{self.mode}", which writes noise. Leave one out.')
        if arguments.interval(self, "scale", 0)[1] > 1:
            raise ValueError(f"RandomErasing: scale={self.scale!r} must be shares of the area, between 0 and 1.")
        arguments.count(self, "count", 1, limits.REPEATS)
        check_count("RandomErasing: splits", self.splits, 0)

    def change(self, pixels: Tensor, images: Images, draws: Draws) -> Tensor:
        clean = draws.batch_size // self.splits if self.splits > 1 else 0
        rows = np.flatnonzero(draws.coin(self.p * (draws.slots >= clean)))
        channels = pixels.shape[1]
        patch = to_device(self._constant(channels, pixels.dtype), pixels.device).to(pixels.dtype)
        for n, seed, (top, left, height, width) in self._rectangles(draws.select(rows), *pixels.shape[2:]):
            if self.mode != "const":
                shape = (channels, height, width) if self.mode == "pixel" else (channels, 1, 1)
                patch = to_device(_noise(seed, shape, pixels.dtype), pixels.device)
            pixels[int(rows[n]), :, top : top + height, left : left + width] = patch
        return pixels

    def _constant(self, channels: int, dtype: torch.dtype) -> np.ndarray:
        values = arguments.per_channel(arguments.numbers(self, "value"), channels, "RandomErasing: value")
        if dtype == torch.uint8 and any(value not in range(256) for value in values):
            raise ValueError(
                f"RandomErasing: value={self.value!r} is not a byte, as the pixels are. Put it after the scaling op."
            )
        return values[:, None, None]

    def _rectangles(self, draws: Draws, height: int, width: int) -> Iterator[tuple[int, np.uint64, list[int]]]:
        """For each rectangle: its sample, a seed for its noise, and its top, left, height and width."""
        counts = 1 + draws.for_op(-1).integers(self.count)  # the places from 0 on are the rectangles'
        bounds = np.array([[height], [width]])
        for number in range(self.count):
            size = np.zeros((2, len(draws)))
            wanted = number < counts
            attempts = draws.for_op(number)
            for _ in range(_ATTEMPTS):
                area = height * width * attempts.uniform(*self.scale) / counts
                ratio = np.exp(attempts.uniform(*np.log(self.ratio)))
                attempt = np.round(np.sqrt([area * ratio, area / ratio]))
                fits = wanted & (attempt < bounds).all(0)
                size, wanted = np.where(fits, attempt, size), wanted & ~fits
                if not wanted.any():
                    break
            corner = [draws.integers(places) for places in bounds - size + 1]
            seeds, rectangles = draws.seeds(), np.vstack([corner, size]).astype(int).T.tolist()
            yield from ((n, seeds[n], rectangles[n]) for n in np.flatnonzero(size.all(0)).tolist())


def _noise(seed: np.uint64, shape: tuple[int, ...], dtype: torch.dtype) -> np.ndarray:
    """Noise from 16 hashed bits for each value. It is made on the CPU, so that it is the same on every device."""
    count = math.prod(shape)
    bits = keyed(seed + np.arange(-(-count // 4), dtype=np.uint64), "noise").view(np.uint16)[:count].reshape(shape)
    return bits.astype(np.uint8) if dtype == torch.uint8 else _normal_quantiles().take(bits)


@cache
def _normal_quantiles() -> np.ndarray:
    return torch.special.ndtri(torch.from_numpy((np.arange(2**16) + 0.5) / 2**16)).float().numpy()
