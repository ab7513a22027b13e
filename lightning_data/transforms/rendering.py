"""Turn pictures and a run of geometric ops into pixels, decoding no more than the result needs."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from lightning_data.sampling.keyed import Draws
from lightning_data.transforms import arguments, buffers
from lightning_data.transforms.base import Geometric, Transform
from lightning_data.transforms.boxes import Boxes
from lightning_data.transforms.images import Images
from lightning_data.transforms.plan import FRAME, RADII, SIZE, START, STEP, SUPPORT, Plan

_COORDINATES = [START, SUPPORT, SUPPORT + 1, FRAME, FRAME + 1]


class Picture(Protocol):
    """An image whose size is known before its pixels are."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """Height, width and channels."""

    def decode(self, rows: int, shrink: float) -> tuple[np.ndarray, np.ndarray | None]:
        """At least the top `rows` of the picture, for a reader that will make it `shrink` times smaller.

        Returns:
            Contiguous (H, W, C) pixels. If they are on a smaller grid than the picture's, also a (2, 2) array with
            the scale and the offset that take a y, and an x, from the picture to that grid.
        """


Pictures = np.ndarray | Sequence[np.ndarray | Picture]
"""A contiguous (N, H, W, C) array, or N pictures or contiguous (H, W, C) arrays."""


class Rendering(Transform):
    """Consecutive geometric ops, each with its place in the stack."""

    def __init__(self) -> None:
        self.ops: list[tuple[int, Geometric]] = []
        self.settings: dict[str, Any] = {}

    def accepts(self, op: Geometric) -> bool:
        """Whether `op` can be rendered in the same pass."""
        return all(self.settings.get(name, value) == value for name, value in op.rendering.items())

    def append(self, place: int, op: Geometric) -> None:
        """Add an op to the run."""
        self.ops.append((place, op))
        self.settings |= op.rendering

    def apply(self, images: Images, draws: Draws) -> Images:
        pictures = [np.ascontiguousarray(image.numpy().transpose(1, 2, 0)) for image in images.pixels]
        return self.render(pictures, images.boxes, draws)._replace(scaling=images.scaling)

    def render(self, pictures: Pictures, boxes: Boxes | None, draws: Draws) -> Images:
        """Plan the ops for the whole batch, then resample each picture once."""
        from lightning_data.transforms.kernels.resample import render

        if isinstance(pictures, np.ndarray):
            plan = Plan.of(np.full((len(pictures), 2), pictures.shape[1:3], float).T)
        else:
            plan = Plan.of(np.array([picture.shape[:2] for picture in pictures], float).T)
        for place, op in self.ops:
            op.plan(plan, draws.for_op(place))
        axes, sizes, channels = plan.by_picture_axis(), plan.size.astype(int), pictures[0].shape[2]
        radius = RADII[self.settings.get("interpolation", ["bilinear"])[0]]
        fill = arguments.per_channel(self.settings.get("fill", [0]), channels, "fill")
        dtype = getattr(pictures[0], "dtype", np.uint8)

        pixels: Tensor | list[Tensor]
        if (sizes == sizes[:, :1]).all():
            pixels = buffers.empty((len(pictures), channels, *sizes[:, 0].tolist()), dtype)
        else:
            pixels = [buffers.empty((channels, *size), dtype) for size in sizes.T.tolist()]
        if isinstance(pictures, np.ndarray) and isinstance(pixels, Tensor):
            render(pictures, axes, plan.turned, radius, fill, pixels.numpy())
        else:
            outs = pixels.numpy() if isinstance(pixels, Tensor) else [image.numpy() for image in pixels]
            for n, picture in enumerate(pictures):
                decoded = picture if isinstance(picture, np.ndarray) else _decode(picture, axes[n])
                render(decoded[None], axes[n : n + 1], plan.turned[n : n + 1], radius, fill, outs[n][None])
        return Images(pixels, None if boxes is None else plan.move(boxes))


def _decode(picture: Picture, axes: np.ndarray) -> np.ndarray:
    """The pixels that `axes` (2, fields) reads. If they come on a smaller grid, `axes` is moved to it."""
    rows, columns = axes.tolist()
    shrink = min(abs(rows[STEP]), abs(columns[STEP]))
    reach = RADII["bicubic"] * max(1.0, abs(rows[STEP]))
    bottom = min(rows[SUPPORT + 1], rows[START] + max(0.0, rows[SIZE] * rows[STEP]) + reach)
    pixels, grid = picture.decode(max(1, math.ceil(bottom)), shrink)
    if grid is not None:
        axes[:, STEP] *= grid[:, 0]
        axes[:, _COORDINATES] = axes[:, _COORDINATES] * grid[:, :1] + grid[:, 1:]
    return pixels
