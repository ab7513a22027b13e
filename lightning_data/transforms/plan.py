"""The sum of consecutive crops, pads, flips, turns and resizes, worked out before any pixel is touched."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lightning_data.kernels.codes import FRAME, KEPT, SIZE, START, STEP, SUPPORT
from lightning_data.transforms.motion import Motion, MovedBoxes

_FROM_SIZE = np.array([1.0, 0, 0, 0, 1, 0, 1, 0, 1])[:, None, None]
_SLACK = 1e-6  # an edge this close to a pixel boundary lies on it


@dataclass
class Plan(Motion):
    """Where every pixel of N output images comes from. Pairs are (height, width).

    Attributes:
        axes: (fields, 2, N) the numbers that `kernels.codes` lists, for the output's height and width.
        turned: (N,) whether the output's rows run along the picture's columns.
        cropped: (N,) whether a crop is among the ops.
        mirrored_first: (2, N) whether each axis was mirrored before the last resize. That decides which label a
            centre on the boundary of two pixels gets.
        nearest: The pixels are not blended either, so such a centre gets the label of the pixel that it shows.
    """

    axes: np.ndarray
    turned: np.ndarray
    cropped: np.ndarray
    mirrored_first: np.ndarray
    nearest: bool = False

    @classmethod
    def of(cls, sizes: np.ndarray) -> "Plan":
        """The plan that leaves pictures of `sizes` (2, N) as they are."""
        axes = _FROM_SIZE * sizes
        axes[STEP] = 1
        return cls(axes, np.zeros(sizes.shape[1], bool), np.zeros(sizes.shape[1], bool), np.zeros(sizes.shape, bool))

    def __getitem__(self, chosen: np.ndarray) -> "Plan":
        return Plan(self.axes[..., chosen], self.turned[chosen], self.cropped[chosen], self.mirrored_first[:, chosen])

    def __setitem__(self, chosen: np.ndarray, plan: "Plan") -> None:
        self.axes[..., chosen], self.turned[chosen], self.cropped[chosen] = plan.axes, plan.turned, plan.cropped
        self.mirrored_first[:, chosen] = plan.mirrored_first

    @property
    def size(self) -> np.ndarray:
        """(2, N) the size of each image after the ops so far."""
        return self.axes[SIZE]

    def crop(self, corner: np.ndarray, size: np.ndarray) -> None:
        """Keep the window of `size` at `corner`. What it has outside the image is padding."""
        self._window(corner, size)
        self.cropped.fill(True)

    def pad(self, before: np.ndarray, after: np.ndarray) -> None:
        """Add padding above and to the left, and below and to the right."""
        self._window(-before, self.size + (before + after))

    def _window(self, corner: np.ndarray, size: np.ndarray) -> None:
        self.axes[START] += corner * self.axes[STEP]
        kept = self.axes[KEPT : KEPT + 2]
        np.minimum(np.maximum(kept - corner, 0), size, out=kept)
        self.axes[SIZE] = size

    def resize(self, size: np.ndarray) -> None:
        """Stretch each image to `size`."""
        axes = self.axes
        axes[SUPPORT : SUPPORT + 2] = self.visible()
        axes[FRAME : FRAME + 2] = np.sort([axes[START], axes[START] + axes[SIZE] * axes[STEP]], axis=0)
        axes[STEP] *= axes[SIZE] / size
        axes[KEPT] = 0
        axes[SIZE] = axes[KEPT + 1] = size
        self.mirrored_first = axes[STEP] < 0

    def flip(self, axis: int, chosen: np.ndarray) -> None:
        """Reverse the rows (`axis` 0) or the columns (1) of the chosen images."""
        axes = self.axes[:, axis]
        kept = axes[KEPT : KEPT + 2]
        axes[START] += axes[SIZE] * axes[STEP] * chosen
        axes[STEP] = np.where(chosen, -axes[STEP], axes[STEP])
        kept[:] = np.where(chosen, axes[SIZE] - kept[::-1], kept)

    def transpose(self, chosen: np.ndarray) -> None:
        """Swap the rows and columns of the chosen images."""
        self.axes = np.where(chosen, self.axes[:, ::-1], self.axes)
        self.mirrored_first = np.where(chosen, self.mirrored_first[::-1], self.mirrored_first)
        self.turned ^= chosen

    def visible(self) -> np.ndarray:
        """(2, 2, N) from where to where each output axis still shows the picture, in the picture's coordinates."""
        axes = self.axes
        edges = np.sort(axes[START] + axes[KEPT : KEPT + 2] * axes[STEP], axis=0)
        return np.minimum(np.maximum(edges, axes[SUPPORT]), axes[SUPPORT + 1])

    def by_picture_axis(self) -> np.ndarray:
        """(N, 2, fields) the numbers for each picture's own rows and columns."""
        axes = np.where(self.turned, self.axes[:, ::-1], self.axes) if self.turned.any() else self.axes
        return np.ascontiguousarray(axes.T)

    def boxes(self, xyxy: np.ndarray, image: np.ndarray) -> MovedBoxes:
        plan = self[image]
        start, step = plan.axes[START], plan.axes[STEP]
        corners = xyxy.T.reshape(2, 2, -1)  # low or high, x or y, box
        corners = np.where(plan.turned, corners, corners[:, ::-1])  # now along the output's height and width
        corners = corners.clip(*plan.visible())
        corners = np.sort((corners - start) / step, axis=0).clip(0, plan.size)
        moved = corners[:, ::-1].reshape(4, -1).T
        return MovedBoxes(moved, growth=1 / np.abs(step.prod(0)), cut=plan.cropped)

    def rasters(self, planes: Sequence[np.ndarray], fill: int) -> list[np.ndarray]:
        return [self._raster(plane, image, fill) for image, plane in enumerate(planes)]

    def _raster(self, plane: np.ndarray, image: int, fill: int) -> np.ndarray:
        plane = plane.T if self.turned[image] else plane
        (shown_rows, rows), (shown_columns, columns) = self._inputs(image, 0), self._inputs(image, 1)
        moved = np.full(self.size[:, image].astype(int), fill, plane.dtype)
        if len(rows) and len(columns):
            moved[shown_rows, shown_columns] = _gathered(plane, rows, columns)
        return moved

    def _inputs(self, image: int, axis: int) -> tuple[slice, np.ndarray]:
        """The outputs along one axis that show the picture, and the input under the centre of each."""
        numbers = self.axes[:, axis, image].tolist()
        outputs = np.arange(int(numbers[KEPT]), int(numbers[KEPT + 1]))
        centres = numbers[START] + (outputs + 0.5) * numbers[STEP]
        if self.nearest:
            inputs = np.floor(centres - 0.5 + 0.5)  # rounded as in the kernel
        else:
            inputs = _nearest_exact(centres, numbers, self.mirrored_first[axis, image])
        low, high = numbers[SUPPORT], numbers[SUPPORT + 1]
        is_shown = (centres > low - _SLACK) & (centres < high + _SLACK)
        is_shown &= (inputs + 1 > low + _SLACK) & (inputs < high - _SLACK)
        shown = outputs[is_shown]
        return slice(shown[0], shown[-1] + 1) if len(shown) else slice(0), inputs[is_shown].astype(np.intp)

    def inverse(self) -> np.ndarray:
        inverse = np.tile(np.eye(3), (len(self.turned), 1, 1))
        inverse[:, 1, 1], inverse[:, 0, 0] = self.axes[STEP]
        inverse[:, 1, 2], inverse[:, 0, 2] = self.axes[START]
        inverse[self.turned] = inverse[self.turned][:, [1, 0, 2]]
        return inverse


def _gathered(plane: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """``plane[np.ix_(rows, columns)]``. Picking columns is the slow part, so it is done on as few rows as can be."""
    top, bottom = rows.min(), rows.max()
    if bottom - top < len(rows):
        return plane[top : bottom + 1].take(columns, axis=1)[rows - top]
    return plane[rows].take(columns, axis=1)


def _nearest_exact(centres: np.ndarray, axis: list[float], mirrored_first: bool) -> np.ndarray:
    """The pixel under each centre. On a boundary it is torch's, which measures in float32 from the first edge."""
    edge, scale = round(axis[FRAME + int(mirrored_first)], 6), abs(axis[STEP])
    steps = np.abs(centres - edge) / scale
    distances = (steps.astype(np.float32) * np.float32(scale)).astype(np.float64)
    return np.ceil(edge - distances) - 1 if mirrored_first else np.floor(edge + distances)
