"""Recipes for classifying photographs, such as ImageNet's."""

from collections.abc import Sequence
from enum import Enum

import numpy as np

from lightning_data import transforms as T
from lightning_data.errors import warn
from lightning_data.recipes.base import IMAGENET_MEAN, IMAGENET_STD, Recipe, middle_crop
from lightning_data.transforms.base import Op
from lightning_data.transforms.erasing import EraseMode
from lightning_data.weights import preprocessing

_VIT_JITTER = 0.4


def imagenet(
    image_size: int = 224, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD
) -> Recipe:
    """The usual ImageNet training: a random resized crop and a mirror; the middle 224/256 for evaluation.

    From the code of PyTorch's ImageNet example. The crop is from Szegedy et al. (2015), "Going Deeper with
    Convolutions".

    Args:
        image_size: The side of the images that the model gets.
        mean: The mean of each channel, on a scale of 0..1.
        std: The standard deviation of each channel, on the same scale.
    """
    normalize = T.Normalize(mean, std)
    return Recipe(
        train=[T.RandomResizedCrop(image_size), T.RandomHorizontalFlip(), normalize],
        eval=[T.Resize(image_size * 256 // 224), T.CenterCrop(image_size), normalize],
    )


def pretrained(weights: str | Enum) -> Recipe:
    """Evaluate as some pretrained weights were, and fine-tune on random resized crops and mirrors of that size.

    Args:
        weights: timm's name for them, such as ``"resnet18.a1_in1k"``; torchvision's, such as
            ``"ResNet50_Weights.IMAGENET1K_V2"``, or its enum; or ``"owner/name"`` for a model of timm or
            transformers on the Hugging Face hub. The weights themselves are not downloaded.
    """
    their = preprocessing(weights)
    normalize = T.Normalize(their.mean, their.std)
    crop = T.CenterCrop(their.crop, their.round_down)
    return Recipe(
        train=[T.RandomResizedCrop(their.crop, interpolation=their.interpolation), T.RandomHorizontalFlip(), normalize],
        eval=[T.Resize(their.resize, their.interpolation), crop, normalize],
    )


def vit(
    image_size: int = 224,
    crop_pct: float = 0.875,
    auto_augment: bool = True,
    color_jitter: float | None = _VIT_JITTER,
    erase_prob: float = 0.25,
    erase_mode: EraseMode = "pixel",
    erase_count: int = 1,
    erase_splits: int = 0,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
) -> Recipe:
    """For a Vision Transformer: a bicubic random resized crop, AutoAugment and random erasing, and no mirror.

    From a code base that trains the model of Dosovitskiy et al. (2021), "An Image is Worth 16x16 Words: Transformers
    for Image Recognition at Scale". The augmentation is that code's, not the paper's.

    Args:
        image_size: The side of the images that the model gets.
        crop_pct: The share of the short side that evaluation shows.
        auto_augment: Apply AutoAugment's ImageNet policy.
        color_jitter: Without `auto_augment`, change brightness, contrast and saturation by 1 +- this.
        erase_prob: The share of images in which something is erased.
        erase_mode: Erase with 0 (``"const"``), one normal colour (``"rand"``) or normal noise (``"pixel"``).
        erase_count: The erased area is shared among 1 to this many rectangles.
        erase_splits: If above 1, nothing is erased in the first 1 / `erase_splits` of the global batch.
        mean: The mean of each channel, on a scale of 0..1.
        std: The standard deviation of each channel, on the same scale.
    """
    if auto_augment and color_jitter and color_jitter != _VIT_JITTER:
        warn(f"vit: color_jitter={color_jitter!r} has no effect beside AutoAugment. Pass auto_augment=False too.")
    crop = T.RandomResizedCrop(image_size, scale=(0.05, 1.0), interpolation="bicubic")
    colour = T.AutoAugment(fill=128) if auto_augment else T.ColorJitter(color_jitter, color_jitter, color_jitter)
    normalize = T.Normalize(mean, std)
    erase = T.RandomErasing(
        erase_prob, (0.02, 1 / 3), (0.3, 1 / 0.3), mode=erase_mode, count=erase_count, splits=erase_splits
    )
    return Recipe(train=[crop, colour, normalize, erase], eval=[*middle_crop(image_size, crop_pct), normalize])


def deit(
    image_size: int = 224,
    crop_pct: float = 0.875,
    magnitude: float = 9,
    erase_prob: float = 0.25,
    mixup: float = 0.8,
    cutmix: float = 1.0,
    label_smoothing: float = 0.1,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
) -> Recipe:
    """A random resized crop, a mirror, RandAugment, random erasing, and MixUp or CutMix.

    From Touvron et al. (2021), "Training data-efficient image transformers & distillation through attention". The
    paper also repeats each image: pass ``repeats=3`` to the DataModule.

    Args:
        image_size: The side of the images that the model gets.
        crop_pct: The share of the short side that evaluation shows.
        magnitude: The strength of timm's RandAugment, from 0 to 10.
        erase_prob: The share of images in which a rectangle is replaced by noise.
        mixup: The ``alpha`` of `MixUp`, or 0 for none.
        cutmix: The ``alpha`` of `CutMix`, or 0 for none. With both, each pair of images gets one of them.
        label_smoothing: The share of every training label that is spread over all classes.
        mean: The mean of each channel, on a scale of 0..1.
        std: The standard deviation of each channel, on the same scale.
    """
    normalize = T.Normalize(mean, std)
    train: list[Op] = [
        T.RandomResizedCrop(image_size, interpolation="bicubic"),
        T.RandomHorizontalFlip(),
        T.TimmRandAugment(magnitude=magnitude, fill=[round(255 * level) for level in np.ravel(mean).tolist()]),
        normalize,
        T.RandomErasing(erase_prob, (0.02, 1 / 3), (0.3, 1 / 0.3), mode="pixel"),
    ]
    alphas = {T.MixUp: mixup, T.CutMix: cutmix}
    mixes = [mix(alpha, label_smoothing=label_smoothing) for mix, alpha in alphas.items() if alpha]
    if mixes:
        train.append(T.RandomChoice(mixes))
    elif label_smoothing:
        train.append(T.CutMix(label_smoothing=label_smoothing, p=0))  # only smooths
    return Recipe(train=train, eval=[*middle_crop(image_size, crop_pct), normalize])
