"""Images that are in memory, or memory-mapped."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lightning_data.columns import checksum
from lightning_data.kernels.picked import Picked
from lightning_data.sources.source import Source

_FINGERPRINTED_ROWS = 256


class ArraySource(Source):
    """An N x H x W (x C) array of uint8, or of floats in 0..1. It is not copied."""

    def __init__(
        self, images: np.ndarray, columns: Mapping[str, Any] | None = None, classes: Sequence[str] | None = None
    ) -> None:
        self.images = images
        self.columns = columns or {}
        self.classes = classes

    def __len__(self) -> int:
        return len(self.images)

    @property
    def is_read_in_place(self) -> bool:
        """Whether kernels can take the images as they lie, so that `read` copies none."""
        return self.images.dtype == np.uint8 and self.images.flags.c_contiguous and self.images.size > 0

    def read(self, rows: np.ndarray) -> Picked | np.ndarray:
        images = self.images if self.images.ndim == 4 else self.images[..., None]
        return Picked(images, rows) if self.is_read_in_place else images[rows]

    def fingerprint(self) -> int:
        return checksum([self.images[:: 1 + len(self) // _FINGERPRINTED_ROWS]], super().fingerprint())
