"""A folder on a disk."""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from lightning_data.files.trees import saved
from lightning_data.files.trees.tree import MAX_FILE, TOO_LARGE, Listing, Tree, descend, encoded, unreadable
from lightning_data.sampling.keyed import digest

_CLOCK_TICK = 2  # seconds, on the coarsest file systems
_Index = dict[bytes, tuple[int, Listing]]  # each folder's stamp and listing


class LocalTree(Tree):
    """The files in a folder on a disk. Links are followed, except those that lead back to a folder above them."""

    def __init__(self, root: str) -> None:
        self.location = root

    def listing(self, folder: str = "") -> Listing:
        return self._scan(folder, lambda: None)[1]

    def walk(self, top: str = "") -> dict[str, Listing]:
        """The listings of `top` and of all folders below it, from a saved index where that still holds.

        Adding, removing or renaming a file changes its folder's stamp, so only such folders are listed again.
        """
        with saved.SavedIndex("folder", self.describe(top)).locked() as file, saved.progress(file.location) as progress:
            old: _Index = file.load(_Index) or {}
            new: _Index = {}

            def listing(folder: str) -> Listing:
                known = old.get(key := encoded(folder))
                fresh = known is not None and known[0] == self._stamp(folder) != 0
                new[key] = old[key] if fresh else self._scan(folder, progress.update)
                return new[key][1]

            found = descend(top, listing)
            if new != old and sum(one.joined_files.count(b"/") + 1 for one in found.values()) >= saved.LARGE:
                file.save(new)
        return found

    def _scan(self, folder: str, count: Callable[[], object]) -> tuple[int, Listing]:
        """A folder's listing, and its stamp; or 0 if the listing could change while the stamp does not."""
        stamp, folders, files = self._stamp(folder), [], []
        try:
            if abs(time.time() - os.path.getmtime(self.describe(folder))) < _CLOCK_TICK:
                stamp = 0
            with os.scandir(self.describe(folder)) as entries:
                for entry in entries:
                    count()
                    if entry.is_symlink() and not os.path.exists(entry):  # it may lead to a disk that is not mounted
                        files.append(entry.name)
                        stamp = 0
                    elif entry.is_file():
                        files.append(entry.name)
                    elif entry.is_dir() and not (entry.is_symlink() and self._loops(folder, entry.path)):
                        folders.append(entry.name)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            raise self.unreadable(folder, error) from None
        return stamp, Listing.of(folders, files)

    def _loops(self, folder: str, link: str) -> bool:
        target, here = os.path.realpath(link), PurePosixPath(folder)
        return any(Path(self.location, above).resolve().is_relative_to(target) for above in (here, *here.parents))

    def is_file(self, path: str) -> bool:
        return os.path.isfile(self.describe(path))

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(self.describe(path))

    def read(self, paths: Sequence[str]) -> list[bytes]:
        return [read_local(f"{self.location}/{path}") for path in paths]

    def read_starts(self, paths: Sequence[str], length: int) -> list[bytes]:
        return [_start_of(f"{self.location}/{path}", length) for path in paths]

    def stamps(self, paths: Sequence[str]) -> np.ndarray:
        return np.fromiter(map(self._stamp, paths), np.uint64, len(paths))

    def _stamp(self, path: str) -> int:
        try:
            status = os.stat(f"{self.location}/{path}")
        except (OSError, ValueError):
            return 0
        # Copying and unpacking can keep a file's size and modification time, but never its change time.
        return digest(b"%d %d %d" % (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def read_local(path: str) -> bytes:
    """The content of a file on a disk, or a `DataError` that names it."""
    try:
        with open(path, "rb", buffering=0) as file:
            if os.fstat(file.fileno()).st_size > MAX_FILE:
                raise ValueError(TOO_LARGE)
            return file.readall()
    except (OSError, ValueError) as error:
        raise unreadable(path, error) from None


def _start_of(path: str, length: int) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(length)
    except (OSError, ValueError) as error:
        raise unreadable(path, error) from None
