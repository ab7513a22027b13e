"""The networks that `Segmenter` trains: a small U-Net, torchvision's, and those of transformers."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from lightning_data.errors import check_choice

UNET = "unet"
_LEVELS = 4


class UNet(nn.Module):
    """A U-Net for images of any size. Each level has half the resolution and twice the channels of the one above."""

    def __init__(self, channels: int, num_classes: int, width: int) -> None:
        super().__init__()
        widths = [width * 2**level for level in range(_LEVELS)]
        self.stem = _block(channels, width)
        self.down = nn.ModuleList(_block(narrow, wide) for narrow, wide in pairwise(widths))
        self.up = nn.ModuleList(_block(wide + narrow, narrow) for wide, narrow in pairwise(reversed(widths)))
        self.head = nn.Conv2d(width, num_classes, 1)

    def forward(self, images: Tensor) -> Tensor:
        """(N, classes, H, W) logits for (N, C, H, W) images."""
        maps, skipped = self.stem(images), []
        for block in self.down:
            skipped.append(maps)
            maps = block(functional.max_pool2d(maps, 2, ceil_mode=True))
        for block, finer in zip(self.up, reversed(skipped), strict=True):
            enlarged = functional.interpolate(maps, finer.shape[2:], mode="nearest-exact")
            maps = block(torch.cat([enlarged, finer], 1))
        return self.head(maps)


def _block(inputs: int, outputs: int) -> nn.Module:
    layers: list[nn.Module] = []
    for channels in inputs, outputs:
        layers += [nn.Conv2d(channels, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers)


def published_network(architecture: str, pretrained: bool, channels: int, num_classes: int) -> nn.Module:
    """A network of torchvision by its name, or one of transformers by ``"owner/name"`` or the path of its folder."""
    if "/" in architecture:
        return _transformers_network(architecture, pretrained, channels, num_classes)
    from torchvision import models

    check_choice("architecture", architecture, [UNET, *models.list_models(models.segmentation)])
    _check_channels(architecture, 3, channels)
    return models.get_model(architecture, weights_backbone="DEFAULT" if pretrained else None, num_classes=num_classes)


def _transformers_network(name: str, pretrained: bool, channels: int, num_classes: int) -> nn.Module:
    try:
        from transformers import AutoConfig, AutoModelForSemanticSegmentation
    except ImportError:
        raise ValueError(f'architecture={name!r} needs transformers: pip install ".[transformers]".') from None
    try:
        config = AutoConfig.from_pretrained(name, num_labels=num_classes)
    except OSError as error:
        raise ValueError(f"architecture={name!r} cannot be fetched from the Hugging Face hub: {error}") from error
    _check_channels(name, getattr(config, "num_channels", 3), channels)
    if not pretrained:
        return AutoModelForSemanticSegmentation.from_config(config)
    return AutoModelForSemanticSegmentation.from_pretrained(name, config=config, ignore_mismatched_sizes=True).train()


def _check_channels(architecture: str, taken: int, served: int) -> None:
    if served != taken:
        raise ValueError(
            f"architecture={architecture!r} takes images of {taken} channels, not of {served}. Give the data "
            f'channels={taken}, or use architecture="{UNET}".'
        )
