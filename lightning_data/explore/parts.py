"""Splits as this package looks at them, and how to go through all their rows."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from tqdm import tqdm

from lightning_data.decoding.reader import PictureReader
from lightning_data.errors import DataError
from lightning_data.sources.source import Source
from lightning_data.splits.corpus import Corpus
from lightning_data.splits.split import Split
from lightning_data.tasks.task import Task
from lightning_data.transforms.rendering import Decoded

Content = np.ndarray | str
"""What a row holds: (H, W, C) pixels, uint8 or floats in 0..1, or a text."""

_Result = TypeVar("_Result")
_CHUNK = 32


@dataclass(frozen=True)
class Part:
    """Rows of one split, and the way to read them as they are stored.

    Attributes:
        name: Such as ``"val"``.
        origin: The split that the data set itself puts these rows in: ``"train"`` for a holdout.
        source: Where they are.
        rows: (N,) which they are.
        reader: Makes pictures of them; `None` for text.
    """

    name: str
    origin: str
    source: Source
    rows: np.ndarray
    reader: PictureReader | None

    @classmethod
    def of(cls, corpus: Corpus, name: str, split: Split, task: Task) -> "Part":
        """All rows of a split."""
        is_own = corpus.sources.get(name) is split.source
        origin = name if is_own else corpus.origin(split.source)
        return cls(name, origin, split.source, split.rows, task.raw_reader(split.source))

    def name_of(self, row: int) -> str:
        """A row's path within the data, else its number."""
        paths = self.source.checked_columns.get("path")
        return f"row {row}" if paths is None else str(paths[row])

    def relative(self, message: str, row: int) -> str:
        """A message about a row without the folder that the data is in, since a report is passed around."""
        described, name = self.source.describe(row), self.name_of(row)
        folder = described.removesuffix(name)
        if folder != described and folder.endswith(("/", os.sep)):
            return re.sub(rf"(?<![^\s\"']){re.escape(folder)}", "", message)
        return message.replace(described, name)

    def contents(self, rows: np.ndarray) -> Iterator[Content | DataError]:
        """Each row untransformed and at full size, or why it is unreadable. One at a time is decoded."""
        if self.reader is None:
            yield from self.source.read(rows)
            return
        try:
            items = deque(self.reader.read(rows))
        except DataError as error:
            yield from [error] if len(rows) == 1 else (self.content(row) for row in rows.tolist())
            return
        while items:
            yield _decoded(items.popleft())

    def content(self, row: int) -> Content | DataError:
        """The content of one row, as `contents` gives it."""
        return next(self.contents(np.array([row])))


def parts_of(corpus: Corpus, splits: Mapping[str, Split], task: Task) -> list[Part]:
    """Each row of some splits once: predicting on the validation rows, or validating on the test rows, adds none."""
    if not splits:
        raise DataError("The data has no rows in any split.")
    parts: dict[str, Part] = {}
    for name in filter(splits.__contains__, ("train", "test", "val", "predict")):
        split = splits[name]
        for earlier in parts.values():
            # One source that is given for training and for evaluation is a leak, so only predict gives way to train.
            if earlier.source is split.source and (earlier.name != "train" or name == "predict"):
                split = split.without(earlier.rows, "rows of another split")
        parts[name] = Part.of(corpus, name, split.keeping(np.asarray(split.rows)), task)
    return [parts[name] for name in splits if len(parts[name].rows)]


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
