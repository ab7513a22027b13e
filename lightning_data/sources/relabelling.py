"""Copies of sources with other targets, for the option ``task`` and for ``classes`` on data with objects."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from lightning_data.errors import DataError, listed
from lightning_data.sources.source import Source
from lightning_data.targets.class_numbers import class_numbers
from lightning_data.targets.class_sets import ClassSets
from lightning_data.targets.kept_classes import keep_classes
from lightning_data.targets.labels import ClassLabels
from lightning_data.targets.objects import Objects
from lightning_data.targets.scores import Scores, usual_value_names
from lightning_data.targets.target import UNLABELLED, LabelKind, Target


def relabelled(sources: Mapping[str, Source], kind: LabelKind, classes: Sequence[str] | None) -> dict[str, Source]:
    """Copies of the sources whose targets are of one kind. The sources themselves are not changed.

    Args:
        sources: By split. One source may serve several, and so does its copy.
        kind: The option ``task``.
        classes: The names that the user has given.
    """
    if kind == "multilabel" and not classes:
        tag_lists = [tags for tags in map(_tag_lists, sources.values()) if tags is not None]
        classes = sorted({str(tag) for tags in tag_lists for tag in chain.from_iterable(tags)}) or None
    distinct = {id(source): source for source in sources.values()}
    copies = {key: _relabelled(source, kind, classes) for key, source in distinct.items()}
    if kind == "multilabel":
        _widen([source for source in copies.values() if isinstance(source.row_targets, ClassSets)], classes)
    return {split: copies[id(source)] for split, source in sources.items()}


def with_kept_classes(sources: Mapping[str, Source], kept: Sequence[str]) -> dict[str, Source]:
    """Copies of the sources that have only the objects of the classes `kept`."""
    copies = {id(source): copy.copy(source) for source in sources.values()}
    for source in copies.values():
        objects = source.row_targets
        if isinstance(objects, Objects):
            source.box_annotations = keep_classes(objects, objects.names or source.classes or (), kept)
            _with_target(source, source.box_annotations)
    return {split: copies[id(source)] for split, source in sources.items()}


def _relabelled(original: Source, kind: LabelKind, classes: Sequence[str] | None) -> Source:
    source = copy.copy(original)
    if (tags := _tag_lists(source)) is not None and kind == "multilabel":
        source.classes = source.classes or classes or []
        source.columns = {name: column for name, column in source.columns.items() if name != "label"}
        rows = np.repeat(np.arange(len(tags)), [len(own) for own in tags])
        numbers = class_numbers(chain.from_iterable(tags), source.classes, type(source).__name__)
        return _with_target(source, ClassSets.of_pairs(rows, numbers, len(source.classes), np.ones(len(tags), bool)))

    labels = source.checked_columns.get("label")
    if not isinstance(labels, np.ndarray):
        found = source.row_targets.kind
        if found not in (None, kind):
            raise DataError(f'task="{kind}", but the labels of the data are {found}. Leave out task.')
        return source
    if kind == "regression":
        scores = _scores(source, labels)
        source.columns = {**source.columns, "label": scores.values}
        return _with_target(source, scores)
    if kind == "multiclass":
        return _with_target(source, ClassLabels(_class_numbers(source, labels)))
    if labels.ndim == 2:
        return _with_target(source, ClassSets.of_matrix(labels))
    numbers = _class_numbers(source, labels)
    known = numbers != UNLABELLED
    total = max(len(source.classes or ()), int(numbers.max(initial=UNLABELLED)) + 1)
    return _with_target(source, ClassSets.of_pairs(np.flatnonzero(known), numbers[known], total, known))


def _with_target(source: Source, target: Target) -> Source:
    """The source with this target in place of what it has derived from its labels."""
    vars(source).pop("row_strata", None)
    source.row_targets = target
    source.row_labels = target.numbers if isinstance(target, ClassLabels) else None
    return source


def _tag_lists(source: Source) -> Sequence[Any] | None:
    """The column ``"label"``, if it has a collection of names for each row."""
    column = source.columns.get("label")
    if column is None or getattr(column, "dtype", np.dtype(object)).kind != "O":
        return None
    rows = list(column)
    if all(isinstance(own, list | tuple | set | frozenset) for own in rows):
        return rows if all(isinstance(tag, str) for tag in chain.from_iterable(rows)) else None
    return None


def _widen(sources: Sequence[Source], classes: Sequence[str] | None) -> None:
    """Give the sets of all splits one width. A matrix that has another must lack a column, or have one too many."""
    total = max([len(classes or ()), *(source.row_targets.class_count() for source in sources)])
    for source in sources:
        labels, sets = source.checked_columns.get("label"), source.row_targets
        assert isinstance(sets, ClassSets)
        wanted = total if source.classes is None else len(source.classes)
        if isinstance(labels, np.ndarray) and labels.ndim == 2 and labels.shape[1] != wanted:
            raise DataError(f"The labels have {labels.shape[1]} columns, but there are {wanted} classes.")
        source.row_targets = replace(sets, class_total=total)


def _class_numbers(source: Source, labels: np.ndarray) -> np.ndarray:
    """(N,) int64 from whole numbers, where NaN means no label, or from one-hot rows."""
    if labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        return labels.argmax(1)
    numbers = np.nan_to_num(labels, nan=UNLABELLED)
    if labels.ndim != 1 or (numbers % 1).any() or (numbers < UNLABELLED).any():
        raise DataError(
            f"The labels of {type(source).__name__} are {labels.dtype} of shape {labels.shape}, and are neither class "
            'numbers nor one-hot rows. Pass task="multilabel" for rows of 0 and 1, or task="regression" for values.'
        )
    return numbers.astype(np.int64)


def _scores(source: Source, labels: np.ndarray) -> Scores:
    if labels.ndim > 2 or np.isinf(labels).any():
        raise DataError(
            f'task="regression" needs a finite number, or a vector of them, for each row, but the labels of '
            f"{type(source).__name__} have the shape {labels.shape} and reach {np.abs(labels).max():g}."
        )
    are_whole = labels.ndim == 1 and labels.dtype.kind in "iu"
    if are_whole and source.classes is not None and not _is_one_name_for_values(source.classes, labels):
        try:  # classes that spell numbers, such as folders named by age
            meanings = np.array([*map(float, source.classes), np.nan])
        except ValueError:
            raise DataError(f'task="regression" needs numbers, but the labels are {listed(source.classes)}.') from None
        return Scores(meanings[labels].astype(np.float32), usual_value_names(1))
    if are_whole and (labels == UNLABELLED).all():
        labels = np.full(len(labels), np.nan)
    count = 1 if labels.ndim == 1 else labels.shape[1]
    if source.classes is not None and len(source.classes) == count:
        names = list(source.classes)
    else:
        names = usual_value_names(count)
    return Scores(labels.astype(np.float32), names)


def _is_one_name_for_values(classes: Sequence[str], labels: np.ndarray) -> bool:
    """Whether `classes` names the one quantity that whole numbers measure, rather than what each number stands for."""
    return len(classes) == 1 and not np.isin(labels, (UNLABELLED, 0)).all()
