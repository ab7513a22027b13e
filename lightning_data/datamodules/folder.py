"""A folder of pictures."""

import copy
import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import get_args

from lightning_data import recipes
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule, option
from lightning_data.datamodules.options import ClassOptions, DecodeOptions, OptionGroup, PathLike
from lightning_data.errors import DataError, check_choice
from lightning_data.files.credentials import without_credentials
from lightning_data.files.trees import Tree, is_url, open_tree
from lightning_data.formats.folders.classes import UntrainedClass, file_sources, usual_classes, without_loose_images
from lightning_data.formats.folders.images import FolderRule
from lightning_data.formats.folders.splits import find_images
from lightning_data.formats.folders.table import labelled_by_table
from lightning_data.recipes import Recipe
from lightning_data.sources.source import Source

# ImageNet's statistics, weighted as the colours are in grey.
_GREY_MEAN, _GREY_STD = (0.459,), (0.226,)


@dataclass(kw_only=True, eq=False, repr=False)
class FolderOptions(OptionGroup):
    """The option of data sets whose classes are folders."""

    folder_rule: FolderRule = option(
        "torchvision",
        "data",
        '``"torchvision"``: the class of an image is its top folder, in ``sorted()`` order. ``"timm"``: it is its own '
        "folder, and classes and files are in natural, case-blind order.",
    )

    def _check(self) -> None:
        super()._check()
        check_choice("folder_rule", self.folder_rule, get_args(FolderRule))


def with_every_class(data: DataModule) -> DataModule:
    """The data; or a copy with all classes named, if a split has one that training lacks."""
    try:
        _ = data._corpus
    except UntrainedClass as error:
        data = copy.copy(data)
        data.classes = error.classes
    return data


def photo_recipe(channels: int) -> Recipe:
    """The usual recipe of photographs, in colour or in grey."""
    return recipes.imagenet() if channels == 3 else recipes.imagenet(mean=_GREY_MEAN, std=_GREY_STD)


@datamodule
class ImageFolderDataModule(DataModule, FolderOptions, ClassOptions, DecodeOptions):  # type: ignore[misc]
    """Images in ``<class>/`` folders, in ``{train,val,test}/<class>/`` folders, or in a flat folder.

    Args:
        data_dir: A folder, a ``.zip`` or uncompressed ``.tar``, or an fsspec URL.
        labels_file: A CSV file of file names and classes, in place of class folders. A relative path is looked for
            in `data_dir`, then in the working folder.
    """

    data_dir: PathLike
    _: KW_ONLY
    labels_file: PathLike | None = None

    def _usual_recipe(self) -> Recipe:
        return photo_recipe(self.channels)

    def _audited(self) -> DataModule:
        return with_every_class(self)

    def _read_sources(self) -> Mapping[str, Source]:
        tree, classes = open_tree(self.data_dir, self.storage_options), self._known_classes()
        splits = find_images(tree, self.folder_rule, classes or (), self.labels_file is not None)
        if self.labels_file is not None:
            splits, classes = labelled_by_table(splits, *self._table(tree, os.fspath(self.labels_file)), classes)
        else:
            splits = {split: without_loose_images(tree, images) for split, images in splits.items()}
            classes = classes or usual_classes(tree, splits, self.folder_rule)
        sources = file_sources(tree, splits, classes)
        if list(splits) == ["train"] and not any(splits["train"].counts().values()):
            sources["predict"] = sources["train"]
        return sources

    def _table(self, tree: Tree, path: str) -> tuple[bytes, str]:
        """The content of `labels_file`, and what messages call it."""
        place = tree
        if os.path.isabs(path) or is_url(path) or not tree.is_file(inside := path.removeprefix(f"{self.data_dir}/")):
            folder, inside = os.path.split(path)
            place = open_tree(folder or ".", self.storage_options)
        if not place.is_file(inside):
            raise DataError(f"labels_file={without_credentials(path)!r} is neither a file nor in {tree.location}.")
        return place.read([inside])[0], place.describe(inside)
