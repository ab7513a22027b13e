"""What the tasks on images have in common: they read pictures, and run a stack of ops on them."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from torch import Tensor

from lightning_data.decoding.cache import CachingReader
from lightning_data.decoding.reader import PictureReader
from lightning_data.decoding.stored import Decoding
from lightning_data.loading.batcher import Batcher, Destination
from lightning_data.loading.state import Setting, Settings
from lightning_data.recipes import Recipe
from lightning_data.sampling.keyed import digest, keyed
from lightning_data.sampling.schedule import Step
from lightning_data.sources.arrays import ArraySource
from lightning_data.sources.source import Source
from lightning_data.splits.corpus import Corpus
from lightning_data.tasks.task import Task
from lightning_data.transforms.foreign import borrowed_generators
from lightning_data.transforms.motion import Overlay
from lightning_data.transforms.rendering import Decoded, Pictures
from lightning_data.transforms.specs import described
from lightning_data.transforms.stack import Stack


@dataclass(frozen=True, kw_only=True, eq=False)
class PictureTask(Task):
    """A task whose rows are images.

    Attributes:
        recipe: The ops.
        decoding: How files become pixels, unless a source knows better.
        cache_folder: Where decoded pixels are kept, if they are.
        cache_max_side: The longest side that they are kept at.
    """

    recipe: Recipe
    decoding: Decoding
    cache_folder: Path | None
    cache_max_side: int | None
    _readers: dict[str, PictureReader] = field(default_factory=dict, init=False, repr=False)

    unit = "images"

    def ops(self, training: bool) -> Any:
        """One side of the recipe."""
        return self.recipe.train if training else self.recipe.eval

    def stack(self, training: bool) -> Stack:
        """The ops of one side, ready to run."""
        return Stack(self.ops(training))

    def blank_overlay(self, pictures: Pictures) -> Overlay | None:
        """What stands in for the targets of pictures that have none, if the ops cannot do without."""
        return None

    def described_ops(self) -> Mapping[str, Sequence[str]]:
        return {"train": described(self.recipe.train), "eval": described(self.recipe.eval)}

    def settings(self, corpus: Corpus, split: str) -> Settings:
        ops = digest(repr(described(self.ops(split == "train"))).encode()) >> 1
        return {"transforms": Setting(ops, "contents", "the training transforms have changed")}

    def raw_reader(self, source: Source) -> PictureReader:
        return PictureReader(source, getattr(source, "fixed_decoding", self.decoding))

    def channels(self, corpus: Corpus) -> int:
        """How many channels the data's pictures have before any op."""
        split = corpus.split(corpus.first_split)
        with borrowed_generators():  # the source may draw
            return self.raw_reader(split.source).read(split.rows[:1])[0].shape[2]

    def reader(self, corpus: Corpus, split: str) -> PictureReader:
        """The reader of a split. Splits of one source share one, so that its cache is opened once."""
        source = corpus.split(split).source
        origin = corpus.origin(source)
        if origin not in self._readers:
            reader = self.raw_reader(source)
            if self.cache_folder is not None:
                reader = CachingReader(source, reader.decoding, self.cache_folder, origin, self.cache_max_side)
            self._readers[origin] = reader
        return self._readers[origin]


class PictureBatcher(Batcher):
    """A batcher that reads pictures, and has a stack for them."""

    def __init__(self, reader: PictureReader, stack: Stack) -> None:
        self.source, self.reader, self.stack = reader.source, reader, stack
        self._decodes_jpegs = reader.decoding.jpeg_decoder == "builtin" and not isinstance(self.source, ArraySource)
        self.paired = stack.mixes
        self.changes_with_epoch = stack.last_epoch > 0

    @property
    def wants_workers(self) -> bool:
        return not (isinstance(self.source, ArraySource) and self.stack.is_light)

    @property
    def kernels(self) -> Sequence[str]:
        decoding = ["jpeg"] if self._decodes_jpegs else []
        return ["resample", *decoding, *(module for op in self.stack.ops for module in op.kernels)]

    def with_reader(self, wrap: Callable[[Any], Any]) -> Self:
        batcher = copy.copy(self)
        batcher.reader = wrap(self.reader)
        return batcher

    def prefetch(self, rows: np.ndarray) -> None:
        self.reader.prefetch(rows)

    def check(self, row: int) -> None:
        for picture in self.reader.read(np.array([row])):
            if not isinstance(picture, np.ndarray):
                Decoded(picture, shrink=np.inf)

    def pictures(self, rows: np.ndarray, step: Step) -> Pictures:
        """Read rows; under seeded generators, if the source draws from them."""
        if not self.source.draws_randomly:
            return self.reader.read(rows)
        return read_seeded(lambda row: self.reader.read(np.array([row]))[0], rows, step)


def read_seeded(read: Callable[[int], Any], rows: np.ndarray, step: Step) -> list[Any]:
    """Read rows one by one, with the global random generators seeded for each."""
    results = []
    with borrowed_generators() as seed:
        for row, value in zip(rows.tolist(), keyed(step.keys, "source").tolist(), strict=True):
            seed(value)
            results.append(read(row))
    return results


def in_precision(value: Any, to: Destination) -> Any:
    """Float tensors in the trainer's precision. The ops compute in float32, so they are rounded only once."""
    if isinstance(value, Tensor) and value.dtype != to.dtype and value.dtype.is_floating_point:
        return value.to(to.dtype)
    return value
