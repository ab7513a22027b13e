"""Images that are decoded once into a ``.npy`` file, which every process then maps."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from filelock import FileLock

from lightning_data.errors import DataError
from lightning_data.files.storage import atomic
from lightning_data.sources.arrays import ArraySource

Chunk = tuple[np.ndarray, np.ndarray | None]
"""Some (n, H, W, C) uint8 images, and their (n,) labels if they have any."""


def decoded_once(path: Path, decode: Callable[[], Iterable[Chunk]], classes: Sequence[str] | None) -> ArraySource:
    """The source at `path`, which one process writes if it is missing or damaged, while the others wait.

    The folder of `path` is given over to it: what earlier inputs or a killed process have left there is removed.
    """
    if source := _stored(path, classes):
        return source
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name("lock")):
            if source := _stored(path, classes):
                return source
            for stale in list(path.parent.glob("*.npy")):
                stale.unlink()
            with atomic(path) as draft, atomic(path.with_suffix(".labels.npy")) as labels, draft.open("wb") as file:
                np.save(labels, _write(decode(), file))
    except OSError as error:
        raise DataError(
            f"The decoded images cannot be written to {path.parent}: {error.strerror or error}. Make room there, or "
            "set LIGHTNING_DATA_CACHE to another folder."
        ) from None
    return _mapped(path, classes)


def _stored(path: Path, classes: Sequence[str] | None) -> ArraySource | None:
    with suppress(OSError, ValueError, EOFError):
        return _mapped(path, classes)
    return None


def _mapped(path: Path, classes: Sequence[str] | None) -> ArraySource:
    labels = np.load(path.with_suffix(".labels.npy"))
    return ArraySource(np.asarray(np.load(path, mmap_mode="r")), {"label": labels} if len(labels) else {}, classes)


def _write(chunks: Iterable[Chunk], file: BinaryIO) -> np.ndarray:
    """Write the images, and return the labels. A full disk is an error here; through a map it would be a crash."""
    rows, labels = 0, [np.zeros(0, np.int64)]
    for images, own_labels in chunks:
        rows += len(images)
        file.seek(0)  # NumPy leaves room in a header for the first axis to grow
        header = {"descr": "|u1", "fortran_order": False, "shape": (rows, *images.shape[1:])}
        np.lib.format.write_array_header_1_0(file, header)
        file.seek(0, 2)
        file.write(np.ascontiguousarray(images).data)
        if own_labels is not None:
            labels.append(own_labels)
    return np.concatenate(labels)
