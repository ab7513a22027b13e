"""Giving the images of a folder the classes that a table has for them."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from lightning_data.errors import listed, warn
from lightning_data.formats.folders.images import FolderImages, MissingImages, composed, is_image, natural_key
from lightning_data.formats.tables.choosing import label_column, other_columns, read_image_table
from lightning_data.formats.tables.image_index import ImageIndex
from lightning_data.formats.tables.labels import TableLabels, read_labels, rows_taken_for_titles
from lightning_data.formats.tables.text_table import TextTable
from lightning_data.targets.target import UNLABELLED

_LINES_SHOWN = 20


def labelled_by_table(
    splits: Mapping[str, FolderImages], content: bytes, name: str, classes: Sequence[str] | None, skip: bool = False
) -> tuple[dict[str, FolderImages], list[str]]:
    """The splits with the labels of a table; and the classes, unless they are given.

    Args:
        splits: The images, with the classes of their folders.
        content: The table's file.
        name: What messages call it.
        classes: The classes that the user has named.
        skip: Pass over lines whose images are not there, instead of raising `MissingImages`.
    """
    index = ImageIndex({images.top: images.paths for images in splits.values()})
    table, image_column = read_image_table(content, name, index, is_image)
    class_folders = splits["train"].names if "train" in splits else []
    class_column = label_column(table, image_column, class_folders)
    given = None if classes is None else [composed(name) for name in classes]
    labels = read_labels(table, index, image_column, class_column, given)

    first = next(iter(splits))
    noted = _noting_absent(splits[first], table, index, labels, (image_column, class_column), skip)
    result = _labelled({**splits, first: noted}, labels, name)
    if unused := other_columns(table, image_column, class_column):
        result[first] = result[first].noting("columns not used", listed([table.headings[n] for n in unused], 20))
    found = {name for images in result.values() for name in images.names}
    return result, list(classes or sorted(found, key=natural_key if all(map(str.isdecimal, found)) else None))


def _labelled(splits: Mapping[str, FolderImages], labels: TableLabels, table: str) -> dict[str, FolderImages]:
    """Each split with the table's labels. Where the table is for evaluation alone, class folders label the rest."""
    bounds = np.cumsum([len(images.paths) for images in splits.values()])[:-1]
    codes = dict(zip(splits, np.split(labels.codes, bounds), strict=True))
    unlisted = [split for split, part in zip(splits, np.split(labels.is_listed, bounds), strict=True) if not part.any()]
    folders_count = "train" in unlisted and set(labels.names).issubset(splits["train"].names)
    known = set(splits["train"].names if folders_count else labels.names)
    result = {}
    for split, images in splits.items():
        has_class_folders = split in unlisted and bool(images.names) and known.issuperset(images.names)
        if has_class_folders and folders_count:
            result[split] = images
        else:
            result[split] = replace(images, names=labels.names, codes=codes[split]).without_empty_classes()
        unlabelled = result[split].codes == UNLABELLED
        if unlabelled.any() and not unlabelled.all():
            result[split] = result[split].noting("images without a class", int(unlabelled.sum()))
            example = images.paths[int(unlabelled.argmax())]
            warn(f"{table} has no class for {unlabelled.sum():,} images, such as {example}.{_on_missing(labels)}")
        elif unlabelled.all() and (split == "train" or has_class_folders):
            warn(f"{table} has no class for any image of {images.top}/, so they have no labels. Add lines for them.")
    return result


def _on_missing(labels: TableLabels) -> str:
    if not labels.missing_values:
        return ""
    return f" Among numbers, {listed(labels.missing_values)} means no class, unless classes= names it."


def _noting_absent(
    images: FolderImages, table: TextTable, index: ImageIndex, labels: TableLabels, columns: tuple[int, int], skip: bool
) -> FolderImages:
    """Report the lines whose images are not there. Those that may be mere titles are never an error."""
    image_column, class_column = columns
    doubtful = rows_taken_for_titles(table, image_column, class_column)
    count = len(doubtful) + len(labels.absent_rows)
    if not count:
        return images
    lines = [*doubtful, *map(table.line, labels.absent_rows[:_LINES_SHOWN])][:_LINES_SHOWN]
    places = [f'"{line.cell(image_column)}" on line {line.number}' for line in lines]
    fault = f"names images that are not there: {places[0]}"
    if count > 1:
        fault += f", and {count - 1:,} more"
    hint = index.near_miss([lines[0].cell(image_column)])
    if len(labels.absent_rows) and not skip:
        raise MissingImages(f'{table.name} {fault}.{hint} Correct or remove those lines, or pass on_error="skip".')
    warn(f"{table.name} {fault}.{hint} Those lines are skipped.")
    more = f" and {count - len(places):,} more" if count > len(places) else ""
    doubt = f"{posixpath.basename(table.name)} names images that are not there: {', '.join(places)}{more}."
    return images.noting("lines whose images are missing", count).doubting(doubt)
