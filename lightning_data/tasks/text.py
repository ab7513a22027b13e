"""Texts with a label each, as token ids."""

import io
import json
import os
import zlib
from array import array
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from fsspec.compression import compr
from fsspec.utils import infer_compression
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

from lightning_data.columns import Strings, checksum
from lightning_data.errors import DataError
from lightning_data.files.credentials import without_credentials
from lightning_data.files.trees import read_file
from lightning_data.loading.batcher import Batcher, Destination, stacked
from lightning_data.loading.state import Setting, Settings
from lightning_data.notices import notice
from lightning_data.sampling.schedule import Step
from lightning_data.sources.named_columns import named_column
from lightning_data.sources.samples import SampleSource
from lightning_data.sources.source import Source
from lightning_data.splits.corpus import Corpus
from lightning_data.tasks.fields import Fields, Returns, column_settings, field_names
from lightning_data.tasks.task import ModelInput, Preview, Task
from lightning_data.transforms.text import Padding, TokenizerVocabulary, Vocabulary, WordVocabulary, frequency_ranks

TEXT_FIELDS = ("tokens", "attention_mask")
"""The fields that this task makes, beside those of every source."""

_USUAL_COLUMNS = "caption", "text"
_READ_TOGETHER = 1024


class Tokens(NamedTuple):
    """The token ids of all rows of a source, end to end in one array.

    Attributes:
        ids: int32.
        offsets: (N + 1,) int64, where each row begins.
        losses: How often words were dropped, or texts cut.
    """

    ids: np.ndarray
    offsets: np.ndarray
    losses: Mapping[str, int]

    def take(self, rows: np.ndarray) -> list[np.ndarray]:
        """The ids of some rows."""
        return [self.ids[start:stop] for start, stop in zip(self.offsets[rows], self.offsets[rows + 1], strict=True)]

    def checksum(self) -> int:
        """A number that changes if the ids do."""
        return checksum([self.offsets, self.ids])


class ReadTokens(NamedTuple):
    """Stands in for `Tokens` where the texts are only read with a batch, and tokenised then."""

    source: SampleSource
    field: str
    vocabulary: Vocabulary

    @property
    def losses(self) -> Mapping[str, int]:
        """Nothing, since no text is tokenised beforehand. `take` warns instead."""
        return {}

    def take(self, rows: np.ndarray) -> list[np.ndarray]:
        """The ids of some rows."""
        texts, losses = self.source.read_fields(rows, [self.field])[self.field], Counter[str]()
        if not isinstance(texts, list):
            raise DataError(f"text_column={self.field!r} holds numbers, not text.")
        ids = [np.array(row, np.int32) for row in self.vocabulary.encode(texts, losses)]
        losses["images without a caption"] = texts.count("")
        for loss in +losses:
            notice(f"{self.field}: {loss}", f'Among the captions in "{self.field}" there are {loss}.')
        return ids

    def checksum(self) -> int:
        """A number that changes if the vocabulary does."""
        vocabulary = self.vocabulary
        ids = vocabulary.ranks if isinstance(vocabulary, WordVocabulary) else vocabulary.tokenizer.get_vocab()  # type: ignore[attr-defined]
        return zlib.crc32(ascii(sorted(ids.items())).encode())


