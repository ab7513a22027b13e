"""The two versions of downsampled ImageNet: where their files are, and what these hold."""

import io
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from lightning_data.columns import Strings
from lightning_data.decoding.reader import PictureReader
from lightning_data.decoding.stored import Decoding
from lightning_data.errors import DataError, listed, printable, warn
from lightning_data.files.storage import cache_folder
from lightning_data.files.trees import Tree, open_tree
from lightning_data.formats.mapped import Chunk, decoded_once
from lightning_data.formats.pickles import unpickle
from lightning_data.sampling.keyed import digest
from lightning_data.sources.arrays import ArraySource
from lightning_data.sources.files import FileSource

NUM_CLASSES = 1000

_STORE = "downsampled-imagenet-v1"
_CHUNK = 1024
_MOST_WORKERS = 16  # beyond this, writing the file is the limit
_BATCHES = range(1, 11)
_BATCH_FILE = {"train": re.compile(r"train_data_batch_(\d+)(\.npz)?"), "val": re.compile(r"val_data()(\.npz)?")}


class SplitFiles(ABC):
    """The files of one split of one version, which may be missing.

    Attributes:
        title: What `info` calls the version.
        advice: Which file to get, and where, for a `side`.
        places: The folders, archives or files that hold it.
    """

    title: ClassVar[str]
    advice: ClassVar[str]
    places: list[Path]

    def __init__(self, root: Path, split: str, side: int) -> None:
        self.root, self.split, self.side = root, split, side

    @abstractmethod
    def chunks(self, workers: int) -> Iterator[Chunk]:
        """All its images, in an order that does not depend on how they are packed."""

    def stamp(self) -> int:
        """A number that changes if any of its files does. No file is opened."""
        stamps = []
        for place in self.places:
            tree = open_tree(place if place.is_dir() else place.parent)
            names = tree.files() if place.is_dir() else [place.name]
            stamps += [ascii(names).encode(), tree.stamps(names).tobytes()]
        return digest(b"".join(stamps))


class Pngs(SplitFiles):
    """Unlabelled PNG files in ``train_32x32`` and ``valid_32x32``, or in their tars."""

    title = "van den Oord et al. 2016 (PNG files, no labels)"
    advice = "van den Oord's train_{side}x{side}.tar from Academic Torrents (image-net.org no longer has it)"

    def __init__(self, root: Path, split: str, side: int) -> None:
        super().__init__(root, split, side)
        name = f"{'valid' if split == 'val' else split}_{side}x{side}"
        # The tar goes first: it is checked for changes at once, and its folder may be half unpacked.
        self.places = [place for place in (root / f"{name}.tar", root / name) if place.exists()][:1]

    def chunks(self, workers: int) -> Iterator[Chunk]:
        tree = open_tree(self.places[0])
        files = tree.files()
        if not (names := [name for name in files if name.lower().endswith(".png")]):
            raise DataError(f"{tree.location} holds no PNG files. Unpack or fetch it again.")
        other_endings = tuple(Image.registered_extensions().keys() - {".png"})
        if others := [name for name in files if name.lower().endswith(other_endings)]:
            warn(f"Leaving out the images of {tree.location} that are not PNG files: {listed(others)}.")
        chunks = _PngChunks(FileSource(tree, Strings.of(names)), self.side)
        workers = min(workers, len(chunks) - 1, _MOST_WORKERS)
        # A generator of its own keeps PyTorch from drawing from the global one.
        loader = DataLoader(chunks, collate_fn=list, num_workers=workers, generator=torch.Generator())
        title = f"Decoding {printable(self.places[0].name)}"
        with tqdm(desc=title, total=len(names), unit=" images", delay=2) as progress:
            for (images,) in loader:
                if isinstance(images, DataError):
                    raise images
                progress.update(len(images))
                yield images, None


