"""The values that a mask stores, read without loss from a file, a PIL image or an array."""

import io
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from lightning_data.errors import DataError

GREY = 0x010101
"""A grey level times this is its colour, packed as 0xRRGGBB."""

_WHITE = 0xFFFFFF
_NPY = b"\x93NUMPY"
_WEBP_HEADER = 12  # bytes
_GREATEST = 2**31 - 1


@dataclass(frozen=True, eq=False)
class StoredMask:
    """A mask before its values have a meaning.

    Attributes:
        values: (H, W) integers: palette indices, grey levels, or colours packed as 0xRRGGBB.
        coloured: The values are colours, and not all are grey.
        palette: The packed colour of each value, if the file has a palette.
        one_bit: The values are 0 for black and 1 for white.
        lossy: The file is compressed as a JPEG is, so its values are only near those that were saved.
    """

    values: np.ndarray
    coloured: bool = False
    palette: np.ndarray | None = None
    one_bit: bool = False
    lossy: bool = False

    @cached_property
    def runs(self) -> tuple[np.ndarray, np.ndarray]:
        """The int64 value and the length of each run of equal pixels. Masks have far fewer runs than pixels."""
        flat = self.values.reshape(-1)
        bounds = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1, [len(flat)]])
        return flat[bounds[:-1]].astype(np.int64), np.diff(bounds)

    @cached_property
    def present(self) -> np.ndarray:
        """Each value that occurs, as int64, in ascending order."""
        if self.values.dtype == np.uint8:
            return np.flatnonzero(np.bincount(self.runs[0]))  # several times as fast as sorting
        return np.unique(self.runs[0])

    @property
    def indexes_greys(self) -> bool:
        """Whether each value stands for a grey of its own: the file has one bit, or a palette of only greys."""
        if self.palette is None:
            return self.one_bit
        return _are_grey(self.palette) and len(np.unique(self.palette[self.present])) == len(self.present)

    def used_palette(self) -> dict[int, int]:
        """The packed colour of each index that occurs, in ascending order. It is empty if there is no palette."""
        if self.palette is None:
            return {}
        return dict(zip(self.present.tolist(), self.palette[self.present].tolist(), strict=True))

    def distinct(self) -> "StoredMask":
        """A mask of one row that has each of this one's values once, in ascending order."""
        return replace(self, values=self.present[None])

    def relabelled(self, labels: np.ndarray) -> np.ndarray:
        """(H, W) the label of each pixel, from a label for each value that is `present`."""
        values, lengths = self.runs
        return np.repeat(labels[np.searchsorted(self.present, values)], lengths).reshape(self.values.shape)

    def colours_of(self, values: np.ndarray) -> np.ndarray:
        """The packed colour that a viewer shows for each of some of the mask's values; -1 if there is none."""
        if self.coloured:
            return values
        if self.palette is not None:
            return self.palette[values]
        if self.one_bit:
            return values * _WHITE
        return np.where((values >= 0) & (values <= 255), values * GREY, -1)


def read_mask(content: Any, name: str, apply_exif: bool = True) -> StoredMask:
    """Decode a mask.

    Args:
        content: The bytes of an image file or of a ``.npy`` file, a PIL image, or an H x W (x C) array.
        name: What errors call it.
        apply_exif: Turn a file upright if it has an EXIF orientation of its own.
    """
    if not isinstance(content, bytes | bytearray | memoryview | Image.Image):
        return _of_numpy(np.asarray(content), name)
    try:
        if isinstance(content, Image.Image):
            return _of_image(content, name, apply_exif)
        if content[: len(_NPY)] == _NPY:
            return _of_numpy(np.load(io.BytesIO(content)), name)
        return _of_file(bytes(content), name, apply_exif)
    except DataError:
        raise
    except UnidentifiedImageError:
        raise DataError(f"{name} is not a mask in a format that Pillow reads. Repair it or remove it.") from None
    except Image.DecompressionBombError as error:
        raise DataError(f"{name} has too many pixels. Cut it into tiles. {error}") from None
    except Exception as error:  # Pillow's decoders raise almost any kind of exception for a damaged file
        raise DataError(f"{name} cannot be decoded: {str(error).rstrip('.')}. Repair it or remove it.") from error


def _of_file(content: bytes, name: str, apply_exif: bool) -> StoredMask:
    image = Image.open(io.BytesIO(content))
    if image.format == "PNG":
        Image.open(io.BytesIO(content)).verify()  # decoding skips the checksums, and damage can give other labels
    if image.mode in ("RGB", "RGBA") and any(";16" in str(tile.args) for tile in image.tile):
        raise DataError(f"{name} has several channels of 16 bits, which Pillow cuts to 8. Save it with one channel.")
    if getattr(image, "is_animated", False) and image.format != "MPO":  # a JPEG's further pictures are previews
        raise DataError(f"{name} has several pages or frames. Save one that has the class of each pixel.")
    mask = _of_image(image, name, apply_exif)
    return replace(mask, lossy=True) if image.format == "WEBP" and _is_lossy_webp(content) else mask


