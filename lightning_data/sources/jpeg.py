"""Baseline JPEGs, of which only the part that is needed gets decoded."""


import numpy as np
import simplejpeg

from lightning_data.sources.formats import PillowImage
from lightning_data.sources.orientation import UPRIGHT, orientation_in
from lightning_data.sources.stored import Decoding


class BaselineJpeg:
    """A file."""

    reducible = True

    def __init__(self, content: bytes, name: str, frame: int, exif: bytes) -> None:
        self._content, self._name, self._frame = content, name, frame
        self.size = content[frame + 5] << 8 | content[frame + 6], content[frame + 7] << 8 | content[frame + 8]
        self.orientation = orientation_in(exif) if exif else UPRIGHT

    def pixels(self, window: tuple[slice, slice], factor: int, decoding: Decoding) -> np.ndarray:
        """The rows down to the window's last."""
        (height, width), content = self.size, self._content
        try:
            return simplejpeg.decode_jpeg(
                content,
                "gray" if decoding.channels == 1 else "rgb",
                min_height=-(-height // factor),
                min_width=-(-width // factor),
            )
        except ValueError:
            return PillowImage(self._content, self._name).pixels(window, factor, decoding)


def open_baseline(content: bytes, name: str) -> BaselineJpeg | None:
    """The file, if it is a whole baseline JPEG."""
    at, frame, exif = 2, 0, b""
    if not (content.startswith(b"\xff\xd8") and content.endswith(b"\xff\xd9")):
        return None
    while at + 14 < len(content) and content[at] == 0xFF:
        marker, end = content[at + 1], at + 2 + (content[at + 2] << 8 | content[at + 3])
        if marker == 0xDA:
            return BaselineJpeg(content, name, frame, exif) if frame and content[frame + 9] in (1, 3) else None
        if marker == 0xC0:
            frame = at
        elif marker == 0xE1 and not exif and content.startswith(b"Exif\0\0", at + 4):
            exif = content[at + 4 : end]
        at = end
    return None
