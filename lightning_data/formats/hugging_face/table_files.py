"""CSV, Excel and JSON Lines files, and DataFrames, as the splits of a data set. They are read as ``labels_file`` is."""

import glob
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import datasets
import pyarrow as pa

from lightning_data.files.credentials import without_credentials
from lightning_data.files.trees import is_url, read_file
from lightning_data.files.trees.tree import local_path
from lightning_data.formats.hugging_face.table import Table
from lightning_data.formats.tables.reading import read_table
from lightning_data.formats.tables.text_table import Line, TextTable, stacked
from lightning_data.formats.tables.values import typed_column

_EXTENSIONS = (".csv", ".tsv", ".tab", ".txt", ".jsonl", ".ndjson", ".xlsx", ".xlsm", ".xls", ".ods")


class SplitCells(NamedTuple):
    """The cells of one split, and the folder that its files are in, if they share one."""

    cells: TextTable
    folder: str | None


def is_frame(dataset: Any) -> bool:
    """Whether an object is a DataFrame of pandas or polars, or a table of Arrow."""
    return hasattr(dataset, "iloc") or hasattr(dataset, "__arrow_c_stream__")


def is_table_file(name: Any) -> bool:
    """Whether a path, a pattern or a URL has the extension of a table other than Parquet."""
    if not isinstance(name, str | os.PathLike) or os.path.isdir(os.path.expanduser(name)):
        return False
    return _without_query(name).lower().endswith(_EXTENSIONS)


def read_cells(names: Sequence[str | os.PathLike], storage_options: Mapping[str, Any] | None) -> SplitCells:
    """The rows of some files, end to end. A local name may be a pattern."""
    files = [file for name in names for file in _matching_files(name)]
    parts = [read_table(read_file(file, storage_options), without_credentials(_without_query(file))) for file in files]
    return SplitCells(stacked(parts), shared_folder(files))


def shared_folder(files: Sequence[str | os.PathLike]) -> str | None:
    """The folder that all the files are in, as an absolute path or a URL; `None` if they are in several."""
    folders = {os.path.dirname(_without_query(file) if is_url(file) else local_path(file)) for file in files}
    return folders.pop() if len(folders) == 1 else None


def typed_tables(splits: Mapping[str, SplitCells], text_columns: Collection[str | None]) -> dict[str, Table]:
    """The splits with types on which they agree. Numbers with leading zeros, or in `text_columns`, stay text."""
    columns = {
        name: dict(zip(split.cells.headings, split.cells.columns, strict=True)) for name, split in splits.items()
    }
    headings = {heading for own in columns.values() for heading in own}
    for heading in headings.difference(text_columns):
        having = [name for name in splits if heading in columns[name]]
        values = typed_column(stacked([_one_column(splits[name].cells, heading) for name in having]), 0)
        start = 0
        for name in having:
            stop = start + len(splits[name].cells)
            columns[name][heading] = values[start:stop]
            start = stop
    tables = {}
    for name, split in splits.items():
        dataset = datasets.Dataset(pa.table(columns[name]), fingerprint="unused")  # without one, all rows are hashed
        tables[name] = Table(name, dataset, split.folder, split.cells)
    return tables


def _one_column(table: TextTable, heading: str) -> TextTable:
    column = table.columns[table.headings.index(heading)]
    return TextTable(table.name, Line(0, [heading]), [column], table.line_numbers, text_headings=table.text_headings)


def _matching_files(name: str | os.PathLike) -> list[str]:
    if is_url(name) or os.path.exists(local_path(name)):
        return [os.fspath(name)]
    return sorted(glob.glob(os.path.expanduser(name), recursive=True)) or [os.fspath(name)]


def _without_query(name: str | os.PathLike) -> str:
    text = os.fspath(name)
    return text.partition("?")[0] if is_url(text) else text
