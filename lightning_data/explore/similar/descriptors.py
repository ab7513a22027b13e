"""Describe windows of a thumbnail by the directions of their edges, which a change of colour hardly moves."""

import math
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lightning_data.explore.similar.filters import grey, pixel_centres
from lightning_data.explore.similar.thumbnails import SIDE

CROPS = (
    (1.0, 0.0, 0.0),
    *((1.0, x, y) for x, y in product((-0.12, 0.12), repeat=2)),
    *((0.85, x, y) for x, y in product((-0.15, 0.0, 0.15), repeat=2)),
    *((0.7, x, y) for x, y in product((-0.22, 0.0, 0.22), repeat=2)),
)
"""The crops that are described, as (scale, x, y) of a picture that spans -1..1. The first is the whole picture."""

LENGTH = 64
"""The numbers in a descriptor."""

_MIDDLE = 0.8  # of a crop's side is described, so that a shift or padding at its rim does not count
_CELLS = 4  # on each side of a window
_DIRECTIONS = 8
_NOISE = 2.0  # grey levels for each pixel


@dataclass(frozen=True)
class Describer:
    """Makes unit vectors whose dot product is high for crops that show the same thing.

    A mirror keeps the first half of a descriptor and negates the second, so mirrored pictures need none of their own.

    Attributes:
        mean: (bins,) of the histograms of the data and its mirror images.
        whitening: (bins, LENGTH) plays down what most of its images have in common.
    """

    mean: Tensor
    whitening: Tensor

    @classmethod
    def fitted(cls, thumbnails: Tensor) -> "Describer":
        """A describer for data of which (N, 3, SIDE, SIDE) thumbnails are a sample."""
        upright = torch.cat([_histograms(block) for block in thumbnails.split(128)]).flatten(0, 1)
        mirrored = _mirrored(upright)
        kept, negated = (upright + mirrored) / 2, (upright - mirrored) / 2
        return cls(kept.mean(0), torch.cat([_whitening(kept - kept.mean(0)), _whitening(negated)], 1))

    def __call__(self, thumbnails: Tensor) -> Tensor:
        """(N, crops, LENGTH) from (N, 3, SIDE, SIDE), for each of `CROPS`."""
        return normalize((_histograms(thumbnails) - self.mean) @ self.whitening, dim=2)


def _whitening(samples: Tensor) -> Tensor:
    """(bins, LENGTH / 2) the main axes of some centred samples, each divided by the deviation along it."""
    variances, axes = torch.linalg.eigh(samples.T @ samples / len(samples))
    deviations = (variances[-LENGTH // 2 :] + 1e-4).sqrt()  # a few images vary along few axes
    return axes[:, -LENGTH // 2 :] / deviations


def _mirrored(histograms: Tensor) -> Tensor:
    """(N, bins) the histograms of the mirror images: columns are reversed, and an angle a becomes 180° - a."""
    bins = histograms.view(-1, _DIRECTIONS, _CELLS, _CELLS)
    return bins.flip(1, 3).roll(_DIRECTIONS // 2 + 1, 1).flatten(1)


def _histograms(thumbnails: Tensor) -> Tensor:
    """(N, crops, bins) how much edge of each direction lies in each cell of each crop."""
    pictures = grey(thumbnails)
    scale, x, y = pictures.new_tensor(CROPS).T
    pooling = torch.einsum("cih,cjw->hwcij", _cell_weights(scale, y), _cell_weights(scale, x))
    pooled = _edges(pictures).flatten(2) @ pooling.reshape(SIDE**2, -1)
    by_crop = pooled.unflatten(2, (len(CROPS), -1)).transpose(1, 2).flatten(2)
    return normalize(by_crop.sqrt(), dim=2)


def _edges(pictures: Tensor) -> Tensor:
    """(N, directions, SIDE, SIDE) how steeply each pixel brightens in each direction. Strong edges are damped."""
    down, right = torch.gradient(pictures[:, None], dim=(2, 3))
    steepness = (down**2 + right**2 + _NOISE**2).sqrt()
    angles = pictures.new_tensor(range(_DIRECTIONS)).view(-1, 1, 1) * (2 * math.pi / _DIRECTIONS)
    agreement = (right / steepness * angles.cos() + down / steepness * angles.sin()).relu()
    return agreement**3 * steepness.sqrt()


def _cell_weights(scale: Tensor, centre: Tensor) -> Tensor:
    """(crops, cells, SIDE) along one axis, each pixel's share in each cell. Neighbouring cells overlap by half."""
    width = (2 * _MIDDLE / _CELLS * scale).view(-1, 1, 1)
    steps = scale.new_tensor(range(_CELLS)).view(-1, 1) - (_CELLS - 1) / 2
    distances = (pixel_centres(scale) - (centre.view(-1, 1, 1) + steps * width)).abs()
    return normalize((1 - distances / width).relu(), p=1, dim=2)
