"""CIFAR's files: the Python or the binary version, in a folder or in their archive."""

import tarfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from lightning_data.errors import DataError, listed
from lightning_data.files.storage import atomic
from lightning_data.formats.pickles import unpickle
from lightning_data.sources.arrays import ArraySource

MAX_BYTES = 2**30
"""A member of an archive that claims more is refused."""

_SIDE, _PIXELS = 32, 3 * 32 * 32


@dataclass(frozen=True)
class CifarFiles:
    """What one of the CIFARs calls its files.

    Attributes:
        name: The start of its archives' names.
        folders: What its Python and its binary archive unpack to.
        splits: The files of each split, in order. In the binary version they end in ``.bin``.
        label_keys: The kinds of label, in the order in which they precede a binary record's pixels.
    """

    name: str
    folders: tuple[str, str]
    splits: Mapping[str, Sequence[str]]
    label_keys: tuple[str, ...]

    def find(self, data_dir: Path) -> Path | None:
        """A folder that has every file, else an archive. `data_dir` may be either, or hold either."""
        archives = [data_dir / f"{self.name}-{version}.tar.gz" for version in ("python", "binary")]
        complete = (folder for folder in self._folders(data_dir) if len(self._in(folder)) == len(self._names))
        return next(complete, None) or next((path for path in (*archives, data_dir) if path.is_file()), None)

    def missing(self, data_dir: Path) -> list[Path]:
        """What a folder lacks that has only some of the files."""
        folder = next((folder for folder in self._folders(data_dir) if self._in(folder)), None)
        return [] if folder is None else [folder / name for name in self._names if name not in self._in(folder)]

    def unpack(self, archive: Path) -> None:
        """Put an archive's files where torchvision does. Until all are there, `find` gives the archive."""
        for name, content in _members(archive):
            if not (path := archive.parent / self.folders[0] / name).exists():
                with atomic(path) as draft:
                    draft.write_bytes(content)

    def read(self, place: Path, label_key: str, classes: Sequence[str]) -> dict[str, ArraySource]:
        """The splits in what `find` gave."""
        batches = {
            stem: self._batch(content, str(place / name), label_key, len(classes))
            for name, content in (_members(place) if place.is_file() else _contents(list(self._in(place).values())))
            if (stem := name.removesuffix(".bin")) in self._names
        }
        if lacking := [name for name in self._names if name not in batches]:
            raise DataError(f"{place} is not the archive of {self.name}: it lacks {listed(lacking)}.")
        return {split: _source([batches[name] for name in names], classes) for split, names in self.splits.items()}

    @property
    def _names(self) -> list[str]:
        return [name for names in self.splits.values() for name in names]

    def _folders(self, data_dir: Path) -> list[Path]:
        return [*(data_dir / folder for folder in self.folders), data_dir]

    def _in(self, folder: Path) -> dict[str, Path]:
        return {name: path for name in self._names for end in (".bin", "") if (path := folder / (name + end)).is_file()}

    def _batch(self, content: bytes, name: str, label_key: str, num_classes: int) -> tuple[np.ndarray, np.ndarray]:
        """(N, 3072) planar pixels and (N,) labels."""
        try:
            if name.endswith(".bin"):
                records = np.frombuffer(content, np.uint8).reshape(-1, len(self.label_keys) + _PIXELS)
                pixels, labels = records[:, -_PIXELS:], records[:, self.label_keys.index(label_key)]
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
