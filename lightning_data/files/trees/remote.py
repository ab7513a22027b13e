"""Files behind an fsspec URL."""

import os
import posixpath
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

from fsspec.spec import AbstractBufferedFile

from lightning_data.errors import DataError
from lightning_data.files.credentials import without_credentials
from lightning_data.files.trees import saved
from lightning_data.files.trees.archive import CHANGED, ArchiveTree
from lightning_data.files.trees.catalogue import CataloguedTree, Entry, FileCatalogue
from lightning_data.files.trees.client import Client
from lightning_data.files.trees.tree import Tree, is_visible, join
from lightning_data.sampling.keyed import digest

_FOLDERS_AT_ONCE = 32
_BLOCK = 1 << 22
_SIGNS_OF_CHANGE = ("size", "ETag", "etag", "md5Hash", "blob_id", "mtime", "last_modified", "updated", "created")
_FALLBACK_SIGNS = ("Last-Modified", "Content-MD5", "modify", "modificationTime")  # of HTTP, FTP and WebHDFS
_RECHECK = 10.0  # seconds between two questions whether an archive has been replaced


def open_url(url: str, options: Mapping[str, Any]) -> Tree:
    """The files under a URL, or in the archive that it names."""
    client, location = Client(url, options), without_credentials(url).rstrip("/")
    try:
        (info,) = client.call("info", [{"path": client.connection.root}])
    except Exception as error:  # no such protocol, its package is not installed, or it refuses the options
        info = client.censored(error)
    if isinstance(info, FileNotFoundError):
        raise DataError(f"{location} does not exist. Check the URL and storage_options.")
    if isinstance(info, OSError):
        raise DataError(f"{location} cannot be opened. Check the URL and storage_options. {info}")
    if info["type"] == "file":
        return ArchiveTree(RemoteArchive(client, location, info))
    return RemoteTree(client, location)


class RemoteTree(CataloguedTree):
    """The files under a URL. They are listed when the tree is opened, and after that only reading makes requests."""

    def __init__(self, client: Client, location: str) -> None:
        self.client, self.location, self.root = client, location, client.connection.root.rstrip("/")
        # Nothing tells whether an old listing still holds, so only one that ended while this process waited is used.
        asked, server = time.time(), digest(repr(client.options).encode()) >> 48  # too short to betray a password
        with saved.SavedIndex("url", location).locked() as index:
            known = index.load(tuple[float, int, FileCatalogue])
            if known is not None and asked <= known[0] <= time.time() and known[1] == server:
                self.catalogue = known[2]
            else:
                self.catalogue = FileCatalogue.of(self._entries(), location)
                if len(self.catalogue) >= saved.LARGE:
                    index.save((time.time(), server, self.catalogue))

    def _entries(self) -> Iterator[Entry]:
        waiting = [""]
        while waiting:
            folders = waiting[-_FOLDERS_AT_ONCE:]
            del waiting[-_FOLDERS_AT_ONCE:]
            answers = self.client.call("ls", [{"path": self._full(folder), "detail": True} for folder in folders])
            for folder, infos in zip(folders, answers, strict=True):
                if isinstance(infos, FileNotFoundError):  # how some stores list an empty folder
                    continue
                if isinstance(infos, OSError):
                    raise self.unreadable(folder, infos)
                for info in infos:
                    full = info["name"].rstrip("/")
                    if full.strip("/") == self._full(folder).strip("/"):  # a marker for the folder itself
                        continue
                    path = join(folder, name := posixpath.basename(full))
                    if info["type"] != "directory":
                        yield Entry(path, _stamp(info), length=info.get("size") or 0)
                    elif is_visible(name):
                        yield Entry(f"{path}/")
                        waiting.append(path)

    def _full(self, path: str) -> str:
        return join(self.root, path)

    def read(self, paths: Sequence[str]) -> list[bytes]:
        self._locate(paths)
        return self._fetch(paths, [{}] * len(paths))

    def read_starts(self, paths: Sequence[str], length: int) -> list[bytes]:
        _, _, sizes = self._locate(paths)
        return self._fetch(paths, [{"start": 0, "end": length} if size > length else {} for size in sizes])

    def _fetch(self, paths: Sequence[str], spans: Sequence[Mapping[str, int]]) -> list[bytes]:
        names = [self._full(posixpath.normpath(path)) for path in paths]
        requests = [{"path": name, **span} for name, span in zip(names, spans, strict=True)]
        contents = self.client.call("cat_file", requests)
        for path, content in zip(paths, contents, strict=True):
            if isinstance(content, OSError):
                raise self.unreadable(path, content)
        return contents


class RemoteArchive:
    """An `ArchiveFile` on a server, read by ranges."""

    def __init__(self, client: Client, location: str, info: Mapping[str, Any]) -> None:
        self.client, self.location, self.version, self.size = client, location, _stamp(info), info["size"]
        self._signs, self._checked_at = signs_of_change(info), time.time()

    def open(self) -> IO[bytes]:
        return _Stream(self, self.location, block_size=_BLOCK, size=self.size)

    def spans(self, spans: Sequence[tuple[int, int]]) -> Sequence[bytes | OSError]:
        path = self.client.connection.root
        requests = [{"path": path, "start": start, "end": start + length} for start, length in spans if length]
        contents = iter(self.client.call("cat_file", requests))
        if self._is_replaced():
            return [OSError(CHANGED)] * len(spans)
        return [next(contents) if length else b"" for _, length in spans]  # HTTP has no empty range

    def _is_replaced(self) -> bool:
        if abs(time.time() - self._checked_at) < _RECHECK:
            return False
        (info,) = self.client.call("info", [{"path": self.client.connection.root}])
        if not isinstance(info, OSError) and signs_of_change(info) != self._signs:
            return True
        self._checked_at = time.time()
        return False


class _Stream(AbstractBufferedFile):
    """fsspec's buffering over a `RemoteArchive`, so that scanning it is retried and censored like any request."""

    def _fetch_range(self, start: int, end: int) -> bytes:
        length = min(end, self.size) - start
        (content,) = self.fs.spans([(start, length)])
        if isinstance(content, OSError):
            raise content
        if len(content) != length:
            raise OSError("its server does not serve parts of a file. Download it.")
        return content


def _stamp(info: Mapping[str, Any]) -> int:
    """A number that changes when the file does. If the server tells no more than a size, it is new in every run."""
    signs = signs_of_change(info)
    if all(sign is None for sign in signs[1:]):
        return digest(os.urandom(16))
    return digest(repr(signs).encode())


def signs_of_change(info: Mapping[str, Any]) -> list[Any]:
    """The size, and then whatever else the server tells of a file's version."""
    signs = [info.get(name) for name in _SIGNS_OF_CHANGE]
    if all(sign is None for sign in signs[1:]):
        signs += [info.get(name) for name in _FALLBACK_SIGNS]
    return signs
