"""What every task does."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import ClassVar, NamedTuple

import numpy as np

from lightning_data.decoding.reader import PictureReader
from lightning_data.errors import DataError
from lightning_data.loading.batcher import Batcher
from lightning_data.loading.state import Settings
from lightning_data.sampling.schedule import Step
from lightning_data.sources.source import Source
from lightning_data.splits.corpus import Corpus
from lightning_data.targets.keypoints import Keypoints
from lightning_data.transforms.shapes import Shapes

ModelInput = tuple[tuple[int | None, ...], str]
"""The shape of the model's input for one row, with `None` for a length that varies, and the name of its type."""

_ROWS_TRIED = 10  # to find one that is readable


class Preview(NamedTuple):
    """One view of a sample as the model gets it, in a form that people can look at.

    Attributes:
        content: (H, W, C) pixels, uint8 or floats in 0..1; or a text.
        caption: Its lines.
        xyxy: (M, 4) its boxes, in pixels.
        classes: (M,) their places in the corpus's classes.
        masks: Of the M objects, if they are served.
        keypoints: Likewise.
        label_mask: (H, W) the class of each pixel, and -1 where it is ignored, if label masks are served.
    """

    content: np.ndarray | str
    caption: Sequence[str]
    xyxy: np.ndarray = np.zeros((0, 4))
    classes: np.ndarray = np.zeros(0, np.int64)
    masks: Shapes | None = None
    keypoints: Keypoints | None = None
    label_mask: np.ndarray | None = None


class Task(ABC):
    """Turns the sources of a corpus into batches. Subclasses are frozen dataclasses, made from options.

    Attributes:
        unit: What messages call the rows.
        screenful: How many samples `show` draws.
        augmentations: How many versions of one row it draws.
        renumbers_classes: `classes` differ from the corpus's, so they cannot be had without reading the data.
        exact_floats: What batches hold that must not be rounded to 16 bits, if they hold any such.
    """

    unit: ClassVar[str]
    screenful: ClassVar[int]
    augmentations: ClassVar[int]
    renumbers_classes: ClassVar[bool] = False
    exact_floats: ClassVar[str | None] = None

    @property
    def leading(self) -> "Task":
        """The task that says how batches are laid out: this one, or that of a mixture's first member."""
        return self

    @property
    @abstractmethod
    def needs_labels(self) -> bool:
        """Whether batches have a label for each row, so that rows without one are only for prediction."""

    @abstractmethod
    def batcher(self, corpus: Corpus, split: str, training: bool) -> Batcher:
        """What makes the batches of a split."""

    @abstractmethod
    def settings(self, corpus: Corpus, split: str) -> Settings:
        """Checksums of what decides the contents of a split's batches, for a resume and the ranks to compare."""

    @abstractmethod
    def previews(self, corpus: Corpus, split: str, step: Step) -> list[list[Preview]]:
        """For each sample of a step, each of its views."""

    def check(self, corpus: Corpus) -> None:  # noqa: B027
        """Raise an error if the splits cannot be served in this way."""

    def classes(self, corpus: Corpus) -> Sequence[str]:
        """The name of each label in a batch."""
        return corpus.classes

    def notes(self, corpus: Corpus, split: str) -> Mapping[str, int | str]:
        """What `DataModule.info` should tell of the way in which a split's source is served."""
        return {}

    def described_ops(self) -> Mapping[str, Sequence[str]]:
        """A line for each op of ``"train"`` and of ``"eval"``, if the task has ops."""
        return {}

    def raw_reader(self, source: Source) -> PictureReader | None:
        """What reads a source's pictures as they are stored, past any cache; `None` if the rows are texts."""
        return None

    def known_input(self) -> ModelInput | None:
        """The model's input, if it can be told without reading the data."""
        return None

    def measured_input(self, corpus: Corpus, split: str) -> ModelInput:
        """The model's input, from the first row of a split that is readable."""
        batcher, rows = self.batcher(corpus, split, split == "train"), corpus.split(split).rows
        for row in rows[: min(len(rows) - 1, _ROWS_TRIED)].tolist():
            with suppress(DataError):
                return batcher.input(row)
        return batcher.input(int(rows[-1]))
