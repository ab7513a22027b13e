"""One split of a Hugging Face data set, read column by column."""

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_data.columns import Strings
from lightning_data.errors import DataError, did_you_mean
from lightning_data.formats.tables.missing_values import missing_values
from lightning_data.sources.source import UNLABELLED
from lightning_data.sources.text import TextSource
from lightning_data.targets.class_numbers import class_numbers

_NO_LABEL = ("", "-1", UNLABELLED)


class Table:
    """The Arrow data of a `datasets.Dataset`. Its format and its transform play no part.

    Attributes:
        name: The data set's own name for the split.
        features: The feature of each column.
        data: The stored rows. If they are memory-mapped, they are pickled as a path.
        places: (N,) where each row is stored, after any ``select``, ``shuffle`` or ``filter``.
    """

    def __init__(self, name: str, dataset: datasets.Dataset) -> None:
        self.name, self.features, self.data = name, dataset.features, dataset.data
        indices = dataset._indices  # the public ways to follow it go row by row, or copy the images
        self.places = np.arange(len(dataset)) if indices is None else indices.column(0).to_numpy().astype(np.int64)
        self._missing: Mapping[str, Collection[str]] = {}

    def __len__(self) -> int:
        return len(self.places)

    def type(self, name: str) -> pa.DataType:
        """A column's type; for a categorical one, that of its values."""
        if name not in self.features:
            raise DataError(f'The {self.name} split has no column "{name}".{did_you_mean(name, self.features)}')
        stored = self.data.schema.field(name).type
        return stored.value_type if pa.types.is_dictionary(stored) else stored

    def column(self, name: str) -> pa.Array:
        """A copy of a column."""
        kind = self.type(name)
        values = self.in_order(self.data.column(name).cast(pa.large_string() if is_text(kind) else kind))
        return nulled(values, self._missing.get(name, ()))

    def with_missing(self, name: str, words: Collection[str]) -> "Table":
        """This table, with `words` read as missing values in one column."""
        table = copy.copy(self)
        table._missing = {name: words}
        return table

    def in_order(self, stored: pa.ChunkedArray) -> pa.Array:
        """From a value for each stored row to one for each of ours."""
        return stored.take(self.places).combine_chunks()

    def columns(self, label: str | None, classes: Sequence[str] | None) -> dict[str, Any]:
        """The columns of numbers (NaN where missing) and of text (empty where missing), and `label` as ``"label"``."""
        names = [name for name in self.features if is_text(self.type(name)) or is_number(self.type(name))]
        columns = {name: as_column(self.column(name)) for name in names if name != "label"}
        if label is None:
            return columns
        if self.is_unlabelled(label):
            return columns | {"label": np.full(len(self), UNLABELLED)}
        what = f'"{label}" of the {self.name} split'
        labels = numbered(self.column(label), self.features[label], classes, what)
        return columns | {"label": labels.astype(np.float32) if labels.dtype.kind == "f" else labels}

    def is_unlabelled(self, label: str) -> bool:
        """Whether no row has a value in a column of labels, or the split lacks the column."""
        values = self.column(label).drop_null() if label in self.features else pa.array([])
        if is_text(values.type) or is_number(values.type):
            return all(value in _NO_LABEL for value in values.unique()[: len(_NO_LABEL) + 1].to_pylist())
        return not len(values)

    def text_source(self, text: str, label: str | None, classes: Sequence[str] | None) -> TextSource:
        """The split as rows of text."""
        if not is_text(self.type(text)):
            raise DataError(f'The column "{text}" of the {self.name} split holds {self.type(text)}, not text.')
        columns = self.columns(label, classes)
        texts: Any = as_column(self.column(text)) if text == "label" else columns[text]
        source = TextSource(texts, columns, classes)
        if empty := np.count_nonzero(np.diff(source.texts.offsets) == 0):
            source.notes = {"empty or missing texts": int(empty)}
        return source


def is_text(kind: pa.DataType) -> bool:
    """Whether a type is one of Arrow's strings."""
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_number(kind: pa.DataType) -> bool:
    """Whether a tensor can hold a type's values."""
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def as_column(values: pa.Array) -> np.ndarray | Strings:
    """Numbers, or large strings, as a column of a source."""
    if not is_text(values.type):
        return (values.cast(pa.float64(), safe=False) if values.null_count else values).to_numpy(zero_copy_only=False)
    filled = values.fill_null("")
    _, offsets, data = filled.buffers()
    starts = np.frombuffer(offsets, np.int64, len(filled) + 1, 8 * filled.offset)
    return Strings(np.frombuffer(data or b"", np.uint8), starts)


def class_names(values: pa.Array, feature: Any) -> list[str] | None:
    """The classes that a ``ClassLabel`` names, or the distinct strings of a column in sorted order."""
    if isinstance(feature, datasets.ClassLabel):
        return list(feature.names)
    if not is_text(values.type):
        return None
    return sorted(set(values.unique().drop_null().to_pylist()) - set(_NO_LABEL))


def missing_words(columns: Iterable[pa.Array], name: str, classes: Sequence[str] | None) -> set[str]:
    """The strings that mean "no label", such as ``NA`` among numbers, in the label columns of all splits."""
    labels = {label for values in columns for label in class_names(values, None) or ()}
    return missing_values(labels, f'The column "{name}"', classes)


def nulled(values: pa.Array, words: Collection[str]) -> pa.Array:
    """`values` with nulls in place of `words`."""
    if not words or not is_text(values.type):
        return values
    return pc.if_else(pc.is_in(values, pa.array(list(words), values.type)), None, values)


def numbered(values: pa.Array, feature: Any, classes: Sequence[str] | None, what: str) -> np.ndarray:
    """Labels as places in `classes`, with -1 for none. `what` is their column, for messages."""
    if not (is_text(values.type) or is_number(values.type) or pa.types.is_null(values.type)):
        raise DataError(f"The column {what} holds {values.type}. A label is a class number, a name or one float.")
    if pa.types.is_floating(values.type):
        if not np.isfinite(targets := values.to_numpy(zero_copy_only=False)).all():
            raise DataError(
                f"The column {what} holds floats, and some are missing. Cast class numbers to int64, or filter out "
                "the rows without a target."
            )
        return targets
    names = class_names(values, feature) or []
    is_renamed = not is_text(values.type) and _only_renames(classes or (), names)
    if is_text(values.type):
        values = pc.index_in(values, pa.array(names, pa.large_string()))
    labels = values.cast(pa.int64()).fill_null(UNLABELLED).to_numpy().copy()
    if not is_renamed:
        named = (labels >= 0) & (labels < len(names))
        labels[named] = class_numbers(names, classes or (), f"The column {what}")[labels[named]]
    return labels


def _only_renames(classes: Sequence[str], names: Sequence[str]) -> bool:
    """Whether `classes` leaves each of a ``ClassLabel``'s `names` in its place, or else does not have it at all."""
    known = set(classes)
    return all(name not in known or name in classes[place : place + 1] for place, name in enumerate(names))
