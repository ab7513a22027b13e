"""Published preprocessing, each as a function that returns a `Recipe`. ``recipe="name"`` calls it with its defaults."""

from lightning_data.recipes.base import GREY_MEAN as GREY_MEAN
from lightning_data.recipes.base import GREY_STD as GREY_STD
from lightning_data.recipes.base import Recipe
from lightning_data.recipes.label_masks import ade20k, segmentation
from lightning_data.recipes.objects import copy_paste, detr, yolo
from lightning_data.recipes.photographs import deit, imagenet, pretrained, vit
from lightning_data.recipes.self_supervised import dino, simclr
from lightning_data.recipes.small_images import (
    affine,
    cifar10,
    cifar100,
    cold_posterior,
    fashion_mnist,
    mnist,
    plain,
    vdm,
)

__all__ = [
    "Recipe",
    "ade20k",
    "affine",
    "cifar10",
    "cifar100",
    "cold_posterior",
    "copy_paste",
    "deit",
    "detr",
    "dino",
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
