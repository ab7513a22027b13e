"""How keypoints follow the pixels."""

from dataclasses import replace

import numpy as np

from lightning_data.errors import warn
from lightning_data.targets.keypoints import Keypoints
from lightning_data.transforms.motion import Motion

_SPECK = 1e-3 * np.array([-1, -1, 1, 1])  # a point is still shown if anything is left of this box around it


def moved_keypoints(keypoints: Keypoints, motion: Motion, image: np.ndarray) -> Keypoints:
    """The keypoints after `motion`, of objects on the images at the places `image` (M,). Those that leave get v = 0."""
    matrices = motion.forward()[image]
    owner, point = np.nonzero(keypoints.labelled)
    x, y, visibility = keypoints.points[owner, point].T
    left = motion.boxes(np.stack([x, y, x, y], axis=1) + _SPECK, image[owner]).xyxy
    own = matrices[owner, :2]
    xy = own[..., 0] * x[:, None] + own[..., 1] * y[:, None] + own[..., 2]
    shown = (left[:, 2:] > left[:, :2]).all(1)
    points = np.zeros_like(keypoints.points)
    points[owner[shown], point[shown]] = np.column_stack([xy.clip(left[:, :2], left[:, 2:]), visibility])[shown]
    return with_sides_swapped(replace(keypoints, points=points), np.linalg.det(matrices) < 0)


def with_sides_swapped(keypoints: Keypoints, mirrored: np.ndarray) -> Keypoints:
    """Swap the left and right points of the objects for which (M,) `mirrored` is true."""
    if not mirrored.any():
        return keypoints
    if keypoints.mirror is None:
        warn(
            "The transforms mirror images, but the data does not say which keypoints are left and right of each "
            "other, so none are swapped. Name them like left_eye and right_eye, or state the pairs (flip_idx in a "
            "data.yaml or a COCO category, mirror= in Objects.of), or use transforms that do not flip."
        )
        return keypoints
    swapped = keypoints.points[:, list(keypoints.mirror)]
    return replace(keypoints, points=np.where(mirrored[:, None, None], swapped, keypoints.points))
