"""The samples of some shards as rows."""

import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import IO, Any, TypeVar

import numpy as np

from lightning_data.columns import Strings, checksum, hashes
from lightning_data.errors import DataError, UnskippableError
from lightning_data.files.trees.tree import unreadable
from lightning_data.formats.shards.addresses import name_below, short_names
from lightning_data.formats.shards.contents import ShardContents
from lightning_data.formats.shards.indexing import IndexedShard, Indexer
from lightning_data.formats.shards.labels import Numbering, ShardLabels
from lightning_data.formats.shards.lengths import StatedLength
from lightning_data.formats.shards.sample import KEY, AbsentField, ShardSample
from lightning_data.formats.shards.values import column_of_values, null_column
from lightning_data.sampling.shard_layout import ShardLayout
from lightning_data.sources.samples import SampleSource
from lightning_data.targets.labels import NoLabels
from lightning_data.targets.target import UNLABELLED, Target

# Beside the shards in use, a process remembers this many, and more while they have few samples (150 bytes each).
_IDLE_SHARDS, _IDLE_SAMPLES = 16, 300_000
_SHARD_COST = 100  # in samples
_Value = TypeVar("_Value")


@dataclass(frozen=True, kw_only=True)
class SampleRules:
    """Which fields of a sample are what.

    Attributes:
        image: The option ``image_column``.
        label: The field of the label, or `None` if labels are not used.
        labels_are_classes: False if the labels are values or tags, which the index must then have.
        columns: The fields that options need of every sample.
        skip: Serve the whole samples before a shard's fault.
    """

    image: str | None
    label: str | None
    labels_are_classes: bool
    columns: Sequence[str]
    skip: bool

    @property
    def indexed(self) -> list[str]:
        """The columns that an index must have."""
        return list(dict.fromkeys([*filter(None, [self.label]), *self.columns]))