@dataclass(frozen=True, kw_only=True, eq=False)
class TextClassification(Task):
    """Batches of padded token ids, with any of the source's columns. Each source is tokenised once.

    A field that is not described here is the DataModule's option of that name.

    Attributes:
        counted: The data set's own splits whose words are counted. No holdout changes these, or so the ids.
        text_column: Holds the texts; "" stands for a usual one. By default the source reads them.
        trained_words: The `counted_words` of a checkpoint, which take the place of counting.
    """

    returns: Returns
    num_words: int
    sequence_length: int | None
    word_index: str | os.PathLike | None
    tokenizer: Any
    storage_options: Mapping[str, Any] | None = field(default=None, repr=False)
    counted: tuple[str, ...] = ("train",)
    text_column: str | None = None
    trained_words: str | None = field(default=None, repr=False)
    _vocabularies: dict[Corpus, Vocabulary] = field(default_factory=dict, init=False, repr=False)
    _tokenised: dict[str, Tokens] = field(default_factory=dict, init=False, repr=False)

    unit = "texts"
    screenful = 6
    augmentations = 1

    @property
    def needs_labels(self) -> bool:
        return "label" in field_names(self.returns)

    @property
    def vocab_size(self) -> int:
        """Every token id is below this."""
        return self.num_words if self.tokenizer is None else len(self._tokenizer)

    def check(self, corpus: Corpus) -> None:
        for split in corpus.splits:
            self._tokens(corpus, split)

    def batcher(self, corpus: Corpus, split: str, training: bool) -> "TextBatcher":
        source = corpus.split(split).source
        return TextBatcher(source, self._tokens(corpus, split), self.vocabulary(corpus).padding, self.returns)

    def settings(self, corpus: Corpus, split: str) -> Settings:
        total = self._tokens(corpus, split).checksum()
        return {
            "tokens": Setting(total, "contents", "the tokenizer or the vocabulary has changed", is_symptom=True),
            **column_settings(self.returns, corpus.split(split).source),
        }

    def notes(self, corpus: Corpus, split: str) -> Mapping[str, int | str]:
        return self._tokens(corpus, split).losses

    def known_input(self) -> ModelInput:
        return (self.sequence_length if self.tokenizer is None else None,), "int64"

    def previews(self, corpus: Corpus, split: str, step: Step) -> list[list[Preview]]:
        source, rows = corpus.split(split).source, corpus.split(split).rows[step.indices]
        previews = []
        for row, ids in zip(rows.tolist(), self._tokens(corpus, split).take(rows), strict=True):
            words = self.vocabulary(corpus).decode(ids.tolist())
            label = None if self.text_column is not None else source.row_targets.caption(row, corpus.classes)
            previews.append([Preview(words, [label or ""])])
        return previews

    def vocabulary(self, corpus: Corpus) -> Vocabulary:
        """What turns texts into ids and back."""
        if corpus not in self._vocabularies:
            if self.tokenizer is not None:
                self._vocabularies[corpus] = TokenizerVocabulary(self._tokenizer, self.sequence_length)
            else:
                self._vocabularies[corpus] = WordVocabulary(self._ranks(corpus), self.num_words, self.sequence_length)
        return self._vocabularies[corpus]

    def counted_words(self, corpus: Corpus) -> str | None:
        """The words by rank, joined by spaces, unless a tokenizer or a file gives the ids."""
        if self.tokenizer is not None or self.word_index is not None:
            return None
        vocabulary = self.vocabulary(corpus)
        assert isinstance(vocabulary, WordVocabulary)
        return " ".join(vocabulary.ranks)

    def column_of(self, source: Source) -> Strings:
        """A source's `text_column`."""
        usual = next((name for name in _USUAL_COLUMNS if name in source.checked_columns), _USUAL_COLUMNS[0])
        column = named_column(source, self.text_column or usual, "text_column")
        if not isinstance(column, Strings):
            raise DataError(f"text_column={self.text_column!r} holds numbers, not text.")
        return column

    def _texts(self, source: Source) -> Iterator[str]:
        return _read_texts(source) if self.text_column is None else iter(self.column_of(source))

    def _ranks(self, corpus: Corpus) -> dict[str, int]:
        if self.word_index is not None:
            return _read_ranks(self.word_index, self.storage_options)
        if self.trained_words is not None:
            return {word: rank for rank, word in enumerate(self.trained_words.split(" "), 1)}
        if "train" not in corpus.sources:
            raise DataError(
                "There is no training split whose words could be counted. Pass word_index= or tokenizer=, or build "
                "the DataModule with load_from_checkpoint. Checkpoints of version 0.1.0 need the training texts."
            )
        sources = [corpus.sources[name] for name in self.counted if name in corpus.sources]
        return frequency_ranks(text for source in sources for text in self._texts(source))

    def _tokens(self, corpus: Corpus, split: str) -> Tokens | ReadTokens:
        source = corpus.split(split).source
        if isinstance(source, SampleSource) and self.text_column:
            return ReadTokens(source, self.text_column, self.vocabulary(corpus))
        origin = corpus.origin(source)
        if origin not in self._tokenised:
            texts = tqdm(self._texts(source), f"Tokenising {origin}", len(source), unit=" texts", delay=2)
            ids, offsets, losses = array("i"), array("q", [0]), Counter[str]()
            for row in self.vocabulary(corpus).encode(texts, losses):
                ids.extend(row)
                offsets.append(len(ids))
            self._tokenised[origin] = Tokens(np.frombuffer(ids, np.int32), np.frombuffer(offsets, np.int64), +losses)
        return self._tokenised[origin]

    @cached_property
    def _tokenizer(self) -> Any:
        if not isinstance(self.tokenizer, str | os.PathLike):
            return self.tokenizer
        name = os.fspath(self.tokenizer)
        try:
            from transformers import AutoTokenizer

            return AutoTokenizer.from_pretrained(name)
        except ImportError as error:
            raise ValueError(f'tokenizer={name!r} needs pip install ".[transformers]": {error}') from None
        except (OSError, ValueError) as error:
            raise DataError(f"tokenizer={name!r} cannot be loaded: {error}") from None


