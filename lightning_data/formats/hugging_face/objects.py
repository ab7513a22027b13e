"""The boxes of a Hugging Face data set: a column of lists of objects, or of a list for each of their fields."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_data.columns import Strings
from lightning_data.decoding.stored import Decoding
from lightning_data.errors import DataError, listed, warn
from lightning_data.formats.hugging_face.columns import chosen
from lightning_data.formats.hugging_face.images import ArrowImageSource
from lightning_data.formats.hugging_face.object_parts import read_instance_masks, read_points
from lightning_data.formats.hugging_face.sizes import stated_sizes, true_sizes
from lightning_data.formats.hugging_face.table import Table, class_names, is_list, is_number, is_text, nulled, numbered
from lightning_data.sources.source import UNLABELLED, Source
from lightning_data.targets.objects import BOX_FAULTS, SLIGHT_OVERHANG, Id, Objects, annotate, as_xyxy

_BOX_FIELDS = ("bbox", "bboxes", "box", "boxes")
_LABEL_FIELDS = ("category", "categories", "category_id", "label", "labels")
_MASK_FIELDS = ("segmentation", "segmentations", "mask", "masks", "polygons")
_KEYPOINT_FIELDS = ("keypoints",)
_SUSPECT_SHARE = 0.25  # of boxes that do not fit their images


def object_columns(table: Table) -> list[str]:
    """The names of the columns whose objects have a box."""
    return [name for name, feature in table.features.items() if _fields(feature).keys() & set(_BOX_FIELDS)]


class ObjectColumn:
    """The M objects of a split, image by image.

    Args:
        table: The split.
        name: Its column of objects.
        label: The field that holds their class, if it is not a usual one.
        masks: Read their masks too.
        keypoints: Read their keypoints too.

    Attributes:
        rows: (M,) the image of each.
        labels: (M,) the class of each, as it is stored.
    """

    def __init__(self, table: Table, name: str, label: str | None, masks: bool, keypoints: bool) -> None:
        self._what = f'"{name}" of the {table.name} split'
        self._features, self._stored = _fields(table.features[name]), table.column(name)
        known = list(self._features)
        if not (boxes := [field for field in known if field in _BOX_FIELDS]):
            raise DataError(f'The column {self._what} must hold objects with a "bbox" and a "category".')
        typed = [field for field, feature in self._features.items() if hasattr(feature, "names")]
        usual = [field for field in known if field in _LABEL_FIELDS]
        self._box = boxes[0]
        self._mask_field = self._usual_field("masks", _MASK_FIELDS) if masks else None
        self._keypoint_field = self._usual_field("keypoints", _KEYPOINT_FIELDS) if keypoints else None
        self._label = chosen("label_column", label, typed or usual, known)
        self._counts = _lengths(self._lists(self._box))
        self.rows = np.repeat(np.arange(len(table)), self._counts)
        self.labels = self._field(self._label)

    def unlabel(self, words: Collection[str]) -> None:
        """Read `words` as missing labels."""
        self.labels = nulled(self.labels, words)

    def categories(self) -> list[str] | list[int]:
        """The names of the classes, or the ids that occur where they have none."""
        names = class_names(self.labels, self._features[self._label])
        if names is not None:
            return names
        return sorted(set(self._numbered(None).tolist()) - {UNLABELLED})

    def annotations(
        self, source: ArrowImageSource, decoding: Decoding, box_format: str, classes: Sequence[str], ids: Sequence[int]
    ) -> Objects:
        """The boxes on the images of `source`. `ids` ascend, one for each class."""
        labels = self._numbered(classes)

        def describe(box: int) -> str:
            return f"A box of {source.describe(self.rows[box])}"

        boxes = self._field(self._box)
        if not is_list(boxes.type) or not (is_number(boxes.type.value_type) or len(boxes) == 0):
            raise DataError(f'"{self._box}" in the column {self._what} must hold four numbers for each object.')
        if len(wrong := np.flatnonzero(_lengths(boxes) != 4)):
            raise DataError(f"{describe(wrong[0])} is {boxes[wrong[0]].as_py()}. A box is four numbers.")
        if len(wrong := np.flatnonzero(~np.isin(labels, [UNLABELLED, *ids]))):
            raise DataError(f"{describe(wrong[0])} has the label {labels[wrong[0]]}, of {len(ids)} classes.")
        stated = stated_sizes(source)
        sizes = true_sizes(source, stated, decoding)
        xyxy = as_xyxy(boxes.flatten().to_numpy(zero_copy_only=False), box_format, sizes[self.rows])
        misstated = stated.all(1) & (sizes != stated).any(1)
        unusable = {}
        if not box_format.endswith("_normalized"):  # shares of the sides hold at any size
            unusable = self._judge_misstated(source, misstated, stated, sizes, xyxy)
            sizes[list(unusable)] = stated[list(unusable)]
        image_ids = _image_ids(source)
        kept = np.flatnonzero(labels != UNLABELLED)

        def describe_kept(box: int) -> str:
            return describe(kept[box])

        masks = keypoints = None
        if self._mask_field is not None:
            masks = read_instance_masks(self._field(self._mask_field).take(kept), self._what, describe_kept)
        if self._keypoint_field is not None:
            keypoints = read_points(self._field(self._keypoint_field).take(kept), self._what, describe_kept)
        objects = annotate(
            image_ids=image_ids or range(len(source)),
            sizes=sizes,
            category_ids=ids,
            rows=self.rows[kept],
            xyxy=xyxy[kept],
            labels=np.searchsorted(ids, labels[kept]),
            area=self._numbers(kept, "area"),
            crowd=self._numbers(kept, "iscrowd", "is_crowd"),
            ids=self._numbers(kept, "id", "bbox_id"),
            masks=masks,
            keypoints=keypoints,
            describe=describe_kept,
        )
        misfits = sum(len(objects.faults.get(fault, ())) for fault in BOX_FAULTS)
        if misfits > max(_SUSPECT_SHARE * len(xyxy), 10):
            warn(
                f"{misfits:,} of the {len(xyxy):,} boxes in {self._what} are empty or stick out of their image. "
                f"Is box_format={box_format!r} right?"
            )
        counts = {
            "boxes without a label": len(labels) - len(kept),
            "stated sizes replaced by the image's own": int(misstated.sum()) - len(unusable),
        }
        notes = {**objects.notes, **{what: count for what, count in counts.items() if count}}
        if image_ids is None and "image_id" in source.checked_columns:
            notes["image ids"] = 'row numbers, as "image_id" has no whole number or name of its own for each image'
        return replace(objects, unusable=unusable, notes=notes)

    def _judge_misstated(
        self, source: Source, misstated: np.ndarray, stated: np.ndarray, sizes: np.ndarray, xyxy: np.ndarray
    ) -> dict[int, str]:
        """The `misstated` rows whose boxes do not fit their image either, each with a message. Warns of the others."""
        overhangs = (xyxy[:, 2:] - sizes[self.rows, ::-1]).max(1)
        overflows = np.zeros(len(source), bool)
        overflows[self.rows[overhangs >= SLIGHT_OVERHANG]] = True
        if len(served := np.flatnonzero(misstated & ~overflows)):
            warn(
                f"{_misfit_message(source, served[0], stated, sizes)}. Its boxes fit the image, so they are served as "
                f"they are ({len(served):,} such rows). They are misplaced if the image was resized after labelling. "
                'If it was not, correct or remove the columns "width" and "height".'
            )
        return {
            row: f"{_misfit_message(source, row, stated, sizes)}, and its boxes do not fit it."
            for row in np.flatnonzero(misstated & overflows).tolist()
        }

    def _usual_field(self, option: str, usual: Sequence[str]) -> str:
        """The first of some names that a field has."""
        for name in usual:
            if name in self._features:
                return name
        raise DataError(
            f'{option}=True, but the objects in the column {self._what} have no field "{usual[0]}", only '
            f"{listed(list(self._features))}. Rename the field that holds them, or leave out {option}=True."
        )

    def _lists(self, field: str) -> pa.Array:
        """For each image a list, of its objects or of one of their fields."""
        lists = self._stored if is_list(self._stored.type) else pc.struct_field(self._stored, field)
        if not is_list(lists.type):
            raise DataError(f'"{field}" in the column {self._what} must be a list, with an item for each object.')
        return lists

    def _field(self, field: str) -> pa.Array:
        """(M,) one field of every object."""
        lists = self._lists(field)
        if not np.array_equal(_lengths(lists), self._counts):
            raise DataError(f'The column {self._what} must have one "{field}" for each "{self._box}" in every row.')
        return pc.struct_field(lists.flatten(), field) if lists is self._stored else lists.flatten()

    def _numbered(self, classes: Sequence[str] | None) -> np.ndarray:
        labels = numbered(self.labels, self._features[self._label], classes, self._what)
        if (labels % 1).any():
            raise DataError(f'"{self._label}" in the column {self._what} holds fractions, not classes.')
        return labels.astype(np.int64)

    def _numbers(self, kept: np.ndarray, *names: str) -> np.ndarray | None:
        """The first of some optional fields that holds numbers, with 0 where a value is missing."""
        for name in names:
            if name not in self._features:
                continue
            values = self._field(name)
            if is_text(values.type):
                with suppress(pa.ArrowInvalid):  # "1", as a converted XML or CSV file has it
                    values = values.cast(pa.float64())
            if is_number(values.type):
                return values.fill_null(pa.scalar(0).cast(values.type)).to_numpy(zero_copy_only=False)[kept]
        return None


def _fields(feature: Any) -> dict[str, Any]:
    """The feature of each field of one object. A list's own feature is its attribute ``feature``."""
    if isinstance(feature, dict):
        return {name: getattr(field, "feature", field) for name, field in feature.items()}
    return inner if isinstance(inner := getattr(feature, "feature", None), dict) else {}


def _lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def _image_ids(source: Source) -> Sequence[Id] | None:
    """The column ``"image_id"``, if it holds whole numbers or names that tell the images apart."""
    column = source.checked_columns.get("image_id")
    if isinstance(column, Strings):
        ids = list(column)
    elif column is not None and column.dtype.kind in "iu":
        ids = column.tolist()
    else:
        return None
    return ids if len(set(ids)) == len(ids) else None


def _misfit_message(source: Source, row: int, stated: np.ndarray, sizes: np.ndarray) -> str:
    (height, width), (stated_height, stated_width) = sizes[row], stated[row]
    return (
        f"The image of {source.describe(row)} is {width} wide and {height} high, but its annotations say "
        f"{stated_width} and {stated_height}"
    )
