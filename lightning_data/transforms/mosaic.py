"""Four images on one canvas, and the scale and shift that YOLO follows it with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lightning_data.sampling.keyed import Draws
from lightning_data.transforms import arguments, limits
from lightning_data.transforms.arguments import Fill, Size
from lightning_data.transforms.base import Filtering, Transform
from lightning_data.transforms.collage import Collage, Piece
from lightning_data.transforms.motion import MovedBoxes, Overlay
from lightning_data.transforms.plan import Plan

Supply = Callable[[Draws], tuple[Any, Overlay | None]]
"""Draws a companion for each sample, and gives their pictures and their targets."""

_QUARTERS = np.array([[1, 1], [1, 0], [0, 1], [0, 0]])[..., None]  # is a piece above the centre, and to its left?


@dataclass(frozen=True)
class Mosaic(Transform):
    """Lay each image and three other rows of the training split around a random point of a canvas of twice `size`.

    The point lies in the middle half of each axis. The sample is above it and to its left. The other rows go through
    the ops before this one too, with draws of their own.

    Args:
        size: Each image is first resized to this long side.
        p: The share of images that get companions. Any other lies alone in the middle of its canvas.
        interpolation: ``"bilinear"``, ``"bicubic"`` or ``"nearest"``.
        fill: The value of the bare canvas, or one for each channel.
    """

    size: int = 640
    p: float = 1.0
    interpolation: str = "bilinear"
    fill: Fill = 114

    moves_pixels = True

    def __post_init__(self) -> None:
        arguments.lengths(self, "size", (1,), most=limits.SIDE // 8)
        arguments.probability(self)
        arguments.interpolation(self)
        arguments.numbers(self, "fill")

    @property
    def companions(self) -> int:
        return 3

    def arrange(
        self, pictures: Any, overlay: Overlay | None, draws: Draws, supply: Supply
    ) -> tuple[list[Collage], Overlay | None]:
        """A canvas for each picture, and the targets on the canvases. Nothing is decoded."""
        side, everyone = 2 * self.size, np.arange(len(draws))
        is_mosaic = draws.coin(self.p)
        centres = np.floor([draws.uniform(side / 4, 3 * side / 4) for _ in range(2)])
        groups = [(everyone, pictures, overlay)]
        if is_mosaic.any():
            chosen = np.flatnonzero(is_mosaic)
            groups += [(chosen, *supply(draws.select(chosen).for_op(number))) for number in range(self.companions)]

        shape, dtype = (side, side, pictures[0].shape[2]), getattr(pictures[0], "dtype", np.uint8)
        collages, overlays = [Collage(shape, dtype) for _ in everyone], []
        for quarter, (places, own_pictures, own_overlay) in zip(_QUARTERS, groups, strict=False):
            plan = Plan.of(np.array([picture.shape[:2] for picture in own_pictures], float).T)
            sizes = np.ceil(plan.size * self.size / plan.size.max(0))
            corners = np.where(is_mosaic[places], centres[:, places] - quarter * sizes, (side - sizes) // 2)
            for place, *piece in zip(places.tolist(), own_pictures, corners.T.tolist(), sizes.T.tolist(), strict=True):
                collages[place].pieces.append(Piece(*piece))
            if own_overlay is not None:
                plan.resize(sizes)
                plan.crop(-corners, np.full((2, 1), float(side)))
                overlays.append(own_overlay.moved(plan))
        return collages, None if overlay is None else overlay.join(overlays, [group[0] for group in groups])


@dataclass(frozen=True)
class RandomScaleShift(Filtering):
    """Magnify about the centre, and put that near the middle of an image of `size`. Boxes with little left are dropped.

    This is YOLO's affine map without rotation and shear, in whole pixels.

    Args:
        size: The side of the result, or its (height, width).
        scale: The least and the greatest magnification.
        translate: The centre lands up to this share of each side away from the middle.
        min_side: A box is kept if both its sides exceed this many pixels,
        max_ratio: its long side is less than this many times its short side,
        min_visible: and more than this share of its area is left.
        interpolation: ``"bilinear"``, ``"bicubic"`` or ``"nearest"``.
        fill: The value of the padding, or one for each channel.
    """

    size: Size
    scale: Sequence[float] = (0.5, 1.5)
    translate: float = 0.1
    min_side: float = 2.0
    max_ratio: float = 100.0
    min_visible: float = 0.1
    interpolation: str = "bilinear"
    fill: Fill = 114

    def __post_init__(self) -> None:
        arguments.size(self)
        if arguments.interval(self, "scale", 1e-6)[1] > limits.MAGNIFICATION:
            raise ValueError(f"RandomScaleShift: scale={self.scale!r} is past the limit of {limits.MAGNIFICATION}.")
        arguments.probability(self, "translate")
        arguments.probability(self, "min_visible")
        arguments.numbers(self, "min_side", (1,), least=0)
        arguments.numbers(self, "max_ratio", (1,), least=1)
        arguments.interpolation(self)
        arguments.numbers(self, "fill")

    def plan(self, plan: Plan, draws: Draws) -> None:
        size = arguments.size(self)
        plan.resize(np.maximum(np.round(plan.size * draws.uniform(*self.scale)), 1))
        centres = size * [draws.uniform(0.5 - self.translate, 0.5 + self.translate) for _ in range(2)]
        plan.crop(np.round(plan.size / 2 - centres), size)

    def keeps(self, before: MovedBoxes, after: MovedBoxes) -> np.ndarray:
        sides = after.xyxy[:, 2:] - after.xyxy[:, :2]
        short, long = sides.min(1), sides.max(1)
        uncut_area = (before.xyxy[:, 2:] - before.xyxy[:, :2]).prod(1) * after.growth / before.growth
        is_visible = short * long > self.min_visible * uncut_area
        return is_visible & (short > self.min_side) & (long < self.max_ratio * short)
