"""Splits as this package looks at them, and how to go through all their rows."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from lightning_data.decoding.reader import PictureReader
from lightning_data.errors import DataError
from lightning_data.sources.source import Source
from lightning_data.transforms.rendering import Decoded

Content = np.ndarray | str
"""What a row holds: (H, W, C) pixels, uint8 or floats in 0..1, or a text."""

_Result = TypeVar("_Result")
_CHUNK = 32


@dataclass(frozen=True)
class Part:
    """A split.

    Attributes:
        name: Such as ``"val"``.
        origin: The split that the data set itself puts these rows in: ``"train"`` for a holdout.
        source: Where they are.
        rows: (N,) which they are.
        reader: Makes pictures of them; `None` for text, which is in the column ``"text"``.
    """

    name: str
    origin: str
    source: Source
    rows: np.ndarray
    reader: PictureReader | None

    def contents(self, rows: np.ndarray) -> Iterator[Content | DataError]:
        """Each row untransformed and at full size, or why it is unreadable. One at a time is decoded."""
        if self.reader is None:
            yield from (str(self.source.checked_columns["text"][row]) for row in rows.tolist())
            return
        try:
            items = deque(self.reader.read(rows))
        except DataError as error:
            yield from [error] if len(rows) == 1 else (self.content(row) for row in rows.tolist())
            return
        while items:
            yield _decoded(items.popleft())

    def content(self, row: int) -> Content | DataError:
        """One row."""
        return next(self.contents(np.array([row])))


def _decoded(item: Any) -> np.ndarray | DataError:
    try:
        return item if isinstance(item, np.ndarray) else Decoded(item).pixels
    except DataError as error:
        return error


def in_chunks(work: Callable[[np.ndarray], _Result], tasks: np.ndarray, threads: int, title: str) -> Iterator[_Result]:
    """What `work` makes of consecutive chunks of `tasks`, in order, with a progress bar if it takes a while.

    Threads do, since decoders and NumPy release the interpreter, and they work in any notebook on any system.
    """
    chunks = [tasks[start : start + _CHUNK] for start in range(0, len(tasks), _CHUNK)]
    pool = ThreadPoolExecutor(threads)
    try:
        with tqdm(desc=title, total=len(tasks), delay=1, leave=False) as progress:
            for chunk, result in zip(chunks, pool.map(work, chunks), strict=True):
                progress.update(len(chunk))
                yield result
    finally:
        pool.shutdown(cancel_futures=True)
