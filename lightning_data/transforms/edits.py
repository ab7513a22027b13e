"""The small edits that colour jitter and the augmentation policies are made of, each image getting its own."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from lightning_data.kernels.codes import Edit
from lightning_data.sampling.keyed import Draws
from lightning_data.transforms import arguments
from lightning_data.transforms.arguments import Fill
from lightning_data.transforms.base import Transform
from lightning_data.transforms.images import Images, Scaling
from lightning_data.transforms.warp import Warp


class Editing(Transform, ABC):
    """An op that draws a few edits of colours for each image."""

    @property
    def kernels(self) -> Sequence[str]:
        return ("adjust",)

    @abstractmethod
    def draw(self, draws: Draws, height: int, width: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each step in turn, (N,) which `Edit` each image gets, and (N,) its amount."""

    def apply(self, images: Images, draws: Draws) -> Images:
        pixels, scaling = images.pixels, images.scaling
        assert isinstance(pixels, Tensor)
        if pixels.shape[1] not in (1, 3):
            raise ValueError(f"{type(self).__name__} needs grey or RGB images, not {pixels.shape[1]} channels.")
        scaled = pixels.is_floating_point() and scaling != Scaling()
        pixels = (scaling.undo(pixels) if scaled else pixels).contiguous()
        for edits, amounts in self.draw(draws, *pixels.shape[2:]):
            warp = self._edit(pixels.numpy(), edits, amounts)
            if warp is not None:
                images = images.moved(pixels, warp)
        if scaled:
            pixels.mul_(pixels.new_tensor(scaling.gain)[:, None, None])
            pixels.add_(pixels.new_tensor(scaling.offset)[:, None, None])
        return images._replace(pixels=pixels)

    def _edit(self, pixels: np.ndarray, edits: np.ndarray, amounts: np.ndarray) -> Warp | None:
        """Take one step, in place, on bytes or on floats in 0..1. Return its motion, if it has one."""
        from lightning_data.kernels.adjust import adjust

        adjust(pixels, edits.astype(np.intp), amounts.astype(np.float32), 255 if pixels.dtype == np.uint8 else 1)
        return None


class Warping(Editing):
    """An op whose edits may also move pixels."""

    interpolation: str
    fill: Fill | None

    moves_pixels = True

    @property
    def kernels(self) -> Sequence[str]:
        return "adjust", "warp"

    def __post_init__(self) -> None:
        arguments.interpolation(self, ("nearest", "bilinear"))
        if self.fill is None:  # torchvision's default
            object.__setattr__(self, "fill", 0)
        if any(level not in range(256) for level in arguments.numbers(self, "fill", (1, 3))):
            raise ValueError(
                f"{type(self).__name__}: fill={self.fill!r} must be in whole grey levels from 0 to 255, "
                "even for float images."
            )

    def _edit(self, pixels: np.ndarray, edits: np.ndarray, amounts: np.ndarray) -> Warp:
        from lightning_data.kernels.warp import warp

        super()._edit(pixels, edits, amounts)
        motion = _warp_of(edits, amounts, size=np.array(pixels.shape[:1:-1], float))
        levels = arguments.per_channel(arguments.numbers(self, "fill"), pixels.shape[1], f"{type(self).__name__}: fill")
        fill = levels if pixels.dtype == np.uint8 else levels / 255
        inverse = np.ascontiguousarray(motion.inverse()[:, :2])
        warp(pixels, edits >= Edit.SHEARX, inverse, self.interpolation == "bilinear", fill)
        return motion


def _warp_of(edits: np.ndarray, amounts: np.ndarray, size: np.ndarray) -> Warp:
    """The motion of each image's edit, on images of `size` (width, height). An edit of colours moves nothing."""
    warps = Edit.SHEARX, Edit.SHEARY, Edit.TRANSLATEX, Edit.TRANSLATEY, Edit.ROTATE
    shear_x, shear_y, right, down, degrees = (np.where(edits == edit, amounts, 0) for edit in warps)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    matrix = np.stack([cos, sin - shear_x, -sin - shear_y, cos], axis=1).reshape(-1, 2, 2)
    shift = np.stack([right - shear_x * size[1] / 2, down - shear_y * size[0] / 2], axis=1)
    return Warp(matrix, shift, size)
