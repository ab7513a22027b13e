"""Labels from a CSV file, as Kaggle, pandas and spreadsheets write it."""

import csv
import io
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from lightning_data.errors import DataError, listed, warn
from lightning_data.formats.folders.images import Images, composed, is_image, natural_key

_LABEL_HEADERS = re.compile(r"(labels?|class(es)?|category|target)([ _-]?(name|id))?", re.IGNORECASE)
_WHOLE = re.compile(r"(-?\d+)[.,]0+")  # as pandas writes a column of whole numbers that has gaps
_FRACTION = re.compile(r"-?\d*[.,]\d+([eE][-+]?\d+)?")
_ROWS_TRIED = 100  # to tell the delimiter and the columns
_SEVERAL = ("", -1)

_Place = tuple[str, int]  # a split, and a row of it


class Row(NamedTuple):
    """A line of a table that is not blank."""

    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        """Empty past the end of the line."""
        return self.cells[column] if column < len(self.cells) else ""


class Names:
    """Finds an image by its path or any end of that, with its extension or without.

    Where the splits reuse names (``train/1.png`` and ``test/1.png``), a bare name means one of the first split.
    """

    def __init__(self, splits: Mapping[str, Images]) -> None:
        self.splits = splits
        self.places: dict[str, _Place] = {}
        for split, images in splits.items():
            own: dict[str, _Place] = {}
            for row, path in enumerate(images.paths):
                parts = composed(path).split("/")
                for end in ("/".join(parts[start:]) for start in range(len(parts))):
                    for name in end, end.rpartition(".")[0]:
                        own[name] = _SEVERAL if name in own else (split, row)
            if not own.keys().isdisjoint(self.places):
                own = {name: place for name, place in own.items() if name.startswith(f"{composed(images.top)}/")}
            self.places |= own

    def find(self, cell: str) -> _Place | None:
        """The cell may also hold a longer path, from the machine that wrote it."""
        name = posixpath.normpath(_WHOLE.sub(r"\1", cell) if _WHOLE.fullmatch(cell) else cell.replace("\\", "/"))
        if name in self.places:
            return self.places[name]
        for slash in re.finditer("/", name[-4096:]):
            place = self.places.get(end := slash.string[slash.end() :])
            if place and place != _SEVERAL and composed(self.splits[place[0]].paths[place[1]]) == end:
                return place
        return None


def labelled_by_table(
    splits: Mapping[str, Images], content: bytes, name: str, classes: Sequence[str] | None
) -> tuple[dict[str, Images], list[str]]:
    """The splits with the labels of a table that messages call `name`; and the classes, unless they are given."""
    names = Names(splits)
    rows, file_column, label_column = _read(content, name, names)
    labels: dict[_Place, tuple[str | None, int]] = {}
    if missing := [row for row in rows if names.find(row.cell(file_column)) is None]:
        raise DataError(
            f'{name} names images that are not there: "{missing[0].cell(file_column)}" on line {missing[0].line}'
            f"{f', and {len(missing) - 1:,} more' if missing[1:] else ''}. Correct or remove those lines."
        )
    for row in rows:
        file, label = row.cell(file_column), _label(row, label_column, name)
        if (place := names.find(file) or _SEVERAL) == _SEVERAL:
            raise DataError(f'{name}, line {row.line}: "{file}" fits several images. Give its folder and extension.')
        earlier, line = labels.setdefault(place, (label, row.line))
        if earlier != label:
            raise DataError(
                f'{name} gives "{file}" two classes: "{earlier or ""}" on line {line}, and "{label or ""}" on line '
                f"{row.line}. Keep one."
            )
    found = {label for label, _ in labels.values() if label is not None}
    if not found:
        raise DataError(f"{name} names images, but no classes: its column {label_column + 1} is empty.")
    if classes is None:
        _report_twins(sorted(found), name)
    numbers = {str(number): composed(kind) for number, kind in enumerate(classes or ())}
    meaning = numbers if found <= numbers.keys() and found.isdisjoint(numbers.values()) else {}
    result = {}
    for split, images in splits.items():
        cells = (labels.get((split, row), (None, 0))[0] for row in range(len(images.paths)))
        result[split] = images.labelled(cell and meaning.get(cell, cell) for cell in cells)
        if 0 < (count := (unlabelled := result[split].codes < 0).sum()) < len(images.paths):
            warn(f"{name} has no class for {count:,} images, such as {images.paths[int(unlabelled.argmax())]}.")
    return result, list(classes or sorted(found, key=natural_key if all(map(str.isdecimal, found)) else None))


