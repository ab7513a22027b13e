"""How each library's callables take and return the label mask of one image.

Left to themselves, both libraries pad a mask with the class 0, and resize it half a pixel off its image. Here padding
is always ignored, and a resize goes by pixel centres.
"""

import copy
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

_SHOWN = 201  # marks the pixels that come from the image; no usual fill has this value
_PADDING_FUNCTIONS = "affine", "center_crop", "crop", "elastic", "pad", "perspective", "rotate"
_ALBUMENTATIONS_RESIZES = (
    "LongestMaxSize",
    "RandomResizedCrop",
    "RandomScale",
    "RandomSizedCrop",
    "Resize",
    "SmallestMaxSize",
)


def through_torchvision(function: Any, image: Any, plane: np.ndarray, ignore_index: int) -> tuple[Any, np.ndarray]:
    """Call ``function(image, mask)``, and return what it makes of both."""
    from torchvision import tv_tensors

    mask_type = _mask_type(ignore_index)
    function = _with_changed_members(function, partial(_with_mask_type, mask_type))
    match function(tv_tensors.Image(image) if isinstance(image, Tensor) else image, mask_type(plane.copy())):
        case (result, Tensor() | np.ndarray() as mask):
            return result, np.asarray(mask)
    raise ValueError(f"With masks, {function!r} must return (image, mask), the mask as an H x W tensor.")


def through_albumentations(
    function: Any, image: np.ndarray, plane: np.ndarray, ignore_index: int
) -> tuple[Any, np.ndarray]:
    """Call a pipeline with the mask, and with a second one that tells where it has padded."""
    result = function(image=image, mask=plane.copy(), masks=np.full((1, *plane.shape), _SHOWN, np.uint8))
    mask, shown = np.asarray(result["mask"]), np.asarray(result["masks"][0])
    if mask.shape != shown.shape:
        raise ValueError(f'{function!r} must treat "mask" and "masks" alike.')
    return result["image"], np.where(shown == _SHOWN, mask, np.array(ignore_index, plane.dtype))


def by_pixel_centres(pipeline: Any) -> Any:
    """An albumentations pipeline, or a copy whose resizes sample masks at the centres of pixels."""
    import cv2

    def changed(op: Any) -> Any:
        if type(op).__name__ not in _ALBUMENTATIONS_RESIZES:
            return op
        op = copy.deepcopy(op)  # it holds methods that are bound to itself
        op.mask_interpolation = cv2.INTER_NEAREST_EXACT
        return op

    return _with_changed_members(pipeline, changed)


def _with_changed_members(op: Any, change: Callable[[Any], Any]) -> Any:
    """The op with `change` applied to all that it holds. Whatever holds a changed op is copied."""
    held = vars(op).get("transforms") if hasattr(op, "__dict__") else None
    if not isinstance(held, list | tuple):
        return change(op)
    changed = [_with_changed_members(member, change) for member in held]
    if any(new is not old for new, old in zip(changed, held, strict=True)):
        op = copy.copy(op)
        op.transforms = changed
    return op


def _with_mask_type(mask_type: type, op: Any) -> Any:
    """The op, or for ``ToDtype`` a copy whose table has our subclass of masks. It looks up the exact type."""
    from torchvision import tv_tensors

    table = getattr(op, "dtype", None)
    if isinstance(table, dict) and tv_tensors.Mask in table:
        op = copy.copy(op)
        op.dtype = table | {mask_type: table[tv_tensors.Mask]}
    return op


@cache
def _mask_type(ignore_index: int) -> Any:
    """A subclass of torchvision's ``Mask`` with kernels of its own for the functions that pad or resize."""
    from torchvision import tv_tensors
    from torchvision.transforms.v2 import functional

    mask_type = type("LabelMask", (tv_tensors.Mask,), {})
    exact = functional.InterpolationMode.NEAREST_EXACT

    def resize(labels: Tensor, size: Any, *_: Any, max_size: int | None = None, **__: Any) -> Tensor:
        return functional.resize(labels, size, exact, max_size)

    def resized_crop(labels: Tensor, top: int, left: int, height: int, width: int, size: Any, **_: Any) -> Tensor:
        return functional.resized_crop(labels, top, left, height, width, size, exact)

    def padding(function: Callable[..., Tensor], labels: Tensor, *arguments: Any, **options: Any) -> Tensor:
        options.pop("fill", None)
        return function(tv_tensors.Mask(labels), *arguments, **options).as_subclass(Tensor)

    def kernel(move: Callable[..., Tensor], mask: Tensor, *arguments: Any, **options: Any) -> Tensor:
        """Move a mask while its labels count from 1, so that the 0 of any padding stands for ignored pixels."""
        labels = mask.as_subclass(Tensor).int()
        moved = move(torch.where(labels == ignore_index, 0, labels + 1)[None], *arguments, **options)[0]
        return mask_type(torch.where(moved == 0, ignore_index, moved - 1).to(mask.dtype))

    moves: dict[str, Callable[..., Tensor]] = {"resize": resize, "resized_crop": resized_crop}
    moves |= {name: partial(padding, getattr(functional, name)) for name in _PADDING_FUNCTIONS}
    for name, move in moves.items():
        functional.register_kernel(name, mask_type)(partial(kernel, move))
    return mask_type


def checked_labels(
    function: Any, mask: np.ndarray, like: np.ndarray, num_classes: int, ignore_index: int
) -> np.ndarray:
    """A returned mask as (H, W) labels of the type of `like`. A value that is no label is an error."""
    mask = mask[0] if mask.ndim == 3 and len(mask) == 1 else mask
    is_label = ((mask >= 0) & (mask < num_classes)) | (mask == ignore_index)
    if mask.dtype.kind == "f":
        is_label &= mask % 1 == 0
    if not is_label.all():
        raise ValueError(
            f"{function!r} returns a mask with the value {mask[~is_label][0]:g}, which is neither one of the "
            f"{num_classes} classes nor ignore_index={ignore_index}. A mask must not be interpolated or scaled."
        )
    return np.ascontiguousarray(mask, like.dtype)
