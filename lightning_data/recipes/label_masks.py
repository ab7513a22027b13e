"""Recipes for semantic segmentation."""

from collections.abc import Sequence

from lightning_data import transforms as T
from lightning_data.errors import check_count
from lightning_data.recipes.base import IMAGENET_MEAN, IMAGENET_STD, Recipe


def segmentation(
    image_size: int = 480, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD
) -> Recipe:
    """Resize by 0.5 to 2, mirror, pad and crop. Evaluation has a short side of 520.

    From the code of torchvision's reference training script for DeepLab, not from a paper.

    Args:
        image_size: The side of the training crops. Every other length grows and shrinks with it.
        mean: The mean of each channel, on a scale of 0..1.
        std: The standard deviation of each channel, on the same scale.
    """
    check_count("image_size", image_size)
    short_side, normalize = image_size * 520 // 480, T.Normalize(mean, std)
    resize = T.RandomResize(max(1, short_side // 2), 2 * short_side + 1)
    return Recipe(
        train=[resize, T.RandomHorizontalFlip(), T.PadToSize(image_size), T.RandomCrop(image_size), normalize],
        eval=[T.Resize(short_side), normalize],
    )


def ade20k(image_size: int = 512, mean: Sequence[float] = IMAGENET_MEAN, std: Sequence[float] = IMAGENET_STD) -> Recipe:
    """Rescale, crop where no class dominates, mirror, distort colours and pad.

    From mmsegmentation's code for ADE20K, not from a paper.

    Args:
        image_size: The side of the training crops, and the short side in evaluation.
        mean: The mean of each channel, on a scale of 0..1.
        std: The standard deviation of each channel, on the same scale.
    """
    check_count("image_size", image_size)
    normalize = T.Normalize(mean, std)
    crop = [T.RandomRescale(image_size, 4 * image_size), T.RandomMixedCrop(image_size), T.RandomHorizontalFlip()]
    return Recipe(
        train=[*crop, T.PhotoMetricDistortion(), normalize, T.PadToSize(image_size)],
        eval=[T.RandomRescale(image_size, 4 * image_size, (1, 1)), normalize],
    )
