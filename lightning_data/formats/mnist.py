"""MNIST and Fashion-MNIST: where their four IDX files are, and what these hold."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lightning_data.errors import DataError, warn
from lightning_data.files.download import RemoteFile, local_folder
from lightning_data.formats.idx import read_idx
from lightning_data.sources.arrays import ArraySource

_NAMES = {
    "train": ("train-images-idx3-ubyte", "train-labels-idx1-ubyte"),
    "test": ("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"),
}
# The files of the two have the same names and sizes, so only their content tells them apart.
_BY_FIRST_TEST_LABELS = {(7, 2, 1, 0, 4, 1, 4, 9, 5, 9): "MNIST", (9, 2, 1, 1, 6, 1, 4, 6, 5, 7): "FashionMNIST"}

SplitPaths = dict[str, tuple[Path, Path]]
"""For each split, the file of its images and the file of its labels."""


@dataclass(frozen=True)
class MnistFiles:
    """A data set in MNIST's layout.

    Attributes:
        name: Its class in torchvision, which knows its addresses and names its folder.
        classes: The name of each class number.
    """

    name: str
    classes: Sequence[str]

    def locate(self, data_dir: str | os.PathLike, download: bool = False, mirror: str | None = None) -> SplitPaths:
        """The paths of the four files, after a download if need be."""
        folder = local_folder(data_dir)
        return {
            split: (self._path(folder, images, download, mirror), self._path(folder, labels, download, mirror))
            for split, (images, labels) in _NAMES.items()
        }

    def read(self, paths: SplitPaths) -> dict[str, ArraySource]:
        """The splits in what `locate` gave."""
        sources = {split: self._source(images, labels) for split, (images, labels) in paths.items()}
        first_labels = tuple(sources["test"].columns["label"][:10])
        found = _BY_FIRST_TEST_LABELS.get(first_labels, self.name)
        if found != self.name:
            warn(f"{paths['test'][1].parent} holds {found}, not {self.name}. Use {found}DataModule, or another folder.")
        return sources

    def _path(self, folder: Path, name: str, download: bool, mirror: str | None) -> Path:
        raw, packed = folder / self.name / "raw", f"{name}.gz"
        for place in raw, raw.parent, folder:
            for spelling in name, packed, name.replace("-idx", ".idx"):  # some unzippers write the last
                if (place / spelling).is_file():
                    return place / spelling
        import torchvision

        theirs = getattr(torchvision.datasets, self.name)
        urls = [address + packed for address in theirs.mirrors]
        return RemoteFile(packed, urls, dict(theirs.resources)[packed]).fetch(raw, download, mirror)

    def _source(self, images_file: Path, labels_file: Path) -> ArraySource:
        images, labels = read_idx(images_file, (28, 28)), read_idx(labels_file, ())
        if len(images) != len(labels) or labels.max(initial=0) >= len(self.classes):
            raise DataError(
                f"{labels_file} does not go with {images_file}: it has {len(labels):,} labels up to "
                f"{labels.max(initial=0)}, for {len(images):,} images in {len(self.classes)} classes. Fetch both again."
            )
        return ArraySource(images[..., None], {"label": labels}, self.classes)


MNIST = MnistFiles("MNIST", tuple("0123456789"))
FASHION_MNIST = MnistFiles(
    "FashionMNIST",
    ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
