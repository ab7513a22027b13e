"""MixUp and CutMix. Rows 2i and 2i + 1 are mixed with each other, so a pair never needs another device's rows."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from lightning_data.sampling.keyed import Draws
from lightning_data.transforms import arguments, limits
from lightning_data.transforms.base import Transform
from lightning_data.transforms.device import floats_beside
from lightning_data.transforms.images import Images
from lightning_data.transforms.rasters import Rasters

_CACHED = 2**17  # floats: on a CPU, blending this many at a time needs no fresh memory


def in_pairs(draws: Draws) -> Draws:
    """An op's draws, before it has made any, with each odd row drawing what the row before it does."""
    return replace(draws, keys=draws.keys[np.arange(len(draws)) & ~1])


def one_hot(images: Images, num_classes: int = 0) -> Images:
    """The batch with (N, classes) float labels, for at least `num_classes` classes."""
    labels = images.labels
    if labels is None:
        return images
    if not images.num_classes:
        raise ValueError('MixUp and CutMix mix class labels, and this data has none. Leave "label" out of returns.')
    if labels.ndim == 1:
        labels = (labels[:, None] == torch.arange(images.num_classes, device=labels.device)).float()
    return images._replace(labels=torch.nn.functional.pad(labels, (0, max(0, num_classes - labels.shape[1]))))


@dataclass(frozen=True)
class Mixing(Transform, ABC):
    """Mixes the images of each pair, and their labels by the share that each image keeps."""

    alpha: float = 1.0
    num_classes: int | None = None
    label_smoothing: float = 0.0
    p: float = 1.0

    on_device = True
    mixes = True
    moves_pixels = True

    def __post_init__(self) -> None:
        arguments.numbers(self, "alpha", (1,), least=1e-6)
        arguments.probability(self, "label_smoothing")
        arguments.probability(self)
        if self.num_classes is not None:
            arguments.count(self, "num_classes", 1, limits.CLASSES)

    @abstractmethod
    def _mix(self, pixels: Tensor, shares: np.ndarray, draws: Draws) -> np.ndarray:
        """Mix in place, so that images keep about (N,) `shares` of themselves, and return the exact shares."""

    def apply(self, images: Images, draws: Draws) -> Images:
        from scipy.special import betaincinv

        pixels, labels = images.pixels, self._smoothed(images)
        assert isinstance(pixels, Tensor)
        draws = in_pairs(draws)
        mixed = draws.coin(self.p * (np.arange(len(draws)) | 1 < len(draws)))  # an odd last row has no partner
        shares = np.where(mixed, betaincinv(self.alpha, self.alpha, draws.uniform()), 1)
        if isinstance(images.overlay, Rasters):
            masks = torch.from_numpy(np.stack(images.overlay.planes))
            self._mix(masks[:, None], shares, copy(draws))  # with the numbers that the pixels will draw
            images = images._replace(overlay=replace(images.overlay, planes=list(masks.numpy())))
        shares = self._mix(pixels, shares, draws)
        if labels is not None:
            labels = _blended(labels, floats_beside(shares, labels)[:, None])
        return images._replace(labels=labels)

    def _smoothed(self, images: Images) -> Tensor | None:
        labels = one_hot(images, self.num_classes or 0).labels
        if labels is None:
            return None
        if self.num_classes not in (None, labels.shape[1]):
            raise ValueError(
                f"{type(self).__name__}: num_classes={self.num_classes}, but there are {labels.shape[1]}. Leave it out."
            )
        return labels * (1 - self.label_smoothing) + self.label_smoothing / labels.shape[1]


def _blended(values: Tensor, weights: Tensor) -> Tensor:
    """Blend each row of `values` with its partner, in place. A fused multiply-add would round by device."""
    partners = (torch.arange(len(values), device=values.device) ^ 1).clamp_(max=len(values) - 1)
    theirs = values.index_select(0, partners).mul_(1 - weights)
    return values.mul_(weights).add_(theirs)


@dataclass(frozen=True)
class MixUp(Mixing):
    """Blend each pair of images, and their labels, which become N x classes floats.

    With boxes, each image is blended with another row of the training split, which goes through the ops before this
    one too, and the objects of both are kept.

    Args:
        alpha: The share that the images of a pair keep is drawn from Beta(`alpha`, `alpha`).
        num_classes: The width of the labels. By default the data's number of classes.
        label_smoothing: The share of every label, mixed or not, that is spread over all classes.
        p: The share of pairs that are mixed.
    """

    def _mix(self, pixels: Tensor, shares: np.ndarray, draws: Draws) -> np.ndarray:
        weights = floats_beside(shares, pixels)[:, None, None, None]
        rows = 2 * (1 + _CACHED // (2 * pixels[0].numel())) if pixels.is_cpu else len(pixels)
        for some, own in zip(pixels.split(rows), weights.split(rows), strict=True):
            blend = _blended(some.float(), own)
            some.copy_(blend.round_() if some.dtype == torch.uint8 else blend)
        return shares


@dataclass(frozen=True)
class CutMix(Mixing):
    """Swap a rectangle between each pair of images, and mix their labels by its area into N x classes floats.

    With masks, the same rectangle is swapped between them.

    Args:
        alpha: The rectangle's share of the area, before the edges clip it, is drawn from Beta(`alpha`, `alpha`).
        num_classes: The width of the labels. By default the data's number of classes.
        label_smoothing: The share of every label, mixed or not, that is spread over all classes.
        p: The share of pairs that are mixed.
    """

    def _mix(self, pixels: Tensor, shares: np.ndarray, draws: Draws) -> np.ndarray:
        spans, swapped = [], np.ones(len(shares))
        for side in pixels.shape[2:]:
            length = (side * np.sqrt(1 - shares)).astype(int)
            start = draws.integers(side) - length // 2
            start, stop = np.clip([start, start + length], 0, side).astype(int)
            spans.append(list(map(slice, start.tolist(), stop.tolist())))
            swapped *= (stop - start) / side
        for row in (2 * np.flatnonzero(swapped[::2])).tolist():
            pair = pixels[row : row + 2, :, spans[0][row], spans[1][row]]
            pair.copy_(pair.flip(0))
        return 1 - swapped
