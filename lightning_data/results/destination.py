"""Where a result is written."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from lightning_data.files.credentials import without_credentials
from lightning_data.files.storage import atomic


def checked_path(path: str | os.PathLike, suffixes: Sequence[str]) -> Path:
    """The path of a local file with one of these endings. It is checked before any work is done."""
    name = without_credentials(os.fspath(path))
    file = Path(path).expanduser()
    if "://" in name or file.is_dir() or file.suffix.lower() not in suffixes:
        raise ValueError(f"{name!r} must be a file on this machine whose name ends in {' or '.join(suffixes)}.")
    folder = next(parent for parent in file.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise ValueError(f"{name!r} cannot be written: {folder} is not a folder that may be written to.")
    return file


@contextmanager
def text_file(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """A file to write, which appears at `path` only if the block succeeds."""
    with atomic(path) as draft, draft.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
        yield file
