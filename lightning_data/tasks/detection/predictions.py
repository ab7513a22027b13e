"""Take a model's boxes, points and masks back to the pixels of the original image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lightning_data.sampling.schedule import Step
from lightning_data.targets.objects import as_xyxy
from lightning_data.transforms.boxes import Boxes
from lightning_data.transforms.motion import Motion, Overlay
from lightning_data.transforms.moving import states_every_motion
from lightning_data.transforms.stack import Stack

# Marks crowd toward the middle, so that some survive a small crop, and reach far enough out for an exact fit.
_STEPS = 0.5 + np.array([-48, -16, -4, -1, 1, 4, 16, 48]) / 128
_CENTRES = np.stack(np.meshgrid(_STEPS, _STEPS), axis=-1).reshape(-1, 2)
_MARKS = np.hstack([_CENTRES - 1 / 64, _CENTRES + 1 / 64])
_TOLERANCE = 0.05  # pixels of the transformed image
_THRESHOLD = 0.5
_NOT_INVERTIBLE = (
    "The evaluation transforms move boxes in a way that cannot be undone. Use only resizes, crops, pads "
    'and flips there, or give boxes in the original pixels, with box_format="xyxy".'
)


@dataclass(frozen=True)
class _WayBack(Overlay):
    """An overlay that adds up the inverses of all motions: (N, 3, 3) `matrices` lead to the original images."""

    matrices: np.ndarray

    def moved(self, motion: Motion) -> "_WayBack":
        return _WayBack(self.matrices @ motion.inverse())

    def on(self, images: np.ndarray) -> "_WayBack":
        return _WayBack(self.matrices[images])

    @classmethod
    def join(cls, parts: Sequence["_WayBack"], images: Sequence[np.ndarray]) -> "_WayBack":
        matrices = np.concatenate([part.matrices for part in parts])
        return cls(matrices[np.argsort(np.concatenate(images))])


class Frame(NamedTuple):
    """Where a transformed image lies in the original.

    Attributes:
        size: (2,) its height and width.
        to_original: (3, 2) takes a point (x, y, 1) in it to the original's (x, y).
    """

    size: np.ndarray
    to_original: np.ndarray

    @classmethod
    def after(cls, stack: Stack, shape: tuple[int, int, int], step: Step) -> "Frame":
        """The frame that a stack gives to the one (H, W, C) image of `step`."""
        blank = np.zeros(shape, np.uint8)
        if states_every_motion(stack.ops):
            return cls._inverted(stack, blank, step)
        return cls._fitted(stack, blank, step)

    @classmethod
    def _inverted(cls, stack: Stack, blank: np.ndarray, step: Step) -> "Frame":
        """Invert the motions that the ops state."""
        (view,) = stack.start([blank], step.draws(), _WayBack(np.eye(3)[None]))
        assert isinstance(view.overlay, _WayBack)
        to_original = view.overlay.matrices[0, :2].T
        linear = np.abs(to_original[:2])
        if (linear.min(0) > 1e-9 * linear.max(0)).any():  # rotated or sheared: a box there is no box in the original
            raise ValueError(_NOT_INVERTIBLE)
        return cls(np.array(view.pixels[0].shape[1:]), to_original)

    @classmethod
    def _fitted(cls, stack: Stack, blank: np.ndarray, step: Step) -> "Frame":
        """Send marker boxes through the stack and fit a map to them, since a foreign callable states no motion."""
        height, width = blank.shape[:2]
        marks = _MARKS * [width, height, width, height]
        count = len(marks)
        fields = {"labels": np.ones(count, int), "iscrowd": np.zeros(count, int), "id": np.arange(count)}
        (view,) = stack.start([blank], step.draws(), Boxes(marks, np.zeros(count, int), np.ones(count), fields))
        assert view.boxes is not None
        sides = view.boxes.xyxy[:, 2:] - view.boxes.xyxy[:, :2]
        uncut = view.boxes[(sides > sides.max(0, initial=0) - _TOLERANCE / 10).all(1)]
        before, after = marks[uncut.fields["id"]], uncut.xyxy
        fit, _, rank, _ = np.linalg.lstsq(_homogeneous(_centres(after)), _centres(before))
        frame = cls(np.array(view.pixels[0].shape[1:]), fit)
        if rank < 3 or np.abs(frame.original(after) - before).max() > _TOLERANCE * np.abs(fit[:2]).max():
            raise ValueError(_NOT_INVERTIBLE)
        return frame

    @classmethod
    def unmoved(cls, size: np.ndarray) -> "Frame":
        """The frame of the original image itself."""
        return cls(size, np.eye(3, 2))

    @property
    def mirrored(self) -> bool:
        """Whether left and right have changed places."""
        return bool(np.linalg.det(self.to_original[:2]) < 0)

    def original(self, xyxy: np.ndarray) -> np.ndarray:
        """Take (M, 4) boxes in this frame to the original's pixels."""
        corners = self.original_points(xyxy.reshape(-1, 2, 2))
        return np.sort(corners, axis=1).reshape(-1, 4)

    def original_points(self, xy: np.ndarray) -> np.ndarray:
        """Take (..., 2) points in this frame to the original's pixels."""
        return xy @ self.to_original[:2] + self.to_original[2]

    def original_mask(self, probabilities: np.ndarray, size: np.ndarray) -> np.ndarray:
        """Take one (H, W) float mask in this frame to the original, whose height and width are `size`.

        A pixel is set if bilinear interpolation gives its centre more than 0.5. What a crop has cut off is not set.
        """
        mask = np.zeros(size, bool, order="F")  # as an RLE runs
        linear, shift = self.to_original[:2], self.to_original[2]
        if abs(linear[0, 1]) > abs(linear[0, 0]):  # a quarter turn
            probabilities, linear = probabilities.T, linear[::-1]
        likely = probabilities > _THRESHOLD
        if not likely.any():
            return mask
        rows = _Taps.near(likely.max(1), (np.arange(size[0]) + 0.5 - shift[1]) / linear[1, 1])
        columns = _Taps.near(likely.max(0), (np.arange(size[1]) + 0.5 - shift[0]) / linear[0, 0])
        patch = columns.interpolate(rows.interpolate(probabilities).T)
        mask[rows.pixels, columns.pixels] = patch.T > _THRESHOLD
        return mask


