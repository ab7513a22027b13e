"""From the values or colours that masks store to labels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from lightning_data.columns import checksum
from lightning_data.errors import did_you_mean, listed
from lightning_data.targets.stored_mask import StoredMask

IGNORE = "ignore"
"""The label that stands for ``ignore_index``."""
OTHER = "other"
"""The key that stands for every value that has no key of its own."""
UNKNOWN = -(2**62)
"""What `LabelMap.lookup` gives for a value that has no label."""
MAX_LABELS = 2**16
"""The most classes that masks may have."""

PlainMap = dict[int | str, int | str]
"""A ``label_map`` as checkpoints and configs hold it."""

_FORMS = 'a value such as 255, a range such as "128-255", a colour such as (255, 0, 0) or "#ff0000", or "other"'


class Span(NamedTuple):
    """The stored values from `low` to `high`, both included, or one packed colour."""

    low: int
    high: int
    is_colour: bool = False

    def plain(self) -> int | str:
        """The key that stands for it."""
        if self.is_colour:
            return f"#{self.low:06x}"
        return self.low if self.low == self.high else f"{self.low}-{self.high}"


def plain_map(given: Any) -> PlainMap:
    """A checked ``label_map`` that has only numbers and text, with one spelling for each key."""
    if not isinstance(given, Mapping) or not given:
        raise ValueError(f"label_map={given!r} must map stored values or colours to labels, as in {{0: 0, 255: 1}}.")
    spans = {key: _span(key) for key in given if key != OTHER}
    if not spans:
        raise ValueError('label_map has only the key "other". Name some values too, as in {0: 0, "other": 1}.')
    if len({span.is_colour for span in spans.values()}) != 1:
        raise ValueError("The keys of label_map must be either values or colours. Write a grey as a colour too.")
    for one, other in pairwise(sorted(spans, key=spans.__getitem__)):
        if spans[other].low <= spans[one].high:
            raise ValueError(f"The keys {one!r} and {other!r} of label_map overlap. Give each value one label.")
    return {spans[key].plain() if key in spans else OTHER: _plain_label(label) for key, label in given.items()}


def named_labels(label_map: PlainMap) -> list[str]:
    """The class names among the labels, in the order in which they first occur."""
    return list(dict.fromkeys(label for label in label_map.values() if isinstance(label, str) and label != IGNORE))


def _span(key: Any) -> Span:
    if isinstance(key, range) and key.step == 1 and len(key):
        return Span(key[0], key[-1])
    text = ",".join(map(str, key)) if isinstance(key, tuple) else str(key)
    text = text.strip()
    if re.fullmatch(r"-?\d{1,10}", text):
        return Span(int(text), int(text))
    if (ends := re.fullmatch(r"(-?\d{1,10}) *- *(-?\d{1,10})", text)) and int(ends[1]) <= int(ends[2]):
        return Span(int(ends[1]), int(ends[2]))
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        return Span(int(text[1:], 16), int(text[1:], 16), is_colour=True)
    if parts := re.fullmatch(r"[(\[]?(\d{1,3})[, ]+(\d{1,3})[, ]+(\d{1,3})[)\]]?", text):
        channels = [int(part) for part in parts.groups()]
        if max(channels) <= 255:
            packed = int.from_bytes(bytes(channels))
            return Span(packed, packed, is_colour=True)
    raise ValueError(f"label_map has the key {key!r}. A key is what masks store: {_FORMS}.")


def _plain_label(label: Any) -> int | str:
    if label is None:
        return IGNORE
    if isinstance(label, str):
        return str(label)
    if isinstance(label, Integral) and not isinstance(label, bool):
        return int(label)
    raise ValueError(f'label_map has the label {label!r}. A label is a number, the name of a class, or "ignore".')


@dataclass(frozen=True, eq=False)
class LabelMap:
    """The label of each stored value or colour.

    Attributes:
        lows: (K,) ascending: the first value of each span, or a packed colour.
        highs: (K,) the last value of each span.
        labels: (K,) a class number, or `ignore_index`.
        other: The label of all other values, or `UNKNOWN`.
        of_colours: The spans are colours, so a palette file is looked up by its colours and not by its indices.
        classes: The name of each class number.
        ignore_index: The label of pixels that are not learnt from.
        doubts_255: 255 was only guessed to mean "ignore", and may be the object in a mask of only 0 and 255.
        seen_palette: If indices were only guessed to be labels, the packed colour that each was seen to have.
    """

    lows: np.ndarray
    highs: np.ndarray
    labels: np.ndarray
    other: int
    of_colours: bool
    classes: Sequence[str]
    ignore_index: int
    doubts_255: bool = False
    seen_palette: Mapping[int, int] = field(default_factory=dict)

    @classmethod
    def of(cls, label_map: PlainMap, classes: Sequence[str], ignore_index: int) -> Self:
        """The map with its labels as numbers. It raises a `ValueError` for a label that is no class."""
        numbers: dict[int | str, int] = {ignore_index: ignore_index}
        for number, name in enumerate(classes):
            numbers[number] = numbers[name] = number
        numbers[IGNORE] = ignore_index  # also if a class has that name
        for label in label_map.values():
            if label not in numbers:
                raise ValueError(
                    f"label_map has the label {label!r}, but the {len(classes)} classes are {listed(classes)}, "
                    f"numbered from 0, and ignore_index is {ignore_index}.{did_you_mean(label, [*classes, IGNORE])}"
                )
        entries = sorted((*_span(key), numbers[label]) for key, label in label_map.items() if key != OTHER)
        lows, highs, are_colours, labels = np.array(entries, np.int64).T.copy()
        other = numbers[label_map[OTHER]] if OTHER in label_map else UNKNOWN
        return cls(lows, highs, labels, other, bool(are_colours[0]), list(classes), ignore_index)

    @property
    def dtype(self) -> np.dtype:
        """The smallest type that holds every label, of those that PyTorch computes with."""
        low, high = min(0, self.ignore_index), max(len(self.classes) - 1, self.ignore_index)
        types = np.uint8, np.int8, np.int16, np.int32
        return np.dtype(next(own for own in types if np.iinfo(own).min <= low and high <= np.iinfo(own).max))

    def lookup(self, mask: StoredMask) -> np.ndarray:
        """The int64 label of each value that is `present` in a mask, or `UNKNOWN`."""
        values = mask.present
        if self.of_colours:
            return self._labels_of(mask.colours_of(values))
        if mask.coloured:
            return np.full(len(values), UNKNOWN)
        if self._is_for_greys and mask.indexes_greys:
            return self._labels_of(mask.colours_of(values) & 255)
        return self._labels_of(values)

    def checksum(self) -> int:
        """A number that changes if any value gets another label."""
        return checksum([self.lows, self.highs, self.labels, np.array([self.other, self.ignore_index], np.int64)])

    @cached_property
    def _is_for_greys(self) -> bool:
        """Whether the map was written for masks in black and white, which may be saved with one bit or a palette."""
        names_1 = ((self.lows == 1) & (self.highs == 1)).any()
        spans_255 = (self.lows <= 255) & (self.highs >= 255)
        return not names_1 and bool((self.labels[spans_255] != self.ignore_index).any())

    def _labels_of(self, values: np.ndarray) -> np.ndarray:
        spans = np.searchsorted(self.lows, values, side="right") - 1
        return np.where((spans >= 0) & (values <= self.highs[spans]), self.labels[spans], self.other)