class _PngChunks(Dataset[np.ndarray | DataError]):
    def __init__(self, source: FileSource, side: int) -> None:
        self.reader, self.shape = PictureReader(source, Decoding()), (side, side, 3)

    def __len__(self) -> int:
        return -(-len(self.reader.source) // _CHUNK)

    def __getitem__(self, chunk: int) -> np.ndarray | DataError:
        """The images of a chunk. An error is returned and not raised, since PyTorch would bury its message."""
        rows = np.arange(chunk * _CHUNK, min((chunk + 1) * _CHUNK, len(self.reader.source)))
        try:
            return np.stack([self._pixels(*pair) for pair in zip(self.reader.read(rows), rows.tolist(), strict=True)])
        except DataError as error:
            return error

    def _pixels(self, picture: Any, row: int) -> np.ndarray:
        if picture.shape != self.shape:
            raise DataError(
                f"{self.reader.source.describe(row)} is {picture.shape[1]} x {picture.shape[0]} pixels, but "
                f"resolution={self.shape[0]}. Remove it."
            )
        return picture.decode((slice(0, self.shape[0]),) * 2, 1)[0]


class Batches(SplitFiles):
    """``train_data_batch_1`` to ``10`` and ``val_data``, loose or in ``Imagenet32_*`` folders or zips."""

    title = "Chrabaszcz et al. 2017 (labels in the order of map_clsloc.txt, less 1)"
    advice = "Chrabaszcz's Imagenet{side}_train*.zip from image-net.org, which needs an account"

    def __init__(self, root: Path, split: str, side: int) -> None:
        super().__init__(root, split, side)
        entries = sorted(root.glob("*"))
        named = [place for place in entries if place.name.lower().startswith(f"imagenet{side}_{split}")]
        folders = [place for place in named if place.is_dir()]
        zips = [place for place in named if place.suffix == ".zip" and place.with_suffix("") not in folders]
        loose = [place for place in entries if _BATCH_FILE[split].fullmatch(place.name)]
        self.places = (folders + zips) or loose

    def chunks(self, workers: int) -> Iterator[Chunk]:
        found: dict[int, tuple[Tree, str]] = {}
        for place in self.places:
            whole = place.is_dir() or place.suffix == ".zip"
            tree = open_tree(place if whole else place.parent)
            for name in tree.files() if whole else [place.name]:
                if match := _BATCH_FILE[self.split].fullmatch(name.rpartition("/")[2]):
                    found.setdefault(int(match[1] or 1), (tree, name))
        if missing := [number for number in (_BATCHES if self.split == "train" else [1]) if number not in found]:
            name = f"train_data_batch_{missing[0]}" if self.split == "train" else "val_data"
            raise DataError(f"{name} is missing from {self.root}. Fetch and unpack every part of the data set.")
        for _, (tree, name) in tqdm(sorted(found.items()), f"Reading the {self.split} files", delay=2):
            images, labels = self._read(tree.read([name])[0], tree.describe(name))
            for start in range(0, len(images), _CHUNK):
                yield images[start : start + _CHUNK], labels[start : start + _CHUNK]

    def _read(self, content: bytes, name: str) -> tuple[np.ndarray, np.ndarray]:
        try:
            batch = np.load(io.BytesIO(content)) if name.endswith(".npz") else unpickle(content, name)
            data, labels = np.asarray(batch["data"]), np.asarray(batch["labels"])
        except DataError:
            raise
        except Exception as error:  # zipfile, zlib and NumPy's header parser each have their own
            raise DataError(f'{name} has no readable "data" and "labels" ({error}). Fetch it again.') from None
        if data.dtype != np.uint8 or data.shape[1:] != (3 * self.side**2,) or not len(data):
            raise DataError(
                f"{name} holds {data.dtype} of shape {data.shape}, but resolution={self.side} needs uint8 of shape "
                f"(N, {3 * self.side**2}). Pass the resolution of these files."
            )
        if labels.shape != data.shape[:1] or labels.dtype.kind not in "iu":
            raise DataError(f"{name} has {len(data)} images, but labels of {labels.dtype} and shape {labels.shape}.")
        if labels.min() < 1 or labels.max() > NUM_CLASSES:
            raise DataError(
                f"{name} has labels from {labels.min()} to {labels.max()}. The published ones run from 1 to "
                f"{NUM_CLASSES}; for other arrays, use ArrayDataModule."
            )
        return data.reshape(-1, 3, self.side, self.side).transpose(0, 2, 3, 1), labels.astype(np.int64) - 1


VERSIONS: dict[str, type[SplitFiles]] = {"oord": Pngs, "chrabaszcz": Batches}


@dataclass(frozen=True)
class DownsampledImageNet:
    """A folder that should hold downsampled ImageNet.

    Attributes:
        root: Its absolute path.
        side: The resolution.
        version: One of `VERSIONS`, or `None` for the one that is there.
    """

    root: Path
    side: int = 32
    version: str | None = None

    def classes(self) -> list[str]:
        """The class names, which van den Oord's version does not have. No image needs to be there."""
        if self.version == "oord" or list(self._found()) == ["oord"]:
            return []
        if (self.root / "map_clsloc.txt").is_file():
            return _read_class_map(self.root / "map_clsloc.txt")
        return [str(label) for label in range(NUM_CLASSES)]

    def read(self, workers: int = 0, needs_labels: bool = False) -> dict[str, ArraySource]:
        """The splits, as arrays in the user's cache folder. The first call decodes them, in `workers` processes."""
        version, splits = self._only_version()
        if version == "oord" and needs_labels:
            raise DataError(
                f"{self.root} holds van den Oord's downsampled ImageNet, which has no labels. Load it without them, "
                'with returns=("image",), or use the version of Chrabaszcz et al.'
            )
        sources = {}
        for split, files in splits.items():
            folder = cache_folder() / _STORE / f"{version}-{self.side}-{split}-{digest(os.fsencode(self.root)):016x}"
            decode = partial(files.chunks, workers)
            sources[split] = decoded_once(folder / f"{files.stamp():016x}.npy", decode, self.classes() or None)
            sources[split].notes = {"version": files.title}
        return sources

    @property
    def _wanted(self) -> list[str]:
        return [self.version] if self.version else list(VERSIONS)

    def _found(self) -> dict[str, dict[str, SplitFiles]]:
        """The splits of each version that is wanted and has any."""
        found: dict[str, dict[str, SplitFiles]] = {}
        for version in self._wanted:
            for split in "train", "val":
                files = VERSIONS[version](self.root, split, self.side)
                if files.places:
                    found.setdefault(version, {})[split] = files
        return found

    def _only_version(self) -> tuple[str, dict[str, SplitFiles]]:
        found = self._found()
        if not found:
            advice = ", or ".join(VERSIONS[version].advice.format(side=self.side) for version in self._wanted)
            raise DataError(f"{self.root} has no downsampled ImageNet, packed or unpacked. Fetch {advice}.")
        if len(found) > 1:
            raise DataError(
                f"{self.root} holds both versions of downsampled ImageNet, whose pixels differ. Choose with "
                'version="oord" or version="chrabaszcz".'
            )
        return found.popitem()


def _read_class_map(path: Path) -> list[str]:
    """The WordNet ids of a ``map_clsloc.txt``, whose lines are ``id label name``, in the order of the labels."""
    try:
        lines = [line.split() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
        ids = {int(label): wordnet_id for wordnet_id, label, *_ in lines}
        return [ids[label] for label in range(1, NUM_CLASSES + 1)]
    except (OSError, ValueError, KeyError) as error:
        raise DataError(
            f'{path} must be UTF-8 text with a line such as "n02119789 1 kit_fox" for each label from 1 to '
            f"{NUM_CLASSES} ({type(error).__name__}: {error}). Fetch it again, or remove it."
        ) from None
