"""Reading an Excel workbook as CSV text."""

import csv
import io
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

from lightning_data.errors import DataError, warn

MAX_UNPACKED = 2**30
"""The most bytes in the files that a workbook is zipped from."""

MAX_ROWS, MAX_CELLS = 2**20, 20_000_000
"""The limits for a sheet. The first is Excel's own. Empty cells count, up to the last one that a row stores."""


def sheet_as_csv(content: bytes, name: str) -> bytes:
    """The first visible sheet of an Excel workbook that holds anything, with the values that its formulas last had."""
    import openpyxl

    text = io.StringIO()
    try:
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_UNPACKED:
            raise _too_large(name, f"{MAX_UNPACKED:,} bytes once it is unzipped")
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        sheets = [sheet for sheet in visible if _holds_anything(sheet, name)]
        if sheets:
            csv.writer(text).writerows(map(_shown, row) for row in _rows(sheets[0], name))
    except DataError:
        raise
    except Exception as error:  # openpyxl raises almost any kind for a damaged file
        raise DataError(f"{name} is not a whole Excel workbook ({error}). Save it again.") from None
    if len(sheets) > 1:
        warn(f'{name} has {len(sheets)} sheets, and only "{sheets[0].title}" is read. Save one sheet in a file alone.')
    return text.getvalue().encode()


def _holds_anything(sheet: Any, name: str) -> bool:
    return any(cell.value is not None for row in _rows(sheet, name) for cell in row)


def _rows(sheet: Any, name: str) -> Iterator[Sequence[Any]]:
    """The cells of each row. openpyxl fills every gap, so a small file can stand for any number of them."""
    sheet.reset_dimensions()  # which some programs write wrongly
    cells = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        cells += len(row)
        if number > MAX_ROWS:
            raise _too_large(name, f"{MAX_ROWS:,} rows")
        if cells > MAX_CELLS:
            raise _too_large(name, f"{MAX_CELLS:,} cells")
        yield row


def _too_large(name: str, limit: str) -> DataError:
    return DataError(f'{name} has more than the limit of {limit}. Save it as "CSV UTF-8".')


def _shown(cell: Any) -> Any:
    """A cell's value, with the leading zeros that a format such as ``00000`` shows."""
    if type(cell.value) is int and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value