class _Taps(NamedTuple):
    """Linear interpolation along one axis.

    Attributes:
        pixels: A run of P pixels of the original.
        before: (P,) for each, the frame's pixel before its centre.
        after: (P,) the one after.
        weights: (P, 1) of the one after.
    """

    pixels: slice
    before: np.ndarray
    after: np.ndarray
    weights: np.ndarray

    @classmethod
    def near(cls, filled: np.ndarray, centres: np.ndarray) -> "_Taps":
        """The taps for the original's pixels whose `centres`, given in the frame, are near its `filled` pixels."""
        first, last = np.flatnonzero(filled)[[0, -1]]
        near = np.flatnonzero((centres >= max(first - 1, 0)) & (centres <= min(last + 2, len(filled))))
        positions = (centres[near] - 0.5).clip(0, len(filled) - 1)
        before = positions.astype(np.int64)
        after = np.minimum(before + 1, len(filled) - 1)
        pixels = slice(near[0], near[-1] + 1) if len(near) else slice(0)
        return cls(pixels, before, after, (positions - before).astype(np.float32)[:, None])

    def interpolate(self, values: np.ndarray) -> np.ndarray:
        """(P, n) the values at the original's P pixels, from a row of n values for each pixel of the frame."""
        before = values[self.before]
        return before + (values[self.after] - before) * self.weights


def checked_xyxy(boxes: np.ndarray, box_format: str, size: np.ndarray, image: str) -> np.ndarray:
    """(M, 4) corners in pixels, unless `boxes` cannot be in `box_format` on an image of `size`."""
    xyxy, reach = as_xyxy(boxes, box_format, size), size.max()
    in_pixels = not box_format.endswith("normalized")
    faults = {
        "is not finite": ~np.isfinite(xyxy).all(1),
        "has a negative width or height": (xyxy[:, 2:] < xyxy[:, :2]).any(1),
        "reaches far outside the image": (np.abs(xyxy - reach / 2) > 1.5 * reach).any(1),
        "and all the others lie within one pixel": boxes.any(1) & (in_pixels and (boxes <= 1).all() and reach > 2),
    }
    for fault, found in faults.items():
        if found.any():
            raise ValueError(
                f'The boxes of {image} cannot be "{box_format}" on {size[1]} x {size[0]} pixels: '
                f"{boxes[found.argmax()].round(3).tolist()} {fault}. Say what they are with box_format=."
            )
    return xyxy


def _centres(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[:, :2] + xyxy[:, 2:]) / 2


def _homogeneous(points: np.ndarray) -> np.ndarray:
    return np.hstack([points, np.ones((len(points), 1))])
