"""A reader that decodes each file once, and keeps its pixels on disk."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lightning_data.columns import Strings, hashes
from lightning_data.decoding.picture import FilePicture
from lightning_data.decoding.pixel_file import VERSION, PixelFile, repeated
from lightning_data.decoding.reader import PictureReader
from lightning_data.decoding.stored import Decoding
from lightning_data.kernels.picked import Picked
from lightning_data.sampling.keyed import digest, keyed
from lightning_data.sources.files import FileSource
from lightning_data.sources.source import Source, checksum


class CachingReader(PictureReader):
    """A reader with a cache. A row has the same pixels whether it is stored already, is stored now, or cannot be.

    A source may have ``stamps(rows)``, a uint64 for each row that changes when its file does, and then a stored row
    is not read. Any other source is read, and its bytes are hashed. With a ``location``, a source keeps its cache when
    rows are added; any other is known by its fingerprint.

    Args:
        source: Its rows that are the bytes of files get cached.
        decoding: The options.
        folder: Holds the cache's files.
        split: Tells apart the sources of one location.
        max_side: Pictures are stored with at most this long side.
    """

    def __init__(self, source: Source, decoding: Decoding, folder: Path, split: str, max_side: int | None) -> None:
        super().__init__(source, decoding)
        self._max_side = max_side
        origin = getattr(source, "location", None) or source.fingerprint()
        pixel_range = None if decoding.pixel_range is None else [float(value) for value in decoding.pixel_range]
        options = decoding.channels, pixel_range, decoding.apply_exif, max_side, max_side and decoding.reduced_decode
        # The decoders differ on reduced and on damaged files. The usual one adds nothing, so that older caches open.
        decoder = () if decoding.jpeg_decoder == "builtin" else (decoding.jpeg_decoder,)
        key = digest(ascii((VERSION, type(source).__name__, origin, options, *decoder)).encode())
        existing = partial(_files_beside, source) if isinstance(source, FileSource) else None
        self._file = PixelFile(folder / f"{split}-{key:016x}.pixels", _identities(source), decoding.channels, existing)

    def read(self, rows: np.ndarray) -> np.ndarray | Picked | list[Any]:
        pictures: np.ndarray | Picked | list[Any]
        if hasattr(self.source, "stamps"):
            stamps = self._with_sizes(self.source.stamps(rows), rows)  # first, so a change during the read is noticed
            found, pictures = self._file.get(rows, stamps), [None] * len(rows)
            if missing := [place for place, stored in enumerate(found) if stored is None]:
                for place, picture in zip(missing, super().read(rows[missing]), strict=True):
                    pictures[place] = picture
        else:
            pictures = super().read(rows)
            if not isinstance(pictures, list):
                return pictures
            digests = [digest(picture.content) if _is_file(picture) else 0 for picture in pictures]
            stamps = self._with_sizes(np.array(digests, np.uint64), rows)
            found = self._file.get(rows, stamps)
        for place, (stored, picture) in enumerate(zip(found, pictures, strict=True)):
            if stored is not None:
                pixels, size = stored
                is_full_size = pixels.shape[:2] == size
                pictures[place] = pixels if is_full_size else _Whole(size, self.decoding.channels, pixels)
            elif _is_file(picture):
                fill = partial(self._fill, picture, int(rows[place]), int(stamps[place]))
                pictures[place] = _Whole(picture.shape[:2], self.decoding.channels, fill)
        return pictures

    def prefetch(self, rows: np.ndarray) -> None:
        """Do nothing: the files of rows that are in the cache must not be fetched."""

    def _with_sizes(self, stamps: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The stamps with each row's annotated size mixed in, since that size chooses its orientation."""
        sizes = self.source.row_targets.sizes()
        if sizes is None:
            return stamps
        return stamps ^ keyed(sizes[rows].astype(np.int64) @ [2**32, 1], "size")

    def _fill(self, picture: FilePicture, row: int, stamp: int) -> np.ndarray:
        height, width, _ = picture.shape
        shrink = max(1.0, max(height, width) / (self._max_side or np.inf))
        pixels, grid = picture.decode((slice(0, height), slice(0, width)), shrink)
        if shrink > 1:
            (scale, top), (_, left) = ((1, 0), (1, 0)) if grid is None else grid.tolist()
            size = max(1, round(width / shrink)), max(1, round(height / shrink))
            image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
            box = left, top, left + width * scale, top + height * scale
            pixels = np.atleast_3d(np.asarray(image.resize(size, Image.Resampling.BICUBIC, box)))
        self._file.put(row, stamp, pixels, (height, width))
        return pixels


class _Whole:
    """A picture that keeps its own size for crops and boxes, on however few pixels it is stored."""

    def __init__(self, size: tuple[int, int], channels: int, pixels: np.ndarray | Callable[[], np.ndarray]) -> None:
        self.shape, self._pixels = (*size, channels), pixels

    def decode(self, window: tuple[slice, slice], shrink: float) -> tuple[np.ndarray, np.ndarray | None]:
        pixels = self._pixels if isinstance(self._pixels, np.ndarray) else self._pixels()
        if pixels.shape == self.shape:
            return pixels, None
        return pixels, np.array([(pixels.shape[axis] / self.shape[axis], 0.0) for axis in (0, 1)])


def _identities(source: Source) -> np.ndarray:
    """(N,) a distinct uint64 for each row.

    Rows that share a path, such as the frames of a clip, differ only by their place and their other columns. They are
    therefore recognised only while all rows and columns stay as they are.
    """
    identities = source.row_identities
    shared = np.flatnonzero(repeated(identities))
    if not len(shared):
        return identities
    columns = [hashes(one) if isinstance(one, Strings) else one for one in source.checked_columns.values()]
    identities = identities.copy()
    identities[shared] = keyed(shared, "shared path", checksum(columns, source.fingerprint()))
    return identities


def _files_beside(source: FileSource) -> np.ndarray:
    """The identities of all files in a source's tree, whether or not they are among its rows."""
    return hashes(source.tree.files())


def _is_file(picture: Any) -> bool:
    return isinstance(picture, FilePicture) and isinstance(picture.content, bytes)
