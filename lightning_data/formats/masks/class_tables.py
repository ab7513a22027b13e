"""The files beside the masks that say which value or colour is which class."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from lightning_data.errors import DataError, listed
from lightning_data.files.trees import Listing, Tree, join
from lightning_data.formats.label_files import split_of_folder
from lightning_data.formats.tables.class_names import plainly
from lightning_data.spelling import composed
from lightning_data.targets.label_map import IGNORE, PlainMap

MAX_TABLE_BYTES = 1 << 22

Colour = tuple[int, int, int]

_TABLE_NAME = re.compile(
    r"(_?classes|(labels?_)?class_?(dict|names|list|map|colou?rs)\w*|label_?(map|names|colou?rs)|objectinfo\d+)"
    r"\.(txt|csv|tsv|xlsx|json)|(labels|codes)\.txt|id2label\.json",
    re.IGNORECASE,
)
_HEADINGS = {
    "name": ("name", "names", "classname", "classnames", "labelname", "class", "classes", "label", "category"),
    "value": ("pixelvalue", "value", "id", "idx", "index", "classid", "labelid", "label", "class"),
    "red": ("r", "red"),
    "green": ("g", "green"),
    "blue": ("b", "blue"),
    "colour": ("color", "colour", "rgb", "hex"),
}
_NUMBER = r"\d{1,9}"
_GAP = r"[\s,;|]++"
_RGB = rf"(?P<red>{_NUMBER}){_GAP}(?P<green>{_NUMBER}){_GAP}(?P<blue>{_NUMBER})"
_VALUE = rf"(?P<value>{_NUMBER})(?:[.)]| -)?[\s,;|:=]++"
_NAME = r"(?P<name>.*?[^\s,;|:=])"
_LINES = [
    re.compile(r"(?P<name>[^:]+):\s*(?P<colour>\d[^:,]*,[^:,]*,[^:,]*)(:.*)?"),  # CVAT's labelmap.txt
    re.compile(rf"(?:{_VALUE})?{_RGB}{_GAP}{_NAME}"),  # CamVid's label_colors.txt
    re.compile(rf"(?:{_VALUE})?{_NAME}{_GAP}{_RGB}"),
    re.compile(rf"{_VALUE}{_NAME}"),
]
_NAME_AND_VALUE = re.compile(rf"{_NAME}[\s,;|:=]+(?P<value>{_NUMBER})")
_TITLE_LINES = 8  # that may stand above a header
_VOID_NAME = re.compile(r"_*(void|ignored?|unlabell?ed|no[ _]?data)_*", re.IGNORECASE)
_LONGEST_LINE = 300
_WAY_OUT = "Correct it, or pass both classes= and label_map= in its place."


class TableClass(NamedTuple):
    """One line of a table. A class with neither a value nor a colour has its place in the table as its value."""

    name: str
    value: int | None = None
    colour: Colour | None = None


class ClassTable(NamedTuple):
    """The classes of a data set, and the path of the file that lists them."""

    path: str
    classes: list[TableClass]

    def meaning(self, coloured: bool) -> tuple[PlainMap | None, list[str]]:
        """The map from what masks store to labels, unless they store the labels; and the name of each label.

        Args:
            coloured: Whether the masks are in colour. It decides if the table has both values and colours.
        """
        void = [own for own in self.classes if own.value == 255 and _VOID_NAME.fullmatch(own.name)]
        classes = [own for own in self.classes if own not in void]
        labels: dict[TableClass, int | str] = {own: label for label, own in enumerate(classes)}
        labels |= dict.fromkeys(void, IGNORE)
        names, first = [own.name for own in classes], self.classes[0]
        if first.colour is not None and (coloured or first.value is None):
            return {"#" + bytes(own.colour or ()).hex(): label for own, label in labels.items()}, names
        if first.value is None or all(own.value == label for own, label in labels.items()):
            return None, names
        label_map: PlainMap = {own.value or 0: label for own, label in labels.items()}
        if "objectinfo" in self.path.lower():  # ADE20K leaves its unlabelled 0 out
            label_map.setdefault(0, IGNORE)
        return label_map, names


def find_class_table(tree: Tree, listings: Mapping[str, Listing], folders: Iterable[str]) -> ClassTable | None:
    """The table in or above some folders, if there is one. Several must agree, as those of Roboflow's splits do."""
    searched = {"/".join(folder.split("/")[:depth]) for folder in folders for depth in range(folder.count("/") + 2)}
    in_order = sorted(searched, key=lambda folder: (split_of_folder(folder) != "train", folder))
    paths = [join(folder, name) for folder in in_order for name in listings[folder].files]
    paths = [path for path in paths if _TABLE_NAME.fullmatch(path.rpartition("/")[2])]
    tables = [
        ClassTable(path, parse_class_table(content, tree.describe(path)))
        for path, content in zip(paths, tree.read(paths), strict=True)
    ]
    fullest = max(tables, key=lambda table: [part is not None for part in table.classes[0]], default=None)
    for table in tables:
        if fullest and not _agree(table.classes, fullest.classes):
            raise DataError(
                f"{tree.describe(fullest.path)} and {tree.describe(table.path)} list different classes. Move one "
                "away, or pass both classes= and label_map= in their place."
            )
    return fullest


