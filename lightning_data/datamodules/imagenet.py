"""ImageNet-2012, or any subset of it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY

from lightning_data.datamodules import building
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule
from lightning_data.datamodules.folder import FolderOptions, with_every_class
from lightning_data.datamodules.options import ClassOptions, DecodeOptions, PathLike
from lightning_data.files.trees import is_url, open_tree
from lightning_data.formats.folders.imagenet import imagenet_folders, read_imagenet
from lightning_data.recipes import Recipe
from lightning_data.sources.source import Source


@datamodule
class ImageNetDataModule(DataModule, FolderOptions, ClassOptions, DecodeOptions):  # type: ignore[misc]
    """ImageNet-2012. Its classes are the WordNet ids that ``train/`` has, or those in `classes`.

    Args:
        data_dir: A folder, an archive or a URL with ``train/<wnid>/`` and ``val/``, or Kaggle's download. A flat
            ``val/`` needs ``LOC_val_solution.csv`` or the devkit beside it.
        apply_exif: Turn photographs upright, as their EXIF orientation says. Published results do not.
    """

    data_dir: PathLike = "data"
    _: KW_ONLY
    apply_exif: bool = False

    @property
    def _image_shape(self) -> tuple[int, int, int]:  # type: ignore[override]
        return 375, 500, self.channels

    def _usual_recipe(self) -> Recipe:
        return building.photo_recipe(self.channels)

    def _known_classes(self) -> Sequence[str] | None:
        """Where there is no data to show a subset, a model can still be built for the whole."""
        if vars(self)["classes"] is not None or is_url(self.data_dir) or self._is_on_disk():
            return super()._known_classes()
        from torchvision.models import ResNet50_Weights

        return ResNet50_Weights.DEFAULT.meta["categories"]

    def _is_on_disk(self) -> bool:
        return os.path.exists(os.path.expanduser(self.data_dir)) and bool(imagenet_folders(open_tree(self.data_dir)))

    def _audited(self) -> DataModule:
        return with_every_class(self)

    def _read_sources(self) -> Mapping[str, Source]:
        tree = open_tree(self.data_dir, self.storage_options)
        return read_imagenet(tree, super()._known_classes(), self.folder_rule)
