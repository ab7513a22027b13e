"""The other rows that ops such as `Mosaic` put into a sample."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lightning_data.errors import CompanionError, DataError
from lightning_data.sampling.keyed import Draws
from lightning_data.sampling.schedule import Step
from lightning_data.transforms.boxes import Boxes
from lightning_data.transforms.rendering import Picture, Pictures


@dataclass(frozen=True)
class Companions:
    """A `Supply` that draws rows of one split by key, uniformly and with replacement.

    Attributes:
        rows: (N,) the source rows of the split.
        read: Gives the pictures and the boxes of source rows.
    """

    rows: np.ndarray
    read: Callable[[np.ndarray, Step], tuple[Pictures, Boxes]]

    def __call__(self, draws: Draws) -> tuple[Sequence[Any], Boxes]:
        places = draws.integers(len(self.rows))
        rows, step = self.rows[places], Step(places, draws.seeds(), draws.slots, draws.batch_size)
        try:
            pictures, boxes = self.read(rows, step)
        except DataError as error:
            raise CompanionError(str(error), int(rows[0]) if len(rows) == 1 else None) from error
        named = [
            picture if isinstance(picture, np.ndarray) else _CompanionPicture(picture, row)
            for picture, row in zip(pictures, rows.tolist(), strict=True)
        ]
        return named, boxes


class _CompanionPicture:
    """A picture that tells which row is at fault if it cannot be decoded."""

    def __init__(self, picture: Picture, row: int) -> None:
        self.shape, self._picture, self._row = picture.shape, picture, row

    def decode(self, window: tuple[slice, slice], shrink: float) -> tuple[np.ndarray, np.ndarray | None]:
        try:
            return self._picture.decode(window, shrink)
        except DataError as error:
            raise CompanionError(str(error), self._row) from error
