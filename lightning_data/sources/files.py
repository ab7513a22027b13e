"""Rows that are image files."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lightning_data.columns import Strings
from lightning_data.files.trees import Tree, is_url
from lightning_data.sources.ahead import ReadAhead
from lightning_data.sources.source import Source


class FileSource(Source):
    """One file of a tree for each row.

    Args:
        tree: Holds the files.
        paths: Relative to its root. They are the column ``"path"``, so every copy of the data gives the same batches.
        columns: Further columns, such as ``"label"``.
        classes: The name of each class number.

    Attributes:
        location: The tree's absolute path, or its URL without credentials.
    """

    def __init__(
        self, tree: Tree, paths: Strings, columns: Mapping[str, Any] | None = None, classes: Sequence[str] | None = None
    ) -> None:
        self.tree, self.paths, self.location = tree, paths, tree.location
        self.columns = {"path": paths, **(columns or {})}
        self.classes = classes
        self._files = ReadAhead(tree.read)

    def __len__(self) -> int:
        return len(self.paths)

    def read(self, rows: np.ndarray) -> list[bytes]:
        return self._files.read(self.paths.take(rows))

    def prefetch(self, rows: np.ndarray) -> None:
        if is_url(self.location):
            self._files.start(self.paths.take(rows))

    def stamps(self, rows: np.ndarray) -> np.ndarray:
        """(N,) a uint64 for each row that changes when its file does; 0 for a missing file."""
        return self.tree.stamps(self.paths.take(rows))

    def describe(self, row: int) -> str:
        return self.tree.describe(self.paths[row])
