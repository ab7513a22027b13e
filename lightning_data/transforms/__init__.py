"""The ops of a stack. They take torchvision's names and arguments where torchvision has the op."""

from lightning_data.transforms.affine import RandomAffine
from lightning_data.transforms.base import Transform
from lightning_data.transforms.branches import RandomApply, RandomChoice, Views
from lightning_data.transforms.crops import CenterCrop, PadToSquare, RandomCrop, RandomSizeCrop
from lightning_data.transforms.flips import RandomHorizontalFlip, RandomQuarterTurn, RandomVerticalFlip
from lightning_data.transforms.light import RandomBrightness, RandomChannelPermutation, RandomContrast
from lightning_data.transforms.resizes import LargeScaleJitter, RandomResizedCrop, RandomShortestSize, Resize
from lightning_data.transforms.scaling import Clip, Flatten, Normalize, ToRange

__all__ = [
    "CenterCrop",
    "Clip",
    "Flatten",
    "LargeScaleJitter",
    "Normalize",
    "PadToSquare",
    "RandomAffine",
    "RandomApply",
    "RandomBrightness",
    "RandomChannelPermutation",
    "RandomChoice",
    "RandomContrast",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomQuarterTurn",
    "RandomResizedCrop",
    "RandomShortestSize",
    "RandomSizeCrop",
    "RandomVerticalFlip",
    "Resize",
    "ToRange",
    "Transform",
    "Views",
]
