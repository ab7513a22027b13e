"""Reading a CSV file, as Kaggle, pandas and spreadsheets write it, into columns of text."""

import csv
import io
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import dropwhile, islice, zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_data.errors import DataError
from lightning_data.formats.tables.text_table import Line, TextTable

DELIMITERS = ",;\t|"

_MOST_CELLS = 500_000_000
_CHUNK = 512  # lines that are Python objects at one time


def first_lines(content: bytes, name: str, delimiter: str, count: int) -> list[Line]:
    """The first lines that are not blank. Faulty quotes pass, since `delimiter` may be a wrong guess."""
    lines = _lines(content, name, delimiter, strict=False)
    return [Line(number, [cell.strip() for cell in cells]) for number, cells in islice(lines, count)]


def read_delimited(content: bytes, name: str, delimiter: str, preamble: Sequence[Line], header: Line) -> TextTable:
    """The table below the lines of `preamble`. Blank lines, and repetitions of `header`, are passed over."""
    start = preamble[-1].number if preamble else 0
    lines = dropwhile(lambda line: line[0] <= start, _lines(content, name, delimiter, strict=True))
    numbers, chunks, width = [], [], 0
    while chunk := list(islice(lines, _CHUNK)):
        if not width:
            width = max(len(header.cells), len(chunk[0][1]), 2)
            if width * content.count(b"\n") > _MOST_CELLS:
                raise DataError(f"{name} has more than {_MOST_CELLS:,} cells. Remove the columns that are not needed.")
        for number, cells in chunk:
            if len(cells) > width and "".join(cells[width:]).strip():
                raise DataError(
                    f'{name}, line {number} has more than {width} cells. Quote a name that holds "{delimiter}".'
                )
        rows = [(number, cells) for number, cells in chunk if cells != header.cells]
        numbers.append(np.array([number for number, _ in rows], np.int64))
        chunks.append(_transposed([cells for _, cells in rows], width))
    columns = [pc.utf8_trim_whitespace(pa.concat_arrays(parts)) for parts in zip(*chunks, strict=True)]
    return TextTable(name, header, columns, np.concatenate(numbers), preamble)


def _transposed(rows: Sequence[Sequence[str]], width: int) -> list[pa.Array]:
    """Exactly `width` columns, in which short rows have empty cells."""
    columns = list(islice(zip_longest(*rows, fillvalue=""), width))
    columns += [("",) * len(rows)] * (width - len(columns))
    return [pa.array(column, pa.large_string()) for column in columns]


def _lines(content: bytes, name: str, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """The number and the cells of each line that is not blank, with accents composed."""
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", newline="")
    composed = (unicodedata.normalize("NFC", line) for line in text)
    reader = csv.reader(composed, delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield reader.line_num, cells
    except UnicodeError:
        raise DataError(f'{name} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    except csv.Error as error:
        raise DataError(
            f"{name}, line {reader.line_num}: {error}. Check its quotes, and that it is a CSV file."
        ) from None
