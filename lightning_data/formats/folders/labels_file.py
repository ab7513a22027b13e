"""Giving the images of a folder the labels and the other columns that tables have for them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from lightning_data.errors import DataError, listed, warn
from lightning_data.files.trees import Tree
from lightning_data.formats.folders.classes import file_sources, usual_classes, without_loose_images
from lightning_data.formats.folders.images import FolderImages, FolderRule
from lightning_data.formats.folders.table_files import TableFile
from lightning_data.formats.folders.table_lines import (
    NO_LINE,
    MatchedTable,
    SplitLines,
    lines_by_split,
    match_tables,
    noting_absent,
)
from lightning_data.formats.tables.choosing import choose_label_columns, other_columns
from lightning_data.formats.tables.class_names import in_order
from lightning_data.formats.tables.hints import warn_of_joined_tags, warn_of_other_task, warn_of_unused_splits
from lightning_data.formats.tables.rules import TableRules
from lightning_data.formats.tables.targets import TableLabels, read_labels
from lightning_data.formats.tables.text_table import TextTable, are_filled, stacked
from lightning_data.formats.tables.values import source_column, typed_column
from lightning_data.sources.files import FileSource
from lightning_data.targets.class_sets import ClassSets
from lightning_data.targets.labels import ClassLabels
from lightning_data.targets.scores import Scores
from lightning_data.targets.target import UNLABELLED

_OUR_FIELDS = ("path", "label", "image", "index", "source_index", "tokens", "attention_mask")
_IN_PLACE_OF_ARRAY = {
    "groups": 'name its column, as in groups="patient"',
    "sample_weights": 'name its column, as in sample_weights="weight"',
    "exclude": "name the images by their paths",
}


def sources_from_tables(
    tree: Tree,
    splits: Mapping[str, FolderImages],
    files: Sequence[TableFile],
    rules: TableRules,
    classes: Sequence[str] | None = None,
    wants_labels: bool = True,
    folder_rule: FolderRule = "torchvision",
) -> dict[str, FileSource]:
    """The source of each split, with what the tables say of its images.

    Args:
        tree: The data.
        splits: The images, with the classes of their folders.
        files: The tables.
        rules: How to read them.
        classes: The classes that the user has named.
        wants_labels: Whether batches are to have labels.
        folder_rule: Orders the class folders, which give the labels if the tables have none.
    """
    tables = match_tables(files, splits, rules)
    class_folders = splits["train"].names if "train" in splits else []
    headings = _label_headings(tables, rules, class_folders, wants_labels)
    lines = lines_by_split(tables, splits)
    for matched in tables:
        owner = matched.split or next(iter(lines))
        own_labels = [number for number, heading in enumerate(matched.table.headings) if heading in headings]
        lines[owner] = noting_absent(lines[owner], matched, own_labels, rules.skip_missing)
    _warn_of_row_arrays(lines, rules)

    table = stacked([matched.table.only(matched.is_found) for matched in tables])
    columns = [table.headings.index(heading) for heading in headings]
    labels = _read_labels(table, columns, rules, classes) if columns else None
    if labels is not None and not (rules.task == "multilabel" and len(columns) == 1):  # a line for each tag
        _refuse_two_labels(lines, tables, table, columns, labels)
    images = _with_columns(lines, tables, table, headings, rules)

    if labels is None:
        return _labelled_by_folders(tree, images, lines, table.name, classes, folder_rule if wants_labels else None)
    if isinstance(labels.target, ClassLabels):
        images = _with_classes(images, lines, labels, table.name)
        if len(columns) == 1:
            classes = classes or in_order({name for own in images.values() for name in own.names})
        return file_sources(tree, images, classes or labels.names)
    is_filled = _are_in_labelled_parts(table, columns, rules)
    return {split: _source(tree, split, images[split], lines[split], labels, is_filled, table.name) for split in images}


def _label_headings(
    tables: Sequence[MatchedTable], rules: TableRules, class_folders: Sequence[str], wants_labels: bool
) -> list[str]:
    """The headings of the label columns. The first table decides, and only one for testing may lack them."""
    first = tables[0]
    chosen = choose_label_columns(first.table, first.image_column, rules, class_folders, wants_labels)
    headings = [first.table.headings[column] for column in chosen]
    for matched in tables[1:]:
        lacking = [heading for heading in headings if heading not in matched.table.headings]
        if lacking and (lacking != headings or matched.split not in ("test", "predict")):
            raise DataError(f"{matched.table.name} lacks {listed(lacking)}, where {first.table.name} has its labels.")
        own = [matched.table.headings[column] for column in other_columns(matched.table, matched.image_column)]
        extra = [heading for heading in own if heading not in first.table.headings]
        if extra and len(headings) > 1 and not rules.label_columns:
            raise DataError(f"{matched.table.name} has {listed(extra)}, which {first.table.name} lacks as classes.")
    return headings


def _read_labels(
    table: TextTable, columns: Sequence[int], rules: TableRules, classes: Sequence[str] | None
) -> TableLabels:
    """Unless an option says otherwise, one column of a CSV file holds classes, whatever they look like."""
    task = rules.task
    if not rules.describes_labels and len(columns) == 1 and table.text_headings is None:
        task = "multiclass"
    labels = read_labels(table, columns, task, rules.label_separator, classes)
    if not rules.describes_labels and classes is None and isinstance(labels.target, ClassLabels):
        warn_of_other_task(table, columns[0], labels.names)
    elif rules.task == "multilabel" and rules.label_separator is None and classes is None and len(columns) == 1:
        warn_of_joined_tags(table, columns[0], labels.names)
    return labels


def _refuse_two_labels(
    lines: Mapping[str, SplitLines],
    tables: Sequence[MatchedTable],
    table: TextTable,
    columns: Sequence[int],
    labels: TableLabels,
) -> None:
    for split, own in lines.items():
        earlier, later = own.repeats()
        differs = labels.target.codes(earlier) != labels.target.codes(later)
        if differs.any():
            matched = next(matched for matched in tables if matched.split in (None, split))
            first, second = table.line(earlier[differs][0]), table.line(later[differs][0])
            image = second.cell(table.headings.index(matched.table.headings[matched.image_column]))
            one, other = (
                f'"{", ".join(map(line.cell, columns))}" on {matched.table.unit} {line.number}'
                for line in (first, second)
            )
            what = "classes" if isinstance(labels.target, ClassLabels) else "labels"
            hint = ', or for a line for each tag pass task="multilabel"' if what == "classes" else ""
            raise DataError(f'{matched.table.name} gives "{image}" two {what}: {one}, and {other}. Keep one{hint}.')


def _with_columns(
    lines: Mapping[str, SplitLines],
    tables: Sequence[MatchedTable],
    table: TextTable,
    label_headings: Sequence[str],
    rules: TableRules,
) -> dict[str, FolderImages]:
    """Each split's images with the columns of their first lines. Several label columns are kept only if named."""
    taken = [*label_headings, *(matched.table.headings[matched.image_column] for matched in tables)]
    filled = {matched.table.headings[column] for matched in tables for column in other_columns(matched.table)}
    others = [heading for heading in table.headings if heading in filled and heading not in taken]
    names = {heading: _field_name(heading, table, rules) for heading in others}
    unused = [heading for heading in others if names[heading] not in rules.used_columns]
    if not (rules.split_column or rules.fold_column or rules.label_columns) and len(tables) == 1 and "val" not in lines:
        warn_of_unused_splits(table, map(table.headings.index, unused))
    _warn_of_differing_repeats(lines, table, others)
    for heading in set(taken).difference(_OUR_FIELDS):
        if len(label_headings) == 1 or heading not in label_headings or heading in rules.used_columns:
            names[heading] = heading

    has_gaps = any(len(own.rows) and (own.first_rows == NO_LINE).any() for own in lines.values())
    columns: dict[str, dict] = {split: {} for split in lines}
    for number, heading in enumerate(table.headings):
        if heading in names:
            is_of_images = heading in taken[len(label_headings) :]
            values = table.columns[number] if is_of_images else typed_column(table, number, has_gaps)
            for split, own in lines.items():
                columns[split][names[heading]] = source_column(values, own.first_rows)
    result = {split: replace(own.images, columns=columns[split]) for split, own in lines.items()}
    if unused:
        first = next(iter(result))
        result[first] = result[first].noting("columns not used", listed([names[heading] for heading in unused], 20))
    return result


