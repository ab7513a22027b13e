"""MNIST and Fashion-MNIST."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import ClassVar

from lightning_data import recipes
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule
from lightning_data.datamodules.options import DownloadOptions, PathLike
from lightning_data.errors import DataError, warn
from lightning_data.files.download import RemoteFile
from lightning_data.formats.idx import read_idx
from lightning_data.recipes import Recipe
from lightning_data.sources.arrays import ArraySource
from lightning_data.sources.source import Source

_FILES = {
    "train": ("train-images-idx3-ubyte", "train-labels-idx1-ubyte"),
    "test": ("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"),
}
# The files of the two have the same names and sizes, so only their content tells them apart.
_BY_FIRST_TEST_LABELS = {(7, 2, 1, 0, 4, 1, 4, 9, 5, 9): "MNIST", (9, 2, 1, 1, 6, 1, 4, 6, 5, 7): "FashionMNIST"}


@datamodule
class _IDX(DataModule, DownloadOptions):
    """What the two have in common."""

    data_dir: PathLike = field(
        default="data",
        metadata={"help": "Holds the four IDX files, gzipped or not, or is a folder that torchvision has filled."},
    )

    _fields = "image", "augmented"
    _image_shape = (28, 28, 1)
    _in_torchvision: ClassVar[str]

    def _download(self) -> None:
        for names in _FILES.values():
            for name in names:
                self._path(name)

    def _read_sources(self) -> Mapping[str, Source]:
        sources = {split: self._source(*map(self._path, names)) for split, names in _FILES.items()}
        found = _BY_FIRST_TEST_LABELS.get(tuple(sources["test"].columns["label"][:10]), self._in_torchvision)
        if found != self._in_torchvision:
            warn(
                f"{self.data_dir} holds {found}, not {self._in_torchvision}. Use {found}DataModule, or another folder."
            )
        return sources

    def _source(self, images_file: Path, labels_file: Path) -> Source:
        images, labels = read_idx(images_file, (28, 28)), read_idx(labels_file, ())
        if len(images) != len(labels) or labels.max(initial=0) >= self.num_classes:
            raise DataError(
                f"{labels_file} does not go with {images_file}: it has {len(labels):,} labels up to "
                f"{labels.max(initial=0)}, for {len(images):,} images in {self.num_classes} classes. Fetch both again."
            )
        return ArraySource(images[..., None], {"label": labels}, self.classes)

    def _path(self, name: str) -> Path:
        """Where one of the files is, after a download if need be."""
        folder = Path(self.data_dir).expanduser()
        raw = folder / self._in_torchvision / "raw"
        spellings = name, f"{name}.gz", name.replace("-idx", ".idx")  # some unzippers write the last
        for path in (place / spelling for place in (raw, raw.parent, folder) for spelling in spellings):
            if path.is_file():
                return path
        import torchvision

        theirs, name = getattr(torchvision.datasets, self._in_torchvision), f"{name}.gz"
        remote = RemoteFile(name, [mirror + name for mirror in theirs.mirrors], dict(theirs.resources)[name])
        return remote.fetch(raw, self.download, self.mirror)


@datamodule
class MNISTDataModule(_IDX):
    """MNIST: 60,000 training and 10,000 test images of handwritten digits, grey, of 28 x 28 pixels."""

    _in_torchvision = "MNIST"

    def _known_classes(self) -> Sequence[str]:
        return [str(digit) for digit in range(10)]

    def _usual_recipe(self) -> Recipe:
        return recipes.mnist()


@datamodule
class FashionMNISTDataModule(_IDX):
    """Fashion-MNIST: 60,000 training and 10,000 test images of clothes in 10 classes, grey, of 28 x 28 pixels."""

    _in_torchvision = "FashionMNIST"

    def _known_classes(self) -> Sequence[str]:
        return "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"

    def _usual_recipe(self) -> Recipe:
        return recipes.fashion_mnist()
