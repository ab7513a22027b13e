"""A zip or an uncompressed tar, read in place."""

import os
import re
import tarfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PureWindowsPath
from typing import IO, Protocol

from lightning_data.errors import DataError
from lightning_data.files.trees import members, saved
from lightning_data.files.trees.catalogue import CataloguedTree, FileCatalogue
from lightning_data.files.trees.tree import join, unreadable
from lightning_data.sampling.keyed import digest
from lightning_data.split_names import split_named

CHANGED = "the archive has changed since it was opened. Start again."

_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, NotImplementedError, OverflowError, RecursionError, UnicodeError)
# Alone in an archive, a folder of such a name wraps a whole data set, which may have splits of its own.
_WRAPPERS = ("training", "testing", "predict")
_PAPERWORK = re.compile(r"(readme|licen[cs]e|copying|citation)([ _.-]|$)", re.IGNORECASE)


class ArchiveFile(Protocol):
    """The bytes of an archive, on a disk or on a server.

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


class LocalArchive:
    """An `ArchiveFile` on a disk. It is opened for each batch, so that processes share no handle.

    Attributes:
        size_and_time: A hash of its size and modification time, which a rebuilt or copied archive may keep.
        changed_at: Its change time in nanoseconds, which no program can keep.
    """

    def __init__(self, path: str) -> None:
        status = os.stat(path)
        self.location, self.size_and_time, self.changed_at = path, _size_and_time(status), status.st_ctime_ns
        self.version = digest(b"%d %d" % (self.size_and_time, self.changed_at))

    def open(self) -> IO[bytes]:
        return open(self.location, "rb")

    def spans(self, spans: Sequence[tuple[int, int]]) -> Iterator[bytes | OSError]:
        """Read the spans one at a time, so that the memory of a zip's packed member is reused for the next."""
        try:
            with open(self.location, "rb", buffering=0) as file:
                if _size_and_time(os.fstat(file.fileno())) != self.size_and_time:
                    raise OSError(CHANGED)
                for start, length in spans:
                    file.seek(start)
                    yield file.read(length)
        except OSError as error:
            yield error


class ArchiveTree(CataloguedTree):
    """The files in an archive, which is never unpacked. A single folder that wraps all the others is the root."""

    is_zip: bool

    def __init__(self, file: ArchiveFile) -> None:
        self.file, self.location = file, file.location
        with saved.SavedIndex("archive", self.location).locked() as index:
            known = index.load(tuple[int, bool, FileCatalogue])
            if known is not None and known[0] == file.version:
                _, self.is_zip, self.catalogue = known
            elif known is not None and _is_valid_older_index(known[0], index, file):
                _, self.is_zip, self.catalogue = known  # with its stamps, so that cached pixels stay valid too
                index.save((file.version, self.is_zip, self.catalogue))
            else:
                self._scan()
                if len(self.catalogue) >= saved.LARGE:
                    index.save((file.version, self.is_zip, self.catalogue))
        top = self.listing()
        if len(top.folders) == 1 and all(map(_PAPERWORK.match, top.files)):
            name = top.folders[0]
            is_split = split_named(name) is not None and name.lower() not in _WRAPPERS
            if not is_split or name == PureWindowsPath(self.location).stem:  # it cuts at either kind of slash
                self.prefix = name

    def _scan(self) -> None:
        try:
            with self.file.open() as file:
                self.is_zip = members.is_zip(file)
                entries = members.zip_entries(file) if self.is_zip else members.tar_entries(file, self.file.version)
                self.catalogue = FileCatalogue.of(entries, self.location)
        except _DAMAGE as error:
            raise DataError(f"{self.location} is damaged or cut off ({error}). Copy or download it again.") from None
        except (OSError, ValueError) as error:
            raise unreadable(self.location, error) from None

    def describe(self, path: str) -> str:
        return join(self.location, join(self.prefix, path))

    def read(self, paths: Sequence[str]) -> list[bytes]:
        self._check_layout()
        stamps, starts, lengths = self._locate(paths)
        spans = self.file.spans(list(zip(starts, lengths, strict=True)))
        return [self._content(*one) for one in zip(paths, spans, stamps, lengths, strict=True)]

    def _check_layout(self) -> None:
        """If only the change time is new, as after ``chmod``, go on provided that no member has moved."""
        if not isinstance(self.file, LocalArchive):
            return
        try:
            now = LocalArchive(self.location)
        except OSError:  # the read reports it
            return
        if now.version != self.file.version and now.size_and_time == self.file.size_and_time:
            if not ArchiveTree(now).catalogue.has_layout_of(self.catalogue):
                raise unreadable(self.location, CHANGED)
            self.file = now

    def _content(self, path: str, member: bytes | OSError, stamp: int, length: int) -> bytes:
        if isinstance(member, OSError):
            raise self.unreadable(path, member)
        if len(member) != length:
            raise self.unreadable(path, f"{len(member):,} bytes of the archive came in place of {length:,}.")
        try:
            return members.zip_content(member, stamp) if self.is_zip else member
        except ValueError as error:
            raise self.unreadable(path, error) from None


def _is_valid_older_index(version: int, index: saved.SavedIndex, file: ArchiveFile) -> bool:
    """Version 0.1.0 knew an archive by size and time alone. Its index holds if it is younger than the last change."""
    if not isinstance(file, LocalArchive) or version != file.size_and_time:
        return False
    return index.path.stat().st_mtime_ns > file.changed_at


def _size_and_time(status: os.stat_result) -> int:
    return digest(b"%d %d" % (status.st_size, status.st_mtime_ns))
