"""What a recipe is, and the parts that several share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lightning_data import transforms as T
from lightning_data.transforms.base import Op

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
GREY_MEAN, GREY_STD = (0.459,), (0.226,)
"""ImageNet's statistics, weighted as the colours are in grey. They are used for images that are not RGB."""


@dataclass(frozen=True)
class Recipe:
    """The transforms of a data set.

    Args:
        train: The ops for training, or one callable.
        eval: The ops for validation, test and prediction, or one callable.
    """

    train: Sequence[Op] | Op
    eval: Sequence[Op] | Op


def middle_crop(image_size: int, crop_pct: float) -> list[Op]:
    """A bicubic resize, and a centre crop that shows `crop_pct` of the short side."""
    if not 0 < crop_pct <= 1:
        raise ValueError(f"crop_pct={crop_pct!r} must be a share of the short side, above 0 and at most 1.")
    return [T.Resize(math.floor(image_size / crop_pct), "bicubic"), T.CenterCrop(image_size)]


def check_range(name: str, values: Sequence[float]) -> None:
    """Raise a `ValueError` unless an argument is a pair."""
    if np.shape(values) != (2,):
        raise ValueError(f"{name}={values!r} must be a pair (low, high).")
