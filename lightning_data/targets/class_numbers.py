"""The one way from the names of classes to their numbers."""

from collections.abc import Iterable, Sequence

import numpy as np

from lightning_data.errors import DataError, did_you_mean
from lightning_data.spelling import composed

MAX_CLASSES = 10**7
"""Labels without names are numbered from 0 up to the greatest, which must be below this."""


def class_numbers(names: Iterable[object], classes: Sequence[str], owner: str) -> np.ndarray:
    """(N,) int64: the place of each name in `classes`, however its accents are spelled.

    Args:
        names: The label of each row, or each distinct label.
        classes: The name of each class number.
        owner: What a message calls the thing that has these labels.
    """
    places: dict[str, list[int]] = {}
    for number, name in enumerate(classes):
        places.setdefault(composed(str(name)), []).append(number)
    known: dict[object, int] = {}

    def number_of(name: object) -> int:
        if name not in known:
            found = places.get(composed(str(name)), [])
            if not found:
                raise DataError(
                    f'{owner} has the label "{name}", which classes lacks.{did_you_mean(name, places)} '
                    "List every name in classes, or use class numbers, with -1 for none."
                )
            if len(found) > 1:
                raise DataError(f'{owner} has the label "{name}", which classes names more than once. Rename one.')
            known[name] = found[0]
        return known[name]

    return np.fromiter(map(number_of, names), np.int64)
