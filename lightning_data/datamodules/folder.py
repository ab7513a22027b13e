"""A folder of pictures."""

import copy
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import get_args

from lightning_data import recipes
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule, option
from lightning_data.datamodules.options import ClassOptions, DecodeOptions, OptionGroup, PathLike
from lightning_data.errors import check_choice
from lightning_data.formats.folders.classes import UntrainedClass
from lightning_data.formats.folders.images import FolderRule, MissingImages
from lightning_data.formats.folders.reading import read_image_folder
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
        try:
            return with_every_class(self)
        except MissingImages:
            lenient = copy.copy(self)
            lenient.on_error = "skip"
            return lenient

    def _read_sources(self) -> Mapping[str, Source]:
        return read_image_folder(
            self.data_dir,
            labels_file=self.labels_file,
            classes=self._known_classes(),
            rule=self.folder_rule,
            skip_missing=self.on_error == "skip",
            wants_labels=self._task.needs_labels,
            storage_options=self.storage_options,
        )
