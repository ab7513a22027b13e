"""Checking that a mask lies on its image, also where EXIF turns the image."""

from typing import Any

import numpy as np
from PIL import Image

from lightning_data.decoding.picture import open_stored
from lightning_data.errors import DataError
from lightning_data.notices import notice
from lightning_data.sources.source import Source


def fitted(labels: np.ndarray, picture: Any, source: Source, row: int) -> np.ndarray:
    """(H, W) a row's labels on its picture, or an error that names both files.

    A mask is taken to be drawn on the picture as it is served. One that only fits the stored pixels of a photograph
    with an EXIF orientation is turned with them.
    """
    height, width = picture.shape[:2]
    if labels.shape == (height, width):
        return labels
    if labels.shape == (width, height) and (turned := _turned(labels, source, row)) is not None:
        return turned
    assert source.mask_annotations is not None
    raise DataError(
        f"{source.mask_annotations.describe(row)} is {labels.shape[1]} wide and {labels.shape[0]} high, but its image, "
        f"{source.describe(row)}, is {width} wide and {height} high. Save both at one size."
    )


def _turned(labels: np.ndarray, source: Source, row: int) -> np.ndarray | None:
    """The labels turned by a quarter, if the image's EXIF orientation explains why they lie across it."""
    (content,) = source.read(np.array([row]))  # a cached picture no longer has its header
    if not isinstance(content, bytes | Image.Image):
        return None
    stored = open_stored(content, source.describe(row))
    orientation = stored.orientation
    if not orientation.turned:
        return None
    is_on_stored = labels.shape == stored.size
    notice(
        "masks across their images",
        f"The mask of {source.describe(row)} fits it only {'without' if is_on_stored else 'with'} its EXIF "
        "orientation, and is turned to fit. Sizes cannot tell this for a square or an upside-down photograph. If all "
        f"masks were drawn like this one, pass apply_exif={not is_on_stored}.",
    )
    if is_on_stored:
        return np.ascontiguousarray(orientation.view(labels))
    unmirrored = orientation._replace(turned=False).view(labels)  # the picture is served as it is stored
    return np.ascontiguousarray(unmirrored.T)
