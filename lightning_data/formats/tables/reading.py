"""Reading any table into named columns: CSV, TSV, Excel, JSON Lines, Parquet or a DataFrame."""

from collections.abc import Sequence
from typing import Any

from lightning_data.errors import DataError
from lightning_data.formats.tables import typed
from lightning_data.formats.tables.delimited import DELIMITERS, as_utf8, first_lines, read_delimited
from lightning_data.formats.tables.text_table import Line, TextTable
from lightning_data.formats.tables.workbook import sheet_as_csv

_LINES_TRIED = 100


def read_table(content: bytes | Any, name: str) -> TextTable:
    """A table that has a header.

    Args:
        content: The bytes of a file, or a DataFrame.
        name: What messages call it. Its extension says what the bytes are: by default, CSV with any usual delimiter.
    """
    opened = open_table(content, name)
    if isinstance(opened, TextTable):
        return opened
    heads = {delimiter: first_lines(opened, name, delimiter, _LINES_TRIED) for delimiter in DELIMITERS}
    delimiter = max(heads, key=lambda delimiter: _regularity(heads[delimiter]))
    head = heads[delimiter]
    if not head:
        raise DataError(f"{name} is empty. Export it again.")
    titles = _title_count(head) if _regularity(head)[0] else 0
    return read_delimited(opened, name, delimiter, head[: titles + 1], head[titles])


def open_table(content: bytes | Any, name: str) -> TextTable | bytes:
    """The table, if its format names the columns. Otherwise its CSV text, in which a header is yet to be found."""
    if not isinstance(content, bytes):
        return typed.read_frame(content, name)
    extension = name.rpartition(".")[2].lower()
    if extension in ("parquet", "pq"):
        return typed.read_parquet(content, name)
    if extension in ("jsonl", "ndjson"):
        return typed.read_json_lines(as_utf8(content, name), name)
    if extension in ("xlsx", "xlsm"):
        content = sheet_as_csv(content, name)
    elif extension in ("xls", "ods", "numbers") and b"\0" in content[:1024]:
        raise DataError(f'{name} is in a format that is not read. Save it as .xlsx, or as "CSV UTF-8".')
    return as_utf8(content, name)


def _title_count(head: Sequence[Line]) -> int:
    """The number of lines at the top that have only one cell."""
    return next((number for number, line in enumerate(head) if any(line.cells[1:])), len(head))


def _regularity(head: Sequence[Line]) -> tuple[int, int]:
    """How well a delimiter fits: the number of lines as wide as the header, if most are; then that width."""
    widths = [len(line.cells) for line in head[_title_count(head) :]]
    if not widths or 2 * widths.count(widths[0]) <= len(head):
        return 0, 0
    return widths.count(widths[0]), widths[0]
