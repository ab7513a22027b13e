"""MNIST's file format: a header of big-endian sizes, then bytes."""

import gzip
import math
import struct
import zlib
from pathlib import Path
from typing import BinaryIO

import numpy as np

from lightning_data.errors import DataError

MAX_BYTES = 2**30
"""A header that claims more is refused."""

_GZIP, _UNSIGNED_BYTES = b"\x1f\x8b", b"\x00\x00\x08"


def read_idx(path: Path, row_shape: tuple[int, ...]) -> np.ndarray:
    """(N, *row_shape) uint8. The content tells whether a file is gzipped: browsers unzip files and keep the name."""
    try:
        with path.open("rb") as file:
            return _parse(gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file, row_shape)
    except (OSError, EOFError, ValueError, struct.error, zlib.error) as error:
        raise DataError(f"{path} is cut off, damaged or another kind of file ({error}). Fetch it again.") from None


def _parse(file: BinaryIO | gzip.GzipFile, row_shape: tuple[int, ...]) -> np.ndarray:
    axes = 1 + len(row_shape)
    if file.read(4) != _UNSIGNED_BYTES + bytes([axes]):
        raise ValueError(f"it does not begin as an IDX file of {'images' if row_shape else 'labels'} does")
    shape = struct.unpack(f">{axes}I", file.read(4 * axes))
    if shape[1:] != row_shape:
        raise ValueError(f"its rows have the shape {shape[1:]}, not {row_shape}")
    if (size := math.prod(shape)) > MAX_BYTES:
        raise ValueError(f"its header claims {size:,} bytes, and the limit is {MAX_BYTES:,}")
    if len(data := file.read(size + 1)) != size:
        raise ValueError(f"its header claims {size:,} bytes, but {'more' if len(data) > size else 'fewer'} follow")
    return np.frombuffer(data, np.uint8).reshape(shape)
