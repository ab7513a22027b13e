"""Ten fixed views of an image, for evaluation."""

from dataclasses import dataclass

import numpy as np

from lightning_data.errors import DataError
from lightning_data.sampling.keyed import Draws
from lightning_data.transforms import arguments
from lightning_data.transforms.arguments import Size
from lightning_data.transforms.base import Geometric, Transform
from lightning_data.transforms.branches import Views
from lightning_data.transforms.plan import Plan

_ANCHORS = (0, 0), (0, 1), (1, 0), (1, 1), (0.5, 0.5)


@dataclass(frozen=True)
class TenCrop(Transform):
    """Make ``image`` a tuple of ten crops, as `Views` does. Ops after this apply to every crop.

    They are the top left, top right, bottom left, bottom right and middle, and then the same of the mirrored image.

    Args:
        size: The side of the crops, or their (height, width).
        vertical_flip: Turn the image upside down instead of mirroring it.
    """

    size: Size
    vertical_flip: bool = False

    moves_pixels = True

    def __post_init__(self) -> None:
        arguments.size(self)

    def parts(self) -> list[Transform]:
        axes = None, 0 if self.vertical_flip else 1
        return [Views(*([_AnchoredCrop(self.size, anchor, axis)] for axis in axes for anchor in _ANCHORS))]


@dataclass(frozen=True)
class _AnchoredCrop(Geometric):
    """Flip along an axis, if one is given, and crop. `anchor` is the share of the spare rows and columns before it."""

    size: Size
    anchor: tuple[float, float]
    flipped_axis: int | None

    def plan(self, plan: Plan, draws: Draws) -> None:
        size = arguments.size(self)
        spare = plan.size - size
        if spare.min() < 0:
            height, width = plan.size[:, spare.min(0).argmin()]
            raise DataError(
                f"An image of {height:.0f} x {width:.0f} pixels is smaller than TenCrop(size={self.size}). "
                "Resize it first."
            )
        if self.flipped_axis is not None:
            plan.flip(self.flipped_axis, np.ones(len(draws), bool))
        plan.crop(np.round(spare * np.array(self.anchor)[:, None]), size)
