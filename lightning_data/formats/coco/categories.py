"""One numbering of the classes for all splits."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lightning_data.errors import DataError
from lightning_data.formats.coco.records import Records
from lightning_data.targets.objects import Id, id_number

_Key = tuple[str, int]  # a name, and how many lower ids have it too: Roboflow names a placeholder like a real class


class Classes(NamedTuple):
    """The classes of a data set, as one of its files sees them.

    Attributes:
        names: The same for all files.
        ids: The file's own id of each class, or another file's where it has none.
        labels: The class of each of the file's categories.
    """

    names: list[str]
    ids: list[Id]
    labels: np.ndarray


def shared_classes(files: Sequence[Records]) -> list[Classes]:
    """Match categories by name. The first file's come first, in the order of their ids."""
    tables = [_keyed(file) for file in files]
    known: dict[_Key, Id] = {}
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
    names, labels = [name for name, _ in known], {key: label for label, key in enumerate(known)}
    return [
        Classes(names, list((known | table).values()), np.array([labels[key] for key in table], np.int64))
        for table in tables
    ]


def _keyed(file: Records) -> dict[_Key, Id]:
    seen: Counter[str] = Counter()
    table = {}
    for own, name in file.categories.items():
        table[name, seen[name]] = own
        seen[name] += 1
    return table
