"""Lay one thumbnail over another."""

import torch
from torch import Tensor

from lightning_data.explore.similar.filters import detail, gain, pixel_centres, view
from lightning_data.explore.similar.thumbnails import SIDE

_STAGES = (1.5, 3), (0.7, 3)  # a blur in pixels, and the steps that are taken at it. A wide blur reaches further
_SCALES = 0.5, 1.4  # the least and the most that a window's side may be of the picture's


def aligned(wholes: Tensor, parts: Tensor, windows: Tensor) -> Tensor:
    """Move and stretch each window until it shows what the part shows, by the method of Lucas and Kanade.

    Args:
        wholes: (P, SIDE, SIDE) float grey levels.
        parts: The same, of the pictures that may be crops of those.
        windows: (P, 2, 2) a first guess, as `view` takes it.
    """
    for blur, steps in _STAGES:
        wanted = _even_detail(parts, blur)
        slopes = _slopes(wanted)
        for _ in range(steps):
            seen, overlap = view(wholes[:, None], windows)
            stretch, shift = _step(slopes, wanted - _even_detail(seen[:, 0], blur), overlap).unbind(1)
            scale, centre = windows.unbind(1)
            windows = torch.stack([(scale * (1 + stretch)).clamp(*_SCALES), centre + scale * shift], 1)
    return windows


def _even_detail(pictures: Tensor, blur: float) -> Tensor:
    details = detail(pictures, blur)
    return details * gain(details**2, 2 * max(1, blur))


def _slopes(pictures: Tensor) -> Tensor:
    """(P, 4, pixels) how each pixel changes with a stretch in x and y, and with a shift in x and y."""
    down, right = torch.gradient(pictures, spacing=2 / SIDE, dim=(1, 2))
    own = pixel_centres(pictures)
    return torch.stack([right * own, down * own[:, None], right, down], 1).flatten(2)


def _step(slopes: Tensor, errors: Tensor, weights: Tensor) -> Tensor:
    """(P, 2, 2) the stretch and the shift that remove most of the errors, by damped least squares."""
    weighted = slopes * weights.flatten(1)[:, None]
    curvature = weighted @ slopes.mT + SIDE * torch.eye(4, dtype=slopes.dtype, device=slopes.device)
    return torch.linalg.solve(curvature, weighted @ errors.flatten(1)[..., None]).view(-1, 2, 2)
