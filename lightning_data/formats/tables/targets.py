"""From the label cells of a table to a target: a class, a set of classes, or values for each row."""

import ast
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_data.errors import DataError, did_you_mean, listed, warn
from lightning_data.formats.tables.class_names import in_order, named, plainly, warn_of_slips
from lightning_data.formats.tables.missing_values import missing_values
from lightning_data.formats.tables.text_table import TEXT, TextTable, as_mask
from lightning_data.formats.tables.values import numbers
from lightning_data.formats.tables.vectors import spread_vectors
from lightning_data.spelling import composed
from lightning_data.targets.class_sets import ClassSets
from lightning_data.targets.labels import ClassLabels
from lightning_data.targets.scores import Scores
from lightning_data.targets.target import UNLABELLED, LabelKind, items_of

_FRACTION = re.compile(r"-?\d*[.,]\d+([eE][-+]?\d+)?")
_NO_LABEL = ("", "-1")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_FLAGS = {"0": 0.0, "false": 0.0, "no": 0.0, "1": 1.0, "true": 1.0, "yes": 1.0, "": np.nan}


@dataclass(frozen=True)
class TableLabels:
    """What a table's label columns say of each of its rows.

    Attributes:
        names: The classes that the target's numbers stand for, or the names of its values. Of one class for each row,
            they are those that the rows have, even if other classes were given.
        target: Has a row for each row of the table.
        missing_values: The spellings, such as ``NA``, that were read as no class.
    """

    names: Sequence[str]
    target: ClassLabels | ClassSets | Scores
    missing_values: Sequence[str] = ()


def read_labels(
    table: TextTable,
    columns: Sequence[int],
    task: LabelKind | None = None,
    separator: str | None = None,
    classes: Sequence[str] | None = None,
) -> TableLabels:
    """The labels in some columns. Without a `task`, several columns, a separator or lists in cells are multi-label.

    Args:
        table: Has the columns.
        columns: Their numbers.
        task: What the labels are, if the user has said so.
        separator: What stands between the tags of a cell.
        classes: The names that the user has given. Numbers that are not among them are places in that list.
    """
    if classes is not None:
        classes = [composed(name) for name in classes]
    if separator is not None and (len(columns) > 1 or task not in (None, "multilabel")):
        raise ValueError("label_separator divides one column into tags, which are multi-label. Leave it out.")
    if len(columns) == 1 and separator is None and task != "multiclass":
        spread = spread_vectors(table, columns[0], task)
        if spread is not table:
            table, columns = spread, range(len(spread.columns))
    if task == "regression":
        return _scores(table, columns, classes)
    if len(columns) > 1:
        return _flags(table, columns, classes, is_one_hot=task == "multiclass")
    cells = table.columns[columns[0]]
    if task == "multilabel" and separator is None and classes is None and holds_flags(cells):
        return _flags(table, columns, classes, is_one_hot=False)
    if task == "multilabel" or separator is not None or (task is None and holds_lists(cells)):
        return _tags(table, columns[0], separator, classes)
    return _classes(table, columns[0], classes)


def holds_lists(cells: pa.Array) -> bool:
    """Whether the cells that hold anything are lists, as Python and JSON write them."""
    filled = cells.filter(pc.not_equal(cells, ""))
    return bool(pc.all(pc.and_(pc.starts_with(filled, "["), pc.ends_with(filled, "]"))).as_py())


def holds_flags(cells: pa.Array) -> bool:
    """Whether the cells hold only 0 and 1, or words for them."""
    distinct = cells.unique()
    return len(distinct) < 20 and all(plainly(cell).lower() in _FLAGS for cell in distinct.to_pylist())


def _classes(table: TextTable, column: int, classes: Sequence[str] | None) -> TableLabels:
    encoded = table.columns[column].dictionary_encode()
    spellings = encoded.indices.to_numpy()
    texts = [plainly(text) for text in encoded.dictionary.to_pylist()]
    for spelling, text in enumerate(texts):
        if _FRACTION.fullmatch(text):
            raise DataError(
                f'{table.where(int((spellings == spelling).argmax()))}: "{text}" is a fraction. A class is a name or a '
                'whole number. For values, pass task="regression".'
            )
    written = set(texts).difference(_NO_LABEL)
    missing = missing_values(written, table.name, classes)
    found = in_order(written - missing)
    if not found:
        raise DataError(f'{table.name} has no classes: its column "{table.headings[column]}" is empty.')
    if classes is None:
        warn_of_slips(found, table.name)
    places = {name: place for place, name in enumerate(found)}
    codes = np.array([places.get(text, UNLABELLED) for text in texts], np.int64)[spellings]
    return TableLabels(named(found, classes or ()), ClassLabels(codes), sorted(missing))


