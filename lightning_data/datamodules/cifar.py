"""CIFAR-10 and CIFAR-100."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, field
from typing import ClassVar, Literal

from lightning_data import recipes
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule
from lightning_data.datamodules.options import DownloadOptions, PathLike
from lightning_data.errors import check_choice
from lightning_data.formats.cifar import CIFAR10, CIFAR100, CifarFiles
from lightning_data.recipes import Recipe
from lightning_data.sources.source import Source


@datamodule
class _CIFAR(DataModule, DownloadOptions):
    """The base of the DataModules of CIFAR-10 and CIFAR-100."""

    data_dir: PathLike = field(
        default="data",
        metadata={
            "help": "Holds the archive (the Python or the binary version), packed or unpacked; or is the archive."
        },
    )

    _fields = "image", "augmented"
    _image_shape = (32, 32, 3)
    _files: ClassVar[CifarFiles]

    def _label_key(self) -> str:
        return "labels"

    def _known_classes(self) -> Sequence[str]:
        return self._files.classes[self._label_key()]

    def _download(self) -> None:
        self._files.locate(self.data_dir, self.download, self.mirror)

    def _read_sources(self) -> Mapping[str, Source]:
        return self._files.read(self._files.locate(self.data_dir), self._label_key())


@datamodule
class CIFAR10DataModule(_CIFAR):
    """CIFAR-10: 50,000 training and 10,000 test photographs of 32 x 32 pixels, in 10 classes."""

    _files = CIFAR10

    def _usual_recipe(self) -> Recipe:
        return recipes.cifar10()


@datamodule
class CIFAR100DataModule(_CIFAR):
    """CIFAR-100: 50,000 training and 10,000 test photographs of 32 x 32 pixels, in 100 classes.

    Args:
        labels: ``"fine"`` for the 100 classes, or ``"coarse"`` for their 20 superclasses.
    """

    _: KW_ONLY
    labels: Literal["fine", "coarse"] = "fine"

    _files = CIFAR100

    def _check(self) -> None:
        super()._check()
        check_choice("labels", self.labels, ("fine", "coarse"))

    def _label_key(self) -> str:
        return f"{self.labels}_labels"

    def _usual_recipe(self) -> Recipe:
        return recipes.cifar100()
