"""How many samples each shard has, as the user or the files beside the shards state it."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec

from lightning_data.errors import DataError, check_count, listed
from lightning_data.files.credentials import without_credentials
from lightning_data.files.trees import FileReader
from lightning_data.formats.shards.addresses import short_names
from lightning_data.split_names import SPLITS

Lengths = int | Sequence[int] | Mapping[str, int | Sequence[int]]
"""The option ``lengths``."""

MAX_LENGTH = 10**9
"""The most samples that a shard may be said to have."""

_Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_LENGTH)]


class StatedLength(NamedTuple):
    """The number of samples in a shard, and what a message calls the thing that says so."""

    samples: int
    witness: str


class _InfoSplit(msgspec.Struct):
    filenames: list[str] = []
    shard_lengths: list[_Count] = []


class _InfoFile(msgspec.Struct):
    splits: dict[str, _InfoSplit] = {}


class _StatsFile(msgspec.Struct):
    successes: _Count


def check_lengths(given: Any) -> None:
    """Raise a `ValueError` unless this can be the option ``lengths``."""
    for value in given.values() if isinstance(given, Mapping) else [given]:
        for count in value if isinstance(value, list | tuple) else [value]:
            check_count("lengths: a shard's length", count, 0)
            if count > MAX_LENGTH:
                raise ValueError(f"lengths has {count:,}, and the limit for one shard is {MAX_LENGTH:,}.")


def given_lengths(splits: Mapping[str, Sequence[str]], given: Lengths | None) -> dict[str, StatedLength]:
    """The lengths that the option gives, by URL. What it says of a shard wins over what it says of a split."""
    if given is None:
        return {}
    every = list(dict.fromkeys(url for urls in splits.values() for url in urls))
    if not isinstance(given, Mapping):
        return _spread(given, every, "lengths")
    by_name: dict[str, list[str]] = defaultdict(list)
    for url, name in zip(every, short_names(every), strict=True):
        for spelling in {url, name, posixpath.basename(name)}:
            by_name[spelling].append(url)
    found: dict[str, StatedLength] = {}
    for name in sorted(given, key=lambda name: name not in SPLITS):
        urls = splits.get(name) or by_name.get(name)
        if urls is None:
            raise DataError(
                f'lengths names "{without_credentials(str(name))}", which is neither one of the splits '
                f"{listed(list(splits))} nor one of the shards {listed(list(short_names(every)), 3)}."
            )
        found |= _spread(given[name], urls, f'lengths["{without_credentials(name)}"]')
    return found


def _spread(value: int | Sequence[int], urls: Sequence[str], what: str) -> dict[str, StatedLength]:
    if isinstance(value, int):
        return dict.fromkeys(urls, StatedLength(value, what))
    if len(value) != len(urls):
        raise DataError(f"{what} lists {len(value):,} lengths, but there are {len(urls):,} shards.")
    return {url: StatedLength(count, what) for url, count in zip(urls, value, strict=True)}


def published_lengths(urls: Sequence[str], storage_options: Mapping[str, Any] | None) -> dict[str, StatedLength]:
    """The lengths, by URL, in Hugging Face's ``_info.json`` or img2dataset's ``<shard>_stats.json``."""
    reader, found = FileReader(storage_options), dict[str, StatedLength]()
    by_folder: dict[str, dict[str, str]] = defaultdict(dict)
    for url in urls:
        folder, _, name = url.partition("?")[0].rpartition("/")
        by_folder[folder][name] = url
    for folder, shards in by_folder.items():
        lengths = _from_info(reader, f"{folder}/_info.json") or _from_stats(reader, folder, list(shards))
        found |= {url: lengths[name] for name, url in shards.items() if name in lengths}
    return found


def _from_info(reader: FileReader, location: str) -> dict[str, StatedLength]:
    try:
        (content,) = reader.read([location])
    except DataError:  # some servers refuse what they lack
        return {}
    witness, lengths = without_credentials(location), dict[str, StatedLength]()
    for split in _parsed(content, _InfoFile, location).splits.values():
        if len(split.filenames) == len(split.shard_lengths):
            for name, count in zip(split.filenames, split.shard_lengths, strict=True):
                lengths[name] = StatedLength(count, witness)
    return lengths


def _from_stats(reader: FileReader, folder: str, names: Sequence[str]) -> dict[str, StatedLength]:
    locations = [f"{folder}/{name.partition('.')[0]}_stats.json" for name in names]
    try:
        reader.read(locations[:1])
    except DataError:
        return {}
    try:
        contents = reader.read(locations)
    except DataError as error:
        raise DataError(f"{error} img2dataset writes it when a shard is complete. Leave that shard out.") from None
    return {
        name: StatedLength(_parsed(content, _StatsFile, location).successes, "its _stats.json")
        for name, location, content in zip(names, locations, contents, strict=True)
    }


def _parsed(content: bytes, kind: Any, location: str) -> Any:
    try:
        return msgspec.json.decode(content.decode("utf-8-sig"), type=kind)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise DataError(
            f"{without_credentials(location)} does not give the lengths of shards: {error}. Mend it, or pass lengths=."
        ) from None
