"""From a folder, or from the paths that a user names, to the sources of a COCO data set."""

import os
import posixpath
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from lightning_data.decoding.stored import Decoding
from lightning_data.errors import DataError, listed
from lightning_data.files.trees import Tree, open_tree
from lightning_data.formats.coco.categories import shared_classes
from lightning_data.formats.coco.layouts import find_annotations, image_folders, is_for_another_task, json_files
from lightning_data.formats.coco.records import parse
from lightning_data.formats.coco.source import CocoSource
from lightning_data.split_names import LABELLED_SPLITS

_Path = str | os.PathLike
_StorageOptions = Mapping[str, Any] | None


def read_coco(
    data_dir: _Path | None,
    annotations: Mapping[str, _Path] | None = None,
    images: Mapping[str, _Path] | None = None,
    *,
    decoding: Decoding | None = None,
    storage_options: _StorageOptions = None,
    spot_check: bool = True,
    lone_file_is_train: bool = False,
    masks: bool = False,
    keypoints: bool = False,
) -> dict[str, CocoSource]:
    """A source for each split that has an annotation file.

    Args:
        data_dir: A folder, an archive or a URL. It is searched if `annotations` names no file.
        annotations: The JSON file of some splits: within `data_dir`, or else any path or URL.
        images: The folder of some splits' images, likewise. By default the usual places near the JSON file are tried.
        decoding: Decides the frame of an image whose size is not stated.
        storage_options: For fsspec.
        spot_check: Open some images, to see whether they have their stated sizes.
        lone_file_is_train: If the search finds one file, it is the training split's, whatever its name.
        masks: Read the objects' masks too.
        keypoints: Read their keypoints too. The search then prefers files that are named like COCO's own for them.
    """
    root = None if data_dir is None else open_tree(data_dir, storage_options)
    files = {split: _locate_file(root, path, storage_options) for split, path in (annotations or {}).items()}
    unused = []
    if root is not None and not files:
        found = find_annotations(root, keypoints)
        files = {split: (root, found[split]) for split in LABELLED_SPLITS if split in found}
        if len(files) == 1 and lone_file_is_train:
            files = {"train": files.popitem()[1]}
        unused = [path for path in json_files(root) if path not in found.values() and not is_for_another_task(path)]

    folders = {split: (tree, image_folders(path)) for split, (tree, path) in files.items()}
    for split, path in (images or {}).items():
        if split not in files:
            raise ValueError(f"{split}_images needs {split}_annotations, the JSON file that lists those images.")
        folders[split] = _locate_folder(root, path, storage_options)

    records = [
        parse(tree.read([path])[0], tree.describe(path), masks=masks, keypoints=keypoints)
        for tree, path in files.values()
    ]
    if not any(own.image_ids for own in records):
        raise DataError(f'{records[0].name} has an empty list of "images". Export it again with the images.')
    sources = {
        split: CocoSource(own, classes, *folders[split], decoding or Decoding(), spot_check)
        for split, own, classes in zip(files, records, shared_classes(records), strict=True)
    }
    if unused:
        first = next(iter(sources.values()))
        first.notes = {**first.notes, "JSON files not used, unless named as annotations": listed(unused)}
    return sources


def _locate_file(root: Tree | None, given: _Path, storage_options: _StorageOptions) -> tuple[Tree, str]:
    """The tree that holds an annotation file, and the file's path in it."""
    path = _with_slashes(given)
    if root is not None and root.is_file(inner := _within(root, path)):
        return root, inner
    if root is not None and not os.path.isabs(path) and "://" not in path and not os.path.exists(path):
        return root, path  # reading it then names the place that was most likely meant
    folder, name = posixpath.split(path)
    if posixpath.basename(folder) == "annotations":  # its images are beside that folder
        folder, name = posixpath.dirname(folder), f"annotations/{name}"
    return open_tree(folder or ".", storage_options), name


def _locate_folder(root: Tree | None, given: _Path, storage_options: _StorageOptions) -> tuple[Tree, list[str]]:
    """The tree that holds a folder of images, and a list of the folder's path in it."""
    path = _with_slashes(given)
    if root is not None and root.is_folder(inner := _within(root, path)):
        return root, [inner]
    return open_tree(path, storage_options), [""]


def _with_slashes(path: _Path) -> str:
    return os.path.expanduser(path).replace(os.sep, "/")


def _within(root: Tree, path: str) -> str:
    """A path as the tree spells it, if it is relative to the tree or leads into it."""
    relative = f"{PurePath(path).as_posix()}/".removeprefix(f"{root.location}/")
    return relative.removeprefix("./").rstrip("/")
