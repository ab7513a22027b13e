"""Recipes for images with boxes."""

from collections.abc import Sequence

import numpy as np

from lightning_data import transforms as T
from lightning_data.errors import check_count, warn
from lightning_data.recipes.base import IMAGENET_MEAN, IMAGENET_STD, Recipe, check_range
from lightning_data.transforms.base import Op

_YOLO_GREY = 114


def detr(max_size: int = 1333, input_range: Sequence[float] | None = None) -> Recipe:
    """Mirror, resize to a random size, and crop half of the images.

    From Carion et al. (2020), "End-to-End Object Detection with Transformers".

    Args:
        max_size: The cap on the long side. Every other length grows and shrinks with it.
        input_range: Map pixels to this range, instead of normalising with ImageNet's mean and deviation.
    """
    if input_range is not None:
        check_range("input_range", input_range)

    def scaled(*lengths: int) -> list[int]:
        return [max(1, length * max_size // 1333) for length in lengths]

    resize = T.RandomShortestSize(scaled(*range(480, 801, 32)), max_size)
    crop = [T.RandomShortestSize(scaled(400, 500, 600)), T.RandomSizeCrop(*scaled(384, 600)), resize]
    scaling = T.Normalize(IMAGENET_MEAN, IMAGENET_STD) if input_range is None else T.ToRange(*input_range)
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
    """Mosaic, scale and shift, colour jitter and mirror. Evaluation is letterboxed.

    From Ultralytics' code for YOLO, with its default settings, not from a paper.

    Args:
        image_size: The side of the images that the model gets.
        epochs: The length of the run, as in the Trainer's ``max_epochs``.
        close_mosaic: The number of epochs at the end that have no mosaic and no MixUp.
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
    flips: list[Op] = [T.RandomHorizontalFlip(fliplr)]
    if flipud:
        flips.append(T.RandomVerticalFlip(flipud))
    return Recipe(
        train=[T.ByEpoch(stacks), *flips, T.RandomHSV(*hsv), T.ToRange(0, 1)],
        eval=[fit, T.PadToSquare(_YOLO_GREY), T.ToRange(0, 1)],
    )


def copy_paste(image_size: int = 1024, scale_range: Sequence[float] = (0.1, 2.0), normalize: bool = False) -> Recipe:
    """Mirror and jitter two images, and paste objects of one onto the other. It needs masks.

    From Ghiasi et al. (2021), "Simple Copy-Paste is a Strong Data Augmentation Method for Instance Segmentation".

    Args:
        image_size: The side of training images, and the long side in evaluation.
        scale_range: Each of the two images is fitted into a multiple of `image_size` within this range.
        normalize: Use ImageNet's mean and deviation instead of 0..1. torchvision's models do that by themselves.
    """
    scaling = T.Normalize(IMAGENET_MEAN, IMAGENET_STD) if normalize else T.ToRange(0, 1)
    mean_colour = [round(255 * mean) for mean in IMAGENET_MEAN]  # the paper pads with 0 after normalising
    jitter = T.LargeScaleJitter(image_size, scale_range, fill=mean_colour)
    return Recipe(
        train=[T.RandomHorizontalFlip(), jitter, T.CopyPaste(), scaling],
        eval=[T.Resize(image_size, max_size=image_size), scaling],
    )