class ShardSource(SampleSource):
    """Rows that are the samples of some shards, in order. It holds nothing for each row until a column is used.

    Args:
        urls: The shards.
        folder: ``path`` names each shard by its path below this.
        lengths: The number of samples in each shard.
        rules: Which fields are what.
        indexer: Opens the shards, and gives their index when it is needed.
        indexed: The shards' entries in an index, where their lengths come from one.
        lanes: The further arguments of a `ShardLayout`; `None` to serve the rows in any order, as those of a folder.

    Attributes:
        class_total: How many classes the labels are known to need.
    """

    def __init__(
        self,
        urls: Sequence[str],
        folder: str,
        lengths: Sequence[StatedLength],
        rules: SampleRules,
        indexer: Indexer,
        indexed: Mapping[str, IndexedShard],
        lanes: Mapping[str, Any] | None,
    ) -> None:
        self._urls, self._lengths, self._rules, self._indexer = urls, lengths, rules, indexer
        self._signatures = [indexed[url].entry.signature if url in indexed else None for url in urls]
        self._folder = folder
        self._starts = np.cumsum([0, *(length.samples for length in lengths)])
        self._walked = _RecentContents(keeps_all=lanes is None)
        self._examples: dict[tuple[int, str], Any] = {}
        self.store = indexer.store(urls)
        self.shard_layout = None if lanes is None else ShardLayout(np.diff(self._starts), **lanes)
        self.location = posixpath.dirname(self.store.describe(0))
        self.class_total = 0
        self.columns = _LazyColumns(["path", *(["label"] if rules.label else []), *rules.columns], self._column)

    def __len__(self) -> int:
        return int(self._starts[-1])

    # Batches.

    def expect_shards(self, shards: Sequence[int]) -> None:
        self._walked.expected = set(map(int, shards))
        self.store.prefetch(shards)

    def read(self, rows: np.ndarray) -> list[bytes | np.ndarray]:
        return self._each(rows, lambda sample, _: sample.image(self._rules.image))

    def read_labels(self, rows: np.ndarray, required: bool) -> np.ndarray | None:
        field = self._rules.label
        if field is None or not isinstance(self.row_targets, ShardLabels):
            return None

        def label(sample: ShardSample, _: int) -> int:
            try:
                number = self._numbering.number(sample.value(field), sample.name)
                if number == UNLABELLED:
                    raise AbsentField(f'{sample.name} has no label in "{field}".')
            except AbsentField as error:
                if required:
                    raise DataError(
                        f'{error} Name the label in label_column=, or leave "label" out of returns.'
                    ) from None
                return UNLABELLED
            return number

        return np.array(self._each(rows, label), np.int64)

    def read_fields(self, rows: np.ndarray, names: Sequence[str]) -> dict[str, np.ndarray | list[str]]:
        def values(sample: ShardSample, shard: int) -> list[Any]:
            return [f"{self._name(shard)}/{sample.key}" if name == "path" else sample.value(name) for name in names]

        fields = {}
        for name, column in zip(names, zip(*self._each(rows, values), strict=True), strict=True):
            if all(value is None for value in column):
                fields[name] = null_column(len(rows), self._example(rows[:1], name), name)
            else:
                fields[name] = column_of_values(column, name, lambda place: self.describe(rows[place]))
        return fields

    def _example(self, row: np.ndarray, name: str) -> Any:
        """A value of a field in the shard of one row, which shows the type of its nulls. `None` if all are null."""

        def first_value(sample: ShardSample, shard: int) -> Any:
            if (shard, name) not in self._examples:
                self._examples[shard, name] = sample.first_value_in_shard(name)
            return self._examples[shard, name]

        return self._each(row, first_value)[0]

    def describe(self, row: int) -> str:
        shard = int(self._starts.searchsorted(row, "right")) - 1
        number, contents = int(row - self._starts[shard]), self._walked.get(shard)
        if contents is None or number >= len(contents):
            return f"sample {number} of {self.store.describe(shard)}"
        return f"{self.store.describe(shard)}/{contents.keys[number]}"

    def fingerprint(self) -> int:
        return checksum([self._starts, hashes(short_names(self._urls))])  # whatever other splits there are

    def _name(self, shard: int) -> str:
        return name_below(self._folder, self._urls[shard])

    def _each(self, rows: np.ndarray, take: Callable[[ShardSample, int], _Value]) -> list[_Value]:
        """What `take` makes of each row's sample and shard. Each shard is opened once."""
        shards = self._starts.searchsorted(rows, "right") - 1
        numbers = rows - self._starts[shards]
        wanted: dict[int, list[tuple[int, int]]] = {}
        for place, (shard, number) in enumerate(zip(shards.tolist(), numbers.tolist(), strict=True)):
            wanted.setdefault(shard, []).append((number, place))
        values: list[Any] = [None] * len(rows)
        for shard, samples in wanted.items():
            name = self.store.describe(shard)
            try:
                with self.store.open(shard) as file:
                    contents = self._contents(shard, file)
                    for number, place in sorted(samples):
                        if number >= len(contents):
                            raise DataError(f"{name} {contents.fault}")
                        values[place] = take(ShardSample(file, contents, number, name), shard)
            except OSError as error:
                raise unreadable(name, error) from None
        return values

    def _contents(self, shard: int, file: IO[bytes]) -> ShardContents:
        if (contents := self._walked.get(shard)) is None:
            contents = self._walked.add(shard, ShardContents(file))
        self._check_length(shard, len(contents), contents.fault)
        if self._signatures[shard] not in (None, contents.signature):
            raise UnskippableError(
                f"{self.store.describe(shard)} has changed since it was indexed. Run `lightning-data index`."
            )
        return contents

    def _check_length(self, shard: int, found: int, fault: str) -> None:
        stated, witness = self._lengths[shard]
        if fault and not self._rules.skip:
            raise DataError(f"{self.store.describe(shard)} {fault}")
        if found > stated or (found < stated and not fault):
            raise UnskippableError(
                f"{self.store.describe(shard)} has {found:,} samples, but {witness} says {stated:,}. Give its length, "
                f'as in lengths={{"{self._name(shard)}": {found}}}, or count all with `lightning-data index`.'
            )

    # What needs the index.

    @cached_property
    def checked_columns(self) -> Any:
        return self.columns

    @cached_property
    def row_targets(self) -> Target:
        if self._rules.label is None:
            return NoLabels(len(self))
        return ShardLabels(len(self), self.class_total, self._class_numbers)

    def indexed(self) -> list[IndexedShard]:
        """The entry of each shard in the index, which is made now if it lacks local shards."""
        refusal = (
            "An option or a method needs the label or the name of every sample, and these shards have no index. For "
            "the classes alone, pass classes=, with their names or their number."
        )
        found = self._indexer.entries(self._urls, self._rules.indexed, refusal)
        for shard, (entry, _) in enumerate(found):
            self._check_length(shard, entry.samples, entry.fault)
            self._signatures[shard] = entry.signature
        return found

    def stored(self, name: str) -> Iterator[Any]:
        """Every row's value in a column of the index; `None` where it has none."""
        for _, values in self._stored_by_shard(name):
            yield from values

    def _stored_by_shard(self, name: str) -> Iterator[tuple[int, list[Any]]]:
        for index, run in groupby(enumerate(self.indexed()), lambda pair: pair[1].within):
            shards, entries = zip(*((shard, found.entry) for shard, found in run), strict=True)
            for shard, columns in zip(shards, index.columns(entries), strict=True):
                yield shard, columns[name] + [None] * (self._lengths[shard].samples - len(columns[name]))

    @cached_property
    def _numbering(self) -> Numbering:
        return Numbering(self.classes)

    def _class_numbers(self) -> np.ndarray:
        assert self._rules.label is not None
        numbers = (
            self._numbering.number(value, f"A sample of {self.store.describe(shard)}")
            for shard, values in self._stored_by_shard(self._rules.label)
            for value in values
        )
        return np.fromiter(numbers, np.int64, len(self))

    def _column(self, name: str) -> Any:
        if name == "path":
            return Strings.of(
                f"{self._name(shard)}/{f'sample {number}' if key is None else key}"
                for shard, keys in self._stored_by_shard(KEY)
                for number, key in enumerate(keys)
            )
        if name == "label" and self._rules.labels_are_classes:
            return self._class_numbers()
        field = self._rules.label if name == "label" else name
        assert field is not None
        values = list(self.stored(field))
        if name == "label" and all(map(_are_tags, values)):
            return values
        if values.count(None) == len(values):
            self.read_fields(np.zeros(1, np.int64), [field])  # raises the reason
        column = column_of_values(values, name, self.describe)
        return Strings.of(column) if isinstance(column, list) else column