def _field_name(heading: str, table: TextTable, rules: TableRules) -> str:
    """The name under which a column is served: its heading, unless every batch can have a field of that name."""
    name = heading
    if heading in _OUR_FIELDS:
        while name == heading or name in table.headings:
            name = f"table_{name}"
        if name not in rules.used_columns:
            warn(f'{table.name} has a column "{heading}", but that names a field of ours. Its name here is "{name}".')
    return name


def _warn_of_differing_repeats(lines: Mapping[str, SplitLines], table: TextTable, headings: Sequence[str]) -> None:
    for own in lines.values():
        earlier, later = own.repeats()
        columns = dict(zip(table.headings, table.columns, strict=True))
        if differing := [name for name in headings if columns[name].take(earlier) != columns[name].take(later)]:
            warn(
                f"{len(later):,} lines, such as {table.where(later[0])}, name an image again, and some differ in "
                f"{listed(differing)}. An image is one row, with the values of its first line."
            )


def _warn_of_row_arrays(lines: Mapping[str, SplitLines], rules: TableRules) -> None:
    """An array that was taken from the table is in the table's order, and would be given to the wrong images."""
    if not rules.row_arrays or "train" not in lines:
        return
    train = lines["train"]
    if not np.array_equal(train.rows, train.places):
        for option in rules.row_arrays:
            warn(
                f"{option} is an array, which follows the folder's order of the images, but labels_file has another "
                f"order. If it comes from the table, {_IN_PLACE_OF_ARRAY[option]}."
            )


