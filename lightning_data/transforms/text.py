"""From text to token ids and back: by Keras's rule for words, or by a Hugging Face tokenizer."""

import string
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Protocol

_START, _RARE, _RESERVED = 1, 2, 3  # 0 pads, and Keras leaves 3 unused
_SEPARATORS = str.maketrans(dict.fromkeys(string.punctuation.replace("'", "") + "\t\n\r", " "))
_CHUNK = 1024
_NO_LIMIT = 10**9  # transformers gives a tokenizer without a limit a model_max_length of 1e30


@dataclass(frozen=True)
class Padding:
    """How rows of ids become a rectangle.

    Attributes:
        id: What fills it.
        left: Rows end at the right edge, rather than begin at the left one.
        length: Its width; `None` for that of the longest row.
    """

    id: int
    left: bool
    length: int | None


class Vocabulary(Protocol):
    """Turns texts into ids, and ids into text."""

    padding: Padding

    def encode(self, texts: Iterable[str], losses: Counter[str]) -> Iterator[Sequence[int]]:
        """The ids of each text, without padding. What they leave out is counted in `losses`."""

    def decode(self, ids: Sequence[int]) -> str:
        """The text of one row, without its padding."""


def words(text: str) -> list[str]:
    """Keras's words: lower case, between spaces and ASCII punctuation other than the apostrophe."""
    return list(filter(None, text.lower().translate(_SEPARATORS).split(" ")))


def frequency_ranks(texts: Iterable[str]) -> dict[str, int]:
    """Each word's rank from 1. Equally frequent words are in code point order, so the order of texts has no say."""
    counts: Counter[str] = Counter()
    for text in texts:
        counts.update(words(text))
    return {word: rank for rank, word in enumerate(sorted(counts, key=lambda word: (-counts[word], word)), 1)}


class WordVocabulary:
    """Word ids by the rule of ``keras.datasets.imdb``, cut and padded as Keras's ``pad_sequences`` does."""

    def __init__(self, ranks: Mapping[str, int], num_words: int, length: int | None) -> None:
        self.padding = Padding(0, left=True, length=length)
        self.ranks = ranks
        self._ids = {word: rank + _RESERVED if rank + _RESERVED < num_words else _RARE for word, rank in ranks.items()}

    def encode(self, texts: Iterable[str], losses: Counter[str]) -> Iterator[Sequence[int]]:
        length = self.padding.length
        for text in texts:
            found = words(text)
            ids = [_START, *filter(None, map(self._ids.get, found))]
            losses["words that the index lacks, dropped"] += len(found) + 1 - len(ids)
            if length is not None and len(ids) > length:
                losses[f"texts cut to their last {length} tokens"] += 1
                ids = ids[-length:]
            yield ids

    def decode(self, ids: Sequence[int]) -> str:
        return " ".join(self._words.get(number, "<unk>") for number in ids if number not in (self.padding.id, _START))

    @cached_property
    def _words(self) -> dict[int, str]:
        return {number: word for word, number in self._ids.items() if number != _RARE}


class TokenizerVocabulary:
    """The ids of ``tokenizer(texts, truncation=True, max_length=length)``, to be padded on the tokenizer's side."""

    def __init__(self, tokenizer: Any, length: int | None) -> None:
        self.tokenizer = tokenizer
        self._limit = min(length or _NO_LIMIT, tokenizer.model_max_length)
        if self._limit <= (special := tokenizer.num_special_tokens_to_add()):
            raise ValueError(f"sequence_length={length} leaves no room beside {special} special tokens. Raise it.")
        # GPT-2 has no token for padding. Any serves, as the mask hides it.
        pad = next(number for number in (tokenizer.pad_token_id, tokenizer.eos_token_id, 0) if number is not None)
        self.padding = Padding(pad, left=tokenizer.padding_side == "left", length=None)

    def encode(self, texts: Iterable[str], losses: Counter[str]) -> Iterator[Sequence[int]]:
        remaining = iter(texts)
        while chunk := list(islice(remaining, _CHUNK)):
            rows = self.tokenizer(chunk, truncation=True, max_length=self._limit, return_attention_mask=False)
            for ids in rows["input_ids"]:
                losses[f"texts that reach the limit of {self._limit} tokens"] += len(ids) == self._limit
                yield ids

    def decode(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens=True)