def _tags(table: TextTable, column: int, separator: str | None, classes: Sequence[str] | None) -> TableLabels:
    """Sets of classes. An empty cell is the empty set, except among lists, which have ``[]`` for that."""
    encoded = table.columns[column].dictionary_encode()
    cells, spellings = encoded.dictionary, encoded.indices.to_numpy()
    known = np.ones(len(table), bool)
    if holds_lists(cells):
        lists = pa.array(map(_list_items, cells.to_pylist()), pa.large_list(TEXT))
        known = as_mask(pc.not_equal(cells, ""))[spellings]
    elif separator is None:
        lists = pa.LargeListArray.from_arrays(np.arange(len(cells) + 1), cells)
    else:
        lists = pc.split_pattern(cells, separator.strip() or separator)
    tags = pc.utf8_trim_whitespace(lists.flatten()).dictionary_encode()
    texts = [plainly(text) for text in tags.dictionary.to_pylist()]

    written = set(texts) - {""}
    found = in_order(written - missing_values(written, table.name, classes))
    if not found:
        raise DataError(f'{table.name} has no tags: its column "{table.headings[column]}" is empty.')
    if classes is None:
        warn_of_slips(found, table.name)
    names = list(classes or found)
    places = dict(zip(found, _places(named(found, names), names, table.name), strict=True))
    tag_numbers = np.array([places.get(text, UNLABELLED) for text in texts], np.int64)[tags.indices.to_numpy()]
    items, rows = items_of(lists.offsets.to_numpy().astype(np.int64), spellings)
    is_class = tag_numbers[items] != UNLABELLED
    return TableLabels(names, ClassSets.of_pairs(rows[is_class], tag_numbers[items][is_class], len(names), known))


def _list_items(cell: str) -> list[str]:
    """The items of a list as Python, JSON or NumPy prints it. NumPy has no commas."""
    inside = cell[1:-1].strip()
    if inside.startswith(("'", '"', "np.str_")):
        return [_unquoted(item) for item in _QUOTED.findall(inside)]
    if re.fullmatch(r"[\d\s]+", inside):
        return inside.split()
    return inside.split(",")


def _unquoted(item: str) -> str:
    if "\\" not in item:
        return item[1:-1]
    try:
        text = json.loads(item) if item[0] == '"' else ast.literal_eval(item)
    except (ValueError, SyntaxError):
        return item[1:-1]
    return composed(text)


def _flags(table: TextTable, columns: Sequence[int], classes: Sequence[str] | None, is_one_hot: bool) -> TableLabels:
    """A column of 0 and 1 for each class. A row in which all are empty has no label."""
    matrix = np.empty((len(table), len(columns)), np.float32, order="F")
    for place, column in enumerate(columns):
        encoded = table.columns[column].dictionary_encode()
        flags = [_FLAGS.get(plainly(cell).lower(), np.inf) for cell in encoded.dictionary.to_pylist()]
        matrix[:, place] = np.array(flags)[encoded.indices.to_numpy()]
    known = np.asarray(~np.isnan(matrix).all(1))
    if (wrong := known[:, None] & ~np.isfinite(matrix)).any():
        row, place = np.argwhere(wrong)[0]
        column = columns[place]
        raise DataError(
            f'{table.where(row)} has "{table.line(row).cell(column)}" in the column "{table.headings[column]}". A '
            'column for each class needs 0 or 1 in every cell. For other numbers, pass task="regression".'
        )
    headings = _renamed([table.headings[column] for column in columns], classes)
    if is_one_hot:
        if (wrong := known & (matrix.sum(1) != 1)).any():
            row = int(wrong.argmax())
            raise DataError(f'{table.where(row)} has {matrix[row].sum():g} classes, but task="multiclass" needs one.')
        return TableLabels(headings, ClassLabels(np.where(known, matrix.argmax(1), UNLABELLED)))
    names = list(classes or headings)
    rows, places = np.nonzero(matrix == 1)
    codes = np.array(_places(headings, names, table.name))[places]
    is_class = codes != UNLABELLED
    return TableLabels(names, ClassSets.of_pairs(rows[is_class], codes[is_class], len(names), known))


def _scores(table: TextTable, columns: Sequence[int], classes: Sequence[str] | None) -> TableLabels:
    headings = _renamed([table.headings[column] for column in columns], classes)
    names = list(classes or headings)
    if sorted(names) != sorted(headings):
        raise DataError(f"For regression, classes= must name each of the columns {listed(headings)}. Leave it out.")
    by_name = dict(zip(headings, columns, strict=True))
    values = np.stack([numbers(table, by_name[name]) for name in names], axis=1)
    if (is_huge := (np.abs(values) > np.finfo(np.float32).max).any(1)).any():
        raise DataError(f"{table.where(int(is_huge.argmax()))} has a number that is too large for float32.")
    if np.isnan(values).all():
        raise DataError(f"{table.name} has no numbers in {listed(headings)}.")
    values = values.astype(np.float32)
    return TableLabels(names, Scores(values[:, 0] if len(names) == 1 else values, names))


def _renamed(headings: list[str], classes: Sequence[str] | None) -> list[str]:
    """The names of `classes`, if they are as many as the headings and are all new."""
    if classes is not None and len(classes) == len(headings) and set(classes).isdisjoint(headings):
        return list(classes)
    return headings


def _places(found: Sequence[str], classes: Sequence[str], table: str) -> list[int]:
    """The place of each name in `classes`. Those that it lacks get -1, and a warning."""
    places = {name: place for place, name in enumerate(classes)}
    if len(places) < len(classes):
        raise ValueError("classes names a class more than once.")
    if others := [name for name in found if name not in places]:
        what = f"tags of {table} that are not in classes=: {listed(others)}.{did_you_mean(others[0], classes)}"
        if len(others) == len(found):
            raise DataError(f"Nothing is left without the {what}")
        warn(f"Leaving out the {what}")
    return [places.get(name, UNLABELLED) for name in found]
