"""What DataModules of text share: their options, the vocabulary, and tokenising once."""

import json
import os
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import fsspec
import torch
from tqdm import tqdm

from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.options import OptionGroup, PathLike
from lightning_data.errors import DataError, check_count
from lightning_data.explore.info import Info
from lightning_data.loading.batcher import Batcher, Returns
from lightning_data.sources.source import Source, checksum
from lightning_data.sources.text import TextSource, TokenSource
from lightning_data.tasks.text import TextBatcher
from lightning_data.transforms.text import TokenizerVocabulary, Vocabulary, WordVocabulary, frequency_ranks


@dataclass(kw_only=True, eq=False, repr=False)
class TextOptions(OptionGroup):
    """The options of data sets of text.

    Args:
        num_words: Word ids are below this; rarer words share the id 2. A tokenizer has its own vocabulary instead.
        sequence_length: The most tokens in a row, or `None` for all. Word ids keep the end of a text, and are padded
            on the left to this length. A tokenizer cuts on its own side, and pads each batch to its longest row.
        word_index: A JSON file, gzipped or not, with each word's frequency rank from 1, such as Keras's
            ``imdb_word_index.json``. By default the words of the training texts are counted.
        tokenizer: A tokenizer of ``transformers``, or its name or folder, in place of word ids. A batch is then
            ``(tokens, attention_mask, label)``.
    """

    num_words: int = 20000
    sequence_length: int | None = 100
    word_index: PathLike | None = None
    tokenizer: Any = None

    def _check(self) -> None:
        super()._check()
        check_count("num_words", self.num_words, 5)  # the commonest word has the id 4
        if self.sequence_length is not None:
            check_count("sequence_length", self.sequence_length)
        if not isinstance(self.word_index, PathLike | None):
            raise ValueError(f"word_index must be the path of a JSON file, not a {type(self.word_index).__name__}.")
        if not (isinstance(self.tokenizer, PathLike | None) or hasattr(self.tokenizer, "model_max_length")):
            raise ValueError(
                f"tokenizer must be a tokenizer of transformers or its name, not a {type(self.tokenizer).__name__}. "
                "One of the tokenizers library goes in PreTrainedTokenizerFast(tokenizer_object=...)."
            )
        if self.tokenizer is not None and self.word_index is not None:
            raise ValueError("tokenizer and word_index both choose the vocabulary. Set one to None.")


class Text(DataModule, TextOptions):
    """A data set of text overrides `_read_texts`. While `_is_text` is false, this class changes nothing."""

    def _read_texts(self) -> Mapping[str, TextSource]:
        """The data set's own splits, before they are tokenised."""
        raise NotImplementedError

    @property
    def _is_text(self) -> bool:
        return True

    @property
    def vocab_size(self) -> int:
        """For text: every token id is below this."""
        return self.num_words if self.tokenizer is None else len(self._tokenizer)

    def decode(self, tokens: Any) -> str | list[Any]:
        """For text: the words of one row of ids, or a list of them for a batch. Padding is left out."""
        if not self._is_text:
            raise DataError("decode() turns token ids into text, but this data holds images.")
        ids = torch.as_tensor(tokens)
        return [self.decode(row) for row in ids] if ids.ndim > 1 else self._vocabulary.decode(ids.reshape(-1).tolist())

    def info(self) -> Info:
        """Sizes before and after subsetting, the input's shape and type, classes, and what was left out."""
        return replace(super().info(), transforms={}) if self._is_text else super().info()

    def _refuse_transforms(self) -> None:
        for option in "recipe", "train_transforms", "eval_transforms":
            if getattr(self, option) is not None:
                raise ValueError(
                    f"{option} is for images, and this data is text. Leave it out: text takes num_words, "
                    "sequence_length, word_index and tokenizer."
                )

    def _read_sources(self) -> Mapping[str, Source]:
        return {split: self._tokenised(split, source) for split, source in self._texts.items()}

    def _usual_returns(self) -> Returns:
        if not self._is_text:
            return super()._usual_returns()
        return ("tokens", "label") if self.tokenizer is None else ("tokens", "attention_mask", "label")

    def _batcher(self, source: Source, training: bool) -> Batcher:
        if not self._is_text:
            return super()._batcher(source, training)
        return TextBatcher(source, self._vocabulary.padding, self._returns)

    def _content_options(self) -> dict[str, Any]:
        first = self._split(next(iter(self._splits), "train")).source
        tokens = {"tokens": checksum([first.offsets, first.ids])} if isinstance(first, TokenSource) else {}
        return super()._content_options() | tokens

    @cached_property
    def _input(self) -> tuple[tuple[int | None, ...], str]:
        if not self._is_text:
            return super()._input
        return (self.sequence_length if self.tokenizer is None else None,), "int64"

    def _tokenised(self, split: str, source: TextSource) -> TokenSource:
        losses: Counter[str] = Counter()
        texts = tqdm(source.texts, f"Tokenising {split}", unit=" texts", delay=2)
        tokens = TokenSource(source, self._vocabulary.encode(texts, losses))
        tokens.notes = {**source.notes, **+losses}
        return tokens

    @cached_property
    def _texts(self) -> Mapping[str, TextSource]:
        self._download()
        return self._read_texts()

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        if self.tokenizer is not None:
            return TokenizerVocabulary(self._tokenizer, self.sequence_length)
        ranks = frequency_ranks(self._counted_texts()) if self.word_index is None else _read_ranks(self.word_index)
        return WordVocabulary(ranks, self.num_words, self.sequence_length)

    def _counted_texts(self) -> Iterable[str]:
        """Those of the data set's own training split, so that ids do not depend on the rows that are held out."""
        if "train" not in self._texts:
            raise DataError("There is no training split whose words could be counted. Pass word_index= or tokenizer=.")
        return self._texts["train"].texts

    @cached_property
    def _tokenizer(self) -> Any:
        if not isinstance(self.tokenizer, PathLike):
            return self.tokenizer
        name = os.fspath(self.tokenizer)
        try:
            from transformers import AutoTokenizer

            return AutoTokenizer.from_pretrained(name)
        except ImportError as error:
            raise ValueError(f'tokenizer={name!r} needs pip install "lightning-data[transformers]": {error}') from None
        except (OSError, ValueError) as error:
            raise DataError(f"tokenizer={name!r} cannot be loaded: {error}") from None


def _read_ranks(path: PathLike) -> dict[str, int]:
    try:
        with fsspec.open(os.fspath(path), compression="infer") as file:
            ranks = json.load(file)
    except (OSError, EOFError, ValueError, RecursionError, zlib.error) as error:
        raise DataError(f"word_index={os.fspath(path)!r} cannot be read as JSON: {error}") from None
    if not (isinstance(ranks, dict) and ranks and all(type(rank) is int and rank > 0 for rank in ranks.values())):
        raise DataError(f'word_index={os.fspath(path)!r} must map words to ranks from 1, as in {{"the": 1, "and": 2}}.')
    return ranks
