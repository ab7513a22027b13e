"""Rows of text."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lightning_data.columns import Strings, checksum
from lightning_data.sources.source import Source


class TextSource(Source):
    """Texts that are in memory. They are also the column ``"text"``."""

    holds_text = True

    def __init__(self, texts: Strings, columns: Mapping[str, Any], classes: Sequence[str] | None = None) -> None:
        self.texts = texts
        self.columns = {**columns, "text": texts}
        self.classes = classes

    def __len__(self) -> int:
        return len(self.texts)

    def read(self, rows: np.ndarray) -> list[str]:
        return self.texts.take(rows)

    def fingerprint(self) -> int:
        return checksum([self.texts.offsets, self.texts.data], super().fingerprint())

    def select(self, rows: np.ndarray) -> "TextSource":
        """Some rows, in this order, as a source of their own."""
        columns = {
            name: Strings.of(column.take(rows)) if isinstance(column, Strings) else column[rows]
            for name, column in self.checked_columns.items()
            if column is not self.texts
        }
        return TextSource(Strings.of(self.read(rows)), columns, self.classes)
