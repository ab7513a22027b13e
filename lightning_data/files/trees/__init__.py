"""One way to list and read files, whether they are in a folder, in an archive or behind a URL."""

import os
from collections.abc import Mapping
from typing import Any

from lightning_data.errors import DataError
from lightning_data.files.trees.archive import ArchiveTree, LocalArchive
from lightning_data.files.trees.local import LocalTree
from lightning_data.files.trees.remote import open_url
from lightning_data.files.trees.single import FileReader, read_file
from lightning_data.files.trees.tree import Listing, Tree, is_url, join, local_path

__all__ = ["FileReader", "Listing", "Tree", "is_url", "join", "open_tree", "read_file"]


def open_tree(location: str | os.PathLike, storage_options: Mapping[str, Any] | None = None) -> Tree:
    """The files in a folder, in a ``.zip`` or an uncompressed ``.tar``, or under an fsspec URL."""
    if is_url(location):
        return open_url(os.fspath(location), storage_options or {})
    path = local_path(location)
    if os.path.isdir(path):
        return LocalTree(path)
    if os.path.isfile(path):
        return ArchiveTree(LocalArchive(path))
    if ":/" in os.fspath(location)[2:]:  # it is not shown, as it may hold a password
        raise DataError("A URL has lost a slash, as happens in a Path. Pass it as a string.")
    raise DataError(f"{path} does not exist. It must be a folder, a .zip or .tar file, or a URL.")
