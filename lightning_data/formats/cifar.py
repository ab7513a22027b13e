"""CIFAR's files: the Python or the binary version, in a folder or in their archive."""

import os
import tarfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from lightning_data.errors import DataError, listed
from lightning_data.files.download import RemoteFile, local_folder
from lightning_data.files.storage import atomic
from lightning_data.formats.pickles import unpickle
from lightning_data.sources.arrays import ArraySource

MAX_BYTES = 2**30
"""A member of an archive that claims more is refused."""

_SIDE, _PIXELS = 32, 3 * 32 * 32
_TEN = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
_FINE = (
    "apple", "aquarium_fish", "baby", "bear", "beaver", "bed", "bee", "beetle", "bicycle", "bottle", "bowl", "boy",
    "bridge", "bus", "butterfly", "camel", "can", "castle", "caterpillar", "cattle", "chair", "chimpanzee", "clock",
    "cloud", "cockroach", "couch", "crab", "crocodile", "cup", "dinosaur", "dolphin", "elephant", "flatfish",
    "forest", "fox", "girl", "hamster", "house", "kangaroo", "keyboard", "lamp", "lawn_mower", "leopard", "lion",
    "lizard", "lobster", "man", "maple_tree", "motorcycle", "mountain", "mouse", "mushroom", "oak_tree", "orange",
    "orchid", "otter", "palm_tree", "pear", "pickup_truck", "pine_tree", "plain", "plate", "poppy", "porcupine",
    "possum", "rabbit", "raccoon", "ray", "road", "rocket", "rose", "sea", "seal", "shark", "shrew", "skunk",
    "skyscraper", "snail", "snake", "spider", "squirrel", "streetcar", "sunflower", "sweet_pepper", "table", "tank",
    "telephone", "television", "tiger", "tractor", "train", "trout", "tulip", "turtle", "wardrobe", "whale",
    "willow_tree", "wolf", "woman", "worm",
)  # fmt: skip
_COARSE = (
    "aquatic_mammals", "fish", "flowers", "food_containers", "fruit_and_vegetables", "household_electrical_devices",
    "household_furniture", "insects", "large_carnivores", "large_man-made_outdoor_things",
    "large_natural_outdoor_scenes", "large_omnivores_and_herbivores", "medium_mammals", "non-insect_invertebrates",
    "people", "reptiles", "small_mammals", "trees", "vehicles_1", "vehicles_2",
)  # fmt: skip


