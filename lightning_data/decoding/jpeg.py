"""Baseline JPEGs, which nearly all photographs are. Only the part that is needed gets decoded."""

import numpy as np

from lightning_data.decoding.orientation import UPRIGHT, orientation_in
from lightning_data.decoding.pillow import PillowImage
from lightning_data.decoding.stored import Decoding

_FRAMES = (0xC0, 0xC1)  # sequential, with Huffman codes
_HUFFMAN, _SCAN, _QUANTISERS, _RESTARTS, _EXIF, _ADOBE, _COMMENT = 0xC4, 0xDA, 0xDB, 0xDD, 0xE1, 0xEE, 0xFE
_SAMPLINGS = {0x11: (1, 1), 0x21: (1, 2), 0x12: (2, 1), 0x22: (2, 2)}  # luma blocks down and across for one of chroma
_DEFINITION = 16 + 256  # a Huffman table's counts and symbols
_SIDES = range(5, 65501)  # libjpeg upsamples narrower pictures in another way, and refuses longer ones


class BaselineJpeg:
    """A grey or YCbCr file with 8 bits and a single scan. Raises `LookupError` for any other content.

    That includes the `IndexError` of a header that is cut off, and the `KeyError` of a table that it lacks.
    """

    reducible = True

    def __init__(self, content: bytes, name: str) -> None:
        self._content, self._name = content, name
        self.orientation = UPRIGHT
        huffman, quantisers, frame, interval, is_ycbcr, at = {}, {}, b"", 0, True, 2
        _require(content.startswith(b"\xff\xd8"))
        while True:
            marker, start, end = content[at + 1], at + 4, at + 2 + (content[at + 2] << 8 | content[at + 3])
            _require(content[at] == 0xFF and start <= end <= len(content))
            if marker == _SCAN:
                break
            if marker == _HUFFMAN:
                while start < end:
                    stop = start + 17 + sum(content[start + 1 : start + 17])
                    _require(content[start] & 0xEC == 0 and stop <= min(end, start + 1 + _DEFINITION))
                    huffman[content[start]], start = content[start + 1 : stop].ljust(_DEFINITION, b"\0"), stop
            elif marker == _QUANTISERS:
                for table in range(start, end, 65):
                    _require(content[table] < 4 and table + 65 <= end)
                    quantisers[content[table]] = content[table + 1 : table + 65]
            elif marker in _FRAMES and not frame:
                frame = content[start:end]
            elif marker == _RESTARTS and end == start + 2:
                interval = content[start] << 8 | content[start + 1]
            elif marker == _EXIF and self.orientation is UPRIGHT and content.startswith(b"Exif\0\0", start):
                self.orientation = orientation_in(content[start:end])
            elif marker == _ADOBE and content.startswith(b"Adobe", start):
                is_ycbcr = content[start + 11] == 1
            else:
                _require(0xE0 <= marker <= 0xEF or marker == _COMMENT)
            at = end

        scan, count, names = content[start:end], frame[5], frame[6::3]
        _require(frame[0] == 8 and len(frame) == 6 + 3 * count and len(set(names)) == count)
        _require(len(scan) == 4 + 2 * count and scan[0] == count and scan[1:-3:2] == names and scan[-3:] == b"\0\x3f\0")
        self.size = frame[1] << 8 | frame[2], frame[3] << 8 | frame[4]
        _require(self.size[0] in _SIDES and self.size[1] in _SIDES)
        colour = count == 3 and is_ycbcr and names != b"RGB" and frame[10::3] == b"\x11\x11" and scan[4] == scan[6]
        _require(colour or count == 1)
        sampling = _SAMPLINGS[frame[7]]
        self._frame = (*self.size, *(sampling if colour else (1, 1)), interval)
        self._huffman = b"".join([huffman[pair >> 4] + huffman[16 | pair & 15] for pair in scan[2:-3:2][:2]])
        self._quantisers = b"".join([quantisers[number] for number in frame[8::3]])
        self._scan = end

    def pixels(self, window: tuple[slice, slice], factor: int, decoding: Decoding) -> np.ndarray:
        """The pixels of the window. A file that turns out to be irregular or cut off is left to Pillow."""
        from lightning_data.kernels.jpeg import SPARE_PIXELS, decode

        height, width, channels = -(-self.size[0] // factor), -(-self.size[1] // factor), decoding.channels
        out = np.empty((height * width + SPARE_PIXELS) * channels, np.uint8)
        regular = decode(
            np.frombuffer(self._content, np.uint8, offset=self._scan),
            np.frombuffer(self._huffman, np.uint8).reshape(-1, _DEFINITION),
            np.frombuffer(self._quantisers, np.uint8).reshape(-1, 64),
            self._frame,
            (window[0].start, window[0].stop, window[1].start, window[1].stop),
            factor,
            channels,
            out,
        )
        if regular:
            return np.ndarray((height, width, channels), np.uint8, out)
        return PillowImage(self._content, self._name).pixels(window, factor, decoding)


def _require(condition: bool) -> None:
    if not condition:
        raise LookupError("This is not a baseline JPEG.")
