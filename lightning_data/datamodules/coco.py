"""Object detection from files in COCO's format."""

import os
import posixpath
from collections.abc import Mapping
from dataclasses import KW_ONLY
from pathlib import PurePath

from lightning_data.datamodules import building
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule
from lightning_data.datamodules.options import DecodeOptions, DetectionOptions, PathLike
from lightning_data.errors import DataError
from lightning_data.files.trees import Tree, open_tree
from lightning_data.formats.coco.categories import shared_classes
from lightning_data.formats.coco.layouts import find_annotations, image_folders
from lightning_data.formats.coco.records import parse
from lightning_data.formats.coco.source import CocoSource
from lightning_data.sources.source import Source
from lightning_data.tasks.task import Task

_SPLITS = ("train", "val", "test")


@datamodule
class CocoDataModule(DataModule, DetectionOptions, DecodeOptions):
    """COCO itself, or an export in its format from Roboflow, CVAT or Label Studio.

    Args:
        data_dir: A folder, a ``.zip`` or uncompressed ``.tar``, or an fsspec URL.
        train_annotations: The training split's JSON file: within `data_dir`, or else any path or URL. Once one split's
            is given, no other is searched for.
        train_images: The folder of its images, likewise. By default the usual places near the JSON file are tried.
        val_annotations: The same for validation. Without it, some training images are held out.
        val_images: The folder of its images.
        test_annotations: The same for testing. It may list images only.
        test_images: The folder of its images.
    """

    data_dir: PathLike | None = None
    _: KW_ONLY
    train_annotations: PathLike | None = None
    train_images: PathLike | None = None
    val_annotations: PathLike | None = None
    val_images: PathLike | None = None
    test_annotations: PathLike | None = None
    test_images: PathLike | None = None

    def _check(self) -> None:
        super()._check()
        if self.data_dir is None and not self._given("annotations"):
            raise ValueError("CocoDataModule needs data_dir, or train_annotations and train_images.")

    def _make_task(self) -> Task:
        return building.detection(self._options)

    def _read_sources(self) -> Mapping[str, Source]:
        root = None if self.data_dir is None else open_tree(self.data_dir, self.storage_options)
        files = {split: self._file(root, path) for split, path in self._given("annotations").items()}
        if root is not None and not files:
            found = find_annotations(root)
            files = {split: (root, found[split]) for split in _SPLITS if split in found}
            if len(files) == 1 and (self.num_folds or self.val_split not in (None, 0, "test")):
                files = {"train": files.popitem()[1]}  # whatever its name, there is no other file to split
        images = {split: (tree, image_folders(path)) for split, (tree, path) in files.items()}
        for split, path in self._given("images").items():
            if split not in files:
                raise ValueError(f"{split}_images needs {split}_annotations, the JSON file that lists those images.")
            images[split] = self._folder(root, path)
        records = [parse(tree.read([path])[0], tree.describe(path)) for tree, path in files.values()]
        if not any(own.image_ids for own in records):
            raise DataError(f'{records[0].name} has an empty list of "images". Export it again with the images.')
        return {
            split: CocoSource(own, classes, *images[split], self._decoding(), spot_check=self.on_error != "skip")
            for split, own, classes in zip(files, records, shared_classes(records), strict=True)
        }

    def _given(self, kind: str) -> dict[str, str]:
        paths = {split: getattr(self, f"{split}_{kind}") for split in _SPLITS}
        return {split: os.path.expanduser(path).replace(os.sep, "/") for split, path in paths.items() if path}

    def _file(self, root: Tree | None, path: str) -> tuple[Tree, str]:
        if root is not None and root.is_file(inner := _within(root, path)):
            return root, inner
        folder, name = posixpath.split(path)
        if posixpath.basename(folder) == "annotations":  # its images are beside that folder
            folder, name = posixpath.dirname(folder), f"annotations/{name}"
        if root is not None and not os.path.isabs(path) and "://" not in path and not os.path.exists(path):
            return root, path  # reading it then names the place that was most likely meant
        return open_tree(folder or ".", self.storage_options), name

    def _folder(self, root: Tree | None, path: str) -> tuple[Tree, list[str]]:
        if root is not None and root.is_folder(inner := _within(root, path)):
            return root, [inner]
        return open_tree(path, self.storage_options), [""]


def _within(root: Tree, path: str) -> str:
    """A path as the tree spells it, if it is relative to the tree or leads into it."""
    return f"{PurePath(path).as_posix()}/".removeprefix(f"{root.location}/").removeprefix("./").rstrip("/")
