"""The small picture that stands for an image in the search."""

import numpy as np
from PIL import Image

from lightning_data.explore.tiles import viewable

SIDE = 32

_BORDER_RANGE = 2  # grey levels
_LEAST_KEPT = 0.4  # of a side. What a wider border surrounds is an object on a plain background


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """(3, SIDE, SIDE) uint8 from (H, W, C) pixels: without a plain border, and stretched to a square."""
    image = viewable(pixels)
    grey = np.asarray(image.convert("L"))
    (top, bottom), (left, right) = _inside_border(grey), _inside_border(grey.T)
    square = image.crop((left, top, right, bottom)).resize((SIDE, SIDE), Image.Resampling.BICUBIC)
    return np.asarray(square.convert("RGB")).transpose(2, 0, 1)


def _inside_border(grey: np.ndarray) -> tuple[int, int]:
    """The start and stop of the lines that are left when plain lines are cut from both ends."""
    varied = np.flatnonzero(np.ptp(grey, axis=1) > _BORDER_RANGE)
    if not len(varied) or varied[-1] - varied[0] < _LEAST_KEPT * len(grey):
        return 0, len(grey)
    return int(varied[0]), int(varied[-1]) + 1
