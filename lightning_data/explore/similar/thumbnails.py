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
    rows, columns = _own_lines(grey), _own_lines(grey.T)
    inside = Image.fromarray(np.asarray(image).take(rows, 0).take(columns, 1))
    return np.asarray(inside.resize((SIDE, SIDE), Image.Resampling.BICUBIC).convert("RGB")).transpose(2, 0, 1)


def _own_lines(grey: np.ndarray) -> np.ndarray:
    """The numbers of a picture's lines, without a plain border and without those that resizing has doubled.

    Enlarging by the nearest neighbour doubles some lines, which would put all others up to half a pixel out of place.
    """
    lines = np.arange(len(grey))
    varied = np.flatnonzero(np.ptp(grey, axis=1) > _BORDER_RANGE)
    if not len(varied) or varied[-1] - varied[0] < _LEAST_KEPT * len(grey):
        return lines
    repeats = np.pad((grey[1:] == grey[:-1]).all(1), (2, 1))
    doubled = repeats[1:-1] & ~repeats[:-2] & ~repeats[2:]  # a longer run belongs to the picture
    return lines[(lines >= varied[0]) & (lines <= varied[-1]) & ~doubled]
