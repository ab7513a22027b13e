"""A table whose cells are text, whatever file it came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa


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
        columns: Arrow strings without nulls, and without spaces around them.
        line_numbers: (N,) each row's line in the file.
        preamble: The lines before the first row, the header among them.
    """

    name: str
    header: Line
    columns: Sequence[pa.Array]
    line_numbers: np.ndarray
    preamble: Sequence[Line] = ()

    def heading(self, column: int) -> str:
        """What a message calls a column."""
        return self.header.cell(column) or f"column {column + 1}"

    def line(self, row: int) -> Line:
        """One row, for a message."""
        return Line(int(self.line_numbers[row]), [column[int(row)].as_py() for column in self.columns])
