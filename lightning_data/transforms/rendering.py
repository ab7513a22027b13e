"""Turn pictures and a run of geometric ops into pixels, decoding no more than the result needs."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt
from torch import Tensor

from lightning_data.kernels.codes import FRAME, NEAREST, RADII, SIZE, START, STEP, SUPPORT
from lightning_data.kernels.picked import Picked
from lightning_data.sampling.keyed import Draws
from lightning_data.transforms import arguments, buffers, limits
from lightning_data.transforms.base import Filtering, Geometric, Guided, Others, Transform
from lightning_data.transforms.boxes import Boxes
from lightning_data.transforms.collage import Collage
from lightning_data.transforms.images import Images
from lightning_data.transforms.mosaic import Mosaic, Supply
from lightning_data.transforms.motion import Overlay
from lightning_data.transforms.plan import Plan
from lightning_data.transforms.rasters import Rasters

_FIRST = np.zeros(1, np.intp)
_COORDINATES = [START, SUPPORT, SUPPORT + 1, FRAME, FRAME + 1]


class Picture(Protocol):
    """An image whose size is known before its pixels are."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """Height, width and channels."""

    def decode(self, window: tuple[slice, slice], shrink: float) -> tuple[np.ndarray, np.ndarray | None]:
        """The pixels, for a reader that uses only the rows and columns of `window`, made `shrink` times smaller.

        Returns:
            Contiguous (H, W, C) pixels, with any values outside the window. If they are on a smaller grid than the
            picture's, also a (2, 2) array with the scale and the offset that take a y, and an x, to that grid.
        """


class Decoded:
    """All of a picture, decoded once for several readers that each make it at least `shrink` times smaller."""

    def __init__(self, picture: Picture, shrink: float = 1.0) -> None:
        self.shape = height, width, _ = picture.shape
        self.pixels, self.grid = picture.decode((slice(0, height), slice(0, width)), shrink)

    def decode(self, window: tuple[slice, slice], shrink: float) -> tuple[np.ndarray, np.ndarray | None]:
        return self.pixels, self.grid


Pictures = np.ndarray | Sequence[np.ndarray | Picture]
"""A contiguous (N, H, W, C) array, or N pictures or contiguous (H, W, C) arrays."""


class Rendering(Transform):
    """Consecutive geometric ops, each with its place in the stack. They may follow a `Mosaic`, which has one too."""

    def __init__(self, mosaic: tuple[int, Mosaic] | None = None) -> None:
        self.mosaic = mosaic
        self.ops: list[tuple[int, Geometric]] = []
        self.settings: dict[str, Any] = {}
        if mosaic is not None:
            self.settings = {name: np.ravel(getattr(mosaic[1], name)).tolist() for name in ("fill", "interpolation")}

    @property
    def companions(self) -> int:
        return 0 if self.mosaic is None else self.mosaic[1].companions

    def accepts(self, op: Geometric) -> bool:
        """Whether `op` can be rendered in the same pass."""
        return all(self.settings.get(name, value) == value for name, value in op.rendering.items())

    def append(self, place: int, op: Geometric) -> None:
        """Add an op to the run."""
        self.ops.append((place, op))
        self.settings |= op.rendering

    def apply(self, images: Images, draws: Draws) -> Images:
        return self.render(*_as_pictures(images), draws)._replace(scaling=images.scaling)

    def combine(self, images: Images, draws: Draws, others: Others) -> Images:
        rendered = self.render(*_as_pictures(images), draws, lambda own: _as_pictures(others(own)))
        return rendered._replace(scaling=images.scaling)

    def render(self, pictures: Pictures, overlay: Overlay | None, draws: Draws, supply: Supply | None = None) -> Images:
        """Plan the ops for the whole batch, then resample each picture once."""
        if self.mosaic is None:
            return self._render(pictures, overlay, draws)
        assert supply is not None
        place, mosaic = self.mosaic
        return self._render(*mosaic.arrange(pictures, overlay, draws.for_op(place), supply), draws)

    def _render(self, pictures: Pictures | list[Collage], overlay: Overlay | None, draws: Draws) -> Images:
        from lightning_data.kernels.resample import render

        if isinstance(pictures, np.ndarray):
            pictures = Picked(pictures, np.arange(len(pictures)))
        if isinstance(pictures, Picked):
            plan = Plan.of(np.array(pictures.array.shape[1:3], float)[:, None].repeat(len(pictures), 1))
        else:
            plan = Plan.of(np.array([picture.shape[:2] for picture in pictures], float).T)
        for place, op in self.ops:
            if isinstance(op, Filtering) and isinstance(overlay, Boxes):
                before = plan.boxes(overlay.xyxy, overlay.image)
                op.plan(plan, draws.for_op(place))
                overlay = overlay[op.keeps(before, plan.boxes(overlay.xyxy, overlay.image))]
            elif isinstance(op, Guided) and isinstance(overlay, Rasters):
                op.plan_for(overlay, plan, draws.for_op(place))
            else:
                op.plan(plan, draws.for_op(place))
        axes, sizes, channels = plan.by_picture_axis(), plan.size.astype(int), pictures[0].shape[2]
        radius = RADII[self.settings.get("interpolation", ["bilinear"])[0]]
        plan.nearest = radius == NEAREST
        dtype = getattr(pictures[0], "dtype", np.uint8)
        fill = arguments.fill(self.settings.get("fill", [0]), channels, dtype == np.uint8, "fill")

        pixels = _empty_output(sizes, channels, dtype)
        if isinstance(pictures, Picked) and isinstance(pixels, Tensor):
            render(pictures.array, pictures.rows, axes, plan.turned, radius, fill, pixels.numpy())
        else:
            outs = pixels.numpy() if isinstance(pixels, Tensor) else [image.numpy() for image in pixels]
            for n, picture in enumerate(pictures):
                _paint(picture, axes[n], plan.turned[n : n + 1], radius, fill, outs[n])
        return Images(pixels, None if overlay is None else overlay.moved(plan))


def _as_pictures(images: Images) -> tuple[list[np.ndarray], Overlay | None]:
    """The images as (H, W, C) arrays, and their overlay."""
    return [np.ascontiguousarray(image.numpy().transpose(1, 2, 0)) for image in images.pixels], images.overlay


def _paint(
    picture: np.ndarray | Picture | Collage,
    axes: np.ndarray,
    turned: np.ndarray,
    radius: int,
    fill: np.ndarray,
    out: np.ndarray,
) -> None:
    """Render one picture into the (C, H, W) `out`. Each piece of a collage is decoded and resampled by itself."""
    from lightning_data.kernels.resample import render

    if not isinstance(picture, Collage):
        decoded = picture if isinstance(picture, np.ndarray) else _decode(picture, axes, radius)
        render(decoded[None], _FIRST, axes[None], turned, radius, fill, out[None])
        return
    pieces = list(picture.visible(axes))
    if sum(own_axes[0, SIZE] * own_axes[1, SIZE] for _, own_axes, _ in pieces) < out[0].size:
        for plane, value in zip(out, fill.round() if out.dtype == np.uint8 else fill, strict=True):
            plane.fill(value)
    for piece, own_axes, window in pieces:
        rows, columns = window[::-1] if turned[0] else window
        part = np.empty_like(out[:, rows, columns], order="C")
        _paint(piece, own_axes, turned, radius, fill, part)
        out[:, rows, columns] = part


def _empty_output(sizes: np.ndarray, channels: int, dtype: npt.DTypeLike) -> Tensor | list[Tensor]:
    """Memory for images of (2, N) `sizes`: one tensor if they are all alike."""
    count = sizes.shape[1]
    if (sizes == sizes[:, :1]).all():
        shape = (count, channels, *sizes[:, 0].tolist())
        limits.check_output(*shape)
        return buffers.empty(shape, dtype)
    largest = sizes[:, sizes.prod(0).argmax()]
    limits.check_output(count, channels, *largest.tolist())
    return [buffers.empty((channels, *size), dtype) for size in sizes.T.tolist()]


def _decode(picture: Picture, axes: np.ndarray, radius: int) -> np.ndarray:
    """The pixels that `axes` (2, fields) reads. If they come on a smaller grid, `axes` is moved to it."""
    if isinstance(picture, Decoded) and picture.grid is None:
        return picture.pixels
    rows, columns = axes.tolist()
    shrink = 1.0 if radius == NEAREST else min(abs(rows[STEP]), abs(columns[STEP]))  # nearest blends nothing
    window = _span(rows, radius, picture.shape[0]), _span(columns, radius, picture.shape[1])
    pixels, grid = picture.decode(window, shrink)
    if grid is not None:
        axes[:, STEP] *= grid[:, 0]
        axes[:, _COORDINATES] = axes[:, _COORDINATES] * grid[:, :1] + grid[:, 1:]
    return pixels


def _span(axis: list[float], radius: int, length: int) -> slice:
    """The inputs of one axis that the filter gives any weight; at least one."""
    low, high = sorted((axis[START], axis[START] + axis[SIZE] * axis[STEP]))
    reach = max(1, radius) * max(1.0, abs(axis[STEP]))
    start = min(max(0, math.floor(max(low - reach, axis[SUPPORT]))), length - 1)
    return slice(start, max(start + 1, min(length, math.ceil(min(high + reach, axis[SUPPORT + 1])))))
