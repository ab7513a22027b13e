"""Rows of an array, not yet copied out of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np


class Picked(Sequence[np.ndarray]):
    """``array[rows]`` for a contiguous (N, H, W, C) array. The rendering kernel reads the rows where they lie.

    For small images, gathering them first would take a quarter of the whole batch's time.
    """

    def __init__(self, array: np.ndarray, rows: np.ndarray) -> None:
        self.array, self.rows = array, np.ascontiguousarray(rows, np.intp)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, place: Any) -> Any:
        return self.array[self.rows[place]]
