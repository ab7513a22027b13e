"""The sizes of the images that boxes lie on. A data set's columns state them, but not always rightly."""

from contextlib import suppress
from typing import Any

import numpy as np
from tqdm import tqdm

from lightning_data.decoding.picture import FilePicture
from lightning_data.decoding.stored import Decoding
from lightning_data.errors import DataError
from lightning_data.files.trees import is_url
from lightning_data.formats.hugging_face.images import ArrowImageSource

CHECKED_SIZES = 5000
"""The stated sizes of up to this many images of a split are checked at set-up. If one is wrong, all are checked."""


def stated_sizes(source: ArrowImageSource) -> np.ndarray:
    """(N, 2) the columns ``"height"`` and ``"width"``, with zeros where they state no size."""
    sides: list[Any] = [source.checked_columns.get(side) for side in ("height", "width")]
    if not all(isinstance(side, np.ndarray) and side.dtype.kind in "iu" for side in sides):
        return np.zeros((len(source), 2), np.int64)
    sizes = np.stack(sides, 1).astype(np.int64)
    sizes[(sizes <= 0).any(1)] = 0
    return sizes


def true_sizes(source: ArrowImageSource, stated: np.ndarray, decoding: Decoding) -> np.ndarray:
    """(N, 2) the `stated` sizes, with those that are missing or wrong read from the images' headers."""
    sizes = stated.copy()

    def measure(chosen: np.ndarray) -> None:
        for row in tqdm(np.flatnonzero(chosen).tolist(), "Reading image sizes", delay=2):
            with suppress(DataError):  # the loader meets it again, and follows on_error
                sizes[row] = _size(source, row, stated[row], decoding)

    is_stated = stated.min(1) > 0
    measure(~is_stated)
    if is_stated.any() and not _is_remote(source):
        step = -(-len(source) // CHECKED_SIZES)
        sampled = np.arange(len(source)) % step == 0
        measure(is_stated & sampled)
        if (sizes != stated)[is_stated].any():
            measure(is_stated & ~sampled)
    return sizes


def _size(source: ArrowImageSource, row: int, stated: np.ndarray, decoding: Decoding) -> tuple[int, ...]:
    """The stated size if the image has it, with or without its EXIF rotation; else the image's own."""
    (content,) = source.read(np.array([row]))
    name = source.describe(row)
    if stated.all():
        with suppress(DataError):
            return FilePicture(content, name, decoding, tuple(stated.tolist())).shape[:2]
    return FilePicture(content, name, decoding).shape[:2]


def _is_remote(source: ArrowImageSource) -> bool:
    """Whether the first image is named by a URL. Checking a size would then cost a download."""
    image = source.split.data.column(source.name)[source.split.places[0]].as_py()
    if isinstance(image, dict):
        image = image.get("bytes") or image.get("path")
    return isinstance(image, str) and is_url(image)
