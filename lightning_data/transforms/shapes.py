"""The masks of a batch as geometry, which moves without loss and is rasterised last."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lightning_data.targets.instance_masks import InstanceMasks
from lightning_data.targets.ragged import Ragged
from lightning_data.transforms.motion import Motion
from lightning_data.transforms.polygons import clipped, spans_inside
from lightning_data.transforms.spans import Spans

_EVERYWHERE = np.array([-np.inf, -np.inf, np.inf, np.inf])


@dataclass(frozen=True)
class Shapes:
    """M masks, each the union of some polygons within a window.

    A mask that came as pixels has a rectangle for each vertical span of them. Rasterising those after any motion
    equals sampling the pixels with ``nearest-exact``.

    Attributes:
        polygons: For each mask its polygons, and for each of these its (P, 2) points, x before y.
        windows: (M, 4) xyxy, what is left of each mask's original image. Crops narrow it, and leave the polygons whole.
        from_pixels: (M,) whether the mask came as pixels.
    """

    polygons: Ragged
    windows: np.ndarray
    from_pixels: np.ndarray

    @classmethod
    def of(cls, masks: InstanceMasks, sizes: np.ndarray) -> "Shapes":
        """The stored masks of objects on images of (M, 2) `sizes`: height and width."""
        has_runs = masks.runs.lengths > 0
        drawn = cls(masks.polygons, _whole(sizes), has_runs)
        if not has_runs.any():
            return drawn
        both = cls.concatenate([drawn, cls.of_spans(_spans_of_runs(masks.runs, sizes[:, 0]), sizes)])
        return both[np.arange(len(masks)) + len(masks) * has_runs]

    @classmethod
    def of_spans(cls, spans: Spans, sizes: np.ndarray) -> "Shapes":
        """Masks that are pixels, on images of (M, 2) or (2,) `sizes`: height and width."""
        left, right = spans.column, spans.column + 1
        corners = np.stack([left, spans.top, right, spans.top, right, spans.bottom, left, spans.bottom], axis=1)
        rectangles = Ragged(4 * np.arange(len(left) + 1), corners.reshape(-1, 2).astype(np.float64))
        windows = _whole(np.broadcast_to(sizes, (len(spans), 2)))
        return cls(Ragged(spans.offsets, rectangles), windows, np.ones(len(spans), bool))

    @classmethod
    def of_bitmaps(cls, bitmaps: np.ndarray) -> "Shapes":
        """From (M, H, W) masks, in which anything but 0 is the object."""
        return cls.of_spans(Spans.of_bitmaps(bitmaps), np.array(bitmaps.shape[1:]))

    @classmethod
    def concatenate(cls, parts: Sequence["Shapes"]) -> "Shapes":
        """The masks of all parts."""
        return cls(
            Ragged.concatenate([part.polygons for part in parts]),
            np.concatenate([part.windows for part in parts]),
            np.concatenate([part.from_pixels for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, numbers: np.ndarray) -> "Shapes":
        return Shapes(self.polygons[numbers], self.windows[numbers], self.from_pixels[numbers])

    def moved(self, motion: Motion, image: np.ndarray) -> "Shapes":
        """The masks after `motion`. Each is on the image at the place `image` (M,) in the batch."""
        matrices = motion.forward()[image]
        rings, owners = self.polygons.values, self.polygons.owners()
        slanted = (matrices[:, :2, :2] != 0).sum((1, 2)) > 2
        if slanted.any():  # the window will no longer be a box, so it has to cut now
            rings = clipped(rings, np.where(slanted[:, None], self.windows, _EVERYWHERE)[owners])
        point_counts = np.diff(rings.offsets[self.polygons.offsets])
        per_point = np.repeat(matrices[:, :2], point_counts, axis=0)
        points = per_point[..., 0] * rings.values[:, :1] + per_point[..., 1] * rings.values[:, 1:] + per_point[..., 2]
        polygons = Ragged(self.polygons.offsets, Ragged(rings.offsets, points))
        return Shapes(polygons, motion.boxes(self.windows, image).xyxy, self.from_pixels)

    def scaled(self, factor: float) -> "Shapes":
        """The masks on a grid that has `factor` times as many pixels along each side."""
        rings = Ragged(self.polygons.values.offsets, self.polygons.values.values * factor)
        return Shapes(Ragged(self.polygons.offsets, rings), self.windows * factor, self.from_pixels)

    def spans(self) -> Spans:
        """Rasterise. A pixel is set if its centre is inside; polygons are first rounded as pycocotools does."""
        owners = self.polygons.owners()
        parts = [np.zeros((4, 0), np.int64)]
        for as_coco in True, False:
            chosen = np.flatnonzero(self.from_pixels[owners] != as_coco)
            if len(chosen):
                polygon, *rest = spans_inside(self.polygons.values[chosen], self.windows[owners[chosen]], as_coco)
                parts.append(np.stack([owners[chosen][polygon], *rest]))
        return Spans.union(len(self), *np.hstack(parts))

    def bitmaps(self, height: int, width: int) -> np.ndarray:
        """(M, height, width) uint8: 1 on the object, else 0. The size is that of the masks' image."""
        return self.spans().bitmaps(height, width)


def _whole(sizes: np.ndarray) -> np.ndarray:
    """(M, 4) the windows of whole images."""
    return sizes[:, [1, 0, 1, 0]] * np.array([0.0, 0.0, 1.0, 1.0])


def _spans_of_runs(runs: Ragged, heights: np.ndarray) -> Spans:
    """Cut COCO's run lengths, which go on from one column into the next, at the foot of each column."""
    owners = runs.owners()
    totals = np.concatenate([[0], np.cumsum(runs.values, dtype=np.int64)])
    firsts = runs.offsets[owners]
    ones = np.flatnonzero(((np.arange(len(owners)) - firsts) % 2 == 1) & (runs.values > 0))
    owners, base = owners[ones], totals[firsts[ones]]
    start, stop, height = totals[ones] - base, totals[ones + 1] - base, heights[owners]

    counts = (stop - 1) // height - start // height + 1
    run = np.repeat(np.arange(len(ones)), counts)
    column = np.arange(len(run)) + (start // height - (np.cumsum(counts) - counts))[run]
    head = column * height[run]
    top, bottom = np.maximum(start[run] - head, 0), np.minimum(stop[run] - head, height[run])
    return Spans.union(len(runs), owners[run], column, top, bottom)
