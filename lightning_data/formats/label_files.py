"""What the formats that have one annotation file for each image share."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lightning_data.errors import DataError, warn
from lightning_data.files.trees import Tree
from lightning_data.split_names import LABELLED_SPLITS, split_named
from lightning_data.targets.objects import Objects

_READ_TOGETHER = 512
_SPLIT_FOLDER = re.compile(r"(?:obj_)?([A-Za-z]+)(?:[ _-]?(?:\d+|set|data|images|labels|annotations))?")
_MOST_DIGITS = 18  # that always fit an int64


@dataclass
class Rejects:
    """The lines, objects or files of one split that cannot be read.

    Attributes:
        what: Their name in the plural, such as ``"label lines"``.
        rows: The image of each.
        first: The message of the first.
    """

    what: str
    rows: list[int] = field(default_factory=list)
    first: str = ""

    def add(self, row: int, message: str) -> None:
        """Count one, whose message names its file and line."""
        self.rows.append(row)
        self.first = self.first or message

    def report(self, skip: bool) -> None:
        """Raise a `DataError` if there are any, or only warn if they may be skipped."""
        if not self.rows:
            return
        message = f"{self.first} Faulty {self.what} in this split: {len(self.rows):,}."
        if not skip:
            raise DataError(f'{message} Correct them, or pass on_error="skip".')
        warn(f"Skipping {self.what}. {message}")

    def counted_in(self, objects: Objects) -> Objects:
        """The objects, with a count for `info` and the images for `audit`."""
        return with_fault(objects, f"faulty {self.what} skipped", self.rows)


def with_fault(objects: Objects, what: str, rows: Sequence[int]) -> Objects:
    """The objects, noting that something was done once for each of `rows`."""
    if not rows:
        return objects
    return replace(objects, faults={**objects.faults, what: np.array(rows)}, notes={**objects.notes, what: len(rows)})


def contents(tree: Tree, paths: Sequence[str]) -> Iterator[tuple[int, bytes]]:
    """The place and the content of each file whose path is not empty. A server is asked for many at once."""
    rows = [row for row, path in enumerate(paths) if path]
    for start in range(0, len(rows), _READ_TOGETHER):
        some = rows[start : start + _READ_TOGETHER]
        yield from zip(some, tree.read([paths[row] for row in some]), strict=True)


def split_of_folder(folder: str) -> str | None:
    """The split that the last such part of a path names, as in ``valid/images`` or ``images/val2017``."""
    for part in reversed(folder.split("/")):
        match = _SPLIT_FOLDER.fullmatch(part)
        if match and (split := split_named(match[1])) in LABELLED_SPLITS:
            return split
    return None


def stem(path: str) -> str:
    """The name of a file without its folders and its last extension."""
    return path.rpartition("/")[2].rpartition(".")[0]


def image_ids(paths: Mapping[str, Sequence[str]]) -> dict[str, Sequence[int]]:
    """The id of each image of each split: its name, if all names are distinct numbers, else a count from 0."""
    numbers: dict[str, Sequence[int]] = {}
    for split, own in paths.items():
        if all(name.isdecimal() and len(name) <= _MOST_DIGITS for name in map(stem, own)):
            numbers[split] = [int(stem(path)) for path in own]
    if all(len(set(numbers.get(split, ()))) == len(own) for split, own in paths.items()):
        return numbers
    first = 0
    for split, own in paths.items():
        numbers[split] = range(first, first + len(own))
        first += len(own)
    return numbers
