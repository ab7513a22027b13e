"""Every format that Pillow reads, as 8-bit grey or RGB."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError

from lightning_data.decoding.orientation import UPRIGHT, orientation_in
from lightning_data.decoding.stored import Decoding
from lightning_data.errors import DataError, DataWarning
from lightning_data.notices import notice

BACKGROUND = "white"
"""What shows through transparent pixels."""

_NEARLY_BLACK = 32  # of 255; the brightest pixel of 13-bit data
_ADVICE = "Repair it or remove it."
_PNG = b"\x89PNG\r\n\x1a\n"
_PACKED_METADATA = (b"iCCP", b"zTXt", b"iTXt")  # a colour profile, and text such as an editor's history

# Pillow unpacks only the high bytes of 16-bit colour. Told the other byte order, it unpacks the low ones.
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_LOW_BYTES = {
    f"{bands};16{order}": f"{bands};16{other}"
    for bands in ("RGB", "RGBA", "RGBX")
    for order, other in _OTHER_ORDER.items()
} | {"LA;16B": "ARGB"}  # this puts the low byte of grey in the first band


class PillowImage:
    """An image file of which only the header has been read, or an image that the user has opened."""

    def __init__(self, content: bytes | Image.Image, name: str) -> None:
        self._content, self._name = content, name
        with self._blamed():
            image = self._open()
        self.size = image.height, image.width
        self.reducible = isinstance(content, bytes) and image.format in ("JPEG", "MPO")
        exif = image.info.get("exif")  # a TIFF has none: Pillow turns it upright itself
        self.orientation = orientation_in(exif) if isinstance(exif, bytes) else UPRIGHT
        self._unread: Image.Image | None = image

    def pixels(self, window: tuple[slice, slice], factor: int, decoding: Decoding) -> np.ndarray:
        """All pixels of the first frame, whatever the window."""
        mode, (height, width) = "L" if decoding.channels == 1 else "RGB", self.size
        with self._blamed():
            image, self._unread = self._unread or self._open(), None  # so that its memory is freed on return
            if self.reducible:
                image.draft(mode, (width // factor, height // factor))
            if image.mode.startswith(("I", "F")):
                image = self._scaled(np.asarray(image), image, decoding)
            elif decoding.pixel_range is not None and _unpacker(image) in _LOW_BYTES:
                image = self._scaled(self._both_bytes(image), image, decoding)
            elif _unpacker(image) in _LOW_BYTES:
                self._check_range(np.asarray(image)[..., :3].max() * 257.0, 0, 65535, decoding)
            if image.has_transparency_data:
                image = Image.alpha_composite(Image.new("RGBA", image.size, BACKGROUND), image.convert("RGBA"))
            pixels = np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))
        if pixels.shape[:2] != (-(-height // factor), -(-width // factor)):
            raise DataError(f"{self._name} cannot be decoded: its pixels are not of the size that its header states.")
        return pixels

    def _open(self) -> Image.Image:
        if isinstance(self._content, Image.Image):
            return self._content
        return Image.open(io.BytesIO(_without_packed_metadata(self._content)))

    def _both_bytes(self, image: Image.Image) -> np.ndarray:
        """(H, W, 3) the 16-bit values of a colour file."""
        second = self._open()
        if second is image or not isinstance(second, ImageFile.ImageFile):
            return np.asarray(image)[..., :3] * np.uint16(257)
        unpacker = _LOW_BYTES[_unpacker(image)]
        second.tile = [
            tile._replace(args=(unpacker, *tile.args[1:]) if isinstance(tile.args, tuple) else unpacker)
            for tile in second.tile
        ]
        low = np.asarray(second)[..., : 1 if unpacker == "ARGB" else 3]
        return np.asarray(image)[..., :3] * np.uint16(256) + low

    def _scaled(self, values: np.ndarray, image: Image.Image, decoding: Decoding) -> Image.Image:
        """Deep values in 8 bits, with the transparency of the image that they are from."""
        low, high = (0, 1 if image.mode == "F" else 65535) if decoding.pixel_range is None else decoding.pixel_range
        floats = np.nan_to_num(values.astype(np.float32), copy=False, nan=low, posinf=high, neginf=low)
        if decoding.pixel_range is None:
            self._check_range(floats.max(), floats.min(), high, decoding)
        scaled = Image.fromarray(((floats.clip(low, high) - low) * (255 / (high - low))).round().astype(np.uint8))
        if image.mode == "RGBA":
            scaled.putalpha(image.getchannel("A"))
        elif "transparency" in image.info:
            opaque = np.atleast_3d(values != image.info["transparency"]).any(2)
            scaled.putalpha(Image.fromarray(opaque * np.uint8(255)))
        return scaled

    def _check_range(self, greatest: float, least: float, white: float, decoding: Decoding) -> None:
        if least < -white / 255 or greatest > white + white / 255:
            outcome = "is clipped"
        elif 0 < greatest * 255 / white < _NEARLY_BLACK:
            outcome = "comes out nearly black"
        else:
            return
        notice(
            f"{decoding.topic} {outcome}",
            f"{self._name} {outcome}: its values reach from {least:g} to about {greatest:g}, but 0 is taken for black "
            f"and {white} for white. Pass the true range of such files, as in pixel_range=(0, 4095) for 12 bits.",
        )

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        """Turn any exception into a `DataError` that names the file. Pillow's decoders raise almost any kind."""
        try:
            yield
        except (DataWarning, MemoryError):
            raise
        except UnidentifiedImageError:
            cause = "is empty" if self._content == b"" else "is not an image in a format that Pillow reads"
            raise DataError(f"{self._name} {cause}. {_ADVICE}") from None
        except Image.DecompressionBombError as error:
            raise DataError(f"{self._name} has too many pixels. Shrink it. {error}") from None
        except Exception as error:
            raise DataError(f"{self._name} cannot be decoded: {str(error).rstrip('.')}. {_ADVICE}") from error


def _without_packed_metadata(content: bytes) -> bytes:
    """A PNG without the chunks that change no pixel, but for which Pillow refuses it if they unpack to over 1 MB."""
    if not content.startswith(_PNG):
        return content
    kept, kept_from, start = [], 0, len(_PNG)
    while start < len(content):
        kind = content[start + 4 : start + 8]
        end = start + 12 + int.from_bytes(content[start : start + 4])  # the length, the kind, the data and a CRC
        if kind == b"IEND" or not kind.isalpha() or end > len(content):
            break
        if kind in _PACKED_METADATA:
            kept.append(content[kept_from:start])
            kept_from = end
        start = end
    return b"".join([*kept, content[kept_from:]])


def _unpacker(image: Image.Image) -> str:
    """Pillow's name for the layout of a pixel in a file that it has not read yet."""
    arguments = image.tile[0].args if isinstance(image, ImageFile.ImageFile) and image.tile else None
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)
