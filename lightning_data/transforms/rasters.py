"""The label masks of a batch: a class for every pixel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from lightning_data.transforms.motion import Motion, Overlay

_WHOLE = 1 - 1e-6  # the share of an image that is left when only rounding has taken from it


@dataclass(frozen=True)
class Trace:
    """Where the originals of N images lie in what the ops have made of them.

    Attributes:
        matrices: (N, 3, 3) take a column (x, y, 1) in each original to the image; NaN once a part of it is lost.
        extents: (N, 4) xyxy, the box around each original in the image.
    """

    matrices: np.ndarray
    extents: np.ndarray

    @classmethod
    def of(cls, sizes: np.ndarray) -> "Trace":
        """For originals of (N, 2) heights and widths, before any op."""
        return cls(np.tile(np.eye(3), (len(sizes), 1, 1)), sizes[:, [1, 0, 1, 0]] * np.array([0.0, 0, 1, 1]))

    def __getitem__(self, chosen: np.ndarray) -> "Trace":
        return Trace(self.matrices[chosen], self.extents[chosen])

    def moved(self, motion: Motion) -> "Trace":
        """The trace after `motion`."""
        new = motion.boxes(self.extents, np.arange(len(self.extents)))
        is_whole = _areas(new.xyxy) >= _WHOLE * new.growth * _areas(self.extents)
        return Trace(np.where(is_whole[:, None, None], motion.forward() @ self.matrices, np.nan), new.xyxy)


def _areas(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[:, 2:] - xyxy[:, :2]).prod(1)


@dataclass(frozen=True)
class Rasters(Overlay):
    """A mask for each of N images. A mask may be the source's own array, so no op writes to one.

    Attributes:
        planes: For each image its (H, W) labels, in an integer type that holds `ignore_index` too.
        num_classes: Every label is below this, or is `ignore_index`.
        ignore_index: The label of padding.
        trace: Where the originals are, if predictions are to go back to them.
    """

    planes: Sequence[np.ndarray]
    num_classes: int
    ignore_index: int
    trace: Trace | None = None

    def moved(self, motion: Motion) -> "Rasters":
        planes = motion.rasters(self.planes, self.ignore_index)
        return replace(self, planes=planes, trace=None if self.trace is None else self.trace.moved(motion))

    def on(self, images: np.ndarray) -> "Rasters":
        planes = [self.planes[image] for image in images.tolist()]
        return replace(self, planes=planes, trace=None if self.trace is None else self.trace[images])

    @classmethod
    def join(cls, parts: Sequence["Rasters"], images: Sequence[np.ndarray]) -> "Rasters":
        traces = [part.trace for part in parts if part.trace is not None]
        trace = None
        if traces:
            trace = Trace(np.vstack([own.matrices for own in traces]), np.vstack([own.extents for own in traces]))
        joined = replace(parts[0], planes=[plane for part in parts for plane in part.planes], trace=trace)
        return joined.on(np.argsort(np.concatenate(images)))


def check_followed(op: object, pixels: Tensor | list[Tensor], overlay: Overlay | None) -> None:
    """Raise a `ValueError` unless an op that was given masks has returned one of the right size for each image."""
    sizes = [plane.shape for plane in overlay.planes] if isinstance(overlay, Rasters) else None
    if sizes != [getattr(image, "shape", ())[1:] for image in pixels]:
        raise ValueError(
            f"{type(op).__name__} has left the masks behind. An op that moves pixels returns "
            "images.moved(pixels, motion), and any other images._replace(pixels=pixels)."
        )
