"""Trees that learn all their files at once, because asking about one is slow: archives and URLs."""

import posixpath
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from lightning_data.errors import DataError
from lightning_data.files.trees import saved
from lightning_data.files.trees.tree import MAX_FILE, TOO_LARGE, Listing, Tree, decoded, encoded, join
from lightning_data.sampling.keyed import digest

MAX_PATH = 4096
"""Longer paths are refused."""


class Entry(NamedTuple):
    """A file; or a folder, if its path ends in a slash. It takes up `length` bytes, in an archive from `start`."""

    path: str
    stamp: int = 0
    start: int = 0
    length: int = 0


class FileCatalogue(msgspec.Struct, frozen=True):
    """Entries without an object for each.

    Attributes:
        listings: By the folder's path.
        keys: (N,) uint64, sorted: a hash of each file's path.
        values: (N, 3) uint64: its stamp, start and length.
    """

    listings: dict[bytes, Listing]
    keys: bytes
    values: bytes

    @classmethod
    def of(cls, entries: Iterable[Entry], location: str) -> "FileCatalogue":
        """The catalogue of some entries. If a path is repeated the last counts, as when an archive is unpacked."""
        files: dict[bytes, bytearray] = defaultdict(bytearray, {b"": bytearray()})
        keys, values = array("Q"), array("Q")
        with saved.progress(location) as progress:
            for entry in entries:
                if len(entry.path) > MAX_PATH:
                    raise DataError(
                        f"{location} has a path of {len(entry.path):,} characters. The limit is {MAX_PATH}."
                    )
                path = _plain(entry.path)
                if entry.path.endswith("/") or not path:
                    files.setdefault(path, bytearray())
                    continue
                folder, _, name = path.rpartition(b"/")
                files[folder] += name + b"/"
                keys.append(digest(path))
                values.extend(entry[1:])
                progress.update()
        unique, last = np.unique(np.frombuffer(keys, np.uint64)[::-1], return_index=True)
        table = np.frombuffer(values, np.uint64).reshape(-1, 3)[::-1][last]
        return cls(_listings(files), unique.tobytes(), table.tobytes())

    def __len__(self) -> int:
        return len(self.keys) // 8

    def has_layout_of(self, other: "FileCatalogue") -> bool:
        """Whether both have the same files, at the same starts and of the same lengths."""
        return self.keys == other.keys and np.array_equal(self._table()[:, 1:], other._table()[:, 1:])

    def _table(self) -> np.ndarray:
        return np.frombuffer(self.values, np.uint64).reshape(-1, 3)

    def find(self, paths: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """(N,) whether each file is there, and (N, 3) its values, or zeros."""
        keys, table = np.frombuffer(self.keys, np.uint64), self._table()
        wanted = np.fromiter((digest(_plain(path)) for path in paths), np.uint64, len(paths))
        places = keys.searchsorted(wanted)
        found = places < keys.searchsorted(wanted, "right")
        values = np.zeros((len(paths), 3), np.uint64)
        values[found] = table[places[found]]
        return found, values


class CataloguedTree(Tree):
    """Answers everything but `read` from its catalogue, in which its root is the folder `prefix`."""

    catalogue: FileCatalogue
    prefix: str = ""

    def listing(self, folder: str = "") -> Listing:
        return self.catalogue.listings.get(_plain(join(self.prefix, folder)), Listing(b"", b""))

    def is_folder(self, path: str) -> bool:
        return _plain(join(self.prefix, path)) in self.catalogue.listings

    def is_file(self, path: str) -> bool:
        return bool(self._find([path])[0][0])

    def stamps(self, paths: Sequence[str]) -> np.ndarray:
        return self._find(paths)[1][:, 0].copy()

    def _locate(self, paths: Sequence[str]) -> list[list[int]]:
        """The stamps, the starts and the lengths of files that are about to be read."""
        found, values = self._find(paths)
        is_unreadable = ~found | (values[:, 2] > MAX_FILE)
        if is_unreadable.any():
            place = int(is_unreadable.argmax())
            raise self.unreadable(paths[place], TOO_LARGE if found[place] else FileNotFoundError())
        return values.T.tolist()

    def _find(self, paths: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        return self.catalogue.find([join(self.prefix, path) for path in paths])


def _plain(path: str) -> bytes:
    """One spelling for ``a/b``, ``./a/b``, ``/a/b`` and ``a//b/``."""
    return encoded(posixpath.normpath(f"/{path}").lstrip("/"))


def _listings(files: dict[bytes, bytearray]) -> dict[bytes, Listing]:
    """The listing of each folder, from the names of its files. A folder need not have an entry of its own."""
    folders: dict[bytes, set[str]] = defaultdict(set)
    for folder in files:
        while folder:
            folder, _, name = folder.rpartition(b"/")
            if decoded(name) in folders[folder]:
                break
            folders[folder].add(decoded(name))
    return {
        folder: Listing.of(folders.get(folder, ()), set(decoded(files.get(folder, b"")).split("/")[:-1]))
        for folder in files.keys() | folders.keys()
    }
