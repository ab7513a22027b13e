"""From the shards of each split to sources."""

from collections.abc import Mapping, Sequence
from typing import Any

from lightning_data.errors import DataError, warn
from lightning_data.files.credentials import without_credentials
from lightning_data.formats.shards.addresses import naming_folders
from lightning_data.formats.shards.indexing import IndexedShard, Indexer
from lightning_data.formats.shards.lengths import Lengths, StatedLength, given_lengths, published_lengths
from lightning_data.formats.shards.source import SampleRules, ShardSource
from lightning_data.targets.class_numbers import MAX_CLASSES


def read_shards(
    splits: Mapping[str, Sequence[str]],
    rules: SampleRules,
    indexer: Indexer,
    lengths: Lengths | None,
    classes: Sequence[str] | None,
    needs_classes: bool,
    lanes: Mapping[str, Any] | None,
) -> dict[str, ShardSource]:
    """A source for each split. No shard is opened unless its length is unknown, or the classes are needed and unknown.

    Args:
        splits: The shards of each split.
        rules: Which fields are what.
        indexer: Counts shards, or has their index.
        lengths: The option of that name.
        classes: The names that the user has given.
        needs_classes: Find the classes even if that takes an index which the lengths do not.
        lanes: As `ShardSource` takes it.
    """
    every = list(dict.fromkeys(url for urls in splits.values() for url in urls))
    stated = given_lengths(splits, lengths)
    if indexer.named is None:
        stated |= published_lengths([url for url in every if url not in stated], indexer.storage_options)
    unknown = [url for url in every if url not in stated or stated[url].samples == 0]  # no read would check a 0
    indexed = dict(zip(unknown, indexer.entries(unknown, rules.indexed), strict=True))
    for url, (entry, _) in indexed.items():
        name = without_credentials(url)
        if entry.fault and not rules.skip:
            raise DataError(f'{name} {entry.fault} To use the {entry.samples:,} samples before, pass on_error="skip".')
        if entry.fault:
            warn(f"Only the first {entry.samples:,} samples of a shard are used. {name} {entry.fault}")
        if url in stated and entry.samples:
            raise DataError(f"{name} has {entry.samples:,} samples, but {stated[url].witness} says 0.")
        stated[url] = StatedLength(entry.samples, "its index")

    sources, folders = {}, naming_folders(splits)
    for split, urls in splits.items():
        counts = [stated[url] for url in urls]
        sources[split] = source = ShardSource(urls, folders[split], counts, rules, indexer, indexed, lanes)
        if not len(source):
            raise DataError(f"The {split} shards, such as {without_credentials(urls[0])}, have no samples.")
        source.classes = classes
        source.notes = _notes(urls, indexed)
    if classes is None and rules.label is not None and rules.labels_are_classes:
        if needs_classes or len(indexed) == len(every):
            _find_classes(list(sources.values()), rules.label)
        else:
            first = next(iter(sources.values()))
            first.notes = {**first.notes, "classes": "not counted, as no shard is read; pass classes="}
    return sources


def _notes(urls: Sequence[str], indexed: Mapping[str, IndexedShard]) -> dict[str, int | str]:
    notes: dict[str, int | str] = {"shards": len(urls)}
    if broken := sum(url in indexed and bool(indexed[url].entry.fault) for url in urls):
        notes["shards of which only the beginning is readable"] = broken
    return notes


def _find_classes(sources: Sequence[ShardSource], label: str) -> None:
    """Give the sources their number of classes or, where labels are names, these in sorted order."""
    greatest = [shard.entry.greatest[label] for source in sources for shard in source.indexed()]
    numbers = [number for number in greatest if number is not None]
    names = set()
    if None in greatest:
        for value in (value for source in sources for value in source.stored(label)):
            if isinstance(value, str):
                names.add(value)
            elif isinstance(value, int | float) and 0 <= value < MAX_CLASSES:
                numbers.append(int(value))
    if names and max(numbers, default=-1) >= 0:
        raise DataError(f'"{label}" is a name in some samples, such as "{min(names)}", and a number in others.')
    for source in sources:
        source.classes = sorted(names) or None
        source.class_total = max(numbers, default=-1) + 1
