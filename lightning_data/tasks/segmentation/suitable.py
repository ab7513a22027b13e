"""Tell which ops can be used with label masks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lightning_data.errors import warn
from lightning_data.transforms import CopyPaste, CutMix, Flatten, MixUp, Mosaic, RandomScaleShift
from lightning_data.transforms.base import Geometric, PixelOp, Transform
from lightning_data.transforms.foreign import Foreign, members
from lightning_data.transforms.moving import leaves_boxes_behind, leaves_pixels_in_place

_BOX_FILTERS = "min_side", "max_ratio", "min_visible"
_WITHOUT_MASKS = "AugMix", "AutoAugment", "CutMix", "FiveCrop", "MixUp", "RandAugment", "TenCrop", "TrivialAugmentWide"
_NEAREST = None, 0, 6  # none given, and OpenCV's INTER_NEAREST and INTER_NEAREST_EXACT
_IMAGE_ALONE = (
    "it could move the pixels without the mask. Write a function of (image, mask) that returns both; if it only "
    "changes colours, it returns the mask as it is."
)


def check_suits_masks(ops: Sequence[Transform]) -> None:
    """Raise a `ValueError` that names the first op, however deep it is held, that cannot be used with masks."""
    for op in ops:
        for member in members(op):
            reason = _objection(member) if isinstance(member, Transform) else _foreign_objection(member)
            if reason is not None:
                named = member.function if isinstance(member, Foreign) else member
                name = getattr(named, "__name__", type(named).__name__)
                raise ValueError(f"{name} cannot be used with masks: {reason}")


def warn_of_other_fills(ops: Sequence[Transform], ignore_index: int) -> None:
    """Warn of each op of another library that has been told to pad masks with anything but `ignore_index`."""
    for op in ops:
        for member in members(op):
            fill = _mask_fill(member)
            if fill is not None and np.any(np.asarray(fill) != ignore_index):
                warn(
                    f"{type(member).__name__} is told to fill masks with {fill}, but their padding is always "
                    f"ignore_index={ignore_index}. Leave that fill out."
                )


def _mask_fill(op: Any) -> Any:
    """The fill that an op names for masks alone, if it does. The default of albumentations is 0."""
    fills = getattr(op, "fill", None)
    if isinstance(fills, Mapping):  # torchvision's, by type
        return next((fill for kind, fill in fills.items() if getattr(kind, "__name__", "") == "Mask"), None)
    return getattr(op, "fill_mask", None) or None


def _objection(op: Transform) -> str | None:
    match op:
        case MixUp():
            return "a blended pixel has no one class. Use CutMix."
        case CutMix() if op.label_smoothing or op.num_classes:
            return "they stay class numbers. Leave out num_classes, and give label_smoothing to the loss."
        case Mosaic() | CopyPaste():
            return "it is for objects with boxes. Use CutMix."
        case Flatten():
            return "an image must keep the shape of its mask."
        case RandomScaleShift() if any(getattr(op, name) != getattr(type(op), name) for name in _BOX_FILTERS):
            return "min_side, max_ratio and min_visible choose among boxes. Leave them out."
        case Foreign() if any(map(leaves_boxes_behind, members(op))):
            return "it would move the pixels and leave the mask behind. Import it from torchvision.transforms.v2."
        case Foreign() if not (op.takes_masks or leaves_pixels_in_place(op.function)):
            return _IMAGE_ALONE
    is_ours = type(op).__module__.startswith("lightning_data.")
    if not (is_ours or op.moves_pixels or op.scales or isinstance(op, Geometric | PixelOp)):
        return (
            "it does not say whether it moves pixels. Subclass PixelOp or Geometric, or set moves_pixels = True and "
            "return images.moved(pixels, motion)."
        )
    return None


def _foreign_objection(op: Any) -> str | None:
    """For a transform of torchvision or albumentations, which may be a part of a pipeline."""
    library, name = type(op).__module__.partition(".")[0], type(op).__name__
    if library == "torchvision" and name in _WITHOUT_MASKS:
        return "torchvision's takes none. lightning_data.transforms has CutMix, and policies that move masks."
    if library == "torchvision" and name == "Lambda" and hasattr(op, "types"):
        from torchvision.tv_tensors import Mask

        return None if issubclass(Mask, op.types) else _IMAGE_ALONE
    if library == "albumentations" and name == "Lambda":
        return _IMAGE_ALONE
    if library == "albumentations" and getattr(op, "mask_interpolation", None) not in _NEAREST:
        return "its mask_interpolation would blend labels. Leave that out."
    return None
