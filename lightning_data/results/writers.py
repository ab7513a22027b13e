"""The two formats of a prediction file: a CSV table, and a JSON list of COCO records. Both are written as rows come."""

import csv
import json
from collections.abc import Sequence
from typing import Any, TextIO

import numpy as np

from lightning_data.results.learnt import Learnt
from lightning_data.sources.source import Source

THRESHOLD = 0.5
"""In multi-label data, a row is given the classes whose probability is above this."""

_FORMULA_STARTS = ("=", "+", "-", "@")
_SEPARATORS = (" ", "|", "\n")


def _spreadsheet_text(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would take it for a formula."""
    if text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_STARTS):
        return f"'{text}"
    return text


class TableWriter:
    """Writes a line for each row: its path or number, what is predicted, and the probabilities.

    Args:
        file: The open file to write to.
        source: The source of the rows.
        learnt: What the model's outputs stand for.
        width: How many outputs a row has.
        has_errors: Add a column that says why a row has no prediction.
    """

    suffix = ".csv"
    encoding = "utf-8-sig"  # without the byte order mark, Excel reads the file in the system's own encoding

    def __init__(self, file: TextIO, source: Source, learnt: Learnt, width: int, has_errors: bool) -> None:
        self._lines = csv.writer(file)
        self._paths = source.checked_columns.get("path")
        self._kind = learnt.kind
        self._names = [_spreadsheet_text(name) for name in learnt.names]
        self._separator = next((mark for mark in _SEPARATORS if mark not in "".join(learnt.names)), _SEPARATORS[-1])
        self._no_error = [""] if has_errors else []
        if learnt.kind == "regression":
            self._headings = [_spreadsheet_text(name) for name in learnt.value_names(width)]
        else:
            self._headings = ["prediction", *(f"p_{name}" for name in learnt.names)]
        first = "row" if self._paths is None else "path"
        self._lines.writerow([first, *self._headings, *(["error"] if has_errors else [])])

    def write(self, row: int, values: np.ndarray) -> None:
        """Add the line of a source row."""
        digits = ".9g" if values.dtype == np.float32 else ".17g"  # with which every value reads back as it was
        numbers = [format(value, digits) for value in values.tolist()]
        self._lines.writerow([self._name_of(row), *self._prediction(values), *numbers, *self._no_error])

    def write_skipped(self, row: int, reason: str) -> None:
        """Add the line of an unreadable row."""
        self._lines.writerow([self._name_of(row), *[""] * len(self._headings), _spreadsheet_text(reason)])

    def finish(self) -> None:
        """A table has no ending."""

    def _name_of(self, row: int) -> str:
        return str(row) if self._paths is None else _spreadsheet_text(str(self._paths[row]))

    def _prediction(self, values: np.ndarray) -> list[str]:
        if self._kind == "multiclass":
            return [self._names[values.argmax()]]
        if self._kind == "multilabel":
            return [self._separator.join(self._names[label] for label in np.flatnonzero(values > THRESHOLD))]
        return []


class RecordWriter:
    """Writes COCO result records, one on each line, with the name of the file and of the category added.

    Args:
        file: The open file to write to.
        source: The source of the images.
        categories: The data's COCO categories.
    """

    suffix = ".json"
    encoding = "utf-8"

    def __init__(self, file: TextIO, source: Source, categories: Sequence[dict[str, Any]]) -> None:
        self._file = file
        self._paths = source.checked_columns.get("path")
        self._names = {category["id"]: category["name"] for category in categories}
        self._lead = "\n"
        file.write("[")

    def write(self, row: int, records: Sequence[dict[str, Any]]) -> None:
        """Add the records of an image."""
        origin = {"row": row} if self._paths is None else {"file_name": str(self._paths[row])}
        for record in records:
            named = record | origin | {"category_name": self._names.get(record["category_id"])}
            self._file.write(self._lead + json.dumps(named))
            self._lead = ",\n"

    def write_skipped(self, row: int, reason: str) -> None:
        """COCO's results have no record for an image without boxes."""

    def finish(self) -> None:
        """Close the list."""
        self._file.write("\n]\n")
