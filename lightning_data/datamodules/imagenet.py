"""ImageNet-2012, or any subset of it."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY

from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule
from lightning_data.datamodules.folder import FolderOptions, photo_recipe, with_every_class
from lightning_data.datamodules.options import ClassOptions, DecodeOptions, PathLike
from lightning_data.errors import DataError
from lightning_data.files.trees import Tree, is_url, open_tree
from lightning_data.formats.folders.classes import file_sources, usual_classes, without_loose_images
from lightning_data.formats.folders.imagenet import labelled_validation
from lightning_data.formats.folders.images import Images
from lightning_data.formats.folders.splits import split_folders
from lightning_data.recipes import Recipe
from lightning_data.sources.source import Source

_ROOTS = "", "ILSVRC/Data/CLS-LOC"  # the second is Kaggle's
_WNID = re.compile(r"n\d{8}")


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
        return photo_recipe(self.channels)

    def _known_classes(self) -> Sequence[str] | None:
        """Where there is no data to show a subset, a model can still be built for the whole."""
        if vars(self)["classes"] is not None or is_url(self.data_dir) or self._is_on_disk():
            return super()._known_classes()
        from torchvision.models import ResNet50_Weights

        return ResNet50_Weights.DEFAULT.meta["categories"]

    def _is_on_disk(self) -> bool:
        return os.path.exists(os.path.expanduser(self.data_dir)) and bool(_tops(open_tree(self.data_dir)))

    def _audited(self) -> DataModule:
        return with_every_class(self)

    def _read_sources(self) -> Mapping[str, Source]:
        tree, given = open_tree(self.data_dir, self.storage_options), super()._known_classes()
        splits = {
            split: without_loose_images(tree, Images.below(top, tree.walk(top), self.folder_rule))
            for split, top in _tops(tree).items()
        }
        splits = {split: images for split, images in splits.items() if len(images.paths)}
        if not splits or ("train" in splits and not splits["train"].names):
            raise DataError(
                f"{tree.location} does not hold ImageNet, which cannot be downloaded without an account. Get it from "
                "image-net.org or Kaggle, and unpack it to train/<wnid>/*.JPEG and val/."
            )
        if "val" in splits and not splits["val"].names:
            splits["val"] = labelled_validation(tree, splits["val"])
            if given is None and "train" in splits:
                splits["val"] = splits["val"].only(set(splits["train"].names), "images of other classes")
        if given is not None and not set(given).isdisjoint(name for one in splits.values() for name in one.names):
            splits = {split: images.only(set(given), "images of other classes") for split, images in splits.items()}
        return file_sources(tree, splits, given or usual_classes(tree, splits, self.folder_rule))


def _tops(tree: Tree) -> dict[str, str]:
    """The folder of each split. Class folders without a split's are for training."""
    for root in _ROOTS:
        if tops := split_folders(tree, root, tree.listing(root).folders):
            return tops
    folders = tree.listing().folders
    return {"train": ""} if folders and all(map(_WNID.fullmatch, folders)) else {}
