"""A canvas with several pictures on it, which is never painted as a whole."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lightning_data.kernels.codes import KEPT, START, STEP, SUPPORT


class Piece(NamedTuple):
    """A picture, stretched to `size` and laid at `corner`, which may be off the canvas. Pairs are (height, width)."""

    picture: Any
    corner: list[float]
    size: list[float]


@dataclass
class Collage:
    """Pieces that do not overlap, on a canvas of the (H, W, C) `shape`."""

    shape: tuple[int, int, int]
    dtype: Any
    pieces: list[Piece] = field(default_factory=list)

    def visible(self, axes: np.ndarray) -> Iterator[tuple[Any, np.ndarray, list[slice]]]:
        """Turn a plan for the canvas into a plan for each piece that shows.

        Args:
            axes: (2, fields) the plan's numbers for the canvas's rows and columns.

        Yields:
            A picture, the (2, fields) numbers for its own rows and columns, and the outputs that they give.
        """
        planned = axes.tolist()
        for picture, corner, size in self.pieces:
            rows = _along(planned[0], corner[0], size[0], picture.shape[0], self.shape[0])
            columns = _along(planned[1], corner[1], size[1], picture.shape[1], self.shape[1])
            if rows is not None and columns is not None:
                yield picture, np.array([rows[0], columns[0]]), [rows[1], columns[1]]


def _along(axis: list[float], corner: float, size: float, length: int, side: int) -> tuple[list[float], slice] | None:
    """One axis of a piece of `length` pixels, on a canvas of `side`. It gives the outputs whose centres lie on it."""
    low, high = max(corner, axis[SUPPORT]), min(corner + size, axis[SUPPORT + 1])
    first, last = sorted(math.ceil((edge - axis[START]) / axis[STEP] - 0.5) for edge in (low, high))
    first, last = max(first, int(axis[KEPT])), min(last, int(axis[KEPT + 1]))
    if low >= high or first >= last:
        return None
    shrink, count = length / size, last - first
    start = (axis[START] + first * axis[STEP] - corner) * shrink
    # The canvas cuts a piece after its resize, so the filter reaches past the canvas's edges.
    support = [0 if low == 0 else (low - corner) * shrink, length if high == side else (high - corner) * shrink]
    return [count, start, axis[STEP] * shrink, 0, count, *support, *support], slice(first, last)
