"""From cells of text to numbers, and to the columns of a source."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_data.columns import Strings
from lightning_data.errors import DataError
from lightning_data.formats.tables.missing_values import MISSING_NUMBER
from lightning_data.formats.tables.text_table import TEXT, TextTable, as_mask

_NUMBER = r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?"
_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"
_CELLS_TRIED = 64  # in which most columns of text give themselves away
_EXACT_IN_FLOAT32, _EXACT_IN_FLOAT64 = 2**24, 2**53


def numbers(table: TextTable, column: int) -> np.ndarray:
    """(N,) float64: a column that must hold numbers, with NaN where one is missing."""
    encoded = table.columns[column].dictionary_encode()
    cells = pc.replace_substring(encoded.dictionary, "\N{MINUS SIGN}", "-")
    places = encoded.indices.to_numpy()
    faults = {
        "is not a number. Write it without units or marks for thousands, or empty the cell": ~_are_numbers(cells),
        "has a comma that could mark decimals or thousands. Use decimal points, and no mark for thousands": (
            _have_doubtful_commas(cells)
        ),
    }
    for fault, is_faulty in faults.items():
        if is_faulty.any():
            row = int(is_faulty[places].argmax())
            cell = table.line(row).cell(column)
            raise DataError(f'{table.where(row)}: "{cell:.80}" in the column "{table.headings[column]}" {fault}.')
    return _floats(cells)[places]


def typed_column(table: TextTable, column: int, has_gaps: bool = False) -> np.ndarray | pa.Array:
    """A column as int64, as floats with NaN for what is missing, or, if that would lose anything, as its text.

    Floats are float32, but for whole numbers that are too long for it. Ids with leading zeros are text.

    Args:
        table: Has the column.
        column: Its number.
        has_gaps: The caller will add missing values, so whole numbers must be floats too.
    """
    text = table.columns[column]
    if table.headings[column] in (table.text_headings or ()) or not _are_numbers(text[:_CELLS_TRIED]).all():
        return text
    encoded = text.dictionary_encode()
    cells, places = encoded.dictionary, encoded.indices.to_numpy()
    if not _are_numbers(cells).all() or _have_doubtful_commas(cells).any() or _match(cells, r"^[-+]?0\d").any():
        return text
    if not has_gaps and _match(cells, r"^-?\d{1,18}$").all():
        return cells.cast(pa.int64()).to_numpy()[places]
    values = _floats(cells)
    present = np.abs(values[~np.isnan(values)])
    if not len(present) or present.max() >= _EXACT_IN_FLOAT64:
        return text
    if present.max() > _EXACT_IN_FLOAT32 and not (present % 1).any():
        return values[places]
    return values.astype(np.float32)[places]


def source_column(values: np.ndarray | pa.Array, rows: np.ndarray) -> np.ndarray | Strings:
    """Some rows of a `typed_column`, as a source holds them. The row -1 gives NaN, or ``""``."""
    is_absent = rows < 0
    if isinstance(values, np.ndarray):
        if not is_absent.any():
            return values[rows]
        floats = values if values.dtype.kind == "f" else values.astype(np.float32)
        return np.where(is_absent, np.nan, floats[rows])
    cells = values.take(pa.array(rows, mask=is_absent)).fill_null("").cast(TEXT)
    _, bounds, data = cells.buffers()
    offsets = np.frombuffer(bounds, np.int64, len(cells) + 1)
    return Strings(np.frombuffer(data or b"", np.uint8, offsets[-1]), offsets)  # Arrow's buffers may have spare bytes


def _match(cells: pa.Array, pattern: str) -> np.ndarray:
    return as_mask(pc.match_substring_regex(cells, pattern))


def _are_numbers(cells: pa.Array) -> np.ndarray:
    return _match(cells, f"^({_NUMBER}|{MISSING_NUMBER})$")


def _have_doubtful_commas(cells: pa.Array) -> np.ndarray:
    """(N,) the cells with commas, unless those must be decimal commas: some cell shows it, and none has a point."""
    has_comma = as_mask(pc.match_substring(cells, ","))
    if has_comma.any() and not _match(cells, r"\.\d").any() and (has_comma & ~_match(cells, _THOUSANDS)).any():
        return np.zeros(len(cells), bool)
    return has_comma


def _floats(cells: pa.Array) -> np.ndarray:
    present = pc.if_else(_match(cells, f"^{_NUMBER}$"), pc.replace_substring(cells, ",", "."), None)
    return present.cast(pa.float64()).to_numpy(zero_copy_only=False)
