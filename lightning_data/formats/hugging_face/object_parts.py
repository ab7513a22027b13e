"""The masks and keypoints of a Hugging Face data set's objects, from one field each."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_data.errors import DataError
from lightning_data.formats.hugging_face.table import is_list, is_number
from lightning_data.targets.instance_masks import Describe, InstanceMasks
from lightning_data.targets.keypoints import Keypoints

_CHUNK = 1024  # masks that are Python objects at one time


def read_instance_masks(field: pa.Array, column: str, describe: Describe) -> InstanceMasks:
    """Masks from (M,) lists of polygons, or structs of an RLE's ``size`` and ``counts``. Messages name `column`."""
    is_rle = pa.types.is_struct(field.type) and "counts" in [part.name for part in field.type]
    if not (is_rle or is_list(field.type) or pa.types.is_null(field.type)):
        raise DataError(
            f"The masks in the column {column} are of the type {field.type}. Store each as a list of polygons, or as "
            'an RLE with "size" and "counts".'
        )

    def each() -> Iterator[Any]:
        for start in range(0, len(field), _CHUNK):
            yield from field.slice(start, _CHUNK).to_pylist()

    masks = InstanceMasks.of(each(), describe)
    if len(masks) and not masks.present().any():
        raise DataError(f"masks=True, but no object in the column {column} has a mask. Leave it out.")
    return masks


def read_points(field: pa.Array, column: str, describe: Describe) -> Keypoints | None:
    """Keypoints from (M,) lists: of x, y and v in turn, or of points that are lists. `None` if all are empty."""
    if pa.types.is_null(field.type):
        return None
    wrong_type = f"The keypoints in the column {column} must be [x, y, v, ...], or lists of [x, y, v] or [x, y]."
    if not is_list(field.type):
        raise DataError(wrong_type)
    lengths, values = pc.list_value_length(field).fill_null(0).to_numpy(), field.flatten()
    if not lengths.any():
        return None
    width = 3
    if is_list(values.type):
        widths = pc.unique(pc.list_value_length(values)).to_pylist()
        if widths not in ([2], [3]):
            raise DataError(wrong_type)
        width, lengths, values = widths[0], lengths * widths[0], values.flatten()
    if not is_number(values.type):
        raise DataError(wrong_type)
    count = max(1, int(lengths[lengths > 0][0]) // width)
    if len(wrong := np.flatnonzero((lengths != 0) & (lengths != count * width))):
        raise DataError(
            f"{describe(wrong[0])} has {lengths[wrong[0]]} numbers for its keypoints, but {count} points need "
            f"{count * width}. Give every object the same points."
        )
    points = np.full((len(field), count, width), [-1.0, -1.0, 0.0][:width])  # unlabelled, with or without a v
    points[lengths > 0] = values.to_numpy(zero_copy_only=False).reshape(-1, count, width)
    return Keypoints.of(points)
