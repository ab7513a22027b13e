"""Padding that is made of the image's own pixels, which a plan cannot express."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from lightning_data.sampling.keyed import Draws
from lightning_data.transforms import limits
from lightning_data.transforms.base import Transform
from lightning_data.transforms.images import Images
from lightning_data.transforms.motion import Motion, MovedBoxes

ExtensionMode = Literal["edge", "reflect", "symmetric"]


@dataclass(frozen=True)
class Extension(Motion):
    """`count` images have grown by some pixels on each side. The padding shows no objects of its own, but labels."""

    left: int
    top: int
    right: int
    bottom: int
    mode: ExtensionMode
    count: int

    def boxes(self, xyxy: np.ndarray, image: np.ndarray) -> MovedBoxes:
        shift = np.array([self.left, self.top, self.left, self.top])
        return MovedBoxes(xyxy + shift, growth=np.ones(len(xyxy)), cut=np.zeros(len(xyxy), bool))

    def rasters(self, planes: Sequence[np.ndarray], fill: int) -> list[np.ndarray]:
        return [np.pad(plane, ((self.top, self.bottom), (self.left, self.right)), self.mode) for plane in planes]

    def inverse(self) -> np.ndarray:
        return np.tile([[1.0, 0, -self.left], [0, 1, -self.top], [0, 0, 1]], (self.count, 1, 1))


@dataclass(frozen=True, eq=False)
class Extend(Transform):
    """Pad as `numpy.pad` does in `mode`, by (2, 2, 1) `margins`: (top, left) and (bottom, right)."""

    margins: np.ndarray
    mode: ExtensionMode

    moves_pixels = True

    def apply(self, images: Images, draws: Draws) -> Images:
        (top, left), (bottom, right) = self.margins[..., 0].astype(int).tolist()
        pixels = np.asarray(images.pixels)
        count, channels, height, width = pixels.shape
        limits.check_output(count, channels, top + height + bottom, left + width + right)
        padded = np.pad(pixels, ((0, 0), (0, 0), (top, bottom), (left, right)), self.mode)
        return images.moved(torch.from_numpy(padded), Extension(left, top, right, bottom, self.mode, count))
