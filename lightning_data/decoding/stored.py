"""What the decoders of all formats have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol
from uuid import uuid4

import numpy as np

from lightning_data.decoding.orientation import Orientation

JpegDecoder = Literal["builtin", "pillow"]


@dataclass(frozen=True)
class Decoding:
    """How files become pixels. The DataModules' options of the same names describe the fields.

    Attributes:
        topic: Of the warnings about files that are decoded with this object, so that each is given once.
    """

    channels: int = 3
    pixel_range: Sequence[float] | None = None
    apply_exif: bool = True
    reduced_decode: bool = True
    jpeg_decoder: JpegDecoder = "builtin"
    topic: str = field(default_factory=lambda: uuid4().hex, init=False, repr=False, compare=False)


class StoredImage(Protocol):
    """An image as its file has it, known from the header alone.

    Attributes:
        size: Its height and width, before it is turned.
        orientation: What its EXIF block says.
        reducible: It can be decoded at 1/2, 1/4 and 1/8 of its size.
    """

    size: tuple[int, int]
    orientation: Orientation
    reducible: bool

    def pixels(self, window: tuple[slice, slice], factor: int, decoding: Decoding) -> np.ndarray:
        """(H / factor, W / factor, C) uint8, rounded up. Only those in `window` need to be right."""
