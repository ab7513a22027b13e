"""A zip or an uncompressed tar, read in place."""

import os
import re
import tarfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import IO, Protocol

from lightning_data.errors import DataError
from lightning_data.files.trees import members, saved
from lightning_data.files.trees.catalogue import Catalogue, CataloguedTree
from lightning_data.files.trees.tree import join, unreadable
from lightning_data.sampling.keyed import digest
from lightning_data.split_names import split_named

_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, NotImplementedError, OverflowError, RecursionError, UnicodeError)
# Alone in an archive, a folder of such a name wraps a whole data set, which may have splits of its own.
_WRAPPERS = ("training", "testing", "predict")
_PAPERWORK = re.compile(r"(readme|licen[cs]e|copying|citation)([ _.-]|$)", re.IGNORECASE)


class File(Protocol):
    """One large file.

    Attributes:
        location: What messages call it.
        version: Changes when it does.
    """

    location: str
    version: int

    def open(self) -> IO[bytes]:
        """The file, for reading."""

    def spans(self, spans: Sequence[tuple[int, int]]) -> Iterable[bytes | OSError]:
        """For each start and length, the bytes, or why they cannot be had. It may end after an error."""


class LocalFile:
    """A `File` on a disk. It is opened for each batch, so that there is no handle to share between processes."""

    def __init__(self, path: str) -> None:
        self.location, self.version = path, _version(os.stat(path))

    def open(self) -> IO[bytes]:
        return open(self.location, "rb")

    def spans(self, spans: Sequence[tuple[int, int]]) -> Iterator[bytes | OSError]:
        """One at a time, so that the memory of a zip's packed member is reused for the next."""
        try:
            with open(self.location, "rb", buffering=0) as file:
                if _version(os.fstat(file.fileno())) != self.version:
                    raise OSError("the archive has changed since it was opened. Start again.")
                for start, length in spans:
                    file.seek(start)
                    yield file.read(length)
        except OSError as error:
            yield error


class ArchiveTree(CataloguedTree):
    """Nothing is ever unpacked to a disk. A single folder that wraps everything else is looked through."""

    is_zip: bool

    def __init__(self, file: File) -> None:
        self.file, self.location = file, file.location
        with saved.SavedIndex("archive", self.location).locked() as index:
            known = index.load(tuple[int, bool, Catalogue])
            if known is not None and known[0] == file.version:
                _, self.is_zip, self.catalogue = known
            else:
                self._scan()
                if len(self.catalogue) >= saved.LARGE:
                    index.save((file.version, self.is_zip, self.catalogue))
        top = self.listing()
        if len(top.folders) == 1 and all(map(_PAPERWORK.match, top.files)):
            name = top.folders[0]
            is_split = split_named(name) is not None and name.lower() not in _WRAPPERS
            if not is_split or name == PurePosixPath(self.location).stem:
                self.prefix = name

    def _scan(self) -> None:
        try:
            with self.file.open() as file:
                self.is_zip = members.is_zip(file)
                entries = members.zip_entries(file) if self.is_zip else members.tar_entries(file, self.file.version)
                self.catalogue = Catalogue.of(entries, self.location)
        except _DAMAGE as error:
            raise DataError(f"{self.location} is damaged or cut off ({error}). Copy or download it again.") from None
        except (OSError, ValueError) as error:
            raise unreadable(self.location, error) from None

    def describe(self, path: str) -> str:
        return join(self.location, join(self.prefix, path))

    def read(self, paths: Sequence[str]) -> list[bytes]:
        stamps, starts, lengths = self._locate(paths)
        spans = self.file.spans(list(zip(starts, lengths, strict=True)))
        return [self._content(*one) for one in zip(paths, spans, stamps, lengths, strict=True)]

    def _content(self, path: str, member: bytes | OSError, stamp: int, length: int) -> bytes:
        if isinstance(member, OSError):
            raise self.unreadable(path, member)
        if len(member) != length:
            raise self.unreadable(path, f"{len(member):,} bytes of the archive came in place of {length:,}.")
        try:
            return members.zip_content(member, stamp) if self.is_zip else member
        except ValueError as error:
            raise self.unreadable(path, error) from None


def _version(status: os.stat_result) -> int:
    return digest(b"%d %d" % (status.st_size, status.st_mtime_ns))
