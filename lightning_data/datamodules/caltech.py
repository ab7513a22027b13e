"""Caltech-256."""

from collections.abc import Mapping, Sequence

from lightning_data.datamodules import building
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule
from lightning_data.datamodules.options import DecodeOptions, DownloadOptions, PathLike
from lightning_data.formats.folders.caltech import CLASSES, locate_caltech, read_caltech
from lightning_data.recipes import Recipe
from lightning_data.sources.source import Source


@datamodule
class Caltech256DataModule(DataModule, DownloadOptions, DecodeOptions):
    """Photographs of 256 kinds of object, and of clutter. It has no splits of its own.

    Args:
        data_dir: Holds ``256_ObjectCategories/`` or its ``.tar``, directly or in ``caltech256/`` as torchvision puts
            them; or is that folder or archive itself, or its URL. The archive is read in place.
    """

    data_dir: PathLike = "data"

    @property
    def _image_shape(self) -> tuple[int, int, int]:  # type: ignore[override]
        return 300, 400, self.channels

    def _known_classes(self) -> Sequence[str]:
        return list(CLASSES)

    def _usual_recipe(self) -> Recipe:
        return building.photo_recipe(self.channels)

    def _download(self) -> None:
        locate_caltech(self.data_dir, self.download, self.mirror)

    def _read_sources(self) -> Mapping[str, Source]:
        return read_caltech(locate_caltech(self.data_dir, self.download, self.mirror), self.storage_options)
