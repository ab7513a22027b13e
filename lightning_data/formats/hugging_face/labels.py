"""From the label columns of a Hugging Face data set to a target for each split, with class numbers that agree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lightning_data.errors import DataError
from lightning_data.formats.hugging_face.table import (
    Table,
    class_names,
    is_list,
    is_text,
    merged_classes,
    missing_words,
    numbered,
)
from lightning_data.formats.tables.hints import warn_of_joined_tags, warn_of_other_task
from lightning_data.formats.tables.rules import TableRules
from lightning_data.formats.tables.targets import read_labels
from lightning_data.formats.tables.text_table import as_mask, stacked
from lightning_data.formats.tables.vectors import spread_vectors
from lightning_data.sources.source import Source
from lightning_data.targets.class_numbers import class_numbers
from lightning_data.targets.class_sets import ClassSets
from lightning_data.targets.labels import ClassLabels, Values
from lightning_data.targets.scores import Scores
from lightning_data.targets.target import UNLABELLED, LabelKind, Target


@dataclass(frozen=True)
class SplitLabels:
    """The labels of a data set.

    Attributes:
        classes: The names of the classes, or of the values to regress. `None` if the labels are bare numbers.
        targets: By split.
    """

    classes: Sequence[str] | None
    targets: Mapping[str, Target]

    def give_to(self, source: Source, split: str) -> None:
        """Set the classes and the labels of a split's new source."""
        source.classes = self.classes
        target = self.targets[split]
        if isinstance(target, ClassLabels):
            source.columns = {**source.columns, "label": target.numbers}
        elif isinstance(target, Values):
            source.columns = {**source.columns, "label": target.values}
        else:
            source.row_targets = target


def read_split_labels(
    tables: Mapping[str, Table], names: Sequence[str], rules: TableRules, classes: Sequence[str] | None
) -> SplitLabels:
    """The labels in the columns `names`. A split that lacks these, or has nothing in them, is unlabelled."""
    having = [table for table in tables.values() if names[0] in table.features]
    is_one_typed_column = len(names) == 1 and having and all(table.cells is None for table in having)
    if is_one_typed_column and rules.label_separator is None and _holds_one_label(having[0], names[0], rules.task):
        return _as_stored(tables, names[0], rules, classes)

    labelled = {split: table for split, table in tables.items() if not all(map(table.is_unlabelled, names))}
    if not labelled:
        found = SplitLabels(classes, {})
    elif is_one_typed_column and _holds_class_lists(labelled, names[0], rules):
        found = _class_lists(labelled, names[0], classes)
    else:
        found = _from_cells(labelled, names, rules, classes)
    example = next(iter(found.targets.values()), None)
    if example is not None:
        kind, width = example.kind, example.class_count()
    else:
        has_tags = len(names) > 1 or rules.label_separator is not None
        kind, width = rules.task or ("multilabel" if has_tags else None), len(classes or names)
    targets = dict(found.targets)
    for split in tables.keys() - labelled.keys():
        targets[split] = _unknown(len(tables[split]), kind, found.classes or names, width)
    return SplitLabels(found.classes, targets)


def _holds_one_label(table: Table, name: str, task: LabelKind | None) -> bool:
    """Whether a column's type says what its labels are, so that `task` asks for no other reading."""
    if is_list(table.type(name)):
        return False
    if task == "multilabel":
        return isinstance(table.features[name], datasets.ClassLabel)
    return task != "regression"


def _as_stored(tables: Mapping[str, Table], name: str, rules: TableRules, classes: Sequence[str] | None) -> SplitLabels:
    """Whole numbers as class numbers, strings as the names of classes, and floats as they are."""
    missing = missing_words((table.column(name) for table in tables.values() if name in table.features), name, classes)
    tables = {split: table.with_missing(name, missing) for split, table in tables.items()}
    having = [table for table in tables.values() if name in table.features]
    if classes is None:
        named = [names for table in having if (names := class_names(table.column(name), table.features[name]))]
        classes = merged_classes(named) or None
        if classes and rules.task is None and is_text(having[0].type(name)):
            warn_of_other_task(having[0].as_cells([name]), 0, classes, 'pass task="multiclass"')

    targets: dict[str, Target] = {}
    for split, table in tables.items():
        if table.is_unlabelled(name):
            targets[split] = ClassLabels(np.full(len(table), UNLABELLED))
            continue
        values = table.column(name)
        if rules.task == "multiclass" and pa.types.is_floating(values.type):
            values = pa.array(np.nan_to_num(values.to_numpy(zero_copy_only=False), nan=UNLABELLED))
        labels = numbered(values, table.features[name], classes, f'"{name}" of the {table.name} split')
        targets[split] = Values(labels.astype(np.float32)) if labels.dtype.kind == "f" else ClassLabels(labels)
    return SplitLabels(classes, targets)


