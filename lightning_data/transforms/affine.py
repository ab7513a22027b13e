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
from lightning_data.transforms.device import floats_beside
from lightning_data.transforms.images import Images
from lightning_data.transforms.warp import Warp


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
    moves_pixels = True

    def __post_init__(self) -> None:
        arguments.interpolation(self, ("nearest", "bilinear"))
        arguments.numbers(self, "fill")
        self._ranges()

    def _ranges(self) -> list[tuple[float, ...]]:
        """The ranges of the angle, the two shears, the scale, the two zooms and the two shifts; x before y."""
        shear = (0.0,) if self.shear is None else arguments.numbers(self, "shear", (1, 2, 4))
        if len(shear) == 1:
            shear = (-shear[0], shear[0])
        shear = (*shear, 0, 0)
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
        warp = Warp(matrix, shift=values[6:].T * size, size=size)
        return _warped(self, images, warp)


@dataclass(frozen=True)
class RandomRotation(Transform):
    """Rotate by a random angle.

    Args:
        degrees: The greatest clockwise or anticlockwise angle, or a range of anticlockwise angles.
        interpolation: ``"nearest"`` or ``"bilinear"``.
        expand: Enlarge each image until it holds all of the rotated one. Their sizes then differ.
        center: The (x, y) to rotate about, in pixels from the top left corner. By default the middle.
        fill: The value of what comes from outside, or one for each channel, in the pixels' units at this point.
    """

    degrees: float | Sequence[float]
    interpolation: str = "nearest"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: Fill = 0

    moves_pixels = True

    def __post_init__(self) -> None:
        arguments.interval(self, "degrees")
        arguments.interpolation(self, ("nearest", "bilinear"))
        arguments.numbers(self, "fill")
        if self.center is not None:
            arguments.numbers(self, "center", (2,))
            if self.expand:
                arguments.unused(self, "center", "with expand=True, which keeps the whole image. Leave it out.")

    def apply(self, images: Images, draws: Draws) -> Images:
        assert isinstance(images.pixels, Tensor)
        size = np.array(images.pixels.shape[:1:-1], float)
        angles = np.radians(draws.uniform(*arguments.interval(self, "degrees")))
        cos, sin = np.cos(angles).round(15), np.sin(angles).round(15)  # so that right angles are exact
        matrices = np.stack([cos, sin, -sin, cos], axis=1).reshape(-1, 2, 2)
        if not self.expand:
            pivot = np.zeros(2) if self.center is None else np.array(self.center) - size / 2
            return _warped(self, images, Warp(matrices, pivot - matrices @ pivot, size))
        parts, places = [], list(np.arange(len(draws))[:, None])
        for one, matrix in zip(places, matrices, strict=True):
            warp = Warp(matrix[None], np.zeros((1, 2)), size, added=_expanded(size, matrix) - size)
            parts.append(_warped(self, images.select(one), warp))
        return Images.join(parts, places)


def _expanded(size: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """The width and height that hold a rotated image. As in torchvision, opposite edges move by whole pixels."""
    extent = np.abs(rotation) @ size
    if not rotation.all():
        return extent.round()
    return size + 2 * np.ceil((extent - size) / 2 - 1e-4)


def _warped(op: RandomAffine | RandomRotation, images: Images, warp: Warp) -> Images:
    """The batch after `warp`, with the op's interpolation and fill."""
    pixels = images.pixels
    assert isinstance(pixels, Tensor)
    inverse = np.linalg.inv(warp.matrix) * (2 / warp.size[:, None])  # to grid_sample's -1..1
    steps = np.stack([inverse[..., 0], inverse[..., 1], -np.einsum("nij,nj->ni", inverse, warp.shift)])
    along_x, along_y, centre = floats_beside(steps, pixels)[:, :, None, None]
    xs, ys = (torch.arange(side, dtype=torch.float32, device=pixels.device) - (side - 1) / 2 for side in warp.new_size)
    grid = xs[:, None] * along_x + (ys[:, None, None] * along_y + centre)  # no matmul: it rounds by batch size
    in_bytes = pixels.dtype == torch.uint8
    values = arguments.fill(arguments.numbers(op, "fill"), pixels.shape[1], in_bytes, f"{type(op).__name__}: fill")
    fill = floats_beside(values, pixels)[:, None, None]
    warped = grid_sample(pixels - fill, grid, op.interpolation, align_corners=False).add_(fill)
    return images.moved(warped.round_().to(torch.uint8) if in_bytes else warped, warp)
