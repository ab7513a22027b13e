"""The EXIF orientation: how the stored pixels of a photograph must be mirrored and turned to stand upright."""

import struct
from typing import NamedTuple

import numpy as np

_TAG = 0x0112
_SHORT, _LONG = 3, 4


class Orientation(NamedTuple):
    """Swap the stored rows and columns if `turned`, then reverse the order of the rows, and of the columns."""

    turned: bool = False
    upside_down: bool = False
    mirrored: bool = False

    def size(self, stored: tuple[int, int]) -> tuple[int, int]:
        """The upright height and width."""
        return stored[::-1] if self.turned else stored

    def view(self, stored: np.ndarray) -> np.ndarray:
        """(H, W, ...) pixels upright, without a copy."""
        return (stored.swapaxes(0, 1) if self.turned else stored)[
            :: -1 if self.upside_down else 1, :: -1 if self.mirrored else 1
        ]

    def stored_window(self, window: tuple[slice, slice], size: tuple[int, int]) -> tuple[slice, slice]:
        """Where some rows and columns of an upright picture of `size` lie among the stored ones."""
        rows, columns = (
            slice(length - span.stop, length - span.start) if backwards else span
            for span, length, backwards in zip(window, size, self[1:], strict=True)
        )
        return (columns, rows) if self.turned else (rows, columns)


UPRIGHT = Orientation()
_BY_NUMBER = {
    2: Orientation(mirrored=True),
    3: Orientation(upside_down=True, mirrored=True),
    4: Orientation(upside_down=True),
    5: Orientation(turned=True),
    6: Orientation(turned=True, mirrored=True),
    7: Orientation(turned=True, upside_down=True, mirrored=True),
    8: Orientation(turned=True, upside_down=True),
}


def orientation_in(exif: bytes) -> Orientation:
    """What an EXIF block says. As in viewers, a damaged block or an unknown value means upright."""
    tiff = exif.removeprefix(b"Exif\0\0")
    order = "<" if tiff.startswith(b"II") else ">"
    try:
        (directory,) = struct.unpack_from(order + "I", tiff, 4)
        (count,) = struct.unpack_from(order + "H", tiff, directory)
        for entry in range(directory + 2, directory + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(order + "HH", tiff, entry)
            if tag == _TAG and kind in (_SHORT, _LONG):
                (number,) = struct.unpack_from(order + ("H" if kind == _SHORT else "I"), tiff, entry + 8)
                return _BY_NUMBER.get(number, UPRIGHT)
    except struct.error:
        pass
    return UPRIGHT
