"""What to write in place of the names and transforms that torchvision has and we lack."""

from collections.abc import Iterable

from lightning_data.errors import did_you_mean, warn

_TO_FLOATS = "Write ToRange(0, 1) for floats in 0..1; before lightning_data's Normalize, nothing is needed."
_NOT_NEEDED = "Leave it out: the ops in a list get C x H x W tensors already."
_INSTEAD = {
    "Compose": "Write the ops in a plain list, as in train_transforms=[RandomCrop(32), ToRange(0, 1)].",
    "ToTensor": _TO_FLOATS,
    "ToDtype": _TO_FLOATS,
    "ConvertImageDtype": _TO_FLOATS,
    "PILToTensor": _NOT_NEEDED,
    "ToImage": _NOT_NEEDED,
    "ToPureTensor": _NOT_NEEDED,
    "ToPILImage": "A callable gets a PIL image if it is passed alone, in place of the list.",
    "Lambda": "Put the function itself in the list.",
    "InterpolationMode": 'Write interpolation="bilinear", "bicubic" or "nearest".',
    "AutoAugmentPolicy": 'Write policy="imagenet", "cifar10" or "svhn".',
    "ScaleJitter": "LargeScaleJitter does the same, and then crops or pads to one size.",
    "SanitizeBoundingBoxes": "Leave it out: every op drops the boxes that have left the image.",
    "ClampBoundingBoxes": "Leave it out: every op clips boxes to the image.",
}


def advice(name: str, ours: Iterable[str]) -> str:
    """A sentence, with a space before it, on what to write for `name`, which is not among `ours`; or nothing."""
    if name in _INSTEAD:
        return f" {_INSTEAD[name]}"
    if not name[:1].isupper():  # Python asks for submodules and special names this way too
        return ""
    from torchvision.transforms import v2

    if hasattr(v2, name):
        return f" Put torchvision.transforms.v2.{name}(...) itself in the list: any callable may stand there."
    return did_you_mean(name, ours)


def check_takes_tensors(function: object) -> None:
    """Object to torchvision's conversions from PIL images, which have none to convert in a list of ops."""
    kind = type(function)
    if not kind.__module__.startswith("torchvision.") or kind.__name__ not in ("ToTensor", "PILToTensor"):
        return
    message = f"torchvision's {kind.__name__}() converts PIL images, and a list of ops has none."
    if ".v2." not in kind.__module__:
        raise ValueError(f"{message} {_INSTEAD[kind.__name__]}")
    if kind.__name__ == "ToTensor":  # this one lets tensors pass
        warn(f"{message} Bytes stay bytes. {_TO_FLOATS}")
