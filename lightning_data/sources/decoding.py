"""The content of an image file, as the picture that a viewer shows."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from lightning_data.errors import DataError

MAX_PIXELS = 2**28
"""Larger images are refused before they are decoded."""


@dataclass(frozen=True)
class Decoding:
    """How files become pixels. The DataModules' options of the same names describe the fields."""

    channels: int = 3
    pixel_range: Sequence[float] | None = None
    apply_exif: bool = True
    reduced_decode: bool = True


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    """Pillow's decoders raise almost any kind of exception for a damaged file."""
    try:
        yield
    except DataError:
        raise
    except UnidentifiedImageError:
        raise DataError(f"{name} is not an image in a format that Pillow reads.") from None
    except Exception as error:
        raise DataError(f"{name} cannot be decoded: {error}") from error


class PillowPicture:
    """Any image that Pillow reads. Only its header is read before `decode`."""

    def __init__(self, content: bytes | Image.Image, name: str, decoding: Decoding) -> None:
        self.name, self._decoding = name, decoding
        with _blaming(name):
            self._image = content if isinstance(content, Image.Image) else Image.open(io.BytesIO(content))
            width, height = self._image.size
            if not 0 < width * height <= MAX_PIXELS:
                raise DataError(f"{name} has {width} x {height} pixels. The limit is {MAX_PIXELS:,} in all.")
            self._orientation = self._image.getexif().get(ExifTags.Base.Orientation) if decoding.apply_exif else 1
        turned = self._orientation in (5, 6, 7, 8)
        self.shape = (width, height, decoding.channels) if turned else (height, width, decoding.channels)

    def decode(self, rows: int, shrink: float) -> tuple[np.ndarray, np.ndarray | None]:
        """All of the picture, at full size."""
        with _blaming(self.name):
            image = ImageOps.exif_transpose(self._image) if self._orientation in range(2, 9) else self._image
            if image.mode.startswith("I"):
                low, high = self._decoding.pixel_range or (0, 65535)
                image = Image.fromarray(
                    ((np.asarray(image) - float(low)) * (255 / (high - low))).clip(0, 255).round().astype(np.uint8)
                )
            return np.atleast_3d(np.asarray(image.convert("L" if self.shape[2] == 1 else "RGB"))), None


def open_picture(content: bytes | Image.Image, name: str, decoding: Decoding) -> PillowPicture:
    """A file's picture, with its size known and its pixels not yet decoded. `name` is what errors call it."""
    return PillowPicture(content, name, decoding)
