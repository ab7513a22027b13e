"""The motion of a callable that states none, worked out from where it has put numbered pixels."""

from dataclasses import dataclass

import numpy as np

from lightning_data.transforms.motion import Motion, MovedBoxes

_POINTS = 4096  # enough for a fit
_TOLERANCE = 1.0  # pixels


@dataclass(frozen=True)
class FittedMotion(Motion):
    """A resize, pad, mirror or quarter turn of one image.

    Attributes:
        matrix: (3, 3) takes a column (x, y, 1) in the old image to the new one. It is NaN for any other motion.
    """

    matrix: np.ndarray

    @classmethod
    def of(cls, origins: np.ndarray, height: int, width: int) -> "FittedMotion":
        """From the (H, W) number of the old pixel that each new one shows, or -1, and from the old image's size."""
        unknown = cls(np.full((3, 3), np.nan))
        shown = np.flatnonzero(origins >= 0)
        if not len(shown):
            return unknown
        some = shown[np.linspace(0, len(shown) - 1, _POINTS).astype(int)]
        old, new = _centres(origins.ravel()[some], width), _centres(some, origins.shape[1])
        way_back, _, rank, _ = np.linalg.lstsq(new, old)
        if rank < 3 or abs(np.linalg.det(way_back)) < 1e-12:
            return unknown
        corners = np.array([[0, 0, 1], [width, 0, 1], [0, height, 1]])
        matrix = np.linalg.solve(corners, np.round(corners @ np.linalg.inv(way_back))).T  # corners land on whole pixels
        is_whole = np.isclose(abs(np.linalg.det(matrix)) * height * width, len(shown), rtol=1e-9)
        if not is_whole:
            return unknown
        reach = _TOLERANCE * max(1, np.abs(matrix[:2, :2]).max())
        return cls(matrix) if np.abs(old @ matrix.T - new).max() <= reach else unknown

    def boxes(self, xyxy: np.ndarray, image: np.ndarray) -> MovedBoxes:
        linear = self.matrix[:2, :2]
        corners = np.sort(xyxy.reshape(-1, 2, 2) @ linear.T + self.matrix[:2, 2], axis=1)
        growth = abs(linear[0, 0] * linear[1, 1] - linear[0, 1] * linear[1, 0])
        return MovedBoxes(corners.reshape(-1, 4), np.full(len(xyxy), growth), np.zeros(len(xyxy), bool))

    def forward(self) -> np.ndarray:
        return self.matrix[None]

    def inverse(self) -> np.ndarray:
        return np.linalg.inv(self.forward())


def _centres(numbers: np.ndarray, width: int) -> np.ndarray:
    """(M, 3) rows (x, y, 1) of pixels that are numbered row by row."""
    return np.column_stack([numbers % width + 0.5, numbers // width + 0.5, np.ones(len(numbers))])
