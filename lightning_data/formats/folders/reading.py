"""From a folder of images, with class folders or a table, to the sources of its splits."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from lightning_data.errors import listed, warn
from lightning_data.files.trees import Listing, Tree, join, open_tree
from lightning_data.formats.folders.classes import file_sources, usual_classes, without_loose_images
from lightning_data.formats.folders.images import FolderImages, FolderRule
from lightning_data.formats.folders.other_layouts import doubt_about_layout, tables_beside
from lightning_data.formats.folders.splits import find_images
from lightning_data.formats.folders.table_files import find_tables
from lightning_data.formats.tables.rules import TableRules
from lightning_data.sources.files import FileSource


def read_image_folder(
    data_dir: str | os.PathLike,
    *,
    labels_file: Any = None,
    classes: Sequence[str] | None = None,
    rule: FolderRule = "torchvision",
    table_rules: TableRules | None = None,
    wants_labels: bool = True,
    storage_options: Mapping[str, Any] | None = None,
) -> dict[str, FileSource]:
    """The source of each split that a folder, an archive or a URL has.

    Args:
        data_dir: Where the images are.
        labels_file: A table's path, in `data_dir` or elsewhere; a DataFrame; or a mapping from splits to those.
        classes: The classes, in the order of their labels. By default, those that are found.
        rule: Says which folder is an image's class, and the order of the rows.
        table_rules: How to read `labels_file`.
        wants_labels: Whether batches are to have labels. If not, no table needs any.
        storage_options: For fsspec.
    """
    tree = open_tree(data_dir, storage_options)
    listings = tree.walk()
    splits = find_images(tree, listings, rule, classes or (), has_table=labels_file is not None)
    if labels_file is None and (table := _tiny_imagenet_table(tree, splits)):
        if classes is None:
            labels_file = table
        else:  # which leave val/images/ out, so that validation rows are held out from training
            warn(f'{tree.describe(table)} is not read. To validate on the images in it, pass labels_file="{table}".')

    if labels_file is None:
        splits = {split: without_loose_images(tree, images) for split, images in splits.items()}
        first = next(iter(splits))
        splits[first] = _noting_layout(tree, listings, splits[first], classes or (), wants_labels)
        sources = file_sources(tree, splits, classes or usual_classes(tree, splits, rule))
    else:
        from lightning_data.formats.folders.labels_file import sources_from_tables  # which loads pyarrow

        tops = {split: images.top for split, images in splits.items()}
        files = find_tables(labels_file, tree, os.fspath(data_dir), tops, storage_options)
        sources = sources_from_tables(tree, splits, files, table_rules or TableRules(), classes, wants_labels, rule)

    if list(sources) == ["train"] and not sources["train"].row_targets.labelled().any():
        sources["predict"] = sources["train"]
    return sources


def _tiny_imagenet_table(tree: Tree, splits: Mapping[str, FolderImages]) -> str | None:
    """Tiny ImageNet has class folders for training, and a list of the classes of ``val/images/``."""
    if "train" not in splits or "val" not in splits:
        return None
    path = join(splits["val"].top, "val_annotations.txt")
    is_flat = list(splits["val"].names) == ["images"]
    has_class_folders = bool(splits["train"].names) and "images" not in splits["train"].names
    return path if is_flat and has_class_folders and tree.is_file(path) else None


def _noting_layout(
    tree: Tree, listings: Mapping[str, Listing], images: FolderImages, classes: Sequence[str], wants_labels: bool
) -> FolderImages:
    """The first split, with notes of the tables that are not read, and of any doubt that its folders are classes."""
    if tables := tables_beside(listings, images.top):
        images = images.noting("tables not read, unless passed as labels_file=", listed(tables))
    if doubt := doubt_about_layout(tree, listings, images, classes, wants_labels):
        warn(f"{tree.describe(images.top)}: {doubt}")
        images = images.doubting(doubt)
    return images
