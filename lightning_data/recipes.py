"""Published preprocessing, each as a function that returns a `Recipe`. ``recipe="name"`` calls it with its defaults."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from lightning_data import transforms as T
from lightning_data.errors import check_choice, check_count, warn
from lightning_data.transforms.base import Op
from lightning_data.transforms.erasing import EraseMode
from lightning_data.weights import preprocessing

__all__ = [
    "Recipe",
    "ade20k",
    "affine",
    "cifar10",
    "cifar100",
    "cold_posterior",
    "copy_paste",
    "detr",
    "fashion_mnist",
    "imagenet",
    "mnist",
    "plain",
    "pretrained",
    "segmentation",
    "simclr",
    "vdm",
    "vit",
    "yolo",
]

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
GREY_MEAN, GREY_STD = (0.459,), (0.226,)
"""ImageNet's, for images that are not RGB."""
_VIT_JITTER = 0.4
_YOLO_GREY = 114


@dataclass(frozen=True)
class Recipe:
    """The transforms of a data set.

    Args:
        train: The ops for training, or one callable.
        eval: The ops for validation, test and prediction, or one callable.
    """

    train: Sequence[Op] | Op
    eval: Sequence[Op] | Op


def _augmented(augmentation: Sequence[Op], scaling: Op) -> Recipe:
    return Recipe(train=[*augmentation, scaling], eval=[scaling])


def _middle(image_size: int, crop_pct: float) -> list[Op]:
    if not 0 < crop_pct <= 1:
        raise ValueError(f"crop_pct={crop_pct!r} must be a share of the short side, above 0 and at most 1.")
    return [T.Resize(math.floor(image_size / crop_pct), "bicubic"), T.CenterCrop(image_size)]


def _check_range(name: str, values: Sequence[float]) -> None:
    if np.shape(values) != (2,):
        raise ValueError(f"{name}={values!r} must be a pair (low, high).")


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
    """Pad by 4, crop and mirror, as in the ResNet paper, then CIFAR-10's mean and deviation."""
    normalize = T.Normalize((0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616))
    return _augmented([T.RandomCrop(32, padding=4), T.RandomHorizontalFlip()], normalize)


def cifar100() -> Recipe:
    """Pad by 4, crop and mirror, then CIFAR-100's mean and deviation."""
    normalize = T.Normalize((0.5071, 0.4865, 0.4409), (0.2673, 0.2564, 0.2762))
    return _augmented([T.RandomCrop(32, padding=4), T.RandomHorizontalFlip()], normalize)


def imagenet(
    image_size: int = 224, mean: Sequence[float] = _IMAGENET_MEAN, std: Sequence[float] = _IMAGENET_STD
) -> Recipe:
    """The usual ImageNet training: a random resized crop and a mirror; the middle 224/256 for evaluation.

    Args:
        image_size: The side of the images that the model gets.
        mean: Of each channel, on a scale of 0..1.
        std: Likewise.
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


def simclr(
    image_size: int = 224,
    strength: float = 1.0,
    blur: bool = True,
    crop_pct: float = 0.875,
    mean: Sequence[float] = _IMAGENET_MEAN,
    std: Sequence[float] = _IMAGENET_STD,
) -> Recipe:
    """As in "A Simple Framework for Contrastive Learning of Visual Representations". Training gives two views.

    Args:
        image_size: The side of the images that the model gets.
        strength: Of the colour jitter. The paper has 0.5 for CIFAR-10.
        blur: Blur half of the views. The paper does not for CIFAR-10.
        crop_pct: The share of the short side that evaluation's one view shows.
        mean: Of each channel, on a scale of 0..1.
        std: Likewise.
    """
    jitter = T.ColorJitter(0.8 * strength, 0.8 * strength, 0.8 * strength, 0.2 * strength)
    view = [
        T.RandomResizedCrop(image_size, interpolation="bicubic"),
        T.RandomHorizontalFlip(),
        T.RandomApply([jitter], p=0.8),
        T.RandomGrayscale(p=0.2),
        *([T.RandomApply([T.GaussianBlur(image_size // 10 | 1)], p=0.5)] if blur else []),
    ]
    normalize = T.Normalize(mean, std)
    return Recipe(train=[T.Views(view, view), normalize], eval=[*_middle(image_size, crop_pct), normalize])


def vdm(augment: bool = False, permute_channels: bool = False) -> Recipe:
    """As in "Variational Diffusion Models". Images stay uint8; the field ``augmented`` is the model's conditioning.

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
    _check_range("value_range", bounds)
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


