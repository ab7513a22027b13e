"""MNIST and Fashion-MNIST."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import ClassVar

from lightning_data import recipes
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule
from lightning_data.datamodules.options import DownloadOptions, PathLike
from lightning_data.formats.mnist import FASHION_MNIST, MNIST, MnistFiles
from lightning_data.recipes import Recipe
from lightning_data.sources.source import Source


@datamodule
class _IDX(DataModule, DownloadOptions):
    """The base of the DataModules whose data is four IDX files."""

    data_dir: PathLike = field(
        default="data",
        metadata={"help": "Holds the four IDX files, gzipped or not, or is a folder that torchvision has filled."},
    )

    _fields = "image", "augmented"
    _image_shape = (28, 28, 1)
    _files: ClassVar[MnistFiles]

    def _known_classes(self) -> Sequence[str]:
        return self._files.classes

    def _download(self) -> None:
        self._files.locate(self.data_dir, self.download, self.mirror)

    def _read_sources(self) -> Mapping[str, Source]:
        return self._files.read(self._files.locate(self.data_dir))


@datamodule
class MNISTDataModule(_IDX):
    """MNIST: 60,000 training and 10,000 test images of handwritten digits, grey, of 28 x 28 pixels."""

    _files = MNIST

    def _usual_recipe(self) -> Recipe:
        return recipes.mnist()


@datamodule
class FashionMNISTDataModule(_IDX):
    """Fashion-MNIST: 60,000 training and 10,000 test images of clothes in 10 classes, grey, of 28 x 28 pixels."""

    _files = FASHION_MNIST

    def _usual_recipe(self) -> Recipe:
        return recipes.fashion_mnist()
