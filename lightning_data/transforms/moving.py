"""Tell which ops move pixels, among ours and those of the libraries that we know."""

import re
from collections.abc import Iterable
from functools import partial

from lightning_data.transforms.base import Geometric, PixelOp, Transform
from lightning_data.transforms.foreign import Foreign, members

_MOVING_NAME = re.compile(
    "affine|augment|augmix|crop|cutmix|elastic|flip|mixup|pad|perspective|resize|rotat|scalejitter|shortestsize|zoom",
    re.IGNORECASE,
)
_FIRST_GENERATION = ("torchvision.transforms.transforms", "torchvision.transforms.autoaugment")


def name_of_moving_op(ops: Iterable[Transform]) -> str | None:
    """The name of the last op that is known to move pixels, however deep it is held; `None` if there is none."""
    name = None
    for op in ops:
        for member in members(op):
            function = member.func if isinstance(member, partial) else member
            if _moves_pixels(function):
                name = getattr(function, "__name__", type(function).__name__)
    return name


def _moves_pixels(op: object) -> bool:
    if isinstance(op, Transform):
        return op.moves_pixels and not hasattr(op, "branches")  # the ops within a branch speak for it
    for origin in (op, *type(op).__mro__):  # a function, or the classes of an object
        module, name = getattr(origin, "__module__", None) or "", getattr(origin, "__name__", "")
        if module.startswith(("torchvision.", "timm.")) and _MOVING_NAME.search(name):
            return True
        if module.startswith(("albumentations.", "kornia.")) and re.search(r"\.(geometr|crops)", module):
            return True
    return False


def leaves_boxes_behind(function: object) -> bool:
    """Whether a callable is one of torchvision's first generation that move pixels: these know nothing of boxes."""
    return type(function).__module__ in _FIRST_GENERATION and _moves_pixels(function)


def leaves_pixels_in_place(function: object) -> bool:
    """Whether a callable of an image alone is known to move nothing: it is made of torchvision's colour ops."""
    return all(
        type(member).__module__ in _FIRST_GENERATION and type(member).__name__ != "Lambda" and not _moves_pixels(member)
        for member in members(function)
    )


def states_every_motion(ops: Iterable[Transform]) -> bool:
    """Whether each op is sure to state its `Motion`. A callable cannot, and a user's own `apply` need not."""
    for op in ops:
        for member in members(op):
            is_ours = type(member).__module__.startswith("lightning_data.") and not isinstance(member, Foreign)
            if not is_ours and not isinstance(member, Geometric | PixelOp):
                return False
    return True
