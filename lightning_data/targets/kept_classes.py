"""The option ``classes`` on data with objects: keeping some classes, in a given order."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lightning_data.errors import DataError, did_you_mean, listed
from lightning_data.spelling import tidy_name
from lightning_data.targets.objects import Objects

_EMPTY = "images without boxes"


def keep_classes(objects: Objects, names: Sequence[str], kept: Sequence[str]) -> Objects:
    """The objects of some classes, numbered in the order of `kept`. Every image stays, and the rest is counted.

    Args:
        objects: Those of all classes.
        names: The name of each of their classes.
        kept: The names of the classes to keep.
    """
    chosen = _old_labels(objects, names, kept)
    new_labels = np.full(len(names), -1)
    new_labels[chosen] = np.arange(len(chosen))
    stays = np.flatnonzero(new_labels[objects.labels] >= 0)
    offsets = np.searchsorted(stays, objects.offsets)

    notes = dict(objects.notes)
    if "crowd boxes" in notes:
        notes["crowd boxes"] = int(objects.crowd[stays].sum())
    notes[_EMPTY] = int((np.diff(offsets) == 0).sum())
    notes["objects dropped for being of other classes"] = len(objects.labels) - len(stays)
    return replace(
        objects,
        offsets=offsets,
        xyxy=objects.xyxy[stays],
        labels=new_labels[objects.labels[stays]],
        area=objects.area[stays],
        crowd=objects.crowd[stays],
        ids=objects.ids[stays],
        masks=None if objects.masks is None else objects.masks[stays],
        keypoints=None if objects.keypoints is None else objects.keypoints[stays],
        category_ids=[objects.category_ids[label] for label in chosen],
        dropped_category_ids=[own for own, label in zip(objects.category_ids, new_labels, strict=True) if label < 0],
        names=list(kept),
        placeholders=[int(new_labels[label]) for label in objects.placeholders if new_labels[label] >= 0],
        notes={what: note for what, note in notes.items() if note},
    )


def _old_labels(objects: Objects, names: Sequence[str], kept: Sequence[str]) -> list[int]:
    if not kept:
        raise DataError("classes is empty. Name the classes to keep, or leave it out to keep all.")
    labels_of: dict[str, list[int]] = {}
    for label, name in enumerate(names):
        labels_of.setdefault(tidy_name(name), []).append(label)
    chosen: dict[int, str] = {}
    for name in kept:
        labels = labels_of.get(tidy_name(name), [])
        if len(labels) > 1:  # Roboflow names a placeholder like a real class
            labels = [label for label in labels if label not in objects.placeholders]
        if not labels:
            raise DataError(f'classes has "{name}", which the data lacks.{_hint(name, names, objects)}')
        if len(labels) > 1:
            raise DataError(f'classes has "{name}", and the data has {len(labels)} classes of that name. Rename them.')
        if labels[0] in chosen:
            raise DataError(f'classes has "{name}" twice. Name each class once.')
        chosen[labels[0]] = name
    return list(chosen)


def _hint(name: str, names: Sequence[str], objects: Objects) -> str:
    for own, known in zip(objects.category_ids, names, strict=True):
        if str(own) == name:
            return f' Give names, not numbers: the class with the id {own} is "{known}".'
    return did_you_mean(name, names) or f" Its classes are {listed(names, 20)}."
