"""Files that are named one by one, each by its own path or URL, rather than found in a tree."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from lightning_data.files.credentials import without_credentials
from lightning_data.files.trees.client import Client
from lightning_data.files.trees.local import read_local
from lightning_data.files.trees.tree import is_url, local_path, unreadable

_SERVER = re.compile(r"\w+://[^/]*")


def read_file(location: str | os.PathLike, storage_options: Mapping[str, Any] | None = None) -> bytes:
    """The content of the file at a path or an fsspec URL. A `DataError` names it, without any credentials."""
    return FileReader(storage_options).read([location])[0]


class FileReader:
    """Reads many files as `read_file` does. Those of one server are requested at once, over shared connections."""

    def __init__(self, storage_options: Mapping[str, Any] | None = None) -> None:
        self._storage_options = storage_options or {}
        self._clients: dict[str, Client] = {}

    def read(self, locations: Sequence[str | os.PathLike]) -> list[bytes]:
        """The contents of the files, in order."""
        names = [os.fspath(location) for location in locations]
        contents: dict[str, bytes | OSError] = {}
        by_server: dict[str, list[str]] = defaultdict(list)
        for name in names:
            if not (is_url(name) or name.startswith("data:")):
                contents[name] = read_local(local_path(name))
            elif "::" not in name and (server := _SERVER.match(name)):
                by_server[server[0]].append(name)
            else:  # a chain such as zip://a.jpg::s3://bucket/a.zip has a file system of its own
                (contents[name],) = Client(name, self._storage_options).read([name])
        for prefix, urls in by_server.items():
            if prefix not in self._clients:
                self._clients[prefix] = Client(urls[0], self._storage_options)
            contents.update(zip(urls, self._clients[prefix].read(urls), strict=True))
        return [_checked(name, contents[name]) for name in names]


def _checked(name: str, content: bytes | OSError) -> bytes:
    if isinstance(content, OSError):
        raise unreadable(without_credentials(name), content)
    return content
