"""Rotation, zoom, shear and shift as one warp."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from lightning_data.sampling.keyed import Draws
from lightning_data.transforms import arguments
from lightning_data.transforms.arguments import Fill
from lightning_data.transforms.base import Transform
from lightning_data.transforms.boxes import Boxes
from lightning_data.transforms.images import Images


@dataclass(frozen=True)
class RandomAffine(Transform):
    """Shear, rotate, zoom and shift about the centre, in that order and in one resampling. The size stays.

    Args:
        degrees: The greatest clockwise or anticlockwise angle, or a range of clockwise angles.
        translate: The greatest shift as a share of the (width, height). It is not rounded to whole pixels.
        scale: A range for one magnification of both axes.
        shear: The greatest angle along x, a range of them, or ranges along x and then y.
        interpolation: ``"nearest"`` or ``"bilinear"``.
        fill: The value of what comes from outside, or one for each channel, in the pixels' units at this point.
        zoom: Magnify each axis by its own 1 +- `zoom`; or one such number each for (height, width).
    """

    degrees: float | Sequence[float]
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: float | Sequence[float] | None = None
    interpolation: str = "nearest"
    fill: Fill = 0
    zoom: float | Sequence[float] = 0

    on_device = True

    def __post_init__(self) -> None:
        arguments.interpolation(self, ("nearest", "bilinear"))
        arguments.numbers(self, "fill")
        self._ranges()

    def _ranges(self) -> list[tuple[float, ...]]:
        """For the angle, the two shears, the scale, the two zooms and the two shifts; x before y."""
        shear = (0.0,) if self.shear is None else arguments.numbers(self, "shear", (1, 2, 4))
        shear = (-shear[0], shear[0], 0, 0) if len(shear) == 1 else (*shear, 0, 0)
        zooms = np.resize(arguments.numbers(self, "zoom", (1, 2), 0), 2)[::-1]
        if zooms.max() >= 1:
            raise ValueError(f"RandomAffine: zoom={self.zoom!r} must be below 1, or an image could shrink to nothing.")
        shifts = (0.0, 0.0) if self.translate is None else arguments.numbers(self, "translate", (2,), 0)
        scale = (1.0, 1.0) if self.scale is None else arguments.interval(self, "scale", 1e-6)
        angles = [arguments.interval(self, "degrees"), shear[:2], shear[2:4]]
        return [*angles, scale, *((1 - zoom, 1 + zoom) for zoom in zooms), *((-shift, shift) for shift in shifts)]

    def apply(self, images: Images, draws: Draws) -> Images:
        assert isinstance(images.pixels, Tensor)
        size = np.array(images.pixels.shape[:1:-1], float)  # x before y, here and below
        values = np.array([draws.uniform(low, high) for low, high in self._ranges()])
        angle, shear_x, shear_y = np.radians(values[:3])
        one, zero, cos, sin = np.ones_like(angle), np.zeros_like(angle), np.cos(angle), np.sin(angle)
        factors = (
            [[cos, -sin], [sin, cos]],
            [[one, zero], [-np.tan(shear_y), one]],
            [[one, -np.tan(shear_x)], [zero, one]],
        )
        matrix = np.einsum("in,ijn,jkn,kln->nil", values[3] * values[4:6], *map(np.array, factors))
        shift = values[6:].T * size
        boxes = None if images.boxes is None else warped_boxes(images.boxes, matrix, shift, size)
        return images._replace(pixels=self._warped(images.pixels, matrix, shift, size), boxes=boxes)

    def _warped(self, pixels: Tensor, matrix: np.ndarray, shift: np.ndarray, size: np.ndarray) -> Tensor:
        inverse = np.linalg.inv(matrix) * (2 / size[:, None])  # to grid_sample's -1..1
        steps = np.stack([inverse[..., 0], inverse[..., 1], -np.einsum("nij,nj->ni", inverse, shift)])
        along_x, along_y, centre = torch.from_numpy(steps.astype(np.float32)).to(pixels.device)[:, :, None, None]
        xs, ys = (torch.arange(side, dtype=torch.float32, device=pixels.device) - (side - 1) / 2 for side in size)
        grid = xs[:, None] * along_x + (ys[:, None, None] * along_y + centre)  # no matmul: it rounds by batch size
        values = arguments.per_channel(arguments.numbers(self, "fill"), pixels.shape[1], "RandomAffine: fill")
        fill = torch.from_numpy(values).to(pixels.device)[:, None, None]
        warped = grid_sample(pixels - fill, grid, self.interpolation, align_corners=False).add_(fill)
        return warped.round_().to(torch.uint8) if pixels.dtype == torch.uint8 else warped


def warped_boxes(boxes: Boxes, matrix: np.ndarray, shift: np.ndarray, size: np.ndarray) -> Boxes:
    """The tightest boxes around what is left in the image of each warped box."""
    corners = boxes.xyxy[:, [[0, 1], [2, 1], [2, 3], [0, 3]]] - size / 2
    corners = np.einsum("mij,mkj->mki", matrix[boxes.image], corners) + shift[boxes.image, None] + size / 2
    edges = np.roll(corners, -1, axis=1) - corners
    # The outline of what is left has its vertices among the box's corners, the points where its edges cross the
    # image's, and the image's corners.
    with np.errstate(divide="ignore", invalid="ignore"):
        along = np.concatenate([-corners / edges, (size - corners) / edges], axis=2).clip(0, 1)
    crossings = corners[:, :, None] + np.nan_to_num(along)[..., None] * edges[:, :, None]
    frame = np.broadcast_to(size * [[0, 0], [1, 0], [1, 1], [0, 1]], corners.shape)
    points = np.concatenate([corners, crossings.reshape(-1, 16, 2), frame], axis=1)
    offsets = points[:, :, None] - corners[:, None]
    in_box = (edges[:, None, :, 0] * offsets[..., 1] - edges[:, None, :, 1] * offsets[..., 0] >= -1e-6).all(2)
    left = (in_box & (np.abs(points - size / 2) <= size / 2 + 1e-6).all(2))[..., None]
    low, high = points.min(1, where=left, initial=np.inf), points.max(1, where=left, initial=-np.inf)
    xyxy = np.concatenate([low.clip(0, size), high.clip(0, size)], axis=1)
    cut = ~left[:, :4].all((1, 2))
    return boxes.moved(xyxy, np.abs(np.linalg.det(matrix))[boxes.image], cut)
