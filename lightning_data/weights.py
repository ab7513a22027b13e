"""Look up how pretrained weights expect their images, in timm, torchvision or transformers."""

import json
import math
import re
from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lightning_data.errors import did_you_mean

_HUB = ("hf-hub:", "hf_hub:")
_PILLOW_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic"}
# The image processors of transformers that do no more than resize, crop the middle and normalise.
_PLAIN_PROCESSORS = ("Beit", "Bit", "CLIP", "ConvNext", "DeiT", "MobileNetV1", "MobileNetV2", "Siglip", "ViT")


class Preprocessing(NamedTuple):
    """Resize, crop the middle, and normalise.

    Attributes:
        resize: The length of the short side, or (height, width).
        crop: The side of the crop, or its (height, width).
        interpolation: Of the resize.
        mean: Of each channel, on a scale of 0..1.
        std: Likewise.
        round_down: As for `CenterCrop`.
    """

    resize: Sequence[int]
    crop: Sequence[int]
    interpolation: str
    mean: Sequence[float]
    std: Sequence[float]
    round_down: bool = False


def preprocessing(name: str | Enum) -> Preprocessing:
    """How the weights with this name or enum expect their images. Only names on the hub need the network."""
    if isinstance(name, Enum) or (isinstance(name, str) and "_Weights" in name and not name.startswith(_HUB)):
        return _of_torchvision(name)
    if not isinstance(name, str):
        raise ValueError(
            f"pretrained needs the name of some weights, or an enum such as ResNet50_Weights.DEFAULT, not {name!r:.80}."
        )
    if "/" in name and not name.startswith(("timm/", *_HUB)):  # as transformers names its models
        name = f"hf-hub:{name}"
    if name.startswith(_HUB):
        repository, _, revision = name.partition(":")[2].partition("@")
        if not is_timm_model(repository, revision or None):
            return _of_transformers(repository, revision or None)
    return _of_timm(name.removeprefix("timm/"))


def is_timm_model(repository: str, revision: str | None) -> bool:
    """Whether the ``config.json`` of a model on the hub is timm's."""
    try:
        from huggingface_hub import hf_hub_download
    except ModuleNotFoundError as error:
        raise ValueError(f'Looking up "{repository}" needs the hub: pip install ".[timm,transformers]".') from error

    config = json.loads(Path(hf_hub_download(repository, "config.json", revision=revision)).read_bytes())
    return "architecture" in config or "pretrained_cfg" in config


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
        raise ValueError(f'Looking up "{name}" needs timm: pip install ".[timm]".') from error

    if "/" in name and not name.startswith(("timm/", *_HUB)):  # as transformers names its models
        name = f"hf-hub:{name}"
    if name.startswith(_HUB):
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


def _of_transformers(repository: str, revision: str | None) -> Preprocessing:
    try:
        from transformers import AutoImageProcessor
    except ModuleNotFoundError as error:
        raise ValueError(f'Looking up "{repository}" needs transformers: pip install ".[transformers]".') from error

    return of_processor(AutoImageProcessor.from_pretrained(repository, revision=revision, trust_remote_code=False))


def of_processor(processor: Any) -> Preprocessing:
    """What an image processor of transformers does, unless that is more than our ops can follow."""
    family = re.sub("ImageProcessor.*", "", type(processor).__name__)
    settings = processor.to_dict()
    sizes = _resize_and_crop(family, settings) if family in _PLAIN_PROCESSORS else None
    if sizes is None or settings["resample"] not in _PILLOW_FILTERS:
        raise ValueError(
            f"This {type(processor).__name__} does something other than resize, crop the middle and normalise as our "
            "ops do. Choose a recipe for the model's task, or call the processor in a function, and pass that as "
            "train_transforms and eval_transforms."
        )
    white = 255 * settings["rescale_factor"] if settings["do_rescale"] else 255
    mean, std = (settings["image_mean"], settings["image_std"]) if settings["do_normalize"] else (0, 1)
    mean, std = ((np.ravel(values) / white).tolist() for values in (mean, std))
    return Preprocessing(*sizes, _PILLOW_FILTERS[settings["resample"]], mean, std, round_down=True)


def _resize_and_crop(family: str, settings: dict[str, Any]) -> tuple[list[int], list[int]] | None:
    """The sizes of a processor's resize and crop, or `None` if it does not give all images one size in that way."""
    if not settings["do_resize"]:
        return None
    size = {name: side for name, side in settings["size"].items() if side is not None}
    if size.keys() == {"height", "width"}:
        resize = [size["height"], size["width"]]
    elif size.keys() == {"shortest_edge"}:
        resize = [size["shortest_edge"]]
    else:
        return None
    if family == "ConvNext":  # its size is the crop's, and from 384 on it squashes the whole image
        side = resize[0]
        resize = [int(side / settings["crop_pct"])] if side < 384 else [side, side]
        return resize, [side, side]
    if settings.get("do_center_crop"):
        return resize, [settings["crop_size"]["height"], settings["crop_size"]["width"]]
    return (resize, resize) if len(resize) == 2 else None
