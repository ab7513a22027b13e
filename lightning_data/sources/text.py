"""Rows of text, and the same rows as token ids."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from lightning_data.columns import Strings
from lightning_data.sources.source import Source, checksum


class TextSource(Source):
    """Texts that are in memory. They are also the column ``"text"``."""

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


class TokenSource(Source):
    """The rows of another source as token ids, end to end in one array.

    Attributes:
        ids: int32, those of all rows.
        offsets: (N + 1,) int64, where each row begins.
    """

    def __init__(self, origin: Source, rows: Iterable[Sequence[int]]) -> None:
        self.columns, self.classes, self.notes = origin.columns, origin.classes, origin.notes
        self._origin = origin
        ids, offsets = array("i"), array("q", [0])
        for row in rows:
            ids.extend(row)
            offsets.append(len(ids))
        self.ids, self.offsets = np.frombuffer(ids, np.int32), np.frombuffer(offsets, np.int64)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def read(self, rows: np.ndarray) -> list[np.ndarray]:
        return [self.ids[start:stop] for start, stop in zip(self.offsets[rows], self.offsets[rows + 1], strict=True)]

    def fingerprint(self) -> int:
        """That of the texts: another vocabulary changes what rows hold, but not which rows there are."""
        return self._origin.fingerprint()
