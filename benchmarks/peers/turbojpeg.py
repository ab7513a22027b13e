"""libjpeg-turbo's own interface, version 3, which decodes a window of a file at a reduced scale."""

import ctypes
from typing import ClassVar

import numpy as np

from benchmarks.peers import folder_of

LIBRARY = folder_of("turbojpeg") / "lib" / "libturbojpeg.so"

# From turbojpeg.h.
_DECOMPRESS, _SUBSAMPLING, _RGB = 1, 4, 0
_UNIT_WIDTHS = (8, 16, 16, 8, 8, 32, 8)


class _Fraction(ctypes.Structure):
    _fields_: ClassVar = [("numerator", ctypes.c_int), ("denominator", ctypes.c_int)]


class _Region(ctypes.Structure):
    _fields_: ClassVar = [(name, ctypes.c_int) for name in ("left", "top", "width", "height")]


class TurboJpeg:
    """A decoder with the library's defaults, which are Pillow's too: the accurate transform and smooth upsampling."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL(str(LIBRARY))
        self._library.tj3Init.restype = ctypes.c_void_p
        self._library.tj3GetErrorStr.restype = ctypes.c_char_p
        self._handle = ctypes.c_void_p(self._library.tj3Init(_DECOMPRESS))

    def decode(self, content: bytes, window: tuple[slice, slice], factor: int) -> np.ndarray:
        """(H, W, 3) the pixels of a window, which is given in reduced pixels."""
        (rows, columns), file = window, (content, ctypes.c_size_t(len(content)))
        self._call("tj3DecompressHeader", *file)
        self._call("tj3SetScalingFactor", _Fraction(1, factor))
        unit = _UNIT_WIDTHS[self._call("tj3Get", _SUBSAMPLING)] // factor
        left = columns.start // unit * unit  # a region must begin with a unit
        region = _Region(left, rows.start, columns.stop - left, rows.stop - rows.start)
        self._call("tj3SetCroppingRegion", region)
        pixels = np.empty((region.height, region.width, 3), np.uint8)
        self._call("tj3Decompress8", *file, ctypes.c_void_p(pixels.ctypes.data), 0, _RGB)
        return pixels[:, columns.start - left :]

    def _call(self, function: str, *arguments: object) -> int:
        result = getattr(self._library, function)(self._handle, *arguments)
        if result < 0:
            raise RuntimeError(f"{function}: {self._library.tj3GetErrorStr(self._handle).decode()}")
        return result
