"""Take a model's boxes back to the pixels of the original image."""

from typing import NamedTuple

import numpy as np

from lightning_data.sampling.schedule import Step
from lightning_data.targets.objects import as_xyxy
from lightning_data.transforms.boxes import Boxes
from lightning_data.transforms.stack import Stack

# Marks crowd toward the middle, so that some survive a small crop, and reach far enough out for an exact fit.
_STEPS = 0.5 + np.array([-48, -16, -4, -1, 1, 4, 16, 48]) / 128
_CENTRES = np.stack(np.meshgrid(_STEPS, _STEPS), axis=-1).reshape(-1, 2)
_MARKS = np.hstack([_CENTRES - 1 / 64, _CENTRES + 1 / 64])
_TOLERANCE = 0.05  # pixels of the transformed image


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
        """Send marked boxes on a blank (H, W, C) image through a stack, which works for foreign callables too."""
        marks, count = _MARKS * np.array(shape)[[1, 0, 1, 0]], len(_MARKS)
        fields = {"labels": np.ones(count, int), "iscrowd": np.zeros(count, int), "id": np.arange(count)}
        boxes = Boxes(marks, np.zeros(count, int), np.ones(count), fields)
        (view,) = stack.start([np.zeros(shape, np.uint8)], step.draws(), boxes)
        assert view.boxes is not None
        sides = view.boxes.xyxy[:, 2:] - view.boxes.xyxy[:, :2]
        uncut = view.boxes[(sides > sides.max(0, initial=0) - _TOLERANCE / 10).all(1)]
        before, after = marks[uncut.fields["id"]], uncut.xyxy
        fit, _, rank, _ = np.linalg.lstsq(_homogeneous(_centres(after)), _centres(before))
        frame = cls(np.array(view.pixels[0].shape[1:]), fit)
        if rank < 3 or np.abs(frame.original(after) - before).max() > _TOLERANCE * np.abs(fit[:2]).max():
            raise ValueError(
                "The evaluation transforms move boxes in a way that cannot be undone. Use only resizes, crops, pads "
                'and flips there, or give boxes in the original pixels, with box_format="xyxy".'
            )
        return frame

    def original(self, xyxy: np.ndarray) -> np.ndarray:
        """(M, 4) boxes in this frame, in the original's."""
        corners = (_homogeneous(xyxy.reshape(-1, 2)) @ self.to_original).reshape(-1, 2, 2)
        return np.sort(corners, axis=1).reshape(-1, 4)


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
