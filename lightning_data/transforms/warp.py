"""The motion of a rotation, zoom, shear or shift."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lightning_data.transforms.motion import Motion, MovedBoxes

_SLACK = 1e-6  # a point that lies on an edge counts as inside, however it was rounded


@dataclass(frozen=True)
class Warp(Motion):
    """A linear map about the centre of each image, and then a shift. Pairs are (x, y).

    Attributes:
        matrix: (N, 2, 2).
        shift: (N, 2) pixels.
        size: (2,) the width and height of the images.
        added: (2,) how much wider and higher they become. The centre stays the centre.
    """

    matrix: np.ndarray
    shift: np.ndarray
    size: np.ndarray
    added: np.ndarray | float = 0.0

    @property
    def new_size(self) -> np.ndarray:
        """(2,) the width and height of the warped images."""
        return self.size + self.added

    def inverse(self) -> np.ndarray:
        linear = np.linalg.inv(self.matrix)
        inverse = np.tile(np.eye(3), (len(linear), 1, 1))
        inverse[:, :2, :2] = linear
        inverse[:, :2, 2] = self.size / 2 - (linear * (self.new_size / 2 + self.shift)[:, None]).sum(2)
        return inverse

    def rasters(self, planes: Sequence[np.ndarray], fill: int) -> list[np.ndarray]:
        from lightning_data.kernels.warp import warp

        dtype = planes[0].dtype
        inverse = self.inverse()
        moves = (inverse != np.eye(3)).any((1, 2))
        labels = np.stack(planes, dtype=np.uint8 if dtype == np.uint8 else np.float32)  # the kernel's two types
        width, height = self.new_size.astype(int)
        right, below = np.maximum(self.new_size - self.size, 0).astype(int)
        if right or below:  # the kernel works in place
            labels = np.pad(labels, ((0, 0), (0, below), (0, right)), constant_values=fill)
        warp(labels[:, None], moves, np.ascontiguousarray(inverse[:, :2]), False, np.array([fill], np.float32))
        return list(np.ascontiguousarray(labels[:, :height, :width], dtype))

    def boxes(self, xyxy: np.ndarray, image: np.ndarray) -> MovedBoxes:
        """The tightest boxes around what is left in the image of each warped box."""
        size = self.new_size
        corners = xyxy[:, [[0, 1], [2, 1], [2, 3], [0, 3]]] - self.size / 2
        corners = np.einsum("mij,mkj->mki", self.matrix[image], corners) + self.shift[image, None] + size / 2
        points, remains = self._outline(corners)
        low = points.min(1, where=remains[..., None], initial=np.inf)
        high = points.max(1, where=remains[..., None], initial=-np.inf)
        moved = np.concatenate([low.clip(0, size), high.clip(0, size)], axis=1)
        growth = np.abs(np.linalg.det(self.matrix))[image]
        return MovedBoxes(moved, growth, cut=np.logical_not(remains[:, :4].all(1)))

    def _outline(self, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (M, 24, 2) points that may be vertices of the visible part of warped boxes, and (M, 24) which are.

        They are each box's (4, 2) `corners`, the points where its edges cross the image's, and the image's corners.
        """
        size = self.new_size
        edges = np.roll(corners, -1, axis=1) - corners
        with np.errstate(divide="ignore", invalid="ignore"):
            along = np.concatenate([-corners / edges, (size - corners) / edges], axis=2).clip(0, 1)
        crossings = corners[:, :, None] + np.nan_to_num(along)[..., None] * edges[:, :, None]
        image_corners = np.broadcast_to(size * [[0, 0], [1, 0], [1, 1], [0, 1]], corners.shape)
        points = np.concatenate([corners, crossings.reshape(-1, 16, 2), image_corners], axis=1)

        offsets = points[:, :, None] - corners[:, None]
        cross_products = edges[:, None, :, 0] * offsets[..., 1] - edges[:, None, :, 1] * offsets[..., 0]
        in_box = (cross_products >= -_SLACK).all(2)
        in_image = (np.abs(points - size / 2) <= size / 2 + _SLACK).all(2)
        return points, in_box & in_image
