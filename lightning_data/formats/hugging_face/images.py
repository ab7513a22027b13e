"""Rows whose image files are in an Arrow column, or are named there."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_data.errors import DataError
from lightning_data.files.trees import FileReader, is_url
from lightning_data.formats.hugging_face.table import Table, as_column, is_text
from lightning_data.sources.source import Source, checksum

_PATHS_TRIED = 200
_ABSOLUTE = r"^([/~]|\w+:/)"


class ArrowImageSource(Source):
    """The images in one column of a split, as the bytes of their files. ``datasets`` decodes nothing.

    Args:
        table: The split.
        name: Its column of ``Image`` features, of bytes, or of paths.
        columns: For ``returns`` and ``groups``.
        storage_options: For paths that are URLs.
    """

    def __init__(
        self,
        table: Table,
        name: str,
        columns: Mapping[str, Any],
        storage_options: Mapping[str, Any] | None,
    ) -> None:
        if all(_part(table, name, part) is None for part in ("bytes", "path")):
            raise DataError(
                f'The column "{name}" holds {table.type(name)}, not image files, their bytes or their paths. '
                "For pixels, use ArrayDataModule."
            )
        self.split, self.name, self._files = table, name, FileReader(storage_options)
        self.columns = columns
        self._folder = _folder_of_paths(table, name)

    def __len__(self) -> int:
        return len(self.split)

    def read(self, rows: np.ndarray) -> list[bytes]:
        stored = self.split.data.column(self.name)
        values = [self._bytes_or_path(stored[self.split.places[row]].as_py(), row) for row in rows.tolist()]
        paths = [value for value in values if isinstance(value, str)]
        try:
            files = iter(self._files.read(paths))
        except DataError as error:
            where = self.describe(rows[0]) if len(rows) == 1 else f"a row of the {self.split.name} split"
            raise DataError(f"The file of {where} cannot be read: {error}") from None
        return [value if isinstance(value, bytes) else next(files) for value in values]

    def _bytes_or_path(self, value: dict[str, Any] | bytes | str | None, row: int) -> bytes | str:
        if isinstance(value, dict):
            value = value.get("bytes") or value.get("path")
        if not isinstance(value, bytes | str) or not value:
            raise DataError(f'{self.describe(row)} has no image. Filter it out, or pass on_error="skip".')
        if isinstance(value, str) and self._folder is not None:
            return _located(value, self._folder)
        return value

    def absent_rows(self) -> np.ndarray:
        """The rows that have neither bytes nor a path."""
        parts = [_part(self.split, self.name, part) for part in ("bytes", "path")]
        present = [self.split.in_order(part.is_valid()) for part in parts if part is not None]
        return np.flatnonzero(~np.any([own.to_numpy(zero_copy_only=False) for own in present], axis=0))

    def describe(self, row: int) -> str:
        where = f"row {row} of the {self.split.name} split"
        return f"{self.checked_columns['path'][row]} ({where})" if "path" in self.checked_columns else where

    def fingerprint(self) -> int:
        if (contents := _part(self.split, self.name, "bytes")) is None:
            return super().fingerprint()
        sizes = self.split.in_order(pc.binary_length(contents).cast(pa.int64()).fill_null(0))
        return checksum([sizes.to_numpy()], super().fingerprint())


def _folder_of_paths(table: Table, name: str) -> str | None:
    """The folder that a column's relative paths start from: the table's, or `None` for the working folder.

    The first of the two that has any of the files is taken. For Parquet files the working folder comes first.
    """
    stored = _part(table, name, "path")
    if stored is None or (table.folder is None and table.cells is None):
        return None
    if table.folder is not None and is_url(table.folder):
        return None if table.cells is None else table.folder
    step = max(len(stored) // _PATHS_TRIED, 1)
    paths = [path for path in stored.take(np.arange(0, len(stored), step)).to_pylist() if path]
    local = [path for path in paths if not _is_address(path)]
    if not local:
        return None
    working = os.getcwd()
    beside = table.folder or working
    for folder in (working, beside) if table.cells is None else (beside, working):
        if any(os.path.isfile(_located(path, folder)) for path in local):
            return folder
    if table.cells is None:
        return None
    raise DataError(
        f'The column "{name}" of {table.cells.name} names files such as "{local[0][:100]}", which {beside} lacks. '
        "Write paths from there, with their extensions. For bare ids, use ImageFolderDataModule with labels_file=."
    )


def _is_address(path: str) -> bool:
    return "://" in path or path.startswith("data:")


def _located(path: str, folder: str) -> str:
    """A path that may be relative to `folder`, and may have the backslashes of Windows."""
    path = os.path.expanduser(path)
    if _is_address(path) or os.path.isabs(path):
        return path
    whole = f"{folder}/{path}"
    if "\\" in path and not os.path.exists(whole):
        return whole.replace("\\", "/")
    return whole


def path_columns(tables: Mapping[str, Table], name: str) -> dict[str, dict[str, Any]]:
    """For each split the column ``"path"``, if each image has a file name of its own, and otherwise no column.

    The folder that all share is cut off. The holdout then does not depend on where the data is, and is the one
    that `ImageFolderDataModule` draws. The backslashes of Windows count as slashes, on any system.

    The relative paths of a table such as a CSV file are kept as they are written, even if they repeat.
    """
    stored = {split: _part(table, name, "path") for split, table in tables.items()}
    paths = {
        split: pc.replace_substring(tables[split].in_order(names.cast(pa.large_string())), "\\", "/")
        for split, names in stored.items()
        if names is not None
    }
    written = {
        split: names
        for split, names in paths.items()
        if tables[split].cells is not None and not pc.any(pc.match_substring_regex(names, _ABSOLUTE)).as_py()
    }
    usable = {
        split: names
        for split, names in paths.items()
        if split not in written and pc.count_distinct(names).as_py() == len(names) > 0
    }
    extremes = [end for names in usable.values() for end in pc.min_max(names).as_py().values()]
    cut = os.path.commonprefix(extremes).rfind("/") + 1  # noqa: RUF071 (commonpath would rewrite URLs)
    relative = written | {split: pc.utf8_slice_codeunits(names, cut) for split, names in usable.items()}
    return {split: {"path": as_column(relative[split])} if split in relative else {} for split in tables}


def _part(table: Table, name: str, part: str) -> pa.ChunkedArray | None:
    """The ``"bytes"`` or the ``"path"`` of every stored image, if the column has these."""
    kind, stored = table.type(name), table.data.column(name)
    if pa.types.is_struct(kind):  # `flatten` copies nothing
        found = dict(zip((field.name for field in kind), stored.flatten(), strict=True)).get(part)
        return None if found is None or pa.types.is_null(found.type) else found
    if part == "path":
        return stored if is_text(kind) else None
    return stored if kind in (pa.binary(), pa.large_binary()) else None
