"""The ops of a stack. They take torchvision's names and arguments where torchvision has the op."""

from typing import TYPE_CHECKING

from lightning_data.transforms.affine import RandomAffine, RandomRotation
from lightning_data.transforms.base import Transform
from lightning_data.transforms.branches import RandomApply, RandomChoice, Views
from lightning_data.transforms.by_epoch import ByEpoch
from lightning_data.transforms.colour import (
    ColorJitter,
    GaussianBlur,
    Grayscale,
    PhotoMetricDistortion,
    RandomGrayscale,
    RandomHSV,
    RandomSolarize,
)
from lightning_data.transforms.crops import (
    CenterCrop,
    Pad,
    PadToSize,
    PadToSquare,
    RandomCrop,
    RandomMixedCrop,
    RandomSizeCrop,
)
from lightning_data.transforms.erasing import RandomErasing
from lightning_data.transforms.flips import RandomHorizontalFlip, RandomQuarterTurn, RandomVerticalFlip
from lightning_data.transforms.layering import CopyPaste
from lightning_data.transforms.light import RandomBrightness, RandomChannelPermutation, RandomContrast
from lightning_data.transforms.mixing import CutMix, MixUp
from lightning_data.transforms.mosaic import Mosaic, RandomScaleShift
from lightning_data.transforms.policies import AutoAugment, RandAugment, TrivialAugmentWide
from lightning_data.transforms.resizes import (
    LargeScaleJitter,
    RandomRescale,
    RandomResize,
    RandomResizedCrop,
    RandomShortestSize,
    Resize,
)
from lightning_data.transforms.scaling import Clip, Flatten, Normalize, ToRange
from lightning_data.transforms.ten_crop import TenCrop
from lightning_data.transforms.timm_policy import TimmRandAugment
from lightning_data.transforms.torchvision_names import advice

__all__ = [
    "AutoAugment",
    "ByEpoch",
    "CenterCrop",
    "Clip",
    "ColorJitter",
    "CopyPaste",
    "CutMix",
    "Flatten",
    "GaussianBlur",
    "Grayscale",
    "LargeScaleJitter",
    "MixUp",
    "Mosaic",
    "Normalize",
    "Pad",
    "PadToSize",
    "PadToSquare",
    "PhotoMetricDistortion",
    "RandAugment",
    "RandomAffine",
    "RandomApply",
    "RandomBrightness",
    "RandomChannelPermutation",
    "RandomChoice",
    "RandomContrast",
    "RandomCrop",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHSV",
    "RandomHorizontalFlip",
    "RandomMixedCrop",
    "RandomQuarterTurn",
    "RandomRescale",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomScaleShift",
    "RandomShortestSize",
    "RandomSizeCrop",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Resize",
    "TenCrop",
    "TimmRandAugment",
    "ToRange",
    "Transform",
    "TrivialAugmentWide",
    "Views",
]

if not TYPE_CHECKING:  # a type checker would take every name for valid

    def __getattr__(name):
        raise AttributeError(f"{__name__} has no {name}.{advice(name, __all__)}")
