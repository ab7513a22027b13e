"""The masks of objects, as columns of polygons and run lengths."""

from array import array
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lightning_data.errors import DataError
from lightning_data.targets.ragged import Ragged
from lightning_data.targets.run_lengths import read_rle, runs_of_bitmap

Describe = Callable[[int], str]
"""What a message calls the object that has some number."""

_FARTHEST = 1e7  # pixels; no image is nearly as large
_FORMS = "a mask is a list of polygons, each [x1, y1, x2, y2, ...], or an RLE, or an H x W array"


@dataclass(frozen=True)
class InstanceMasks:
    """The masks of M objects. Each has polygons, or run lengths, or neither if it has no mask.

    Attributes:
        polygons: For each object its polygons, and for each of these its (P, 2) float64 points: x and y in pixels,
            where pixel i spans i to i + 1. The mask is their union.
        runs: For each object its uint32 run lengths, as in COCO's RLE.
        run_sizes: (M, 2) the height and width that the runs fill; 0 without runs.
    """

    polygons: Ragged
    runs: Ragged
    run_sizes: np.ndarray

    @classmethod
    def of(cls, masks: Iterable[Any], describe: Describe = "object {}".format) -> "InstanceMasks":
        """Pack masks that are each a list of polygons, an RLE of either kind, an (H, W) array, or `None`."""
        coordinates, point_counts, polygon_counts = array("d"), array("q"), array("q")
        runs, run_counts, run_sizes = array("I"), array("q"), array("q")
        for number, mask in enumerate(masks):
            try:
                polygons, own_runs, size = _parts(mask)
                for polygon in polygons:
                    point_counts.append(_append_polygon(coordinates, polygon))
            except ValueError as error:
                raise DataError(f"{describe(number)} has a mask that cannot be read: {error}.") from None
            polygon_counts.append(len(polygons))
            run_counts.append(len(own_runs))
            run_sizes.extend(size)
            if len(own_runs):
                runs.frombytes(own_runs.astype(np.uint32).tobytes())
        points = Ragged.of(point_counts, np.asarray(coordinates).reshape(-1, 2))
        sizes = np.asarray(run_sizes).reshape(-1, 2)
        return cls(Ragged.of(polygon_counts, points), Ragged.of(run_counts, np.asarray(runs)), sizes)

    @classmethod
    def of_polygons(cls, points: np.ndarray, point_counts: np.ndarray) -> "InstanceMasks":
        """One polygon for each object, from all (P, 2) points and (M,) how many each has: 0 if it has no mask."""
        count = len(point_counts)
        polygons = Ragged.of(point_counts[point_counts > 0], np.asarray(points, np.float64))
        no_runs = Ragged.of(np.zeros(count, np.int64), np.zeros(0, np.uint32))
        return cls(Ragged.of(point_counts > 0, polygons), no_runs, np.zeros((count, 2), np.int64))

    def __len__(self) -> int:
        return len(self.run_sizes)

    def __getitem__(self, numbers: np.ndarray) -> "InstanceMasks":
        return InstanceMasks(self.polygons[numbers], self.runs[numbers], self.run_sizes[numbers])

    def present(self) -> np.ndarray:
        """(M,) whether each object has a mask."""
        return (self.polygons.lengths > 0) | (self.runs.lengths > 0)

    def fingerprinted(self) -> list[np.ndarray]:
        """The arrays that tell these masks from others."""
        return [self.polygons.offsets, self.polygons.values.values, self.runs.values]

    def checked(self, sizes: np.ndarray, describe: Describe) -> tuple["InstanceMasks", np.ndarray]:
        """Refuse masks that cannot be on images of (M, 2) `sizes`, and drop the polygons of under three points.

        Returns:
            The masks, and the object of each polygon that was dropped.
        """
        wrong = np.flatnonzero((self.runs.lengths > 0) & (self.run_sizes != sizes).any(1))
        if len(wrong):
            raise DataError(
                f"{describe(wrong[0])} has a mask whose height and width are {self.run_sizes[wrong[0]].tolist()}, but "
                f"its image's are {sizes[wrong[0]].tolist()}. Make the mask at the size of the image."
            )
        rings: Ragged = self.polygons.values
        points = rings.values
        reach = np.maximum(points.max(initial=0), -points.min(initial=0))
        if not reach <= _FARTHEST:
            point = int(np.argmin((np.abs(points) <= _FARTHEST).all(1)))
            owner = self.polygons.owner(rings.owner(point))
            raise DataError(f"{describe(owner)} has a polygon with the point {points[point].tolist()}. Correct it.")
        if reach <= 1 and (points % 1).any():
            raise DataError(
                f"{describe(self.polygons.owner(0))} has a polygon within the first pixel, and no other is larger. "
                "These look like shares of the image's sides. Multiply them by its width and height."
            )
        has_area = rings.lengths >= 3
        return replace(self, polygons=self.polygons.filtered(has_area)), self.polygons.owners()[~has_area]


def _parts(mask: Any) -> tuple[Any, Any, tuple[int, ...]]:
    """The polygons of one mask, its run lengths, and the size that those fill."""
    if mask is None:
        return (), (), (0, 0)
    if isinstance(mask, list | tuple):
        return _polygons(mask), (), (0, 0)
    if isinstance(mask, Mapping):
        return (), *read_rle(mask)
    bitmap = np.asarray(mask)
    if bitmap.ndim != 2 or bitmap.dtype.kind not in "biuf":
        raise ValueError(_FORMS)
    levels = bitmap[bitmap != 0]
    if len(levels) and not levels.min() == levels.max():
        raise ValueError("an array must hold 0 and one other value. Pass one array for each object, as array == k")
    return (), runs_of_bitmap(bitmap), bitmap.shape


def _polygons(mask: Any) -> Any:
    """The polygons in a list. A lone polygon may lack the list around it."""
    if not mask:
        return mask
    if not hasattr(mask[0], "__len__"):
        return [mask]
    if len(mask[0]) == 2 and len(mask) > 2 and all(np.shape(point) == (2,) for point in mask):
        return [mask]
    return mask


def _append_polygon(coordinates: array, polygon: Any) -> int:
    """Add the numbers of a flat polygon, or of one of (P, 2) points, and return how many points it has."""
    before = len(coordinates)
    try:
        coordinates.fromlist(polygon)  # which adds all or nothing
    except (TypeError, OverflowError):
        points = np.asarray(polygon)
        if points.dtype.kind not in "iuf" or (points.ndim != 1 and points.shape[-1:] != (2,)):
            raise ValueError(_FORMS) from None
        coordinates.frombytes(points.astype(np.float64).tobytes())
    added = len(coordinates) - before
    if added % 2:
        raise ValueError(f"a polygon has {added} numbers, but needs an x and a y for each point")
    return added // 2
