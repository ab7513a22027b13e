"""The boxes of a Hugging Face data set: a column of lists of objects, or of a list for each of their fields."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tqdm import tqdm

from lightning_data.columns import Strings
from lightning_data.decoding.reader import PictureReader
from lightning_data.errors import DataError, warn
from lightning_data.formats.hugging_face.columns import chosen
from lightning_data.formats.hugging_face.table import Table, class_names, is_number, numbered
from lightning_data.sources.source import UNLABELLED, Source
from lightning_data.targets.objects import Id, Objects, annotate, as_xyxy

_BOX_FIELDS = ("bbox", "bboxes", "box", "boxes")
_LABEL_FIELDS = ("category", "categories", "category_id", "label", "labels")
_SUSPECT_SHARE = 0.25  # of boxes that do not fit their images


def object_columns(table: Table) -> list[str]:
    """Those whose objects have a box."""
    return [name for name, feature in table.features.items() if _fields(feature).keys() & set(_BOX_FIELDS)]


class ObjectColumn:
    """The M objects of a split, image by image.

    Args:
        table: The split.
        name: Its column of objects.
        label: The field that holds their class, if it is not a usual one.

    Attributes:
        rows: (M,) the image of each.
    """

    def __init__(self, table: Table, name: str, label: str | None) -> None:
        self._what = f'"{name}" of the {table.name} split'
        self._features, self._stored = _fields(table.features[name]), table.column(name)
        known = list(self._features)
        if not (boxes := [field for field in known if field in _BOX_FIELDS]):
            raise DataError(f'The column {self._what} must hold objects with a "bbox" and a "category".')
        typed = [field for field, feature in self._features.items() if hasattr(feature, "names")]
        self._box = boxes[0]
        self._label = chosen("label_column", label, typed or [name for name in known if name in _LABEL_FIELDS], known)
        self._counts = _lengths(self._lists(self._box))
        self.rows = np.repeat(np.arange(len(table)), self._counts)

    def categories(self) -> list[str] | list[int]:
        """The names of the classes, or the ids that occur where they have none."""
        values = self._field(self._label)
        names = class_names(values, self._features[self._label])
        return sorted(set(self._numbered(None).tolist()) - {UNLABELLED}) if names is None else names

    def annotations(
        self, reader: PictureReader, box_format: str, classes: Sequence[str], ids: Sequence[int]
    ) -> tuple[Objects, Mapping[str, int | str]]:
        """The boxes on the images that `reader` reads, and notes on them. `ids` ascend, one for each class."""
        source, labels = reader.source, self._numbered(classes)

        def describe(box: int) -> str:
            return f"A box of {source.describe(self.rows[box])}"

        boxes = self._field(self._box)
        if not _is_list(boxes.type) or not (is_number(boxes.type.value_type) or len(boxes) == 0):
            raise DataError(f'"{self._box}" in the column {self._what} must hold four numbers for each object.')
        if len(wrong := np.flatnonzero(_lengths(boxes) != 4)):
            raise DataError(f"{describe(wrong[0])} is {boxes[wrong[0]].as_py()}. A box is four numbers.")
        if len(wrong := np.flatnonzero(~np.isin(labels, [UNLABELLED, *ids]))):
            raise DataError(f"{describe(wrong[0])} has the label {labels[wrong[0]]}, of {len(ids)} classes.")
        sizes, kept = _sizes(reader), np.flatnonzero(labels != UNLABELLED)
        xyxy = as_xyxy(boxes.flatten().to_numpy(zero_copy_only=False), box_format, sizes[self.rows])
        annotations, notes = annotate(
            image_ids=_image_ids(source),
            sizes=sizes,
            category_ids=ids,
            rows=self.rows[kept],
            xyxy=xyxy[kept],
            labels=np.searchsorted(ids, labels[kept]),
            area=self._numbers(kept, "area"),
            crowd=self._numbers(kept, "iscrowd", "is_crowd"),
            ids=self._numbers(kept, "id", "bbox_id"),
            describe=lambda box: describe(kept[box]),
        )
        misfits = sum(map(len, annotations.faults.values()))
        if misfits > max(_SUSPECT_SHARE * len(xyxy), 10):
            warn(
                f"{misfits:,} of the {len(xyxy):,} boxes in {self._what} are empty or stick out of their image. "
                f"Is box_format={box_format!r} right?"
            )
        return annotations, notes | ({"boxes without a label": n} if (n := len(labels) - len(kept)) else {})

    def _lists(self, field: str) -> pa.Array:
        """For each image a list, of its objects or of one of their fields."""
        lists = self._stored if _is_list(self._stored.type) else pc.struct_field(self._stored, field)
        if not _is_list(lists.type):
            raise DataError(f'"{field}" in the column {self._what} must be a list, with an item for each object.')
        return lists

    def _field(self, field: str) -> pa.Array:
        """(M,) one field of every object."""
        lists = self._lists(field)
        if not np.array_equal(_lengths(lists), self._counts):
            raise DataError(f'The column {self._what} must have one "{field}" for each "{self._box}" in every row.')
        return pc.struct_field(lists.flatten(), field) if lists is self._stored else lists.flatten()

    def _numbered(self, classes: Sequence[str] | None) -> np.ndarray:
        labels = numbered(self._field(self._label), self._features[self._label], classes, self._what)
        if (labels % 1).any():
            raise DataError(f'"{self._label}" in the column {self._what} holds fractions, not classes.')
        return labels.astype(np.int64)

    def _numbers(self, kept: np.ndarray, *names: str) -> np.ndarray | None:
        """The first of some optional fields that is there, with 0 where a value is missing."""
        found = [values for name in names if name in self._features and is_number((values := self._field(name)).type)]
        if not found:
            return None
        return found[0].fill_null(pa.scalar(0).cast(found[0].type)).to_numpy(zero_copy_only=False)[kept]


def _fields(feature: Any) -> dict[str, Any]:
    """The feature of each field of one object. A list's own feature is its attribute ``feature``."""
    if isinstance(feature, dict):
        return {name: getattr(field, "feature", field) for name, field in feature.items()}
    return inner if isinstance(inner := getattr(feature, "feature", None), dict) else {}


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def _lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def _image_ids(source: Source) -> Sequence[Id]:
    """The column ``"image_id"`` if it tells the images apart, else their row numbers."""
    column = source.checked_columns.get("image_id", np.zeros(0))
    ids = list(column) if isinstance(column, Strings) else column.tolist() if column.dtype.kind in "iu" else []
    return ids if len(set(ids)) == len(source) else range(len(source))


def _sizes(reader: PictureReader) -> np.ndarray:
    """(N, 2) from the columns ``"height"`` and ``"width"``, else from the images' headers."""
    stated: list[Any] = [reader.source.checked_columns.get(side) for side in ("height", "width")]
    if all(isinstance(side, np.ndarray) and side.dtype.kind in "iu" for side in stated):
        return np.stack(stated, 1)
    sizes = np.zeros((len(reader.source), 2), np.int64)
    for row in tqdm(np.arange(len(sizes))[:, None], "Reading image sizes", delay=2):
        with suppress(DataError):  # the loader meets it again, and follows on_error
            sizes[row] = reader.read(row)[0].shape[:2]
    return sizes
