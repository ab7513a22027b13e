"""Reading a CSV file, as Kaggle, pandas and spreadsheets write it, into columns of text."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile, islice, zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from lightning_data.errors import DataError
from lightning_data.formats.tables.text_table import TEXT, Line, TextTable, are_filled, as_mask, check_cell_count
from lightning_data.spelling import composed

DELIMITERS = ",;\t|"

_CHUNK = 512  # lines that are Python objects at one time
_LINE_END = "\r\n|\r|\n"

_Cells = tuple[list[pa.Array], np.ndarray]  # columns, and the line of each row


def as_utf8(content: bytes, name: str) -> bytes:
    """A text file without a byte order mark, and with composed accents, as the other functions here take it."""
    try:
        return composed(content.decode("utf-8-sig")).encode()
    except UnicodeError:
        raise DataError(f'{name} is not UTF-8 text. Save it as "CSV UTF-8".') from None


def first_lines(content: bytes, name: str, delimiter: str, count: int) -> list[Line]:
    """The first lines that are not blank. Faulty quotes pass, since `delimiter` may be a wrong guess."""
    lines = _lines(content, name, delimiter, strict=False)
    return [Line(number, [cell.strip() for cell in cells]) for number, cells in islice(lines, count)]


def read_delimited(content: bytes, name: str, delimiter: str, preamble: Sequence[Line], header: Line) -> TextTable:
    """The table below the lines of `preamble`. Blank lines, and repetitions of `header`, are passed over."""
    start = preamble[-1].number if preamble else 0
    lines = dropwhile(lambda line: line[0] <= start, _lines(content, name, delimiter, strict=True))
    first = list(islice(lines, 1))
    if not first:
        raise DataError(f"{name} has no rows below its header. Export it again.")
    row_width = len(first[0][1])
    width = max(len(header.cells), row_width)
    check_cell_count(width * max(content.count(b"\n"), content.count(b"\r")), name)

    cells = _regular_cells(content, delimiter, start, width)
    columns, numbers = cells or _irregular_cells(first, lines, name, delimiter, width)
    columns = [pc.utf8_trim_whitespace(column) for column in columns]
    keep = are_filled(columns, len(numbers))
    if header.cells:
        is_header = [as_mask(pc.equal(column, header.cell(number))) for number, column in enumerate(columns)]
        keep &= ~np.all(is_header, axis=0)
    return TextTable(name, header, columns, numbers, preamble).only(keep)


def _regular_cells(content: bytes, delimiter: str, start: int, width: int) -> _Cells | None:
    """The cells after line `start`, if Arrow can read them: every row has `width`, and is quoted by the book."""
    ends = [match.end() for match in islice(re.finditer(_LINE_END.encode(), content), start)]
    body = content[max(ends, default=0) :]
    has_quotes = b'"' in body
    if has_quotes:
        stops = f"{delimiter}\r\n"
        cell = f'(?:"(?:[^"]|"")*"| *(?:[^ "{stops}][^{stops}]*)?)'
        whole = pa.array([body], pa.large_binary())
        if not pc.match_substring_regex(whole, rf"\A{cell}(?:[{stops}]{cell})*\z")[0].as_py():
            return None
    names = [str(number) for number in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=has_quotes, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT)),
        )
    except pa.ArrowInvalid:
        return None
    columns = [column.combine_chunks() for column in table.columns]
    heights = np.ones(len(table), np.int64)
    if has_quotes:
        for column in columns:
            heights += pc.count_substring_regex(column, _LINE_END).to_numpy()
    return columns, start + heights.cumsum()


def _irregular_cells(
    first: list[tuple[int, list[str]]], lines: Iterator[tuple[int, list[str]]], name: str, delimiter: str, width: int
) -> _Cells:
    """The cells of lines as people type them: short ones, longer ones that end in nothing, and spaces before quotes."""
    width = max(width, 2)
    numbers, chunks, chunk = [], [], first
    while chunk:
        for number, cells in chunk:
            if len(cells) > width and "".join(cells[width:]).strip():
                raise DataError(
                    f'{name}, line {number} has more than {width} cells. Quote a name that holds "{delimiter}".'
                )
        numbers.append(np.array([number for number, _ in chunk], np.int64))
        chunks.append(_transposed([cells for _, cells in chunk], width))
        chunk = list(islice(lines, _CHUNK))
    return [pa.concat_arrays(parts) for parts in zip(*chunks, strict=True)], np.concatenate(numbers)


def _transposed(rows: Sequence[Sequence[str]], width: int) -> list[pa.Array]:
    """Exactly `width` columns, in which short rows have empty cells."""
    columns = list(islice(zip_longest(*rows, fillvalue=""), width))
    columns += [("",) * len(rows)] * (width - len(columns))
    return [pa.array(column, TEXT) for column in columns]


def _lines(content: bytes, name: str, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """The number and the cells of each line that is not blank."""
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield reader.line_num, cells
    except csv.Error as error:
        raise DataError(
            f"{name}, line {reader.line_num}: {error}. Check its quotes, and that it is a CSV file."
        ) from None
