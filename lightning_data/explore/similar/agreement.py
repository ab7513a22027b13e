"""Score how well two aligned thumbnails agree, whatever was done to their colours."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lightning_data.explore.similar.filters import blurred, detail, gain, grey, view

_BLUR = 0.45  # pixels
_COUNTED = 0.7  # of the detail. The rest may be padding, a caption or a burnt-out highlight
_DAMPING = 0.003  # of a mix of channels, which are nearly equal in most pictures


def agreement(wholes: Tensor, parts: Tensor, windows: Tensor) -> Tensor:
    """(P,) the correlation of the fine detail of each part and of its window. Equal pictures score 1.

    Args:
        wholes: (P, 3, SIDE, SIDE) float levels.
        parts: The same.
        windows: (P, 2, 2) where each part lies in its whole.
    """
    seen, overlap = view(wholes, windows)
    seen, parts = detail(seen, _BLUR), detail(parts, _BLUR)
    one = _closest_mix(seen, grey(parts), overlap)
    other = _closest_mix(parts, one, overlap)
    one, other = one * gain(one**2), other * gain(other**2)
    weights = overlap * _best_fitting(one, other, overlap)
    return (normalize((one * weights).flatten(1)) * normalize((other * weights).flatten(1))).sum(1)


def _closest_mix(channels: Tensor, wanted: Tensor, overlap: Tensor) -> Tensor:
    """(P, SIDE, SIDE) the weighted sum of (P, 3, SIDE, SIDE) channels that is closest to a wanted picture."""
    weights = overlap * gain((channels**2).mean(1))
    inputs = (channels * weights[:, None]).flatten(2)
    damping = _DAMPING * (inputs**2).sum((1, 2), keepdim=True) + 1e-3
    products = inputs @ inputs.mT + damping * torch.eye(3, dtype=inputs.dtype, device=inputs.device)
    mix = torch.linalg.solve(products, inputs @ (wanted * weights).flatten(1)[..., None])
    return (channels * mix[..., None]).sum(1)


def _best_fitting(one: Tensor, other: Tensor, overlap: Tensor) -> Tensor:
    """(P, SIDE, SIDE) true where two pictures differ least. These pixels hold `_COUNTED` of their detail."""
    order = blurred((one - other) ** 2, 1.5).flatten(1).argsort(1)
    energy = ((one**2 + other**2) * overlap**2).flatten(1).gather(1, order).cumsum(1)
    counted = energy <= _COUNTED * energy[:, -1:]
    return counted.scatter(1, order, counted).view_as(one)