class TextBatcher(Batcher):
    """Gives the fields ``tokens`` and ``attention_mask`` (1 is real), both (N, length) int64, from rows of ids."""

    def __init__(self, source: Source, tokens: Tokens | ReadTokens, padding: Padding, returns: Returns) -> None:
        self.source, self.tokens, self.padding = source, tokens, padding
        self.fields = Fields(returns, source, TEXT_FIELDS)

    @property
    def wants_workers(self) -> bool:
        return False

    def assemble(self, rows: np.ndarray, step: Step) -> dict[str, Tensor]:
        ids = self.tokens.take(rows)
        lengths = np.array([len(row) for row in ids])
        places = np.arange(self.padding.length or lengths.max())
        real = (places[::-1] if self.padding.left else places) < lengths[:, None]
        tokens = np.full(real.shape, self.padding.id, np.int64)
        tokens[real] = np.concatenate(ids)
        return {"tokens": torch.from_numpy(tokens), "attention_mask": torch.from_numpy(real.astype(np.int64))}

    def finish(self, payload: dict[str, Tensor], rows: np.ndarray, step: Step, to: Destination) -> Any:
        return self.fields.pack(payload, rows, step, to)

    def input(self, row: int) -> ModelInput:
        return (self.padding.length,), "int64"

    def collate(self, samples: Sequence[Any]) -> Any:
        return collate_tokens(samples, self.fields, self.padding)


def collate_tokens(samples: Sequence[Any], fields: Fields, padding: Padding) -> Any:
    """The batch of some samples, with their tokens and masks padded to the longest. A trainer may have dropped keys."""
    fillers = {"tokens": padding.id, "attention_mask": 0}
    names: dict[Any, str] = dict(zip(fields.keys or range(len(fields.names)), fields.names, strict=True))

    def column(key: Any) -> Any:
        values = [sample[key] for sample in samples]
        if names.get(key) not in fillers:
            return stacked(values)
        side = "left" if padding.left else "right"
        return pad_sequence(values, batch_first=True, padding_value=fillers[names[key]], padding_side=side)

    if fields.keys is None:
        return tuple(column(place) for place in names)
    return {key: column(key) for key in samples[0]}


def _read_texts(source: Source) -> Iterator[str]:
    """The text of every row, in order."""
    for start in range(0, len(source), _READ_TOGETHER):
        rows = np.arange(start, min(start + _READ_TOGETHER, len(source)))
        texts = source.read(rows)
        if len(texts) != len(rows) or not all(isinstance(text, str) for text in texts):
            raise DataError(f"{type(source).__name__} has holds_text=True, so it must read a string for each row.")
        yield from texts


def _read_ranks(path: str | os.PathLike, storage_options: Mapping[str, Any] | None) -> dict[str, int]:
    name = without_credentials(os.fspath(path))
    unpack = compr[infer_compression(name)]
    try:
        ranks = json.load(unpack(io.BytesIO(read_file(path, storage_options)), mode="r"))
    except (DataError, OSError, EOFError, ValueError, RecursionError, zlib.error) as error:
        raise DataError(f"word_index={name!r} cannot be read as JSON: {error}") from None
    if not (isinstance(ranks, dict) and ranks and all(type(rank) is int and rank > 0 for rank in ranks.values())):
        raise DataError(f'word_index={name!r} must map words to ranks from 1, as in {{"the": 1, "and": 2}}.')
    return ranks
