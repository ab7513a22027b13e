"""Reading the tables whose columns have types: Parquet, JSON Lines and DataFrames."""

import json
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet

from lightning_data.errors import DataError
from lightning_data.formats.tables.text_table import TEXT, Line, TextTable, are_filled, check_cell_count
from lightning_data.spelling import composed

MAX_JSON_KEYS = 10_000
"""The most different keys at the start of a JSON Lines file. Each becomes a column, with a cell for every line."""

_JSON_START = 1 << 22  # bytes
_JSON_KEY = re.compile(rb'"([^"]*)" ?:')


def read_parquet(content: bytes, name: str) -> TextTable:
    """The table of a Parquet file."""
    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
        check_cell_count(file.metadata.num_rows * file.metadata.num_columns, name)
        table = file.read()
        table.validate(full=True)  # or damaged text would fail wherever it is first used
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise DataError(f"{name} is not a whole Parquet file ({error}). Export it again.") from None
    return _text_table(table, name)


def read_json_lines(content: bytes, name: str) -> TextTable:
    """The table of a file that has a JSON object on each line."""

    def read(schema: pa.Schema | None = None) -> pa.Table:
        blocks = pyarrow.json.ReadOptions(use_threads=False, block_size=1 << 24)
        return pyarrow.json.read_json(pa.BufferReader(content), blocks, pyarrow.json.ParseOptions(schema))

    if len(set(_JSON_KEY.findall(content[:_JSON_START]))) > MAX_JSON_KEYS:
        raise DataError(
            f"{name} has more than the limit of {MAX_JSON_KEYS:,} different keys. Give every line the same keys, as "
            'in {"image": "1.jpg", "label": "cat"}.'
        )
    try:
        table = read()
        dates = [(field.name, pa.string()) for field in table.schema if pa.types.is_timestamp(field.type)]
        if dates:  # which Arrow has made of text, and would spell in its own way
            table = read(pa.schema(dates)).select(table.column_names)
    except pa.ArrowException as error:
        raise DataError(
            f"{name}: {error}. It needs a JSON object on each line, and one type of value under each key."
        ) from None
    return _text_table(table, name)


def read_frame(frame: Any, name: str) -> TextTable:
    """The table of a pandas DataFrame, with its index if that is named or is text; or of any that Arrow can take."""
    if not hasattr(frame, "iloc"):
        return _text_table(pa.table(frame), name)
    index = frame.index
    if (any(index.names) or index.inferred_type == "string") and not set(index.names) & set(frame.columns):
        frame = frame.reset_index(allow_duplicates=True, names=[level or "id" for level in index.names])
    columns = [_arrow_column(series) for _, series in frame.items()]
    return _text_table(pa.table(columns, names=[str(heading) for heading in frame.columns]), name)


def _arrow_column(series: Any) -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # paths, or values of several types
        return pa.array(series.map(str, na_action="ignore"), TEXT, from_pandas=True)


def _text_table(table: pa.Table, name: str) -> TextTable:
    if not len(table):
        raise DataError(f"{name} is empty. Export it again.")
    headings = [composed(heading).strip() for heading in table.column_names]
    columns, text_headings = [], set()
    for heading, chunks in zip(headings, table.columns, strict=True):
        column = chunks.combine_chunks()
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if column.type in (pa.string(), TEXT, pa.string_view()):
            text_headings.add(heading)
        try:
            columns.append(_tidied(_as_text(column).fill_null("")))
        except pa.ArrowException:
            raise DataError(f'The column "{heading}" of {name} holds {column.type}, not text or numbers.') from None
    whole = TextTable(name, Line(0, headings), columns, np.arange(len(table)), text_headings=frozenset(text_headings))
    return whole.only(are_filled(columns, len(table)))


def _as_text(column: pa.Array) -> pa.Array:
    """The cells as pandas would write them to a CSV file, but with lists as JSON."""
    if pa.types.is_nested(column.type):
        encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
        return pa.array((None if cell is None else encode(cell) for cell in column.to_pylist()), TEXT)
    if pa.types.is_boolean(column.type):
        return pc.if_else(column, "True", "False").cast(TEXT)
    if not pa.types.is_floating(column.type):
        return column.cast(TEXT)
    values = column.to_numpy(zero_copy_only=False)
    is_missing = np.isnan(values)
    present = values[~is_missing]
    if (np.abs(present) < 2.0**53).all() and not (present % 1).any():  # Arrow would give a long id an exponent
        wholes = pa.array(np.nan_to_num(values).astype(np.int64), mask=is_missing).cast(pa.string())
        return pc.binary_join_element_wise(wholes, "0", ".").cast(TEXT)
    return pa.array(values, mask=is_missing).cast(TEXT)


def _tidied(cells: pa.Array) -> pa.Array:
    """The cells without spaces around them, and with composed accents."""
    is_accented = pc.invert(pc.string_is_ascii(cells))
    accented = (composed(cell) for cell in cells.filter(is_accented).to_pylist())
    return pc.utf8_trim_whitespace(pc.replace_with_mask(cells, is_accented, pa.array(accented, TEXT)))