def _are_tags(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(tag, str) for tag in value)


class _LazyColumns(Mapping[str, Any]):
    """Columns whose names are known, and whose values are loaded when they are first used."""

    def __init__(self, names: Sequence[str], load: Callable[[str], Any]) -> None:
        self._values, self._load = dict.fromkeys(names), load

    def __getitem__(self, name: str) -> Any:
        if self._values[name] is None:
            self._values[name] = self._load(name)
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


class _RecentContents:
    """The contents of the shards that this process has opened last. Threads may share it; a copy starts empty.

    Attributes:
        expected: The shards that are in use, which are never forgotten.
    """

    def __init__(self, keeps_all: bool) -> None:
        self.expected: set[int] = set()
        self._keeps_all = keeps_all
        self._contents: dict[int, ShardContents] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _RecentContents, (self._keeps_all,)

    def get(self, shard: int) -> ShardContents | None:
        return self._contents.get(shard)

    def add(self, shard: int, contents: ShardContents) -> ShardContents:
        if not self._keeps_all:
            idle = [(other, len(one)) for other, one in list(self._contents.items()) if other not in self.expected]
            held = 0
            for age, (other, samples) in enumerate(reversed(idle)):
                held += samples + _SHARD_COST
                if age >= _IDLE_SHARDS and held > _IDLE_SAMPLES:
                    self._contents.pop(other, None)
        return self._contents.setdefault(shard, contents)