def detr(max_size: int = 1333, input_range: Sequence[float] | None = None) -> Recipe:
    """As in "End-to-End Object Detection with Transformers".

    Args:
        max_size: The cap on the long side. Every other length grows and shrinks with it.
        input_range: Map pixels to this range, instead of normalising with ImageNet's mean and deviation.
    """
    if input_range is not None:
        _check_range("input_range", input_range)

    def scaled(*lengths: int) -> list[int]:
        return [max(1, length * max_size // 1333) for length in lengths]

    resize = T.RandomShortestSize(scaled(*range(480, 801, 32)), max_size)
    crop = [T.RandomShortestSize(scaled(400, 500, 600)), T.RandomSizeCrop(*scaled(384, 600)), resize]
    scaling = T.Normalize(_IMAGENET_MEAN, _IMAGENET_STD) if input_range is None else T.ToRange(*input_range)
    return Recipe(
        train=[T.RandomHorizontalFlip(), T.RandomChoice([resize, crop]), scaling],
        eval=[T.RandomShortestSize(scaled(800), max_size), scaling],
    )


def yolo(
    image_size: int = 640,
    epochs: int = 100,
    close_mosaic: int = 10,
    mosaic: float = 1.0,
    mixup: float = 0.0,
    scale: float = 0.5,
    translate: float = 0.1,
    hsv: Sequence[float] = (0.015, 0.7, 0.4),
    fliplr: float = 0.5,
    flipud: float = 0.0,
) -> Recipe:
    """As Ultralytics trains YOLO: mosaic, scale and shift, colour jitter and mirror. Evaluation is letterboxed.

    Args:
        image_size: The side of the images that the model gets.
        epochs: The length of the run, as in the Trainer's ``max_epochs``.
        close_mosaic: So many epochs at the end have no mosaic and no MixUp.
        mosaic: The share of samples that are made of four images.
        mixup: The share of samples that are blended with another.
        scale: Magnify by 1 +- this.
        translate: Shift by up to this share of the side.
        hsv: The greatest changes of hue, saturation and value, as in `RandomHSV`.
        fliplr: The share of samples that are mirrored.
        flipud: The share that are turned upside down.
    """
    check_count("epochs", epochs)
    check_count("close_mosaic", close_mosaic, 0)
    if np.shape(hsv) != (3,):
        raise ValueError(f"hsv={hsv!r} must be three numbers: for hue, saturation and value.")
    if not 0 <= scale < 1:
        raise ValueError(f"scale={scale!r} must be at least 0 and below 1: images are magnified by 1 +- scale.")
    fit = T.Resize(image_size, max_size=image_size)
    jitter = T.RandomScaleShift(image_size, (1 - scale, 1 + scale), translate, fill=_YOLO_GREY)
    first: list[Op] = [T.Mosaic(image_size, mosaic, fill=_YOLO_GREY) if mosaic else fit, jitter]
    if mixup:
        first.append(T.MixUp(32.0, p=mixup))
    stacks = {0: first}
    if close_mosaic:
        stacks[max(0, epochs - close_mosaic)] = [fit, jitter]
    if close_mosaic >= epochs and (mosaic or mixup):
        warn(f"yolo: close_mosaic={close_mosaic} leaves none of the {epochs} epoch(s) a mosaic or MixUp. Lower it.")
    flips = [T.RandomHorizontalFlip(fliplr), *([T.RandomVerticalFlip(flipud)] if flipud else [])]
    return Recipe(
        train=[T.ByEpoch(stacks), *flips, T.RandomHSV(*hsv), T.ToRange(0, 1)],
        eval=[fit, T.PadToSquare(_YOLO_GREY), T.ToRange(0, 1)],
    )


def copy_paste(image_size: int = 1024, scale_range: Sequence[float] = (0.1, 2.0), normalize: bool = False) -> Recipe:
    """As in "Simple Copy-Paste is a Strong Data Augmentation Method for Instance Segmentation". It needs masks.

    Args:
        image_size: The side of training images, and the long side in evaluation.
        scale_range: Each of the two images is fitted into a multiple of `image_size` within this range.
        normalize: Use ImageNet's mean and deviation instead of 0..1. torchvision's models do that by themselves.
    """
    scaling = T.Normalize(_IMAGENET_MEAN, _IMAGENET_STD) if normalize else T.ToRange(0, 1)
    mean_colour = [round(255 * mean) for mean in _IMAGENET_MEAN]  # the paper pads with 0 after normalising
    jitter = T.LargeScaleJitter(image_size, scale_range, fill=mean_colour)
    return Recipe(
        train=[T.RandomHorizontalFlip(), jitter, T.CopyPaste(), scaling],
        eval=[T.Resize(image_size, max_size=image_size), scaling],
    )


def segmentation(
    image_size: int = 480, mean: Sequence[float] = _IMAGENET_MEAN, std: Sequence[float] = _IMAGENET_STD
) -> Recipe:
    """As torchvision trains DeepLab: resize by 0.5 to 2, mirror, pad and crop. Evaluation has a short side of 520.

    Args:
        image_size: The side of the training crops. Every other length grows and shrinks with it.
        mean: Of each channel, on a scale of 0..1.
        std: Likewise.
    """
    check_count("image_size", image_size)
    short_side, normalize = image_size * 520 // 480, T.Normalize(mean, std)
    resize = T.RandomResize(max(1, short_side // 2), 2 * short_side + 1)
    return Recipe(
        train=[resize, T.RandomHorizontalFlip(), T.PadToSize(image_size), T.RandomCrop(image_size), normalize],
        eval=[T.Resize(short_side), normalize],
    )


def ade20k(
    image_size: int = 512, mean: Sequence[float] = _IMAGENET_MEAN, std: Sequence[float] = _IMAGENET_STD
) -> Recipe:
    """As mmsegmentation trains on ADE20K: rescale, crop where no class dominates, mirror, distort colours and pad.

    Args:
        image_size: The side of the training crops, and the short side in evaluation.
        mean: Of each channel, on a scale of 0..1.
        std: Likewise.
    """
    check_count("image_size", image_size)
    normalize = T.Normalize(mean, std)
    crop = [T.RandomRescale(image_size, 4 * image_size), T.RandomMixedCrop(image_size), T.RandomHorizontalFlip()]
    return Recipe(
        train=[*crop, T.PhotoMetricDistortion(), normalize, T.PadToSize(image_size)],
        eval=[T.RandomRescale(image_size, 4 * image_size, (1, 1)), normalize],
    )


def cold_posterior(augment: bool = True) -> Recipe:
    """CIFAR-10 as in "How Good is the Bayes Posterior in Deep Neural Networks Really?".

    Args:
        augment: Mirror, pad by 4 and crop.
    """
    return _augmented([T.RandomHorizontalFlip(), T.RandomCrop(32, padding=4)] if augment else [], T.ToRange(0, 1))


def vit(
    image_size: int = 224,
    crop_pct: float = 0.875,
    auto_augment: bool = True,
    color_jitter: float | None = _VIT_JITTER,
    erase_prob: float = 0.25,
    erase_mode: EraseMode = "pixel",
    erase_count: int = 1,
    erase_splits: int = 0,
    mean: Sequence[float] = _IMAGENET_MEAN,
    std: Sequence[float] = _IMAGENET_STD,
) -> Recipe:
    """For a Vision Transformer: a bicubic random resized crop, AutoAugment and random erasing, and no mirror.

    Args:
        image_size: The side of the images that the model gets.
        crop_pct: The share of the short side that evaluation shows.
        auto_augment: Apply AutoAugment's ImageNet policy.
        color_jitter: Without `auto_augment`, change brightness, contrast and saturation by 1 +- this.
        erase_prob: The share of images in which something is erased.
        erase_mode: Erase with 0 (``"const"``), one normal colour (``"rand"``) or normal noise (``"pixel"``).
        erase_count: The erased area is shared among 1 to this many rectangles.
        erase_splits: If above 1, nothing is erased in the first 1 / `erase_splits` of the global batch.
        mean: Of each channel, on a scale of 0..1.
        std: Likewise.
    """
    if auto_augment and color_jitter and color_jitter != _VIT_JITTER:
        warn(f"vit: color_jitter={color_jitter!r} has no effect beside AutoAugment. Pass auto_augment=False too.")
    crop = T.RandomResizedCrop(image_size, scale=(0.05, 1.0), interpolation="bicubic")
    colour = T.AutoAugment(fill=128) if auto_augment else T.ColorJitter(color_jitter, color_jitter, color_jitter)
    normalize = T.Normalize(mean, std)
    erase = T.RandomErasing(
        erase_prob, (0.02, 1 / 3), (0.3, 1 / 0.3), mode=erase_mode, count=erase_count, splits=erase_splits
    )
    return Recipe(train=[crop, colour, normalize, erase], eval=[*_middle(image_size, crop_pct), normalize])
