"""The content of an image file, as the picture that a viewer shows."""

import math
from contextlib import suppress

import numpy as np
from PIL import Image

from lightning_data.decoding.jpeg import BaselineJpeg
from lightning_data.decoding.orientation import UPRIGHT
from lightning_data.decoding.pillow import PillowImage
from lightning_data.decoding.stored import Decoding, JpegDecoder, StoredImage
from lightning_data.errors import DataError

MAX_PIXELS = 178_956_970
"""Larger images are refused before they are decoded. Pillow draws its line at the same number."""

_FACTORS = (8, 4, 2)
_SHRINK_LEFT = 2.5  # for the resampling after a reduced decode, whose filter then hides the cruder one of JPEG


def open_stored(content: bytes | Image.Image, name: str, jpeg_decoder: JpegDecoder = "builtin") -> StoredImage:
    """Read a header; the format comes from the content. `name` is what errors call the file."""
    stored: StoredImage | None = None
    if isinstance(content, bytes) and jpeg_decoder == "builtin":
        with suppress(LookupError):
            stored = BaselineJpeg(content, name)
    if stored is None:
        stored = PillowImage(content, name)
    height, width = stored.size
    if not 0 < width * height <= MAX_PIXELS:
        raise DataError(f"{name} has {width:,} x {height:,} pixels. An image may have from 1 to {MAX_PIXELS:,} in all.")
    return stored


class FilePicture:
    """A picture whose size is known and whose pixels are not yet decoded.

    Args:
        content: The bytes of a file, or an image that Pillow has opened.
        name: What errors call it.
        decoding: The options.
        size: The height and width that its annotations state. If they fit only with the EXIF orientation, or only
            without, that decides in place of ``apply_exif``.
    """

    def __init__(
        self, content: bytes | Image.Image, name: str, decoding: Decoding, size: tuple[int, int] | None = None
    ) -> None:
        self._stored = stored = open_stored(content, name, decoding.jpeg_decoder)
        self.content, self._decoding = content, decoding
        choices = (stored.orientation, UPRIGHT) if decoding.apply_exif else (UPRIGHT, stored.orientation)
        fitting = [choice for choice in choices if size in (None, choice.size(stored.size))]
        if size is not None and not fitting:
            height, width = choices[0].size(stored.size)
            raise DataError(
                f"{name} is {width} wide and {height} high, but its annotations say {size[1]} and {size[0]}, so its "
                "boxes would be misplaced. Correct the annotations, or restore the image that they were made for."
            )
        self._orientation = fitting[0]
        self.shape = (*self._orientation.size(stored.size), decoding.channels)

    def decode(self, window: tuple[slice, slice], shrink: float) -> tuple[np.ndarray, np.ndarray | None]:
        """As `lightning_data.transforms.rendering.Picture` says."""
        orientation, (height, width, channels), factor = self._orientation, self.shape, self._factor(shrink)
        size, grid = (-(-height // factor), -(-width // factor)), None
        if factor > 1:
            # The last stored row and column are only partly covered, and a reversed axis begins with them.
            offsets = (size[0] - height / factor) * orientation[1], (size[1] - width / factor) * orientation[2]
            grid = np.array([(1 / factor, offset) for offset in offsets])
            window = _reduced(window[0], factor, offsets[0]), _reduced(window[1], factor, offsets[1])
        if orientation == UPRIGHT:
            return self._stored.pixels(window, factor, self._decoding), grid
        stored = self._stored.pixels(orientation.stored_window(window, size), factor, self._decoding)
        pixels, upright = np.empty((*size, channels), np.uint8), orientation.view(stored)[window]
        for channel in range(channels):  # several times as fast as one copy, whose inner loop would be three long
            pixels[(*window, channel)] = upright[..., channel]
        return pixels, grid

    def _factor(self, shrink: float) -> int:
        if not (self._decoding.reduced_decode and self._stored.reducible):
            return 1
        most = min(shrink, *self._stored.size) / _SHRINK_LEFT
        return next((factor for factor in _FACTORS if factor <= most), 1)


def _reduced(span: slice, factor: int, offset: float) -> slice:
    return slice(math.floor(span.start / factor + offset), math.ceil(span.stop / factor + offset))