def _holds_class_lists(tables: Mapping[str, Table], name: str, rules: TableRules) -> bool:
    """Whether a column has lists of class numbers, rather than names, values, or a 0 or a 1 for each class."""
    first = next(iter(tables.values()))
    kind = first.type(name)
    if not is_list(kind):
        return False
    if rules.label_separator is not None:
        raise ValueError(f'label_separator divides text, but the column "{name}" holds lists. Leave it out.')
    if rules.task not in (None, "multilabel") or not pa.types.is_integer(kind.value_type):
        return False
    if isinstance(first.features[name].feature, datasets.ClassLabel):
        return True
    lists = pa.chunked_array([table.column(name).cast(pa.large_list(pa.int64())) for table in tables.values()])
    lengths = pc.list_value_length(lists).drop_null().unique().to_pylist()
    are_flags = len(lengths) == 1 and lengths[0] > 1 and set(pc.list_flatten(lists).unique().to_pylist()) <= {0, 1}
    return not are_flags


def _class_lists(tables: Mapping[str, Table], name: str, classes: Sequence[str] | None) -> SplitLabels:
    """Sets of classes from lists of their numbers. A missing list, or one with only -1, is no label."""
    features = {split: table.features[name].feature for split, table in tables.items()}
    named = [feature.names for feature in features.values() if isinstance(feature, datasets.ClassLabel)]
    classes = classes or merged_classes(named) or None
    lists = {split: table.column(name) for split, table in tables.items()}
    numbers = {split: numbered(lists[split].flatten(), features[split], classes, f'"{name}"') for split in tables}
    every = np.concatenate(list(numbers.values()))
    total = len(classes or ()) or int(every.max(initial=UNLABELLED)) + 1
    if (wrong := every[(every < UNLABELLED) | (every >= total)]).size:
        raise DataError(f'The column "{name}" has the label {wrong[0]}, but the classes run from 0 to {total - 1}.')

    targets = {}
    for split, own in lists.items():
        lengths = pc.list_value_length(own).fill_null(0).to_numpy()
        is_class = numbers[split] != UNLABELLED
        rows = np.repeat(np.arange(len(own)), lengths)[is_class]
        known = as_mask(own.is_valid()) & (lengths == 0)
        known[rows] = True
        targets[split] = ClassSets.of_pairs(rows, numbers[split][is_class], total, known)
    return SplitLabels(classes, targets)


def _from_cells(
    tables: Mapping[str, Table], names: Sequence[str], rules: TableRules, classes: Sequence[str] | None
) -> SplitLabels:
    """The labels that ``labels_file`` would read from the same cells."""
    whole = stacked([table.as_cells(names) for table in tables.values()])
    if len(names) == 1 and rules.label_separator is None:
        whole = spread_vectors(whole, 0, rules.task)
    labels = read_labels(whole, range(len(whole.columns)), rules.task, rules.label_separator, classes)
    target = labels.target
    if isinstance(target, ClassLabels) and classes is not None:
        numbers = np.append(class_numbers(labels.names, classes, whole.name), UNLABELLED)
        target = ClassLabels(numbers[target.numbers])  # the label -1 takes the last
    if len(whole.columns) == 1 and classes is None:
        if isinstance(target, ClassLabels) and not rules.describes_labels:
            warn_of_other_task(whole, 0, labels.names)
        if isinstance(target, ClassSets) and rules.label_separator is None:
            warn_of_joined_tags(whole, 0, labels.names)

    targets, start = {}, 0
    for split, table in tables.items():
        targets[split] = _rows(target, start, start + len(table), table.are_null(names))
        start += len(table)
    return SplitLabels(classes or labels.names, targets)


def _rows(target: ClassLabels | ClassSets | Scores, start: int, stop: int, is_null: np.ndarray) -> Target:
    """A range of a target's rows. Those that are null have no label, though an empty cell is an empty set of tags."""
    if isinstance(target, ClassLabels):
        return ClassLabels(target.numbers[start:stop])
    if isinstance(target, Scores):
        return Scores(target.values[start:stop], target.names)
    rows, numbers = target.memberships(np.arange(start, stop))
    return ClassSets.of_pairs(rows, numbers, target.class_total, target.known[start:stop] & ~is_null)


def _unknown(count: int, kind: LabelKind | None, names: Sequence[str], width: int) -> Target:
    """A target of `count` rows that have no label. `width` is the number of classes."""
    if kind == "regression":
        shape = (count,) if len(names) == 1 else (count, len(names))
        return Scores(np.full(shape, np.nan, np.float32), names)
    if kind == "multilabel":
        return ClassSets(np.zeros(count + 1, np.int64), np.zeros(0, np.int64), width, np.zeros(count, bool))
    return ClassLabels(np.full(count, UNLABELLED))