def _agree(one: Sequence[TableClass], other: Sequence[TableClass]) -> bool:
    """Whether two tables have the same classes in the same order, apart from what only one of them tells."""
    return len(one) == len(other) and all(
        mine is None or theirs is None or mine == theirs
        for own, another in zip(one, other, strict=True)
        for mine, theirs in zip(own, another, strict=True)
    )


def parse_class_table(content: bytes, name: str) -> list[TableClass]:
    """The classes in a file, in the order of their values, else of its lines. `name` is what messages call it."""
    if len(content) > MAX_TABLE_BYTES:
        raise DataError(f"{name} has more than {MAX_TABLE_BYTES:,} bytes, too many for a table of classes. {_WAY_OUT}")
    if name.lower().endswith(".json"):
        classes = _from_json(_text(content, name), name)
    elif name.lower().endswith(".txt") and not _has_header(_text(content, name)):
        classes = _from_lines(enumerate(_text(content, name).splitlines(), 1), name)
    else:
        classes = _from_columns(content, name)
    if not classes:
        raise DataError(f"{name} lists no classes. {_WAY_OUT}")
    for what in "value", "colour":
        if len({getattr(own, what) is None for own in classes}) > 1:
            raise DataError(f"{name} gives a {what} to only some of its classes. {_WAY_OUT}")
        counts = Counter(getattr(own, what) for own in classes)
        if repeated := [key for key, count in counts.items() if key is not None and count > 1]:
            names = [own.name for own in classes if getattr(own, what) == repeated[0]]
            raise DataError(f"{name} gives the {what} {repeated[0]} to {listed(names)}. {_WAY_OUT}")
    return sorted(classes, key=lambda own: own.value or 0)


