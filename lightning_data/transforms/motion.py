"""What an op does to positions, and the targets that follow it.

An op states its `Motion`, and knows no kind of target. An `Overlay` moves itself by any motion, and knows no op.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

_Own = TypeVar("_Own", bound="Overlay")


class MovedBoxes(NamedTuple):
    """Where M boxes are after a motion.

    Attributes:
        xyxy: (M, 4) pixels, clipped to the new image. A box that has left it has no width or no height.
        growth: (M,) the factor by which areas have grown.
        cut: (M,) whether a part of the object may be gone, so that its old area says nothing about the new one.
    """

    xyxy: np.ndarray
    growth: np.ndarray
    cut: np.ndarray


class Motion(ABC):
    """How an op has moved the pixels of N images. Positions are (x, y) in pixels, from the top left corner."""

    @abstractmethod
    def boxes(self, xyxy: np.ndarray, image: np.ndarray) -> MovedBoxes:
        """Move (M, 4) boxes, each of which is on the image at the place `image` (M,) in the batch."""

    @abstractmethod
    def inverse(self) -> np.ndarray:
        """(N, 3, 3) matrices that take a column (x, y, 1) in each new image back to the old one."""

    def rasters(self, planes: Sequence[np.ndarray], fill: int) -> list[np.ndarray]:
        """Move each image's (H, W) labels: a new pixel gets the label under its centre, and padding gets `fill`."""
        raise ValueError(f"{type(self).__name__} cannot move masks. Give it the method rasters(planes, fill).")

    def forward(self) -> np.ndarray:
        """(N, 3, 3) matrices that take a column (x, y, 1) in each old image to the new one."""
        return np.linalg.inv(self.inverse())


class Overlay(ABC):
    """The targets of one batch that follow its pixels."""

    @abstractmethod
    def moved(self: _Own, motion: Motion) -> _Own:
        """The targets after `motion`, without those that have left their images."""

    @abstractmethod
    def on(self: _Own, images: np.ndarray) -> _Own:
        """The targets of some images, given in ascending order, as a batch of their own."""

    @classmethod
    @abstractmethod
    def join(cls: type[_Own], parts: Sequence[_Own], images: Sequence[np.ndarray]) -> _Own:
        """The reverse of `on`: one batch from parts, and the images that each part was taken from."""
