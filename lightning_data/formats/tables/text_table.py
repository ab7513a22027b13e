"""A table whose cells are text, whatever file it came from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_data.errors import DataError, did_you_mean, listed

TEXT = pa.large_string()

MAX_CELLS = 500_000_000
"""A file with more is refused."""


class Line(NamedTuple):
    """One line of a file, cut into cells. Its `number` counts from 1."""

    number: int
    cells: Sequence[str]

    def cell(self, column: int) -> str:
        """The text of one cell, which is empty past the end of the line."""
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class TextTable:
    """Columns of text, with no Python object for each row.

    Attributes:
        name: What messages call the table.
        header: The line of headings. It has no cells if the table has none.
        columns: Arrow strings without nulls, and without spaces around them. A list is written as JSON.
        line_numbers: (N,) each row's line in the file, or its number if the table has no lines.
        preamble: The lines before the first row, the header among them.
        text_headings: Of a format with types, the columns that it stores as text. `None` for a file of cells.
        parts: The tables that this one was stacked from.
    """

    name: str
    header: Line
    columns: Sequence[pa.Array]
    line_numbers: np.ndarray
    preamble: Sequence[Line] = ()
    text_headings: frozenset[str] | None = None
    parts: Sequence["TextTable"] = ()

    def __len__(self) -> int:
        return len(self.line_numbers)

    @cached_property
    def headings(self) -> list[str]:
        """A distinct name for each column: its heading, else ``column 3``. A repeated heading gets ``(2)``."""
        seen, headings = Counter[str](), []
        for column in range(len(self.columns)):
            heading = self.header.cell(column) or f"column {column + 1}"
            seen[heading] += 1
            headings.append(heading if seen[heading] == 1 else f"{heading} ({seen[heading]})")
        return headings

    def column_named(self, heading: str, option: str) -> int:
        """The number of the column that an option names."""
        if heading not in self.headings:
            raise DataError(
                f'{option} names "{heading}", but {self.name} has the columns {listed(self.headings, 30)}.'
                + did_you_mean(heading, self.headings)
            )
        if f"{heading} (2)" in self.headings:
            raise DataError(f'{option} names "{heading}", but {self.name} has several such columns. Rename one.')
        return self.headings.index(heading)

    def line(self, row: int) -> Line:
        """One row, for a message."""
        return Line(int(self.line_numbers[row]), [column[int(row)].as_py() for column in self.columns])

    @property
    def unit(self) -> str:
        """The word for what `line_numbers` counts."""
        return "line" if self.text_headings is None else "row"

    def where(self, row: int) -> str:
        """The file and the line of a row, for a message."""
        for part in self.parts:
            if row < len(part):
                return part.where(row)
            row -= len(part)
        return f"{self.name}, {self.unit} {self.line_numbers[row]}"

    def only(self, keep: np.ndarray) -> "TextTable":
        """The rows of a mask, of a table that is not stacked."""
        if keep.all():
            return self
        columns = [column.filter(keep) for column in self.columns]
        return replace(self, columns=columns, line_numbers=self.line_numbers[keep])


def stacked(tables: Sequence[TextTable]) -> TextTable:
    """Tables end to end, with their columns matched by heading. Where one lacks a column, its cells are empty."""
    if len(tables) == 1:
        return tables[0]
    headings = list(dict.fromkeys(heading for table in tables for heading in table.headings))
    pieces: dict[str, list[pa.Array]] = {heading: [] for heading in headings}
    for table in tables:
        own = dict(zip(table.headings, table.columns, strict=True))
        empty = pa.repeat(pa.scalar("", TEXT), len(table))
        for heading in headings:
            pieces[heading].append(own.get(heading, empty))
    typed = [table.text_headings for table in tables if table.text_headings is not None]
    return TextTable(
        name=" with ".join(table.name for table in tables),
        header=Line(0, headings if any(table.header.cells for table in tables) else []),
        columns=[pa.concat_arrays(pieces[heading]) for heading in headings],
        line_numbers=np.concatenate([table.line_numbers for table in tables]),
        text_headings=frozenset().union(*typed) if typed else None,
        parts=tables,
    )


def check_cell_count(count: int, name: str) -> None:
    """Raise a `DataError` if a file has too many cells. It is called before they are read."""
    if count > MAX_CELLS:
        raise DataError(f"{name} has more than {MAX_CELLS:,} cells. Remove the columns that are not needed.")


def as_mask(booleans: pa.Array) -> np.ndarray:
    """Arrow's booleans as NumPy's."""
    return booleans.to_numpy(zero_copy_only=False)


def are_filled(columns: Sequence[pa.Array], row_count: int) -> np.ndarray:
    """(N,) whether a row has anything in one of these columns."""
    filled = np.zeros(row_count, bool)
    for column in columns:
        filled |= as_mask(pc.not_equal(column, ""))
    return filled