def _text(content: bytes, name: str) -> str:
    try:
        return composed(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise DataError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None


def _from_json(text: str, name: str) -> list[TableClass]:
    """From ``{"0": "road"}`` as transformers has it, from ``{"road": 0}`` or ``{"road": [r, g, b]}``, or a list."""
    try:
        found = json.loads(text, object_pairs_hook=tuple)  # a dict would hide a repeated key
    except (ValueError, RecursionError) as error:
        raise DataError(f"{name} is not valid JSON: {error}. {_WAY_OUT}") from None
    if isinstance(found, list) and all(isinstance(entry, str) for entry in found):
        return [_table_class({"name": entry}, f"{name}, entry {place}") for place, entry in enumerate(found, 1)]
    if isinstance(found, tuple):
        found = dict(found).get("id2label", found)
    if not isinstance(found, tuple) or not all(isinstance(entry, int | str | list) for _, entry in found):
        raise DataError(f'{name} must list classes, as in {{"0": "background", "1": "road"}}. {_WAY_OUT}')
    classes = []
    for key, entry in found:
        if isinstance(entry, str) and not entry.startswith("#"):
            cells = {"name": entry, "value": key}
        else:
            cells = {"name": key, "value" if isinstance(entry, int) else "colour": str(entry)}
        classes.append(_table_class(cells, f'{name}, key "{key}"'))
    return classes


def _heading(cell: str) -> str:
    return re.sub(r'[\s_":-]', "", cell.lower())


def _has_header(text: str) -> bool:
    """Whether one of the first lines has two of the known headings, or the very first is a heading for names."""
    lines = [{*map(_heading, re.split(r"[,;\t|]", line))} for line in text.lstrip().splitlines()[:_TITLE_LINES]]
    known = {heading for headings in _HEADINGS.values() for heading in headings}
    starts_so = any(cells & {*_HEADINGS["name"]} - {"label"} for cells in lines[:1])  # a class may be called "label"
    return starts_so or any(len(cells & known) > 1 for cells in lines)


def _from_columns(content: bytes, name: str) -> list[TableClass]:
    from lightning_data.formats.tables.reading import read_table  # which loads pyarrow

    table = read_table(content, name)
    columns = [column.to_pylist() for column in table.columns]
    free = {_heading(cell): column for cell, column in zip(table.header.cells, columns, strict=False)}
    found = {}
    for part, headings in _HEADINGS.items():
        if heading := next((heading for heading in headings if heading in free), None):
            found[part] = free.pop(heading)
    numbers = table.line_numbers.tolist()
    if not found:  # the first line is no header
        rows = [table.header.cells, *zip(*columns, strict=True)]
        lines = zip([table.header.number, *numbers], map("\t".join, rows), strict=True)
        return _from_lines(lines, name, may_be_names=len([column for column in columns if any(column)]) == 1)
    has_numbers = any(all(map(str.isdecimal, column)) for column in free.values())
    if "name" not in found or (len(found) == 1 and has_numbers):
        raise DataError(
            f'{name} has the columns {listed(table.headings)}. A table of classes has "name", with "value" or with '
            f'"r", "g" and "b". {_WAY_OUT}'
        )
    return [
        _table_class({part: column[row] for part, column in found.items()}, f"{name}, line {number}")
        for row, number in enumerate(numbers)
    ]


def _from_lines(numbered: Iterable[tuple[int, str]], name: str, may_be_names: bool = True) -> list[TableClass]:
    """From lines without a header. Most of them decide which form all must have."""
    lines = {number: line.replace('"', "").strip().strip(",;|").strip() for number, line in numbered}
    # LabelMe's list begins with __ignore__, which takes no number.
    lines = {number: line for number, line in lines.items() if line and line[0] != "#" and line != "__ignore__"}
    for number, line in lines.items():
        if len(line) > _LONGEST_LINE:
            raise DataError(f"{name}, line {number} has more than {_LONGEST_LINE} characters. {_WAY_OUT}")
    form = _form_of(list(lines.values()))
    if form is None:
        if not may_be_names or any("\t" in line for line in lines.values()):
            raise DataError(f'{name} needs a header, such as "value,name" or "name,r,g,b". {_WAY_OUT}')
        return [TableClass(line) for line in lines.values()]
    classes = []
    for number, line in lines.items():
        if (match := form.fullmatch(line)) is None:
            raise DataError(f"{name}, line {number} is not in the form of the others. {_WAY_OUT}")
        cells = {part: cell for part, cell in match.groupdict().items() if cell is not None}
        classes.append(_table_class(cells, f"{name}, line {number}"))
    if classes and _have_extra_column([own.name for own in classes], list(lines.values())):
        raise DataError(
            f'{name} seems to have a column too many, since a class would be called "{classes[-1].name}". Give it a '
            'header, such as "value,name,group" or "name,r,g,b,group", or remove that column.'
        )
    return classes


def _have_extra_column(names: Sequence[str], lines: Sequence[str]) -> bool:
    """Whether names have taken in another cell: each has its line's delimiter, or a number that it does not need."""
    if any("\t" in name for name in names):
        return True
    for mark in ",;|":
        if all(0 < name.count(mark) < line.count(mark) for name, line in zip(names, lines, strict=True)):
            return True
    stems = {match["name"] for name in names if (match := _NAME_AND_VALUE.fullmatch(name))}
    return len(stems) == len(names) > 1


def _form_of(lines: Sequence[str]) -> re.Pattern[str] | None:
    """The form that half of some lines or more have; `None` for bare names."""
    for form in _LINES:
        if 2 * sum(bool(form.fullmatch(line)) for line in lines) >= len(lines):
            return form
    return _NAME_AND_VALUE if _end_in_values(lines) else None


def _end_in_values(lines: Sequence[str]) -> bool:
    """Whether each line ends in its class's value, as "road 1" does, and not in a part of its name, as "lane 1"."""
    matches = [match for line in lines if (match := _NAME_AND_VALUE.fullmatch(line))]
    names = {match["name"] for match in matches}
    if len(matches) < len(lines) or len(names) == 1:
        return False
    return len(names) == len(lines) or any(int(match["value"]) == 0 for match in matches)


def _table_class(cells: Mapping[str, str], where: str) -> TableClass:
    name = cells["name"].strip()
    if not name:
        raise DataError(f"{where} has no name for its class. {_WAY_OUT}")
    value = _whole(cells["value"], 2**31 - 1, where) if "value" in cells else None
    channels = [cells[part] for part in ("red", "green", "blue") if part in cells]
    if not channels and "colour" in cells:
        if hexadecimal := re.fullmatch("#?([0-9a-f]{6})", cells["colour"].lower()):
            channels = [str(channel) for channel in bytes.fromhex(hexadecimal[1])]
        else:
            channels = re.split(r"[\s,;]+", cells["colour"].strip("()[] "))
    if not channels:
        return TableClass(name, value)
    if len(channels) != 3:
        raise DataError(f'{where} needs a colour, such as "128 64 128" or "#804080". {_WAY_OUT}')
    red, green, blue = (_whole(channel, 255, where) for channel in channels)
    return TableClass(name, value, (red, green, blue))


def _whole(cell: str, most: int, where: str) -> int:
    digits = plainly(cell.strip())
    if not re.fullmatch(r"\d{1,10}", digits) or int(digits) > most:
        raise DataError(f'{where} has "{cell}" in place of a whole number from 0 to {most:,}. {_WAY_OUT}')
    return int(digits)
