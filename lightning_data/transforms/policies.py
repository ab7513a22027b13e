"""AutoAugment, RandAugment and TrivialAugment, with torchvision's edits and strengths."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lightning_data.errors import check_choice
from lightning_data.kernels.codes import Edit
from lightning_data.sampling.keyed import Draws
from lightning_data.transforms import arguments, limits
from lightning_data.transforms.arguments import Fill
from lightning_data.transforms.edits import Warping

_FACTORS = [Edit.BRIGHTNESS, Edit.COLOR, Edit.CONTRAST, Edit.SHARPNESS]
_UNIFORM_CHOICES = np.array([edit for edit in Edit if edit not in (Edit.HUE, Edit.INVERT)])


class _Policy(Warping):
    """Turns edits and their strengths into amounts."""

    def _limits(self, height: int, width: int) -> dict[Edit, float]:
        """How far each amount lies from the neutral one at full strength."""
        shifts = {Edit.TRANSLATEX: 150 / 331 * width, Edit.TRANSLATEY: 150 / 331 * height}
        warps = {Edit.SHEARX: 0.3, Edit.SHEARY: 0.3, Edit.ROTATE: 30.0} | shifts
        return dict.fromkeys(_FACTORS, 0.9) | warps | {Edit.POSTERIZE: 4}

    def _step(
        self, edits: np.ndarray, strengths: np.ndarray | float, draws: Draws, height: int, width: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The edits with their amounts, for strengths in 0..1. Each that has two directions takes one at random."""
        reach = self._limits(height, width) | {Edit.SOLARIZE: 255}
        change = np.array([reach.get(edit, 0) for edit in Edit])[edits] * strengths
        signed = np.where(draws.uniform() < 0.5, -change, change)
        conditions = [
            np.isin(edits, _FACTORS),
            (edits == Edit.TRANSLATEX) | (edits == Edit.TRANSLATEY),
            edits == Edit.POSTERIZE,
            edits == Edit.SOLARIZE,
        ]
        return edits, np.select(conditions, [1 + signed, np.trunc(signed), np.round(8 - change), 255 - change], signed)


@dataclass(frozen=True)
class AutoAugment(_Policy):
    """Apply one of 25 learnt pairs of edits, as in "AutoAugment: Learning Augmentation Strategies from Data".

    Args:
        policy: The data set that they were learnt on: ``"imagenet"``, ``"cifar10"`` or ``"svhn"``.
        interpolation: Of the edits that move pixels: ``"nearest"`` or ``"bilinear"``.
        fill: The grey level, in 0..255, of what they bring in from outside; or one for each channel.
    """

    policy: str = "imagenet"
    interpolation: str = "nearest"
    fill: Fill | None = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "policy", getattr(self.policy, "value", self.policy))  # torchvision's enum
        check_choice("AutoAugment: policy", self.policy, ("imagenet", "cifar10", "svhn"))
        _ = self._pairs  # now, so that no worker has to import torchvision

    @cached_property
    def _pairs(self) -> np.ndarray:
        """(25, 2, 3): the edit, its probability and its strength."""
        from torchvision import transforms

        pairs = transforms.AutoAugment(transforms.AutoAugmentPolicy(self.policy)).policies
        return np.array([[(Edit[name.upper()], p, (level or 0) / 9) for name, p, level in pair] for pair in pairs])

    def draw(self, draws: Draws, height: int, width: int) -> list[tuple[np.ndarray, np.ndarray]]:
        chosen = self._pairs[draws.seeds() % len(self._pairs)]  # only the coins make a sample count as augmented
        return [
            self._step(np.where(draws.coin(p), edits.astype(int), Edit.IDENTITY), strengths, draws, height, width)
            for edits, p, strengths in chosen.transpose(1, 2, 0)
        ]


@dataclass(frozen=True)
class RandAugment(_Policy):
    """Apply a few of 14 edits at one strength, as in "RandAugment: Practical Automated Data Augmentation".

    Args:
        num_ops: The number of edits for each image.
        magnitude: Their strength, from 0 to `num_magnitude_bins` - 1.
        num_magnitude_bins: The number of strengths.
        interpolation: Of the edits that move pixels: ``"nearest"`` or ``"bilinear"``.
        fill: The grey level, in 0..255, of what they bring in from outside; or one for each channel.
    """

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: str = "nearest"
    fill: Fill | None = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.count(self, "num_ops", 0, limits.REPEATS)
        arguments.count(self, "magnitude", 0, limits.MAGNITUDE_BINS)
        arguments.count(self, "num_magnitude_bins", max(2, self.magnitude + 1), limits.MAGNITUDE_BINS)

    def draw(self, draws: Draws, height: int, width: int) -> list[tuple[np.ndarray, np.ndarray]]:
        strength = self.magnitude / (self.num_magnitude_bins - 1)
        return [self._step(_any_edit(draws), strength, draws, height, width) for _ in range(self.num_ops)]


@dataclass(frozen=True)
class TrivialAugmentWide(_Policy):
    """Apply one of 14 edits at a random strength, as in "TrivialAugment: Tuning-free Yet State-of-the-Art".

    Args:
        num_magnitude_bins: The number of strengths.
        interpolation: Of the edits that move pixels: ``"nearest"`` or ``"bilinear"``.
        fill: The grey level, in 0..255, of what they bring in from outside; or one for each channel.
    """

    num_magnitude_bins: int = 31
    interpolation: str = "nearest"
    fill: Fill | None = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.count(self, "num_magnitude_bins", 2, limits.MAGNITUDE_BINS)

    def _limits(self, height: int, width: int) -> dict[Edit, float]:
        shifts = dict.fromkeys([Edit.TRANSLATEX, Edit.TRANSLATEY], 32.0)
        return (
            dict.fromkeys([*_FACTORS, Edit.SHEARX, Edit.SHEARY], 0.99) | shifts | {Edit.ROTATE: 135, Edit.POSTERIZE: 6}
        )

    def draw(self, draws: Draws, height: int, width: int) -> list[tuple[np.ndarray, np.ndarray]]:
        strengths = draws.integers(self.num_magnitude_bins) / (self.num_magnitude_bins - 1)
        return [self._step(_any_edit(draws), strengths, draws, height, width)]


def _any_edit(draws: Draws) -> np.ndarray:
    return _UNIFORM_CHOICES[draws.integers(len(_UNIFORM_CHOICES))]
