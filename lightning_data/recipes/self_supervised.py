"""Recipes that train on several views of each image."""

from collections.abc import Sequence

from lightning_data import transforms as T
from lightning_data.errors import check_count
from lightning_data.recipes.base import IMAGENET_MEAN, IMAGENET_STD, Recipe, middle_crop
from lightning_data.transforms.base import Op

_PILLOW_BLUR_SIDE = 13  # as far as Pillow's blur reaches at a deviation of 2


def simclr(
    image_size: int = 224,
    strength: float = 1.0,
    blur: bool = True,
    crop_pct: float = 0.875,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
) -> Recipe:
    """Two augmented views of each training image.

    From Chen et al. (2020), "A Simple Framework for Contrastive Learning of Visual Representations".

    Args:
        image_size: The side of the images that the model gets.
        strength: The strength of the colour jitter. The paper has 0.5 for CIFAR-10.
        blur: Blur half of the views. The paper does not for CIFAR-10.
        crop_pct: The share of the short side that evaluation's one view shows.
        mean: The mean of each channel, on a scale of 0..1.
        std: The standard deviation of each channel, on the same scale.
    """
    jitter = T.ColorJitter(0.8 * strength, 0.8 * strength, 0.8 * strength, 0.2 * strength)
    view: list[Op] = [
        T.RandomResizedCrop(image_size, interpolation="bicubic"),
        T.RandomHorizontalFlip(),
        T.RandomApply([jitter], p=0.8),
        T.RandomGrayscale(p=0.2),
    ]
    if blur:
        odd_tenth = image_size // 10 | 1
        view.append(T.RandomApply([T.GaussianBlur(odd_tenth)], p=0.5))
    normalize = T.Normalize(mean, std)
    return Recipe(train=[T.Views(view, view), normalize], eval=[*middle_crop(image_size, crop_pct), normalize])


def dino(
    image_size: int = 224,
    local_size: int | None = None,
    local_crops: int = 8,
    global_scale: Sequence[float] = (0.4, 1.0),
    local_scale: Sequence[float] = (0.05, 0.4),
    crop_pct: float = 0.875,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
) -> Recipe:
    """Two global views and several local views of each training image.

    From Caron et al. (2021), "Emerging Properties in Self-Supervised Vision Transformers".

    Args:
        image_size: The side of the two global views, which come first, and of evaluation's one view.
        local_size: The side of the local views. By default 96 / 224 of `image_size`.
        local_crops: The number of local views.
        global_scale: The least and the greatest share of the image's area that a global view shows.
        local_scale: Likewise for a local view.
        crop_pct: The share of the short side that evaluation shows.
        mean: The mean of each channel, on a scale of 0..1.
        std: The standard deviation of each channel, on the same scale.
    """
    check_count("image_size", image_size)
    check_count("local_crops", local_crops, 0)
    if local_size is None:
        local_size = max(1, image_size * 96 // 224)

    def view(size: int, scale: Sequence[float], blurred: float) -> list[Op]:
        return [
            T.RandomResizedCrop(size, scale, interpolation="bicubic"),
            T.RandomHorizontalFlip(),
            T.RandomApply([T.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8),
            T.RandomGrayscale(p=0.2),
            T.RandomApply([T.GaussianBlur(_PILLOW_BLUR_SIDE)], p=blurred),
        ]

    first = view(image_size, global_scale, blurred=1.0)
    second = [*view(image_size, global_scale, blurred=0.1), T.RandomSolarize(128, p=0.2)]
    local = view(local_size, local_scale, blurred=0.5)
    normalize = T.Normalize(mean, std)
    views = T.Views(first, second, *[local] * local_crops)
    return Recipe(train=[views, normalize], eval=[*middle_crop(image_size, crop_pct), normalize])
