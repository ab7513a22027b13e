"""A column of images that are the masks of another."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from lightning_data.formats.hugging_face.images import ArrowImageSource
from lightning_data.formats.hugging_face.table import Table
from lightning_data.targets.masks import Masks

_MASK_WORDS = "mask", "label", "annotation", "seg", "target", "gt"


def mask_columns(images: Sequence[str]) -> list[str]:
    """Those among the columns of images that are named like masks."""
    return [name for name in images if any(word.startswith(_MASK_WORDS) for word in name.lower().split("_"))]


def read_masks(table: Table, name: str, storage_options: Mapping[str, Any] | None) -> Masks | None:
    """The masks in a column, or `None` if the split has none at all."""
    if name not in table.features or table.data.column(name).null_count == len(table.data):
        return None
    files = ArrowImageSource(table, name, {}, storage_options)
    absent = files.absent_rows()
    if len(absent) == len(table):
        return None
    describe = partial(_describe, table.name, name)
    unusable = {row: f"{describe(row)} is missing." for row in absent.tolist()}
    return Masks(files.read, len(table), unusable=unusable, describe=describe, stamps=np.array([files.fingerprint()]))


def _describe(split: str, column: str, row: int) -> str:
    return f'The mask in "{column}" of row {row} of the {split} split'
