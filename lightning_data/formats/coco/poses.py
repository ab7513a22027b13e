"""The keypoints of a COCO file: three numbers for each in an annotation, and their names in its category."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from lightning_data.errors import DataError
from lightning_data.targets.keypoints import MAX_POINTS, Keypoints


class PoseCategory(NamedTuple):
    """What a category says of its keypoints.

    Attributes:
        name: Of the category.
        names: Of its points.
        skeleton: Pairs of points. COCO counts them from 1, and some tools from 0.
        flip_idx: The other side's point for each, counted from 0. It is not in COCO's own files.
    """

    name: str
    names: Sequence[str | int] | None
    skeleton: Sequence[Sequence[int]] | None
    flip_idx: Sequence[int] | None


def read_keypoints(
    numbers: Sequence[Sequence[float]], categories: Sequence[PoseCategory], file: str, describe: Callable[[int], str]
) -> Keypoints | None:
    """The keypoints of a file; `None` if it says nothing of any.

    Args:
        numbers: For each annotation, x, y and v of every point; empty if it has none.
        categories: Those to take the names from.
        file: What messages call the file.
        describe: What they call an annotation.
    """
    lengths = np.fromiter(map(len, numbers), np.int64, len(numbers))
    named = [category for category in categories if category.names]
    if not named and not lengths.any():
        return None
    category = named[0] if named else PoseCategory("", None, None, None)
    for other in named:
        if other.names != category.names:
            raise DataError(
                f'{file}: the categories "{category.name}" and "{other.name}" have different keypoints, but a batch '
                "has one set of them. Give all categories the same list, with v = 0 for the points that one lacks."
            )
    count = len(category.names) if category.names else max(1, int(lengths[lengths > 0][0]) // 3)
    if count > MAX_POINTS:
        raise DataError(f"{file} has poses of {count:,} keypoints, and the limit is {MAX_POINTS:,}.")
    if len(wrong := np.flatnonzero((lengths != 0) & (lengths != 3 * count))):
        raise DataError(
            f'{describe(wrong[0])} has {lengths[wrong[0]]} numbers in "keypoints", but {count} points need '
            f"{3 * count}: x, y and a visibility for each."
        )
    points = np.zeros((len(numbers), count, 3))
    points[lengths > 0] = np.fromiter(chain.from_iterable(numbers), np.float64).reshape(-1, count, 3)
    bones = category.skeleton or ()
    first = 0 if any(0 in bone for bone in bones) else 1
    skeleton = [[end - first for end in bone] for bone in bones]
    names = [str(name) for name in category.names] if category.names else None
    return Keypoints.of(points, names, skeleton, category.flip_idx, f'{file}: the category "{category.name}"')
