"""RandAugment as timm has it, which DeiT and most later Vision Transformers were trained with."""

from dataclasses import dataclass

import numpy as np

from lightning_data.kernels.codes import Edit
from lightning_data.sampling.keyed import Draws
from lightning_data.transforms import arguments, limits
from lightning_data.transforms.arguments import Fill
from lightning_data.transforms.edits import Warping
from lightning_data.transforms.warp import Warp

_SOLARIZE_ADD = -1  # an edit that only timm has, and the kernels pass over
_FACTORS = [Edit.BRIGHTNESS, Edit.COLOR, Edit.CONTRAST, Edit.SHARPNESS]
_CHOICES = np.array([_SOLARIZE_ADD, *(edit for edit in Edit if edit not in (Edit.IDENTITY, Edit.HUE))])
_FULL_STRENGTH = 10


@dataclass(frozen=True)
class TimmRandAugment(Warping):
    """Apply a few of timm's 15 edits that grow with their magnitude. The defaults are ``"rand-m9-mstd0.5-inc1"``.

    Args:
        num_ops: The number of edits that are drawn for each image: timm's ``n``.
        magnitude: Their mean strength, from 0 to 10: ``m``.
        magnitude_std: The deviation of the normal noise on each edit's strength: ``mstd``.
        p: The share of the drawn edits that are applied.
        interpolation: Of the edits that move pixels: ``"nearest"`` or ``"bilinear"``.
        fill: The grey level, in 0..255, of what they bring in from outside; or one for each channel.
    """

    num_ops: int = 2
    magnitude: float = 9
    magnitude_std: float = 0.5
    p: float = 0.5
    interpolation: str = "bilinear"
    fill: Fill | None = 128

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.count(self, "num_ops", 0, limits.REPEATS)
        arguments.numbers(self, "magnitude_std", (1,), 0)
        arguments.probability(self)
        if arguments.numbers(self, "magnitude", (1,), 0)[0] > _FULL_STRENGTH:
            raise ValueError(f"TimmRandAugment: magnitude={self.magnitude!r} must be from 0 to {_FULL_STRENGTH}.")

    def draw(self, draws: Draws, height: int, width: int) -> list[tuple[np.ndarray, np.ndarray]]:
        return [self._step(draws, height, width) for _ in range(self.num_ops)]

    def _step(self, draws: Draws, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        edits = np.where(draws.coin(self.p), _CHOICES[draws.integers(len(_CHOICES))], Edit.IDENTITY)
        normal = np.sqrt(-2 * np.log1p(-draws.uniform())) * np.cos(draws.uniform(0, 2 * np.pi))  # Box and Muller
        strength = np.clip((self.magnitude + self.magnitude_std * normal) / _FULL_STRENGTH, 0, 1)
        signed = np.where(draws.uniform() < 0.5, -strength, strength)
        amounts = {
            **dict.fromkeys(_FACTORS, 1 + 0.9 * signed),
            **dict.fromkeys([Edit.SHEARX, Edit.SHEARY], 0.3 * signed),
            Edit.TRANSLATEX: 0.45 * width * signed,
            Edit.TRANSLATEY: 0.45 * height * signed,
            Edit.ROTATE: 30 * signed,
            Edit.POSTERIZE: 4 - np.floor(4 * strength),
            Edit.SOLARIZE: 256 - np.floor(256 * strength),
            _SOLARIZE_ADD: np.floor(110 * strength),
        }
        return edits, np.select([edits == edit for edit in amounts], list(amounts.values()))

    def _edit(self, pixels: np.ndarray, edits: np.ndarray, amounts: np.ndarray) -> Warp:
        level = 1 if pixels.dtype == np.uint8 else 1 / 255
        for n in np.flatnonzero(edits == _SOLARIZE_ADD):  # brightens the darker half of the levels
            pixels[n] += (pixels[n] < 127.5 * level) * pixels.dtype.type(amounts[n] * level)
        return super()._edit(pixels, edits, amounts)
