"""COCO's run-length encoding (RLE): the lengths of runs down the columns of a mask, starting with a run of zeros."""

from collections.abc import Mapping
from typing import Any

import numpy as np

_FIRST_CHARACTER = 48
_BITS = 5  # of a number, in each character
_MORE, _SIGN = 32, 16
_MOST_PIXELS = 2**32 - 1


def runs_of_bitmap(bitmap: np.ndarray) -> np.ndarray:
    """The run lengths of an (H, W) mask, in which anything but 0 is the object."""
    pixels = (bitmap != 0).ravel(order="F")
    changes = np.flatnonzero(np.diff(pixels, prepend=False))
    return np.diff(changes, prepend=0, append=len(pixels))


def read_rle(rle: Mapping[str, Any]) -> tuple[np.ndarray, tuple[int, int]]:
    """The run lengths, and the height and width, of an RLE whose ``counts`` are numbers or a compressed string.

    Raises:
        ValueError: With the end of a sentence that says what is wrong.
    """
    size, counts = np.asarray(rle.get("size")), rle.get("counts")
    if counts is None or size.shape != (2,) or not _are_counts(size):
        raise ValueError('an RLE needs "counts", and a "size" of [height, width]')
    height, width = int(size[0]), int(size[1])
    if height * width > _MOST_PIXELS:
        raise ValueError(f"an RLE may have at most {_MOST_PIXELS:,} pixels")
    if isinstance(counts, str):
        counts = counts.encode()
    runs = _decompressed(counts) if isinstance(counts, bytes) else np.asarray(counts)
    if runs.ndim != 1 or not _are_counts(runs):
        raise ValueError('the "counts" of an RLE must be whole numbers from 0, or COCO\'s string of them')
    runs = runs.astype(np.int64)
    if runs.sum() != height * width:
        raise ValueError(f"its runs add up to {runs.sum():,} pixels, but its size is {height} x {width}")
    return runs, (height, width)


def _are_counts(values: np.ndarray) -> bool:
    return values.dtype.kind in "iuf" and bool(((values >= 0) & (values <= _MOST_PIXELS) & (values % 1 == 0)).all())


def _decompressed(text: bytes) -> np.ndarray:
    """The numbers in COCO's string. From the fourth on, it stores the difference from the number two places back."""
    codes = np.frombuffer(text, np.uint8).astype(np.int64) - _FIRST_CHARACTER
    if not len(codes) or ((codes < 0) | (codes >= 2 * _MORE)).any() or codes[-1] & _MORE:
        raise ValueError('its "counts" are not a string that pycocotools has written')
    lasts = np.flatnonzero(codes & _MORE == 0)
    lengths = np.diff(lasts, prepend=-1)
    firsts = lasts + 1 - lengths
    shifts = _BITS * (np.arange(len(codes)) - np.repeat(firsts, lengths))
    numbers = np.add.reduceat((codes % _MORE) << shifts, firsts)
    numbers -= np.where(codes[lasts] & _SIGN, 1 << (_BITS * lengths), 0)
    numbers[1::2] = np.cumsum(numbers[1::2])
    numbers[2::2] = np.cumsum(numbers[2::2])
    return numbers