def _is_lossy_webp(content: bytes) -> bool:
    """Whether the pixels are in a chunk ``VP8``, and not in a ``VP8L``. Pillow does not tell."""
    start = _WEBP_HEADER
    while start < len(content) and content[start : start + 4] != b"VP8 ":
        size = int.from_bytes(content[start + 4 : start + 8], "little")
        start += 8 + size + size % 2
    return start < len(content)


def _of_image(image: Image.Image, name: str, apply_exif: bool) -> StoredMask:
    is_lossy = image.format in ("JPEG", "MPO") or image.info.get("compression") in ("jpeg", "tiff_jpeg")
    if apply_exif and "exif" in image.info:
        image = ImageOps.exif_transpose(image)
    if image.mode in ("P", "PA"):
        colours = np.zeros(256 * 3, np.uint8)
        listed = image.getpalette() or []
        colours[: len(listed)] = listed
        indices = image if image.mode == "P" else image.getchannel(0)
        mask = StoredMask(np.asarray(indices), palette=_packed(colours.reshape(256, 3)).astype(np.int64))
    elif image.mode == "RGB":
        packed = np.frombuffer(image.tobytes("raw", "BGRX"), "<u4") & _WHITE
        mask = _of_colours(packed.reshape(image.height, image.width))
    elif image.mode in ("1", "L", "LA", "RGBA", "F") or image.mode.startswith("I"):
        mask = _of_array(np.asarray(image), name)
    else:
        raise DataError(f"{name} has the mode {image.mode}. Save it as a grey, palette or RGB PNG.")
    return replace(mask, lossy=True) if is_lossy else mask


def _of_numpy(array: np.ndarray, name: str) -> StoredMask:
    if array.ndim == 3 and array.shape[2] > 1 and array.dtype.kind in "biuf" and _is_one_hot(array):
        raise DataError(f"{name} has one-hot planes. Give the class of each pixel, which is their argmax.")
    return _of_array(array, name)


def _is_one_hot(planes: np.ndarray) -> bool:
    return planes.size > 0 and planes[0, 0].sum() == 1 and bool((planes.sum(2) == 1).all())


def _of_array(array: np.ndarray, name: str) -> StoredMask:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    has_channels = array.ndim == 3 and array.shape[2] <= 4
    if not (array.ndim == 2 or has_channels) or not array.size or array.dtype.kind not in "biuf":
        raise DataError(
            f"{name} is {array.dtype} of shape {array.shape}, which is not a mask. A mask is a file's bytes, a PIL "
            "image, or an array of H x W values or H x W x 3 colours."
        )
    if array.dtype == bool and not has_channels:
        return StoredMask((array.view(np.uint8) != 0).view(np.uint8), one_bit=True)  # Pillow's True is the byte 255
    array = _whole(array, name)
    if not has_channels:
        return StoredMask(array)
    if array.min() < 0 or array.max() > 255:
        raise DataError(f"{name} has {array.shape[2]} channels, but values outside 0..255. Give it one channel.")
    colours = _packed(array) if array.shape[2] > 2 else array[..., 0].astype(np.uint32) * GREY
    if array.shape[2] != 3:
        colours = _with_alpha(colours, array[..., -1])
    return _of_colours(colours)


def _whole(array: np.ndarray, name: str) -> np.ndarray:
    """The array as integers in this machine's byte order."""
    if array.dtype.kind != "f":
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    is_whole = (array == np.rint(array)) & (np.abs(array) <= np.float64(_GREATEST))
    if not is_whole.all():
        raise DataError(
            f"{name} has the value {array[~is_whole][0]:g}, but a mask holds whole numbers. Do not scale masks, as "
            "ToTensor does, and resize them only by nearest neighbours."
        )
    return array.astype(np.int32)


def _packed(channels: np.ndarray) -> np.ndarray:
    red, green, blue = (channels[..., channel].astype(np.uint32) for channel in range(3))
    return red << 16 | green << 8 | blue


def _with_alpha(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Alpha counts only where a mask has one colour, so that its shape is in alpha alone. Black then becomes white."""
    if alpha.min() > 0 or colours.min() != colours.max():
        return colours
    return (alpha >= 128) * np.uint32(colours[0, 0] or _WHITE)


def _of_colours(colours: np.ndarray) -> StoredMask:
    mask = StoredMask(colours, coloured=True)
    if _are_grey(mask.runs[0]):
        return StoredMask(colours.astype(np.uint8))
    return mask


def _are_grey(colours: np.ndarray) -> bool:
    return bool((colours == (colours & 255) * GREY).all())
