"""Merging the classes of several data sets by name, and giving their targets the merged numbers."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lightning_data.errors import DataError
from lightning_data.spelling import composed
from lightning_data.targets.class_sets import ClassSets
from lightning_data.targets.labels import ClassLabels
from lightning_data.targets.masks import Masks
from lightning_data.targets.objects import Objects
from lightning_data.targets.target import UNLABELLED, Target


class MergedClasses:
    """The classes of several data sets, in the order in which they first occur."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._numbers: dict[tuple[str, int], int] = {}

    def add(self, names: Sequence[str], placeholders: Collection[int] = ()) -> np.ndarray:
        """(classes,) the merged number of each class of one more data set.

        Two of its classes with one name, such as ImageNet's cranes, stay two. A placeholder counts as the later one.
        """
        seen, keys = Counter[str](), {}
        for label in sorted(range(len(names)), key=placeholders.__contains__):
            name = composed(names[label])
            keys[label] = name, seen[name]
            seen[name] += 1
        for label, name in enumerate(names):
            if keys[label] not in self._numbers:
                self._numbers[keys[label]] = len(self.names)
                self.names.append(name)
        return np.array([self._numbers[keys[label]] for label in range(len(names))], np.int64)


def renumbered(target: Target, table: np.ndarray, classes: Sequence[str]) -> Target:
    """A target whose class i has become ``table[i]`` among `classes`. One without classes stays as it is."""
    if isinstance(target, ClassLabels):
        return _RenumberedLabels(_looked_up(target.numbers, table), table)
    if isinstance(target, ClassSets):
        sets = _sets(target, table, len(classes))
        return _RenumberedSets(sets.offsets, sets.numbers, sets.class_total, sets.known, target, table)
    if isinstance(target, Objects):
        placeholders = [int(table[label]) for label in target.placeholders]
        return replace(target, labels=table[target.labels], names=classes, placeholders=placeholders)
    if isinstance(target, Masks):
        return _masks(target, table, classes)
    return target


@dataclass(frozen=True)
class _RenumberedLabels(ClassLabels):
    """Class labels whose `like` also renumbers the labels that are read together with their images."""

    table: np.ndarray

    def like(self, labels: np.ndarray) -> ClassLabels:
        return ClassLabels(_looked_up(super().like(labels).numbers, self.table))


@dataclass(frozen=True)
class _RenumberedSets(ClassSets):
    """Sets of classes whose `like` also renumbers the tags that are read together with their images."""

    original: ClassSets
    table: np.ndarray

    def like(self, labels: np.ndarray) -> ClassSets:
        return _sets(self.original.like(labels), self.table, self.class_total)


def _looked_up(numbers: np.ndarray, table: np.ndarray) -> np.ndarray:
    return np.append(table, UNLABELLED)[numbers]


def _sets(sets: ClassSets, table: np.ndarray, class_total: int) -> ClassSets:
    rows, numbers = sets.memberships(np.arange(len(sets)))
    return ClassSets.of_pairs(rows, table[numbers], class_total, sets.known)


def _masks(masks: Masks, table: np.ndarray, classes: Sequence[str]) -> Masks:
    meaning = masks.meaning
    if 0 <= meaning.ignore_index < len(classes):
        raise DataError(
            f"The members have {len(classes)} classes together, so ignore_index={meaning.ignore_index} would be one "
            "of them. Give each member ignore_index=-100."
        )
    new = dict(enumerate(table.tolist()))
    labels = np.array([new.get(label, label) for label in meaning.labels.tolist()], np.int64)
    other = new.get(meaning.other, meaning.other)
    return masks.settled(replace(meaning, labels=labels, other=other, classes=classes), masks._apply_exif)
