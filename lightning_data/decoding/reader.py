"""From whatever a source's rows hold to pictures."""

from typing import Any

import numpy as np
from PIL import Image

from lightning_data.decoding.picture import FilePicture
from lightning_data.decoding.stored import Decoding
from lightning_data.errors import DataError
from lightning_data.kernels.picked import Picked
from lightning_data.notices import notice
from lightning_data.sources.arrays import ArraySource
from lightning_data.sources.items import ItemSource
from lightning_data.sources.source import Source

_BYTES = np.dtype(np.uint8)
_BEYOND_ANY_SCALING = 16  # floats that a data set has normalised by itself stay below this


class PictureReader:
    """Reads rows as contiguous H x W x C arrays of uint8 or float32, or as pictures that are decoded on demand."""

    def __init__(self, source: Source, decoding: Decoding) -> None:
        self.source = source
        self.decoding = decoding

    def read(self, rows: np.ndarray) -> np.ndarray | Picked | list[Any]:
        """One (N, H, W, C) array, or rows of one, if the source gives that; else a list."""
        items = self.source.read(rows)
        if isinstance(items, Picked):
            return items
        if len(items) != len(rows):
            raise ValueError(f"{type(self.source).__name__}.read gave {len(items)} images for {len(rows)} rows.")
        if isinstance(items, np.ndarray) and items.dtype != object:
            return self._pixels(items, rows[0], leading=1)
        pictures = [self._picture(item, row) for item, row in zip(items, rows.tolist(), strict=True)]
        self._check_alike(pictures, rows)
        return pictures

    def read_item(self, row: int) -> tuple[Any, Any]:
        """The picture of a row of an `ItemSource`, and the label that came with it."""
        assert isinstance(self.source, ItemSource)
        image, label = self.source.read_item(row)
        return self._picture(image, row), label

    def prefetch(self, rows: np.ndarray) -> None:
        """As `Source.prefetch`."""
        self.source.prefetch(rows)

    def _check_alike(self, pictures: list[Any], rows: np.ndarray) -> None:
        """Refuse pictures that cannot share a batch. Unlike files, arrays are not converted to `Decoding.channels`."""
        kinds = [(picture.shape[2], getattr(picture, "dtype", _BYTES)) for picture in pictures]
        if len(set(kinds)) <= 1:
            return
        other = next(place for place, kind in enumerate(kinds) if kind != kinds[0])
        first, second = (
            f"{self.source.describe(rows[place])} has {kinds[place][0]} channel(s) of {kinds[place][1]}"
            for place in (0, other)
        )
        raise DataError(
            f"{first}, but {second}, so they cannot share a batch. Give all arrays the same channels and type "
            "(np.dstack([grey] * 3) makes RGB), or return PIL images or the bytes of files, which are converted."
        )

    def _picture(self, item: Any, row: int) -> Any:
        if isinstance(item, bytes | Image.Image):
            return FilePicture(item, self.source.describe(row), self.decoding, self._stated_size(row))
        if isinstance(item, bytearray | memoryview):
            return self._picture(bytes(item), row)
        return self._pixels(np.asarray(item), row, leading=0)

    def _stated_size(self, row: int) -> tuple[int, int] | None:
        sizes = self.source.row_targets.sizes()
        return None if sizes is None else (int(sizes[row, 0]), int(sizes[row, 1]))

    def _pixels(self, array: np.ndarray, row: int, leading: int) -> np.ndarray:
        shape = array.shape[leading:]
        if len(shape) not in (2, 3) or 0 in shape or not (array.dtype == np.uint8 or array.dtype.kind == "f"):
            raise DataError(
                f"{self.source.describe(row)} is {array.dtype} of shape {shape}, which is not an image. An image is "
                "a file's bytes, a PIL image, or an H x W (x C) array of uint8 or of floats in 0..1."
            )
        if len(shape) == 3 and shape[0] in (1, 3) and min(shape[1:]) > 4 and not isinstance(self.source, ArraySource):
            raise DataError(f"{self.source.describe(row)} of shape {shape} looks like C x H x W. Give H x W x C.")
        if array.dtype != np.uint8 and (greatest := array[(0,) * leading].max()) > _BEYOND_ANY_SCALING:
            notice(
                f"{self.decoding.topic} floats",
                f"{self.source.describe(row)} holds floats up to {greatest:g}, but 1 is taken for white. "
                "Divide by 255, or give uint8.",
            )
        pixels = np.ascontiguousarray(array, np.uint8 if array.dtype == np.uint8 else np.float32)
        return pixels if len(shape) == 3 else pixels[..., None]
