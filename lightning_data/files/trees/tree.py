"""What a folder, an archive and a URL have in common."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from lightning_data.errors import DataError

MAX_FILE = 2**31
"""Larger files, packed or unpacked, are refused before they are read."""

TOO_LARGE = f"it is larger than the limit of {MAX_FILE:,} bytes."


class Listing(NamedTuple):
    """The visible names in one folder. They are joined by slashes, so that a million cost no million objects."""

    joined_folders: bytes
    joined_files: bytes

    @classmethod
    def of(cls, folders: Iterable[str], files: Iterable[str]) -> "Listing":
        """Sort names, and drop the hidden ones."""
        return cls(*(encoded("/".join(sorted(filter(is_visible, names)))) for names in (folders, files)))

    @property
    def folders(self) -> list[str]:
        """The names of its folders, sorted."""
        return _split(self.joined_folders)

    @property
    def files(self) -> list[str]:
        """The names of its files, sorted."""
        return _split(self.joined_files)


class Tree(ABC):
    """Files under one root. Paths are relative to it, with forward slashes, and ``""`` is the root itself.

    A tree can be pickled, survives a fork, and may be read from several threads at once.

    Attributes:
        location: The root's absolute path, or its URL without credentials.
    """

    location: str

    @abstractmethod
    def listing(self, folder: str = "") -> Listing:
        """What a folder holds, apart from hidden names. One that does not exist holds nothing."""

    @abstractmethod
    def is_file(self, path: str) -> bool:
        """Whether there is a file at `path`."""

    @abstractmethod
    def is_folder(self, path: str) -> bool:
        """Whether there is a folder at `path`."""

    @abstractmethod
    def read(self, paths: Sequence[str]) -> list[bytes]:
        """The contents of files. A `DataError` names the first that is missing or unreadable."""

    @abstractmethod
    def stamps(self, paths: Sequence[str]) -> np.ndarray:
        """(N,) a uint64 for each file that changes when the file does; 0 for a missing one."""

    def read_starts(self, paths: Sequence[str], length: int) -> list[bytes]:
        """At least the first `length` bytes of each file, or all of a shorter one."""
        return self.read(paths)

    def read_text(self, path: str) -> str:
        """The content of a UTF-8 file, without its byte order mark."""
        (content,) = self.read([path])
        if b"\0" not in content:  # which no name or path can hold
            with suppress(UnicodeDecodeError):
                return content.decode("utf-8-sig")
        raise DataError(f"{self.describe(path)} is not UTF-8 text. Save it as UTF-8.")

    def walk(self, top: str = "") -> dict[str, Listing]:
        """The listings of `top` and of all folders below it, by their paths."""
        return descend(top, self.listing)

    def files(self) -> list[str]:
        """The paths of all files, folder by folder in sorted order."""
        return [join(folder, name) for folder, listing in sorted(self.walk().items()) for name in listing.files]

    def describe(self, path: str) -> str:
        """What a message calls a file or folder."""
        return join(self.location, path)

    def unreadable(self, path: str, cause: object) -> DataError:
        """The error for a file that cannot be read."""
        return unreadable(self.describe(path), cause)


def unreadable(name: str, cause: object) -> DataError:
    """The error for what a message calls `name`. `cause` is an exception or a reason."""
    if isinstance(cause, FileNotFoundError):
        return DataError(f"{name} is missing.")
    return DataError(f"{name} cannot be read: {getattr(cause, 'strerror', None) or cause}")


def descend(top: str, listing: Callable[[str], Listing]) -> dict[str, Listing]:
    """Call `listing` for a folder and for each below it."""
    found, waiting = {}, [top]
    while waiting:
        folder = waiting.pop()
        found[folder] = listing(folder)
        waiting += [join(folder, name) for name in found[folder].folders]
    return found


def is_url(location: str | os.PathLike) -> bool:
    """Whether a location is for fsspec rather than on a disk."""
    return "://" in os.fspath(location).removeprefix("file://")


def local_path(location: str | os.PathLike) -> str:
    """The absolute path of a location on a disk, which may begin with ``~`` or ``file://``."""
    return os.path.abspath(os.path.expanduser(os.fspath(location).removeprefix("file://")))


def join(folder: str, name: str) -> str:
    """A path within a tree. Either part may be empty."""
    return f"{folder}/{name}" if folder and name else folder or name


def is_visible(name: str) -> bool:
    """Whether a file or folder is the user's, rather than hidden or left by an operating system."""
    return not name.startswith(".") and name not in ("__MACOSX", "Thumbs.db", "desktop.ini", "@eaDir", "lost+found")


def encoded(text: str) -> bytes:
    """UTF-8, in which file names that are not valid Unicode survive."""
    return text.encode(errors="surrogateescape")


def decoded(text: bytes | bytearray) -> str:
    """The inverse of `encoded`."""
    return text.decode(errors="surrogateescape")


def _split(joined: bytes) -> list[str]:
    return decoded(joined).split("/") if joined else []