@dataclass(frozen=True)
class CifarFiles:
    """What one of the CIFARs calls its files.

    Attributes:
        name: The start of its archives' names.
        folders: What its Python and its binary archive unpack to.
        splits: The files of each split, in order. In the binary version they end in ``.bin``.
        classes: The class names for each key of labels, in the order in which these precede a binary record's pixels.
        in_torchvision: The name of its class in ``torchvision.datasets``, which knows its address.
    """

    name: str
    folders: tuple[str, str]
    splits: Mapping[str, Sequence[str]]
    classes: Mapping[str, Sequence[str]]
    in_torchvision: str

    def locate(self, data_dir: str | os.PathLike, download: bool = False, mirror: str | None = None) -> Path:
        """The folder or archive that has the data, after a download if need be. `data_dir` may be it, or hold it."""
        folder = local_folder(data_dir)
        if place := self._find(folder):
            return place
        import torchvision

        theirs = getattr(torchvision.datasets, self.in_torchvision)
        try:
            archive = RemoteFile(theirs.filename, [theirs.url], theirs.tgz_md5).fetch(folder, download, mirror)
        except DataError as error:
            lacking = [f"{path} is missing." for path in self._missing(folder)]
            raise DataError("\n".join([*lacking, str(error)])) from None
        self._unpack(archive)
        return self._find(folder) or archive

    def read(self, place: Path, label_key: str) -> dict[str, ArraySource]:
        """The splits in what `locate` gave."""
        files = _members(place) if place.is_file() else _contents(list(self._files_in(place).values()))
        batches = {}
        for name, content in files:
            stem = name.removesuffix(".bin")
            if stem in self._names:
                batches[stem] = self._batch(content, str(place / name), label_key)
        if lacking := [name for name in self._names if name not in batches]:
            raise DataError(f"{place} is not the archive of {self.name}: it lacks {listed(lacking)}.")
        classes = self.classes[label_key]
        return {split: _source([batches[name] for name in names], classes) for split, names in self.splits.items()}

    def _find(self, data_dir: Path) -> Path | None:
        """A folder that has every file, else an archive."""
        archives = [data_dir / f"{self.name}-{version}.tar.gz" for version in ("python", "binary")]
        complete = (folder for folder in self._folders(data_dir) if len(self._files_in(folder)) == len(self._names))
        return next(complete, None) or next((path for path in (*archives, data_dir) if path.is_file()), None)

    def _missing(self, data_dir: Path) -> list[Path]:
        """The paths of the files that are missing from a folder that has only some of them."""
        folder = next((folder for folder in self._folders(data_dir) if self._files_in(folder)), None)
        return [] if folder is None else [folder / name for name in self._names if name not in self._files_in(folder)]

    def _unpack(self, archive: Path) -> None:
        """Put an archive's files where torchvision does. Until all are there, `locate` gives the archive."""
        for name, content in _members(archive):
            if not (path := archive.parent / self.folders[0] / name).exists():
                with atomic(path) as draft:
                    draft.write_bytes(content)

    @property
    def _names(self) -> list[str]:
        return [name for names in self.splits.values() for name in names]

    def _folders(self, data_dir: Path) -> list[Path]:
        return [*(data_dir / folder for folder in self.folders), data_dir]

    def _files_in(self, folder: Path) -> dict[str, Path]:
        """The path of each of the files that a folder has. The Python version wins over the binary one."""
        paths = [(name, folder / (name + ending)) for name in self._names for ending in (".bin", "")]
        return {name: path for name, path in paths if path.is_file()}

    def _batch(self, content: bytes, name: str, label_key: str) -> tuple[np.ndarray, np.ndarray]:
        """(N, 3072) planar pixels and (N,) labels."""
        keys, num_classes = list(self.classes), len(self.classes[label_key])
        try:
            if name.endswith(".bin"):
                records = np.frombuffer(content, np.uint8).reshape(-1, len(keys) + _PIXELS)
                pixels, labels = records[:, -_PIXELS:], records[:, keys.index(label_key)]
            else:
                batch = unpickle(content, name)
                pixels, labels = batch["data"], np.fromiter(batch[label_key], np.int64)
            if not isinstance(pixels, np.ndarray) or (pixels.dtype, pixels.shape) != (np.uint8, (len(labels), _PIXELS)):
                raise ValueError(f"it does not have {_PIXELS} bytes of pixels for each of its {len(labels)} labels")
            if not len(labels) or not 0 <= labels.min() <= labels.max() < num_classes:
                raise ValueError(f"it needs labels from 0 to {num_classes - 1}")
        except (KeyError, OverflowError, TypeError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise DataError(f"{name} is cut off, or not a file of {self.name} ({cause}). Fetch it again.") from None
        return pixels, labels


CIFAR10 = CifarFiles(
    "cifar-10",
    folders=("cifar-10-batches-py", "cifar-10-batches-bin"),
    splits={"train": [f"data_batch_{number}" for number in range(1, 6)], "test": ["test_batch"]},
    classes={"labels": _TEN},
    in_torchvision="CIFAR10",
)
CIFAR100 = CifarFiles(
    "cifar-100",
    folders=("cifar-100-python", "cifar-100-binary"),
    splits={"train": ["train"], "test": ["test"]},
    classes={"coarse_labels": _COARSE, "fine_labels": _FINE},
    in_torchvision="CIFAR100",
)


def _contents(paths: Sequence[Path]) -> Iterator[tuple[str, bytes]]:
    try:
        yield from ((path.name, path.read_bytes()) for path in paths)
    except OSError as error:
        raise DataError(f"{error.filename} cannot be read: {error.strerror}.") from None


def _members(archive: Path) -> Iterator[tuple[str, bytes]]:
    """The name, without its folders, and the content of each file, in one pass."""
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                if member.size > MAX_BYTES:
                    raise ValueError(f"{member.name} claims {member.size:,} bytes, and the limit is {MAX_BYTES:,}")
                if member.isfile() and (file := tar.extractfile(member)):
                    yield PurePosixPath(member.name).name, file.read()
            while tar.fileobj.read(2**20):  # gzip checks its checksum only at the very end
                pass
    except (OSError, EOFError, ValueError, tarfile.TarError, zlib.error) as error:
        cause = str(error).partition(":\n")[0]
        raise DataError(f"{archive} is cut off, damaged or not a tar archive ({cause}). Fetch it again.") from None


def _source(batches: Sequence[tuple[np.ndarray, np.ndarray]], classes: Sequence[str]) -> ArraySource:
    labels = np.concatenate([labels for _, labels in batches], dtype=np.int64)
    images = np.empty((len(labels), _SIDE, _SIDE, 3), np.uint8)
    for channel in range(3):  # several times as fast as copying a transposed view
        planes = [pixels.reshape(-1, 3, _SIDE, _SIDE)[:, channel] for pixels, _ in batches]
        np.concatenate(planes, out=images[..., channel])
    return ArraySource(images, {"label": labels}, classes)
