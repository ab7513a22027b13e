"""Look up how pretrained weights expect their images, in timm or in torchvision."""

import math
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from lightning_data.errors import did_you_mean


class Preprocessing(NamedTuple):
    """Resize, crop the middle, and normalise.

    Attributes:
        resize: The length of the short side, or (height, width).
        crop: The side of the crop, or its (height, width).
        interpolation: Of the resize.
        mean: Of each channel, on a scale of 0..1.
        std: Likewise.
    """

    resize: Sequence[int]
    crop: Sequence[int]
    interpolation: str
    mean: Sequence[float]
    std: Sequence[float]


def preprocessing(name: str | Enum) -> Preprocessing:
    """That of the weights with this name or enum. Only a name that starts with ``hf-hub:`` needs the network."""
    if isinstance(name, Enum) or (isinstance(name, str) and "_Weights" in name):
        return _of_torchvision(name)
    if not isinstance(name, str):
        raise ValueError(
            f"pretrained needs the name of some weights, or an enum such as ResNet50_Weights.DEFAULT, not {name!r:.80}."
        )
    return _of_timm(name.removeprefix("timm/"))


def _of_torchvision(name: str | Enum) -> Preprocessing:
    from torchvision.models import get_weight

    try:
        preset = (get_weight(name) if isinstance(name, str) else name.value).transforms()
    except (KeyError, ValueError):
        raise ValueError(
            f'torchvision has no weights "{name}". Its names are like "ResNet50_Weights.DEFAULT".'
        ) from None
    if type(preset).__name__ != "ImageClassification":
        raise ValueError(f"{name} are not weights for image classification. Choose a recipe for their task.")
    return Preprocessing(preset.resize_size, preset.crop_size, preset.interpolation.value, preset.mean, preset.std)


def _of_timm(name: str) -> Preprocessing:
    try:
        from timm import data, models
    except ModuleNotFoundError as error:
        raise ValueError(f"Looking up \"{name}\" needs timm: pip install 'lightning-data[timm]'.") from error

    if name.startswith(("hf-hub:", "hf_hub:")):
        stored = models.load_model_config_from_hf(name.partition(":")[2])[0]
    else:
        try:
            stored = models.get_pretrained_cfg(name, allow_unregistered=False).to_dict()
        except RuntimeError:
            hint = did_you_mean(name, models.list_pretrained())
            raise ValueError(
                f'timm has no weights "{name}".{hint} For others on the hub, write "hf-hub:owner/name".'
            ) from None
    config = data.resolve_data_config(pretrained_cfg=stored)
    crop = config["input_size"][1:]
    resize = [math.floor(side / config["crop_pct"]) for side in crop]
    if config["crop_mode"] == "center" and crop[0] == crop[1]:
        resize = resize[:1]
    elif config["crop_mode"] != "squash":
        raise ValueError(
            f'"{name}" is evaluated with crop_mode="{config["crop_mode"]}" at {crop[0]} x {crop[1]}, which no op does. '
            "Pass timm's own transforms as train_transforms and eval_transforms."
        )
    return Preprocessing(resize, crop, config["interpolation"], config["mean"], config["std"])
