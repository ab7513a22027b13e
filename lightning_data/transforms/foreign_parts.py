"""Masks and keypoints on their way through a callable of another library, which takes them as arrays."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lightning_data.targets.keypoints import Keypoints
from lightning_data.transforms.boxes import Boxes
from lightning_data.transforms.points import with_sides_swapped
from lightning_data.transforms.shapes import Shapes

_NEIGHBOURS = 2.0 * np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
_INSIDE = 1e-2  # albumentations refuses a point on the right or lower edge


class Parts(NamedTuple):
    """What a callable is given, or returns, beside an image and its boxes. A part that is not served is `None`.

    Attributes:
        masks: (M, H, W), 1 on the object.
        keypoints: (M, K, 2) x and y; NaN for one that the callable has removed.
        landmarks: (L, 2) points around the keypoints, whose motion tells whether the image was mirrored.
        shown: (1, H, W) a mask of the whole image, which tells what was cut off and then padded over.
    """

    masks: Any = None
    keypoints: Any = None
    landmarks: Any = None
    shown: Any = None


@dataclass(frozen=True)
class Handover:
    """The masks and keypoints of the `boxes` on one image of `size` (height, width), which `function` is to move."""

    function: Any
    boxes: Boxes
    size: tuple[int, int]

    @cached_property
    def given(self) -> Parts:
        """The arrays for the callable."""
        masks = None if self.boxes.masks is None else self.boxes.masks.bitmaps(*self.size)
        keypoints = self.boxes.keypoints
        if keypoints is None:
            return Parts(masks)
        last = np.array(self.size[::-1]) - _INSIDE
        xy = keypoints.points[..., :2].clip(0, last)
        landmarks = (xy[keypoints.labelled][:, None] + _NEIGHBOURS).reshape(-1, 2).clip(0, last)
        return Parts(masks, xy.astype(np.float32), landmarks.astype(np.float32), np.ones((1, *self.size), np.uint8))

    def received(self, returned: Parts, origins: np.ndarray, xyxy: np.ndarray, size: tuple[int, int]) -> Boxes:
        """The boxes that were kept, still at their old places, with the masks and keypoints that were returned.

        Args:
            returned: By the callable.
            origins: (K,) which of the given boxes it has kept.
            xyxy: (K, 4) where it has put them.
            size: Of the image that it has returned.
        """
        kept = self.boxes[origins]
        if not len(kept) or (kept.masks is None and kept.keypoints is None):
            return kept
        if len(np.unique(origins)) < len(origins):
            raise ValueError(
                f"{self.function!r} makes copies of objects, as a reflecting border does, so their masks and "
                "keypoints cannot be told apart. Use a constant border."
            )
        # A box that has only shrunk may have been cropped in place.
        has_moved = bool(((xyxy - kept.xyxy) * [-1, -1, 1, 1] > 1).any())
        if kept.masks is not None:
            planes = self._of_kept("masks", returned.masks, origins, size)
            if not np.array_equal(planes, self.given.masks[origins]):
                kept = replace(kept, masks=Shapes.of_bitmaps(_is_object(planes)))
            elif has_moved and planes.any() and not planes.all():
                raise self._left_behind("masks")
        if kept.keypoints is not None:
            xy = self._of_kept("keypoints", returned.keypoints, origins, self.given.keypoints.shape[1:])
            landmarks_stay = returned.landmarks is None or np.array_equal(returned.landmarks, self.given.landmarks)
            if landmarks_stay and np.array_equal(xy, self.given.keypoints[origins]):
                if has_moved and kept.keypoints.labelled.any():
                    raise self._left_behind("keypoints")
                xy = kept.keypoints.points[..., :2]  # not rounded to float32
            kept = replace(kept, keypoints=self._placed(kept.keypoints, xy, returned, size))
        return kept

    def _of_kept(self, name: str, values: Any, origins: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """The returned masks or keypoints of the kept boxes. The callable may have dropped the others, or not."""
        if values is None or values.shape[1:] != shape or len(values) not in (len(origins), len(self.boxes)):
            raise self._left_behind(name)
        return values if len(values) == len(origins) else values[origins]

    def _left_behind(self, name: str) -> ValueError:
        return ValueError(
            f'{self.function!r} does not move the "{name}" of its target along with the image and the boxes. Make it '
            "do so, or use an op of lightning_data.transforms or torchvision.transforms.v2."
        )

    def _placed(self, keypoints: Keypoints, xy: np.ndarray, returned: Parts, size: tuple[int, int]) -> Keypoints:
        """The keypoints at (M, K, 2) `xy`, without those that are no longer shown, and swapped after a mirror."""
        moved = replace(keypoints, points=np.dstack([xy, keypoints.points[..., 2]]))
        moved = moved.only(moved.within(np.array(size)))
        if returned.shown is not None and returned.shown.shape == (1, *size):
            columns = moved.points[..., 0].astype(int).clip(max=size[1] - 1)
            rows = moved.points[..., 1].astype(int).clip(max=size[0] - 1)
            moved = moved.only(_is_object(returned.shown[0, rows, columns]))
        return with_sides_swapped(moved, np.full(len(moved), self._is_mirrored(returned.landmarks)))

    def _is_mirrored(self, landmarks: np.ndarray | None) -> bool:
        """Whether the linear map that best explains the landmarks' motion turns the image over."""
        if landmarks is None:
            return False
        left = np.isfinite(landmarks).all(1)
        if left.sum() < 3:
            return False
        before, after = self.given.landmarks[left], landmarks[left]
        return bool(np.linalg.det((before - before.mean(0)).T @ (after - after.mean(0))) < 0)


def _is_object(values: np.ndarray) -> np.ndarray:
    """Where a returned mask is 1. Other values are padding: torchvision fills masks with the image's fill."""
    if values.dtype.kind == "f":
        values = values.round()
    return values == 1
