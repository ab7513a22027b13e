"""One numbering of the classes for all splits."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lightning_data.errors import DataError
from lightning_data.formats.coco.records import Records
from lightning_data.spelling import tidy_name
from lightning_data.targets.objects import Id, id_number

_Key = tuple[str, int]  # a name, and how many lower ids have it too: Roboflow names a placeholder like a real class


class Classes(NamedTuple):
    """The classes of a data set, as one of its files sees them.

    Attributes:
        names: The same for all files.
        ids: The file's own id of each class, or another file's where it has none.
        labels: The class of each of the file's categories.
        placeholders: The classes that are only the parents of others, and have no box in any file.
    """

    names: list[str]
    ids: list[Id]
    labels: np.ndarray
    placeholders: list[int]


def shared_classes(files: Sequence[Records]) -> list[Classes]:
    """Match categories by name. The first file's come first, in the order of their ids."""
    tables = [_keyed(file) for file in files]
    known: dict[_Key, Id] = {}
    names: dict[_Key, str] = {}
    owners: dict[int, tuple[_Key, Records]] = {}
    for file, table in zip(files, tables, strict=True):
        for key, own in table.items():
            other, its_file = owners.setdefault(id_number(own), (key, file))
            if key not in known and other not in table:  # a class under two names, or two classes: it cannot be told
                raise DataError(
                    f'The category {own!r} is "{other[0]}" in {its_file.name}, but "{key[0]}" in {file.name}. Give a '
                    "class the same name in all files, or different classes different ids."
                )
            known.setdefault(key, own)
            names.setdefault(key, file.categories[own])

    label_of = {key: label for label, key in enumerate(known)}
    parents: set[int] = set()
    used: set[int] = set()
    labels_by_file = [np.array([label_of[key] for key in table], np.int64) for table in tables]
    for file, table, labels in zip(files, tables, labels_by_file, strict=True):
        parents.update(label_of[key] for key, own in table.items() if own in file.parents)
        used.update(labels[np.flatnonzero(np.bincount(file.labels))].tolist())
    return [
        Classes(list(names.values()), list((known | table).values()), labels, sorted(parents - used))
        for table, labels in zip(tables, labels_by_file, strict=True)
    ]


def _keyed(file: Records) -> dict[_Key, Id]:
    """The id of each category by its key, in which accents and spaces have one spelling, whatever the editor."""
    seen: Counter[str] = Counter()
    table = {}
    for own, name in file.categories.items():
        plain = tidy_name(name)
        table[plain, seen[plain]] = own
        seen[plain] += 1
    return table
