"""A folder on a disk."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from lightning_data.sampling.keyed import digest
from lightning_data.sources.trees.tree import Listing, Tree


class LocalTree(Tree):
    """Links are followed, except those that lead back to a folder above them."""

    def __init__(self, root: str) -> None:
        self.location = root

    def listing(self, folder: str = "") -> Listing:
        folders, files = [], []
        try:
            with os.scandir(self.describe(folder)) as entries:
                for entry in entries:
                    if not entry.is_symlink():
                        (folders if entry.is_dir() else files).append(entry.name)
                    elif not os.path.isdir(entry):
                        files.append(entry.name)
                    elif not self._loops(folder, entry.path):
                        folders.append(entry.name)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            raise self.unreadable(folder, error) from None
        return Listing.of(folders, files)

    def _loops(self, folder: str, link: str) -> bool:
        target, here = os.path.realpath(link), PurePosixPath(folder)
        return any(Path(self.location, above).resolve().is_relative_to(target) for above in (here, *here.parents))

    def is_file(self, path: str) -> bool:
        return os.path.isfile(self.describe(path))

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(self.describe(path))

    def read(self, paths: Sequence[str]) -> list[bytes]:
        return [self._content(path) for path in paths]

    def _content(self, path: str) -> bytes:
        try:
            with open(f"{self.location}/{path}", "rb", buffering=0) as file:
                return file.readall()
        except (OSError, ValueError) as error:
            raise self.unreadable(path, error) from None

    def stamps(self, paths: Sequence[str]) -> np.ndarray:
        return np.fromiter(map(self._stamp, paths), np.uint64, len(paths))

    def _stamp(self, path: str) -> int:
        try:
            status = os.stat(f"{self.location}/{path}")
        except (OSError, ValueError):
            return 0
        # Copying and unpacking can keep a file's size and modification time, but never its change time.
        return digest(b"%d %d %d" % (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
