"""Telling a table's delimiter, its header, its column of images and its columns of labels."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_data.errors import DataError, listed, warn
from lightning_data.formats.folders.images import EXTENSIONS, is_image
from lightning_data.formats.tables.delimited import DELIMITERS, first_lines, read_delimited
from lightning_data.formats.tables.headings import is_label_heading
from lightning_data.formats.tables.image_index import NOT_FOUND, ImageIndex
from lightning_data.formats.tables.reading import open_table
from lightning_data.formats.tables.rules import TableRules
from lightning_data.formats.tables.targets import holds_flags
from lightning_data.formats.tables.text_table import TEXT, Line, TextTable

_LINES_TRIED = 100
_MOST_LINES_TRIED = 20_000  # where the images of the first lines are missing
_LEAST_RIVAL_FIT = 10  # images. Fewer may be named by chance, by a column of numbered classes.
_ROW_NUMBER_HEADINGS = ("", "Unnamed: 0")  # as pandas and R write them
_SPACE_AFTER_FILE = re.compile(rf"(?im)^([^\t\n]*?(?:{'|'.join(map(re.escape, EXTENSIONS))})) +".encode())
_LAST_SPACE = re.compile(rb"(?m)^([^\t\n]*\S) +(\S+ *\r?)$")
_ROBOFLOW = "_classes.csv"

_Candidates = Mapping[tuple[str, int], list[str]]  # by delimiter and column, the first cells


def read_image_table(content: bytes | Any, name: str, index: ImageIndex, rules: TableRules) -> tuple[TextTable, int]:
    """A table, and its column of images: `image_column`, else the one that names the most images of `index`."""
    opened = open_table(content, name)
    if isinstance(opened, TextTable):
        return opened, _image_column(opened, index, rules)
    named = {rules.image_column, *rules.label_columns}
    tried: list[_Candidates] = []
    for text, delimiters in _readings(opened):
        for count in _LINES_TRIED, _MOST_LINES_TRIED:
            heads = {delimiter: first_lines(text, name, delimiter, count) for delimiter in delimiters}
            if not any(heads.values()):
                raise DataError(f"{name} is empty. Export it again.")
            if count == _LINES_TRIED and (table := _below_named_header(text, name, heads, named)) is not None:
                return table, _image_column(table, index, rules)
            candidates = {
                (delimiter, column): [line.cell(column) for line in head]
                for delimiter, head in heads.items()
                for column in _possible_image_columns(head)
            }
            tried.append(candidates)
            if (best := _best_fit(candidates, index, name, rules)) is None:
                continue
            (delimiter, images), is_found = best
            is_row = is_found | [is_image(cell) or cell.isdecimal() for cell in candidates[delimiter, images]]
            preamble = heads[delimiter][: is_row.argmax()]
            table = read_delimited(text, name, delimiter, preamble, _header(preamble, images))
            if rules.image_column is not None:
                images = table.column_named(rules.image_column, "image_column")
            return table, images
    raise _no_images(name, index, tried[1])


def choose_label_columns(
    table: TextTable, images: int, rules: TableRules, class_folders: Collection[str], wants_labels: bool
) -> list[int]:
    """The columns of labels: those that `rules` names, else those that fit. Empty if the data can do without."""
    if rules.label_columns:
        return [table.column_named(heading, "label_column") for heading in rules.label_columns]
    others = other_columns(table, images)
    free = [column for column in others if table.headings[column] not in rules.used_columns]
    headed = [column for column in others if is_label_heading(table.header.cell(column))]
    is_needed = wants_labels or rules.describes_labels
    has_folders = len(class_folders) > 1

    if len(others) == 1 and free and (is_needed or table.text_headings is None):
        return others
    if posixpath.basename(table.name) == _ROBOFLOW and free and not headed:
        return free
    chosen = headed or [column for column in others if _holds_only(table.columns[column], class_folders)]
    if len(chosen) == 1:
        if chosen[0] == len(table.header.cells) - 1 and others[-1] > chosen[0]:
            warn(
                f"{table.name} has cells past its last heading, which are not read. If they are the rest of a class's "
                "name, put that name in quotes."
            )
        return chosen
    if not is_needed or (has_folders and not free and not rules.describes_labels):
        return []
    if len(free) == 1 and not headed and not has_folders:
        return free
    flags = [column for column in free if holds_flags(table.columns[column])]
    if rules.task == "multilabel" and free and flags == free:
        return free
    advice = 'Pass label_column=, or head one column "label".'
    if len(flags) > 1:
        advice = "For a column of 0 and 1 for each class, list those in label_column=. Or name one there."
    if not free:
        advice = 'Add one, or leave "label" out of returns=.'
    raise DataError(
        f"{table.name} must have a column of file names and one of labels, but beside the first it has "
        f"{listed([table.headings[column] for column in others], 30) or 'none'}. {advice}"
    )


def other_columns(table: TextTable, *taken: int) -> list[int]:
    """The columns that hold anything, apart from row numbers and those that are `taken`."""
    tried = _LINES_TRIED if table.header.cells else None
    filled = [
        number
        for number, column in enumerate(table.columns)
        if table.header.cell(number) or pc.any(pc.not_equal(column[:tried], "")).as_py()
    ]
    first_line = table.header if table.header.cells else table.line(0)
    return [column for column in _without_row_numbers(filled, first_line) if column not in taken]


def rows_taken_for_titles(table: TextTable, images: int, labels: Sequence[int]) -> list[Line]:
    """The lines of the preamble that are really rows. Their ids name no image, so they did not look like rows."""

    def looks_like_row(line: Line) -> bool:
        if not labels or not line.cell(labels[0]) or not any(map(str.isdigit, line.cell(images))):
            return False
        return pc.any(pc.equal(table.columns[labels[0]], line.cell(labels[0]))).as_py()

    lines = [line for line in table.preamble if line.cell(images)]
    return [line for line in lines if line.number > table.header.number or looks_like_row(line)]


def _readings(text: bytes) -> Iterator[tuple[bytes, str]]:
    """The text with the delimiters that it may have. Then as "path label" lines, with a tab after each path."""
    yield text, DELIMITERS
    yield _LAST_SPACE.sub(rb"\1\t\2", _SPACE_AFTER_FILE.sub(rb"\1\t", text)), "\t"


def _below_named_header(
    text: bytes, name: str, heads: Mapping[str, Sequence[Line]], named: set[str | None]
) -> TextTable | None:
    """The table below the first line that has the most of the headings which the user has named, if any has one."""
    fits = {
        (delimiter, place): (len(named.intersection(line.cells)), any(line.cells[1:]))
        for delimiter, head in heads.items()
        for place, line in enumerate(head)
    }
    delimiter, place = max(fits, key=fits.__getitem__)
    if not fits[delimiter, place][0]:
        return None
    head = heads[delimiter]
    return read_delimited(text, name, delimiter, head[: place + 1], head[place])


def _image_column(table: TextTable, index: ImageIndex, rules: TableRules) -> int:
    """The column of images of a table whose header is known."""
    if rules.image_column is not None:
        return table.column_named(rules.image_column, "image_column")
    possible = [
        column
        for column in other_columns(table)
        if not is_label_heading(table.headings[column]) and table.headings[column] not in rules.label_columns
    ]
    for count in _LINES_TRIED, _MOST_LINES_TRIED:
        candidates = {("", column): table.columns[column][:count].to_pylist() for column in possible}
        if best := _best_fit(candidates, index, table.name, rules):
            return best[0][1]
    raise _no_images(table.name, index, candidates)


def _best_fit(
    candidates: _Candidates, index: ImageIndex, name: str, rules: TableRules
) -> tuple[tuple[str, int], np.ndarray] | None:
    """The candidate that names the most images, and which of its cells name one."""
    found = index.find(pa.array([cell for cells in candidates.values() for cell in cells], TEXT))
    bounds = pairwise(np.cumsum([0, *map(len, candidates.values())]))
    positions = {key: found[start:stop] for key, (start, stop) in zip(candidates, bounds, strict=True)}
    # Numbered classes can look like numbered images too, but fewer of them differ.
    fits = {key: len(np.unique(own[own != NOT_FOUND])) for key, own in positions.items()}
    if not any(fits.values()):
        return None
    best = max(fits, key=fits.__getitem__)
    rivals = [key for key in fits if key[0] == best[0] and fits[key] == fits[best] >= _LEAST_RIVAL_FIT]
    if rules.image_column is None and any((positions[key] != positions[best]).any() for key in rivals):
        warn(
            f"{name} has several columns that could name the images. Column {best[1] + 1} is used. Pass image_column=."
        )
    return best, positions[best] != NOT_FOUND


def _no_images(name: str, index: ImageIndex, candidates: _Candidates) -> DataError:
    example = posixpath.basename(index.paths[0].as_py())
    hint = index.near_miss(cell for cells in candidates.values() for cell in cells)
    return DataError(
        f'{name} has no column of image names such as "{example}", with or without the extension.'
        + (hint or " It needs a line for each image, with commas, semicolons or tabs between the cells.")
    )


def _possible_image_columns(head: Sequence[Line]) -> list[int]:
    if not head:
        return []
    filled = sorted({column for line in head for column, cell in enumerate(line.cells) if cell})
    below_titles = next((line for line in head if any(line.cells[1:])), head[0])
    columns = _without_row_numbers(filled, below_titles)
    return [column for column in columns if not is_label_heading(below_titles.cell(column))]


def _without_row_numbers(columns: list[int], first_line: Line) -> list[int]:
    if len(columns) > 2 and first_line.cell(0) in _ROW_NUMBER_HEADINGS:
        return [column for column in columns if column != 0]
    return columns


def _header(preamble: Sequence[Line], images: int) -> Line:
    """The header: the last line before the rows, or an earlier one that heads a column "label".

    The lines after such an earlier one are rows whose images are missing.
    """
    for line in reversed(preamble):
        others = (cell for column, cell in enumerate(line.cells) if column != images)
        if line.cell(images) and any(map(is_label_heading, others)):
            return line
    return preamble[-1] if preamble else Line(0, [])


def _holds_only(column: pa.Array, names: Collection[str]) -> bool:
    if not names:
        return False
    values = set(column.unique().to_pylist()) - {""}
    return bool(values) and values.issubset(names)
