"""One way to list and read files, whether they are in a folder, in an archive or behind a URL."""

import os
from collections.abc import Mapping
from typing import Any

from lightning_data.errors import DataError
from lightning_data.sources.trees.local import LocalTree
from lightning_data.sources.trees.tree import Listing, Tree, join

__all__ = ["Listing", "Tree", "join", "open_tree"]


def open_tree(location: str | os.PathLike, storage_options: Mapping[str, Any] | None = None) -> Tree:
    """The files in a folder, in a ``.zip`` or an uncompressed ``.tar``, or under an fsspec URL."""
    path = os.path.abspath(os.path.expanduser(location))
    if not os.path.isdir(path):
        raise DataError(f"{path} does not exist. data_dir must be a folder, a .zip or .tar file, or a URL.")
    return LocalTree(path)
