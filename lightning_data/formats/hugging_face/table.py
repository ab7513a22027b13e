"""One split of a Hugging Face data set, read column by column."""

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_data.columns import Strings
from lightning_data.errors import DataError, did_you_mean
from lightning_data.formats.tables.missing_values import missing_values
from lightning_data.formats.tables.text_table import TEXT, Line, TextTable, as_mask
from lightning_data.formats.tables.typed import read_frame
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
        folder: Where the split's files are, for the relative paths in them.
        cells: The rows as they are written, if they come from a table such as a CSV file.
    """

    def __init__(
        self, name: str, dataset: datasets.Dataset, folder: str | None = None, cells: TextTable | None = None
    ) -> None:
        self.folder, self.cells = folder, cells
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
        """The values of the split's rows in their order, from a value for each stored row."""
        return stored.take(self.places).combine_chunks()

    def columns(self, used: Collection[str], split_column: str | None) -> dict[str, Any]:
        """The columns of numbers (NaN where missing) and of text (empty where missing), and others that are `used`."""
        columns: dict[str, Any] = {}
        for name, feature in self.features.items():
            kind = self.type(name)
            if name == "label":
                continue
            if name == split_column and isinstance(feature, datasets.ClassLabel):
                columns[name] = as_column(self._spelled(name))
            elif is_text(kind) or is_number(kind):
                columns[name] = as_column(self.column(name))
            elif name in used and not (pa.types.is_struct(kind) or kind in (pa.binary(), pa.large_binary())):
                vectors = _as_matrix(self.column(name))
                columns[name] = as_column(self._spelled(name)) if vectors is None else vectors
        return columns

    def as_cells(self, names: Sequence[str]) -> TextTable:
        """Some columns as text, as a CSV file would have them."""
        for name in names:
            self.type(name)  # raises if the split lacks it
        header = Line(0, list(names))
        if self.cells is None:
            columns = [self._spelled(name, by_name=len(names) == 1) for name in names]
            return TextTable(f"the {self.name} split", header, columns, np.arange(len(self)), (), frozenset())
        columns = [self.cells.columns[self.cells.column_named(name, "label_column")] for name in names]
        return replace(self.cells, header=header, columns=columns)

    def _spelled(self, name: str, by_name: bool = True) -> pa.Array:
        """A column as text, with "" for a missing value. Dates are in ISO form, and lists are JSON.

        A ``ClassLabel`` gives its names if `by_name`, and otherwise its numbers.
        """
        values, feature = self.column(name), self.features[name]
        if by_name and isinstance(feature, datasets.ClassLabel):
            places = pc.if_else(pc.less(values, 0), None, values)
            return pa.array(feature.names, TEXT).take(places).fill_null("")
        if not len(values):
            return pa.array([], TEXT)
        numbered_rows = pa.table([values, np.arange(len(values))], [name, "row"])  # so that no row is blank
        return read_frame(numbered_rows, f"the {self.name} split").columns[0]

    def are_null(self, names: Sequence[str]) -> np.ndarray:
        """(N,) whether a row has no value at all in these columns. An empty string is a value."""
        return np.all([as_mask(self.column(name).is_null(nan_is_null=True)) for name in names], axis=0)

    def is_unlabelled(self, label: str) -> bool:
        """Whether no row has a value in a column of labels, or the split lacks the column."""
        values = self.column(label).drop_null() if label in self.features else pa.array([])
        if pa.types.is_floating(values.type):
            values = values.filter(pc.invert(pc.is_nan(values)))
        if is_text(values.type) or is_number(values.type):
            return all(value in _NO_LABEL for value in values.unique()[: len(_NO_LABEL) + 1].to_pylist())
        return not len(values)

    def check_text(self, name: str) -> None:
        """Raise a `DataError` unless a column has one text in each row."""
        what = f'The column "{name}" of the {self.name} split'
        holds_lists = is_list(self.type(name))
        if self.cells is not None and is_text(self.type(name)):
            holds_lists = pc.all(pc.match_substring_regex(self.column(name)[:100], r'^\[".*"\]$')).as_py()
        if holds_lists:
            raise DataError(f"{what} holds lists, not text. Keep one text of each list, or give each a row.")
        if not is_text(self.type(name)):
            raise DataError(f"{what} holds {self.type(name)}, not text.")

    def text_source(self, text: str, columns: Mapping[str, Any]) -> TextSource:
        """The split as rows of text, with its `columns`."""
        self.check_text(text)
        texts: Any = as_column(self.column(text)) if text == "label" else columns[text]
        source = TextSource(texts, columns)
        if empty := np.count_nonzero(np.diff(source.texts.offsets) == 0):
            source.notes = {"empty or missing texts": int(empty)}
        return source


def is_text(kind: pa.DataType) -> bool:
    """Whether a type is one of Arrow's strings."""
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_number(kind: pa.DataType) -> bool:
    """Whether a tensor can hold a type's values."""
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def is_list(kind: pa.DataType) -> bool:
    """Whether a type is one of Arrow's lists."""
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def _as_matrix(values: pa.Array) -> np.ndarray | None:
    """(N, k), if every row has a list of k numbers."""
    if not is_list(values.type) or not is_number(values.type.value_type) or values.null_count:
        return None
    lengths = pc.list_value_length(values).unique().to_pylist()
    if len(lengths) != 1:
        return None
    return values.flatten().to_numpy(zero_copy_only=False).reshape(len(values), lengths[0])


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


def merged_classes(lists: Sequence[Sequence[Any]]) -> list[Any]:
    """The classes of all splits: the first one's if it has them all, so that a ``ClassLabel`` keeps its order."""
    every = set().union(*lists)
    if lists and every == set(lists[0]):
        return list(lists[0])
    return sorted(every, key=lambda category: (isinstance(category, str), category))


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
                f"The column {what} holds floats, and some are missing. Say what they are, and such rows are left "
                'out: task="regression" for values, or task="multiclass" for class numbers.'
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