def _report_twins(classes: Iterable[str], name: str) -> None:
    """They may be slips, or really two classes, as "A" and "a" are among handwritten letters."""
    seen: dict[str, str] = {}
    for kind in classes:
        if (twin := seen.setdefault(unicodedata.normalize("NFKC", kind).casefold().rstrip("."), kind)) != kind:
            warn(f'{name} has both "{twin}" and "{kind}" as classes. Spell them alike, or name both in classes=.')
            return


def _label(row: Row, column: int, name: str) -> str | None:
    label = whole[1] if (whole := _WHOLE.fullmatch(row.cell(column))) else row.cell(column)
    if _FRACTION.fullmatch(label):
        raise DataError(f'{name}, line {row.line}: "{label}" is a fraction. A class is a name or a whole number.')
    return None if label in ("", "-1") else label


def _read(content: bytes, name: str, names: Names) -> tuple[list[Row], int, int]:
    """The rows below the header, the column of files, and the column of classes."""
    try:
        text = composed(content.decode("utf-8-sig"))
    except UnicodeError:
        raise DataError(f'{name} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    start = "\n".join(text.splitlines()[:_ROWS_TRIED])
    heads = {delimiter: _rows(start, delimiter, name, strict=False) for delimiter in ",;\t|"}
    # Numbered classes can look like numbered images too, but fewer of them differ, or their heading gives them away.
    fits = {
        (delimiter, column): len({names.find(row.cell(column)) for row in head} - {None})
        for delimiter, head in heads.items()
        for column in _columns(head)
        if not _LABEL_HEADERS.fullmatch(head[0].cell(column))
    }
    if not any(fits.values()):
        example = next(iter(names.splits.values())).paths[0]
        raise DataError(
            f'{name} has no column of image names such as "{posixpath.basename(example)}", with or without the '
            "extension. Its columns must be separated by commas, semicolons or tabs."
        )
    delimiter, files = max(fits, key=fits.__getitem__)
    rows = _rows(text, delimiter, name, strict=True)
    first = next(n for n, row in enumerate(rows) if names.find(cell := row.cell(files)) or _is_file_name(cell))
    header, rows = rows[first - 1] if first else Row(0, []), rows[first:]
    others = [column for column in _columns([header, *rows[:_ROWS_TRIED]] if first else rows) if column != files]
    named = others if len(others) == 1 else [n for n in others if _LABEL_HEADERS.fullmatch(header.cell(n))]
    if len(named) != 1:
        raise DataError(
            f"{name} must have a column of file names and one of classes, but beside the first it has "
            f'{listed([header.cell(n) or f"column {n + 1}" for n in others]) or "none"}. Head one column "label".'
        )
    width = max(len(header.cells), len(rows[0].cells), named[0] + 1)
    if long := next((row for row in rows if any(row.cells[width:])), None):
        raise DataError(f'{name}, line {long.line} has more than {width} cells. Quote a name that holds "{delimiter}".')
    return rows, files, named[0]


def _is_file_name(cell: str) -> bool:
    """Rather than a heading. It tells a first image that is missing from the header."""
    return is_image(cell) or cell.isdecimal()


def _columns(rows: Sequence[Row]) -> list[int]:
    """Those that hold anything, apart from the unnamed row numbers that pandas and R write first."""
    used = sorted({column for row in rows for column, cell in enumerate(row.cells) if cell})
    numbered = len(used) > 2 and rows[0].cell(0) in ("", "Unnamed: 0")
    return [column for column in used if column or not numbered]


def _rows(text: str, delimiter: str, name: str, strict: bool) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        rows = (Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
        return [row for row in rows if any(row.cells)]
    except csv.Error as error:
        raise DataError(
            f"{name}, line {reader.line_num}: {error}. Check its quotes, and that it is a CSV file."
        ) from None