def _labelled_by_folders(
    tree: Tree,
    splits: Mapping[str, FolderImages],
    lines: Mapping[str, SplitLines],
    table: str,
    classes: Sequence[str] | None,
    folder_rule: FolderRule | None,
) -> dict[str, FileSource]:
    """The sources of tables that have no labels. Without a `folder_rule` the images have none either."""
    for split, own in lines.items():
        unlisted = own.first_rows == NO_LINE
        if unlisted.any() and (len(own.rows) or split == "train"):
            example = own.images.paths[int(unlisted.argmax())]
            warn(f"{table} has no line for {unlisted.sum():,} images, such as {example}. Their columns are empty.")
    if folder_rule is None:
        bare = {
            split: replace(own, names=[], codes=np.full_like(own.codes, UNLABELLED)) for split, own in splits.items()
        }
        return file_sources(tree, bare, classes or [])
    splits = {split: without_loose_images(tree, images) for split, images in splits.items()}
    return file_sources(tree, splits, classes or usual_classes(tree, splits, folder_rule))


def _with_classes(
    splits: Mapping[str, FolderImages], lines: Mapping[str, SplitLines], labels: TableLabels, table: str
) -> dict[str, FolderImages]:
    """Each split with the table's classes. Where the table is for evaluation alone, class folders label the rest."""
    unlisted = [split for split, own in lines.items() if not len(own.rows)]
    folders_count = "train" in unlisted and set(labels.names).issubset(splits["train"].names)
    known = set(splits["train"].names if folders_count else labels.names)
    result = {}
    for split, images in splits.items():
        has_class_folders = split in unlisted and bool(images.names) and known.issuperset(images.names)
        if not (has_class_folders and folders_count):
            rows = lines[split].first_rows
            codes = np.where(rows == NO_LINE, UNLABELLED, labels.target.take(rows))
            images = replace(images, names=labels.names, codes=codes).without_empty_classes()
        is_needed = split == "train" or has_class_folders
        result[split] = _noting_unlabelled(images, images.codes != UNLABELLED, is_needed, labels, table)
    return result


def _are_in_labelled_parts(table: TextTable, columns: Sequence[int], rules: TableRules) -> np.ndarray:
    """(rows,) false for the rows of a table, or of a value of ``split_column``, whose label cells are all empty."""
    parts = np.repeat(np.arange(len(table.parts) or 1), [len(part) for part in table.parts or [table]])
    if rules.split_column in table.headings:
        values = table.columns[table.headings.index(rules.split_column)].dictionary_encode()
        parts = parts * len(values.dictionary) + values.indices.to_numpy()
    is_filled = are_filled([table.columns[column] for column in columns], len(table))
    return np.bincount(parts, is_filled)[parts] > 0


def _source(
    tree: Tree,
    split: str,
    images: FolderImages,
    lines: SplitLines,
    labels: TableLabels,
    may_be_labelled: np.ndarray,
    table: str,
) -> FileSource:
    """The source of a split whose images have sets of classes, or values."""
    source = FileSource(tree, images.paths, images.columns, labels.names)
    if isinstance(labels.target, ClassSets):
        known = np.zeros(len(source), bool)
        known[lines.places[(labels.target.known & may_be_labelled)[lines.rows]]] = True
        items, numbers = labels.target.memberships(lines.rows)
        source.row_targets = ClassSets.of_pairs(lines.places[items], numbers, len(labels.names), known)
    else:
        values = labels.target.take(lines.first_rows)
        values[lines.first_rows == NO_LINE] = np.nan
        source.columns = {**source.columns, "label": values}
        source.row_targets = Scores(values, labels.names)
    images = _noting_unlabelled(images, source.row_targets.labelled(), split in ("train", "val"), labels, table)
    source.notes, source.doubts = images.notes, images.doubts
    return source


def _noting_unlabelled(
    images: FolderImages, is_labelled: np.ndarray, needs_labels: bool, labels: TableLabels, table: str
) -> FolderImages:
    """Report the images of a split that have no label. It is no fault if none has one, unless it `needs_labels`."""
    what = "value" if isinstance(labels.target, Scores) else "class"
    if not is_labelled.any():
        if needs_labels:
            warn(f"{table} has no {what} for any image of {images.top}/, so they have no labels. Add lines for them.")
        return images
    if is_labelled.all():
        return images
    count, example = int((~is_labelled).sum()), images.paths[int(is_labelled.argmin())]
    message = f"{table} has no {what} for {count:,} images, such as {example}."
    if labels.missing_values:
        message += f" Among numbers, {listed(labels.missing_values)} means no class, unless classes= names it."
    warn(message)
    return images.noting(f"images without a {what}", count)
