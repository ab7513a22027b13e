"""Operations on batches of thumbnails, which are float tensors whose last two axes are SIDE x SIDE."""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, normalize

from lightning_data.explore.similar.thumbnails import SIDE

_FAINT = 1.0  # levels of contrast below which detail is not amplified further
_RIM = 3  # pixels over which weights fade


def grey(pictures: Tensor) -> Tensor:
    """(N, SIDE, SIDE) the luma of (N, 3, SIDE, SIDE) RGB pictures."""
    red, green, blue = pictures.float().unbind(1)
    return 0.299 * red + 0.587 * green + 0.114 * blue


def pixel_centres(like: Tensor) -> Tensor:
    """(SIDE,) where the pixels lie along a side that spans -1..1, with the type and device of another tensor."""
    return (torch.arange(SIDE, dtype=like.dtype, device=like.device) + 0.5) * 2 / SIDE - 1


def blurred(pictures: Tensor, deviation: float) -> Tensor:
    """A Gaussian blur, whose deviation is in pixels."""
    pixels = pixel_centres(pictures) * SIDE / 2
    distances = (pixels[:, None] - pixels) / deviation
    weights = normalize(torch.exp(-(distances**2) / 2) * (distances.abs() < 4), p=1)
    return weights @ (pictures @ weights.T)


def detail(pictures: Tensor, blur: float) -> Tensor:
    """How each pixel, blurred by `blur`, differs from those around it."""
    return blurred(pictures, blur) - blurred(pictures, 2 * blur)


def gain(energy: Tensor, reach: float = 2.0) -> Tensor:
    """The factor for each pixel that makes the contrast even, from the square of the detail.

    With it a faint texture counts as much as a bold outline. Photographs of like things share outlines, and only copies
    share texture.
    """
    return (blurred(energy, reach) + _FAINT**2).rsqrt()


def view(pictures: Tensor, windows: Tensor) -> tuple[Tensor, Tensor]:
    """What windows show of pictures, and (N, SIDE, SIDE) weights that fade to 0 at the rim of either.

    Args:
        pictures: (N, C, SIDE, SIDE).
        windows: (N, 2, 2) the scale in x and y, then the centre, where a picture spans -1..1.
    """
    own = pixel_centres(pictures)
    scale, centre = windows[..., None].unbind(1)
    places = scale * own + centre
    grid = torch.stack(torch.broadcast_tensors(places[:, 0, None, :], places[:, 1, :, None]), 3)
    seen = grid_sample(pictures, grid, padding_mode="border", align_corners=False)
    inside = ((1 - torch.maximum(places.abs(), own.abs())) * SIDE / 2 / _RIM).clamp(0, 1)
    return seen, inside[:, 0, None, :] * inside[:, 1, :, None]
