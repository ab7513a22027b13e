"""Where a result is written."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO
from uuid import uuid4

from lightning_data.files.credentials import without_credentials
from lightning_data.files.storage import atomic


def checked_path(path: str | os.PathLike, suffixes: Sequence[str], otherwise: str = "") -> Path:
    """The path of a local file with one of these endings. It is checked before any work is done.

    `otherwise` tells, in the error, what else the path could be.
    """
    name = without_credentials(os.fspath(path))
    file = Path(path).expanduser()
    if "://" in name or file.is_dir() or file.suffix.lower() not in suffixes:
        endings = " or ".join(suffixes)
        raise ValueError(f"{name!r} must be a file on this machine whose name ends in {endings}{otherwise}.")
    _check_writable(name, file.absolute().parent)
    return file


def names_folder(path: str | os.PathLike) -> bool:
    """Whether a path is meant for a local folder: it is one, has no ending, or ends in a slash."""
    name, folder = os.fspath(path), Path(path).expanduser()
    return "://" not in name and (folder.is_dir() or not folder.suffix or name.endswith(("/", os.sep)))


def checked_folder(path: str | os.PathLike) -> Path:
    """The path of a folder that is new or empty, so that nothing of the user's can be overwritten."""
    name, folder = os.fspath(path), Path(path).expanduser()
    _check_writable(name, folder.absolute())
    if folder.exists() and any(folder.iterdir()):
        raise ValueError(
            f"{name!r} is a folder that is not empty. Masks are written to a new or empty folder, so that nothing is "
            "overwritten. Other predictions go to a .csv or .json file."
        )
    return folder


def _check_writable(name: str, folder: Path) -> None:
    existing = next(one for one in [folder, *folder.parents] if one.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise ValueError(f"{name!r} cannot be written: {existing} is not a folder that may be written to.")


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A hidden folder to fill, whose contents appear at `path` only if the block succeeds.

    It is renamed to `path`. If that exists already, it may be a mount point or a link, so the contents are moved in.
    """
    exists = checked_folder(path).exists()
    draft = (path if exists else path.parent) / f".{uuid4().hex}"
    draft.mkdir(parents=True)
    try:
        yield draft
        if path.exists() and any(entry != draft for entry in path.iterdir()):
            raise ValueError(f"Something else has written to {path} meanwhile. Name a new folder for the masks.")
        if exists:
            for entry in list(draft.iterdir()):
                entry.rename(path / entry.name)
        else:
            draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def text_file(path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    """A file to write, which appears at `path` only if the block succeeds."""
    with atomic(path) as draft, draft.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
        yield file
