"""Telling a table's delimiter, its header, its column of images and its column of classes."""

import posixpath
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_data.errors import DataError, listed, warn
from lightning_data.formats.tables.delimited import DELIMITERS, as_utf8, first_lines, read_delimited
from lightning_data.formats.tables.headings import is_label_heading
from lightning_data.formats.tables.image_index import NOT_FOUND, ImageIndex
from lightning_data.formats.tables.text_table import Line, TextTable

_LINES_TRIED = 100
_MOST_LINES_TRIED = 20_000  # where the images of the first lines are missing
_ROW_NUMBER_HEADINGS = ("", "Unnamed: 0")  # as pandas and R write them


def read_image_table(
    content: bytes, name: str, index: ImageIndex, is_image: Callable[[str], bool]
) -> tuple[TextTable, int]:
    """A CSV file as a table, and its column of images: the one that names the most images of `index`."""
    content = as_utf8(content, name)
    for count in _LINES_TRIED, _MOST_LINES_TRIED:
        heads = {delimiter: first_lines(content, name, delimiter, count) for delimiter in DELIMITERS}
        if not any(heads.values()):
            raise DataError(f"{name} is empty. Export it again.")
        candidates = {
            (delimiter, column): [line.cell(column) for line in head]
            for delimiter, head in heads.items()
            for column in _possible_image_columns(head)
        }
        positions = dict(zip(candidates, _find_each(index, list(candidates.values())), strict=True))
        # Numbered classes can look like numbered images too, but fewer of them differ.
        fits = {key: len(np.unique(found[found != NOT_FOUND])) for key, found in positions.items()}
        if any(fits.values()):
            break
    else:
        example = posixpath.basename(index.paths[0].as_py())
        hint = index.near_miss(cell for cells in candidates.values() for cell in cells)
        raise DataError(
            f'{name} has no column of image names such as "{example}", with or without the extension.'
            + (hint or " It needs a line for each image, with commas, semicolons or tabs between the cells.")
        )
    best = delimiter, images = max(fits, key=fits.__getitem__)
    is_row = [
        position != NOT_FOUND or is_image(cell) or cell.isdecimal()
        for cell, position in zip(candidates[best], positions[best], strict=True)
    ]
    preamble = heads[delimiter][: is_row.index(True)]
    return read_delimited(content, name, delimiter, preamble, _header(preamble, images)), images


def label_column(table: TextTable, images: int, class_folders: Collection[str]) -> int:
    """The column of classes: the only other one, else the one headed so, else the one that names `class_folders`."""
    others = other_columns(table, images)
    if len(others) == 1:
        return others[0]
    chosen = [column for column in others if is_label_heading(table.header.cell(column))]
    if not chosen and class_folders:
        chosen = [column for column in others if _holds_only(table.columns[column], class_folders)]
    if len(chosen) != 1:
        raise DataError(
            f"{table.name} must have a column of file names and one of classes, but beside the first it has "
            f'{listed([table.headings[column] for column in others]) or "none"}. Head one column "label".'
        )
    if chosen[0] == len(table.header.cells) - 1 and others[-1] > chosen[0]:
        warn(
            f"{table.name} has cells past its last heading, which are not read. If they are the rest of a class's "
            "name, put that name in quotes."
        )
    return chosen[0]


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


def _find_each(index: ImageIndex, columns: Sequence[list[str]]) -> list[np.ndarray]:
    """Look several columns up in one pass over the images."""
    found = index.find(pa.array([cell for column in columns for cell in column], pa.large_string()))
    bounds = np.cumsum([0, *map(len, columns)])
    return [found[start:stop] for start, stop in pairwise(bounds)]


def _header(preamble: Sequence[Line], images: int) -> Line:
    """The last line before the rows, unless an earlier one heads a column "label": those after it lack their images."""
    for line in reversed(preamble):
        others = (cell for column, cell in enumerate(line.cells) if column != images)
        if line.cell(images) and any(map(is_label_heading, others)):
            return line
    return preamble[-1] if preamble else Line(0, [])


def _holds_only(column: pa.Array, names: Collection[str]) -> bool:
    values = set(column.unique().to_pylist()) - {""}
    return bool(values) and values.issubset(names)
