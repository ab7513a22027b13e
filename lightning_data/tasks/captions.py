"""Images with a tokenised caption each, as CLIP takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lightning_data.decoding.reader import PictureReader
from lightning_data.errors import warn
from lightning_data.loading.state import Settings
from lightning_data.sampling.schedule import Step
from lightning_data.sources.samples import SampleSource
from lightning_data.splits.corpus import Corpus
from lightning_data.tasks.classification import IMAGE_FIELDS, Classification, ClassificationBatcher
from lightning_data.tasks.fields import Fields
from lightning_data.tasks.task import Preview
from lightning_data.tasks.text import TEXT_FIELDS, TextBatcher, TextClassification, collate_tokens
from lightning_data.transforms.stack import Stack


@dataclass(frozen=True, kw_only=True, eq=False)
class Captioning(Classification):
    """Batches of images that also have the fields ``tokens`` and ``attention_mask``.

    Attributes:
        captions: Tokenises a column of the source.
    """

    captions: TextClassification

    screenful = 12

    def check(self, corpus: Corpus) -> None:
        super().check(corpus)
        for name, split in corpus.splits.items():
            if isinstance(split.source, SampleSource):
                continue
            lengths = np.diff(self.captions.column_of(split.source).offsets)[split.rows]
            if name != "predict" and not lengths.all():
                example = split.source.describe(split.rows[lengths.argmin()])
                warn(f"{(lengths == 0).sum():,} images of the {name} split have no caption, such as {example}.")

    def batcher(self, corpus: Corpus, split: str, training: bool) -> ClassificationBatcher:
        captions = self.captions.batcher(corpus, split, training)
        fields = Fields(self.returns, captions.source, (*IMAGE_FIELDS, *TEXT_FIELDS))
        return _CaptionBatcher(*self._batcher_arguments(corpus, split, training), fields, split != "predict", captions)

    def settings(self, corpus: Corpus, split: str) -> Settings:
        return {**super().settings(corpus, split), **self.captions.settings(corpus, split)}

    def notes(self, corpus: Corpus, split: str) -> Mapping[str, int | str]:
        return self.captions.notes(corpus, split)

    def previews(self, corpus: Corpus, split: str, step: Step) -> list[list[Preview]]:
        samples = zip(super().previews(corpus, split, step), self.captions.previews(corpus, split, step), strict=True)
        return [[view._replace(caption=[str(text.content)]) for view in views] for views, (text,) in samples]


class _CaptionBatcher(ClassificationBatcher):
    def __init__(
        self,
        reader: PictureReader,
        stack: Stack,
        num_classes: int,
        fields: Fields,
        requires_labels: bool,
        captions: TextBatcher,
    ) -> None:
        super().__init__(reader, stack, num_classes, fields, requires_labels)
        self.captions = captions

    @property
    def divisible(self) -> bool:
        return False  # captions are padded to the longest of their batch

    def collate(self, samples: Sequence[Any]) -> Any:
        return collate_tokens(samples, self.fields, self.captions.padding)

    def further_fields(self, rows: np.ndarray, step: Step) -> Mapping[str, Any]:
        tokens = {name: ids.numpy() for name, ids in self.captions.assemble(rows, step).items()}
        return {**super().further_fields(rows, step), **tokens}
