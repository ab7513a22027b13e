"""The class that a table gives each image."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from lightning_data.errors import DataError, warn
from lightning_data.formats.tables.image_index import NOT_FOUND, SEVERAL, ImageIndex
from lightning_data.formats.tables.missing_values import missing_values
from lightning_data.formats.tables.text_table import Line, TextTable
from lightning_data.targets.target import UNLABELLED

_WHOLE = re.compile(r"(-?\d+)[.,]0+")  # as pandas writes a column of whole numbers that has gaps
_SCIENTIFIC = re.compile(r"(-?\d)(?:[.,](\d+))?[eE]\+(\d\d)")  # as NumPy's savetxt writes any number
_FRACTION = re.compile(r"-?\d*[.,]\d+([eE][-+]?\d+)?")
_NO_LABEL = ("", "-1")


@dataclass(frozen=True)
class TableLabels:
    """What a table says of the images of an index.

    Attributes:
        names: The classes that images have.
        codes: (images,) int64: each image's place in `names`, or -1.
        is_listed: (images,) whether the table has a line for it.
        missing_values: The spellings, such as ``NA``, that were read as no label.
        absent_rows: The rows of the table whose images are not there.
    """

    names: Sequence[str]
    codes: np.ndarray
    is_listed: np.ndarray
    missing_values: Sequence[str]
    absent_rows: np.ndarray


def read_labels(
    table: TextTable, index: ImageIndex, images: int, labels: int, classes: Sequence[str] | None
) -> TableLabels:
    """Match the column `images` to the index, and read the column `labels` of the rows that match.

    With `classes`, numbers that are not among them are places in that list.
    """
    positions = index.find(table.columns[images])
    if (positions == SEVERAL).any():
        line = table.line(int((positions == SEVERAL).argmax()))
        raise DataError(
            f'{table.name}, line {line.number}: "{line.cell(images)}" fits several images. Give its folder and '
            "extension."
        )
    rows = np.flatnonzero(positions != NOT_FOUND)
    encoded = table.columns[labels].take(rows).dictionary_encode()
    spellings = encoded.indices.to_numpy()
    texts = [_plainly(text) for text in encoded.dictionary.to_pylist()]
    for spelling, text in enumerate(texts):
        if _FRACTION.fullmatch(text):
            number = table.line_numbers[rows[(spellings == spelling).argmax()]]
            raise DataError(
                f'{table.name}, line {number}: "{text}" is a fraction. A class is a name or a whole number.'
            )

    written = set(texts).difference(_NO_LABEL)
    missing = missing_values(written, table.name, classes)
    found = sorted(written - missing)
    if not found:
        raise DataError(f"{table.name} names images, but no classes: its column {labels + 1} is empty.")
    if classes is None and (slip := _twins(found) or _stray(found)):
        warn(f"{table.name} has {slip}. Correct the cells, or name all classes in classes=.")
    places = {name: place for place, name in enumerate(found)}
    row_codes = np.array([places.get(text, UNLABELLED) for text in texts], np.int64)[spellings]

    codes = np.full(len(index.paths), UNLABELLED, np.int64)
    codes[positions[rows]] = row_codes
    if (overruled := codes[positions[rows]] != row_codes).any():
        rivals = positions[rows] == positions[rows[overruled.argmax()]]
        other = rivals & (row_codes != row_codes[rivals][0])
        raise _two_classes(table, table.line(rows[rivals][0]), table.line(rows[other][0]), images, labels)
    is_listed = np.zeros(len(codes), bool)
    is_listed[positions[rows]] = True
    absent_rows = np.flatnonzero(positions == NOT_FOUND)
    return TableLabels(_named(found, classes or ()), codes, is_listed, sorted(missing), absent_rows)


def rows_taken_for_titles(table: TextTable, images: int, labels: int) -> list[Line]:
    """The lines of the preamble that are really rows. Their ids name no image, so they did not look like rows."""
    classes = set(table.columns[labels].unique().to_pylist()) - {""}
    rows = []
    for line in table.preamble:
        is_below_header = line.number > table.header.number
        looks_like_row = line.cell(labels) in classes and any(map(str.isdigit, line.cell(images)))
        if line.cell(images) and (is_below_header or looks_like_row):
            rows.append(line)
    return rows


def _plainly(text: str) -> str:
    """A whole number without decimals or an exponent, unless rounding may have cost it digits. Other text stays."""
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    if scientific := _SCIENTIFIC.fullmatch(text):
        first, decimals, exponent = scientific[1], scientific[2] or "", int(scientific[3])
        if exponent <= len(decimals) and not decimals[exponent:].strip("0"):
            return first + decimals[:exponent]
    return text


def _named(found: list[str], classes: Sequence[str]) -> list[str]:
    """The names of `classes` in place of numbers, if all that are found are places in it."""
    by_place = {str(place): name for place, name in enumerate(classes)}
    if by_place.keys() >= set(found) and set(found).isdisjoint(classes):
        return [by_place[number] for number in found]
    return found


def _two_classes(table: TextTable, first: Line, second: Line, images: int, labels: int) -> DataError:
    return DataError(
        f'{table.name} gives "{second.cell(images)}" two classes: "{first.cell(labels)}" on line {first.number}, and '
        f'"{second.cell(labels)}" on line {second.number}. Keep one.'
    )


def _twins(classes: Iterable[str]) -> str | None:
    """Words for two names that look alike. They may be slips, or two classes, as "A" and "a" are in handwriting."""
    seen: dict[str, str] = {}
    for name in classes:
        twin = seen.setdefault(_look(name), name)
        if twin != name:
            return f'both "{twin}" and "{name}" as classes'
    return None


def _stray(classes: Sequence[str]) -> str | None:
    """Words for a name that is probably a slip: it has a control character, or is the only text among numbers."""
    for name in classes:
        if any(unicodedata.category(letter) == "Cc" for letter in name):
            return f"the class {name!r}, with a line break or another control character in it"
    texts = [name for name in classes if not name.removeprefix("-").isdecimal()]
    if len(texts) == 1 and len(classes) > 2:
        return f'the class "{texts[0]}" among numbers, so its classes are sorted as text'
    return None


def _look(name: str) -> str:
    """A name without what the eye passes over: letter case, spacing, invisible characters, a full stop, zeros."""
    plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
    plain = " ".join("".join(letter for letter in plain if unicodedata.category(letter) != "Cf").split())
    return plain.lstrip("0") if plain.isdecimal() else plain
