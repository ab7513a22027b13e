"""Recipes for data sets of small images, such as MNIST and CIFAR."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lightning_data import transforms as T
from lightning_data.errors import check_choice
from lightning_data.recipes.base import Recipe, check_range
from lightning_data.transforms.base import Op


def _augmented(augmentation: Sequence[Op], scaling: Op) -> Recipe:
    return Recipe(train=[*augmentation, scaling], eval=[scaling])


def plain() -> Recipe:
    """Floats in 0..1, and no augmentation."""
    return _augmented([], T.ToRange(0, 1))


def mnist() -> Recipe:
    """MNIST's mean and deviation, and no augmentation."""
    return _augmented([], T.Normalize(0.1307, 0.3081))


def fashion_mnist() -> Recipe:
    """Mirror, then Fashion-MNIST's mean and deviation."""
    return _augmented([T.RandomHorizontalFlip()], T.Normalize(0.2860, 0.3530))


def cifar10() -> Recipe:
    """Pad by 4, crop and mirror, then normalise with CIFAR-10's mean and deviation.

    The augmentation is from He et al. (2016), "Deep Residual Learning for Image Recognition".
    """
    normalize = T.Normalize((0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616))
    return _augmented([T.RandomCrop(32, padding=4), T.RandomHorizontalFlip()], normalize)


def cifar100() -> Recipe:
    """Pad by 4, crop and mirror, then normalise with CIFAR-100's mean and deviation.

    The augmentation is from He et al. (2016), "Deep Residual Learning for Image Recognition".
    """
    normalize = T.Normalize((0.5071, 0.4865, 0.4409), (0.2673, 0.2564, 0.2762))
    return _augmented([T.RandomCrop(32, padding=4), T.RandomHorizontalFlip()], normalize)


def cold_posterior(augment: bool = True) -> Recipe:
    """Augment CIFAR-10, and scale it to 0..1.

    From Wenzel et al. (2020), "How Good is the Bayes Posterior in Deep Neural Networks Really?".

    Args:
        augment: Mirror, pad by 4 and crop.
    """
    return _augmented([T.RandomHorizontalFlip(), T.RandomCrop(32, padding=4)] if augment else [], T.ToRange(0, 1))


def vdm(augment: bool = False, permute_channels: bool = False) -> Recipe:
    """Keep images as uint8. The field ``augmented`` is the model's conditioning.

    From Kingma et al. (2021), "Variational Diffusion Models".

    Args:
        augment: Mirror half of the images, and turn half of them.
        permute_channels: Also permute the channels of half of them.
    """
    turns = [T.RandomHorizontalFlip(), T.RandomQuarterTurn()] if augment else []
    colours = [T.RandomChannelPermutation(p=0.5)] if permute_channels else []
    return Recipe(train=[*turns, *colours], eval=[])


def affine(
    scale: str | Callable[..., Any] = "standard",
    brightness: float = 0.2,
    rotation: float = 0.1,
    zoom: float | Sequence[float] = 0.2,
    translate: float | Sequence[float] = 0.2,
    flatten: bool = True,
    contrast: float = 0,
    value_range: Sequence[float] | None = None,
    image_size: int | None = None,
) -> Recipe:
    """Scale first, then change brightness and warp, so that what comes from outside is 0 in scaled units.

    From a code base, not from a paper.

    Args:
        scale: ``"standard"`` (-1..1), ``"zero_one"``, ``"identity"`` (0..255), or a function of a float image in
            0..255.
        brightness: The greatest offset, as a share of the value range.
        rotation: The greatest angle, as a share of a full turn.
        zoom: Each axis is magnified by its own 1 +- `zoom`; or a pair for (height, width).
        translate: The greatest shift as a share of each side; or a pair for (height, width).
        flatten: Give vectors, in height, width, channel order.
        contrast: The stretch about each channel's mean is uniform in 1 +- `contrast`.
        value_range: The range that `scale` gives, if it is a function and the range is not -1..1.
        image_size: First pad each image to a square and resize it to this side.
    """
    ranges = {"standard": (-1, 1), "zero_one": (0, 1), "identity": (0, 255)}
    if not callable(scale):
        check_choice("scale", scale, list(ranges))
    bounds = ranges["standard" if callable(scale) else scale] if value_range is None else value_range
    check_range("value_range", bounds)
    if np.size(translate) not in (1, 2):
        raise ValueError(f"translate={translate!r} must be one share, or a pair for (height, width).")
    first: list[Op] = [] if image_size is None else [T.PadToSquare(), T.Resize((image_size, image_size))]
    first += [T.ToRange(0, 255), scale] if callable(scale) else [T.ToRange(*ranges[scale])]
    jitter: list[Op] = [T.RandomBrightness(brightness, bounds)] if brightness else []
    if contrast:
        jitter.append(T.RandomContrast(contrast, bounds))
    if rotation or np.any(zoom) or np.any(translate):
        shift = np.resize(translate, 2)[::-1].tolist()
        jitter.append(T.RandomAffine(360 * rotation, shift, interpolation="bilinear", zoom=zoom))
    last = [T.Flatten()] if flatten else []
    return Recipe(train=[*first, *jitter, T.Clip(*bounds), *last], eval=[*first, *last])
