"""The stored index of some shards: each one's length, and the keys, labels and other values of its samples.

An index is a zip. ``index.json`` has the version and an entry for each shard, and is all that set-up reads. Each shard
has one more JSON member, with a list of values for each column.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Annotated, Any

import msgspec

from lightning_data.errors import DataError
from lightning_data.files.trees.tree import MAX_FILE, encoded
from lightning_data.formats.shards.contents import ShardContents
from lightning_data.formats.shards.lengths import MAX_LENGTH
from lightning_data.formats.shards.sample import KEY, ShardSample
from lightning_data.sampling.keyed import digest

VERSION = 1

Columns = dict[str, list[Any]]
"""For each name, a value for each sample of a shard; `None` where it has none."""

_TABLE = "index.json"


class IndexEntry(msgspec.Struct):
    """What is known of one shard.

    Attributes:
        name: The end of its path.
        samples: How many whole ones it has.
        signature: As `ShardContents.signature`.
        fault: As `ShardContents.fault`.
        stamp: Changes when the file does, in the place where it was indexed.
        greatest: For each column, its greatest whole number, at least -1; `None` if it has values of other kinds.
    """

    name: str
    samples: Annotated[int, msgspec.Meta(ge=0, le=MAX_LENGTH)]
    signature: int
    fault: str
    stamp: str
    greatest: dict[str, int | None]


class ShardIndex:
    """An index that is read as it is needed.

    Args:
        stored: Its file, or that file's content.
        name: What a message calls it.
    """

    def __init__(self, stored: Path | bytes, name: str) -> None:
        self._stored, self.name = stored, name
        (table,) = self._members([_TABLE])
        if not isinstance(table, dict) or "version" not in table:
            raise self._damaged("it has no version")
        if table["version"] != VERSION:
            raise DataError(f"{name} is an index of version {table['version']}. Update lightning-data to read it.")
        try:
            self.entries = {entry.name: entry for entry in msgspec.convert(table.get("shards"), list[IndexEntry])}
        except msgspec.ValidationError as error:
            raise self._damaged(error) from None

    def entry(self, path: str) -> IndexEntry | None:
        """The entry whose name is the longest end of a shard's path, so that an index holds for a copy of the data."""
        parts = path.split("/")
        endings = ("/".join(parts[start:]) for start in range(len(parts)))
        return next((self.entries[ending] for ending in endings if ending in self.entries), None)

    def columns(self, entries: Sequence[IndexEntry]) -> Iterator[Columns]:
        """The columns of some shards, one shard at a time."""
        for entry, columns in zip(entries, self._members(map(_member_name, entries)), strict=True):
            for name in KEY, *entry.greatest:
                column = columns.get(name) if isinstance(columns, dict) else None
                if not isinstance(column, list) or len(column) != entry.samples:
                    raise self._damaged(f"it lacks values of {entry.name}")
            yield columns

    def _members(self, names: Iterable[str]) -> Iterator[Any]:
        try:
            with zipfile.ZipFile(io.BytesIO(self._stored) if isinstance(self._stored, bytes) else self._stored) as file:
                for name in names:
                    if file.getinfo(name).file_size > MAX_FILE:
                        raise ValueError(f"{name} is larger than the limit of {MAX_FILE:,} bytes")
                    yield json.loads(file.read(name))
        except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            raise self._damaged(error) from None

    def _damaged(self, cause: object) -> DataError:
        return DataError(
            f"{self.name} is no readable index of shards ({cause}). Write one with `lightning-data index`."
        )


def write_index(file: IO[bytes], shards: Iterable[tuple[IndexEntry, Columns]]) -> None:
    """Write an index, holding the columns of one shard at a time."""
    entries = []
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for entry, columns in shards:
            archive.writestr(_member_name(entry), json.dumps(columns))
            entries.append(msgspec.structs.asdict(entry))
        archive.writestr(_TABLE, json.dumps({"version": VERSION, "shards": entries}))


def scan(file: IO[bytes], shard: str, name: str, stamp: str, wanted: Collection[str]) -> tuple[IndexEntry, Columns]:
    """Read a shard's headers, and the values of some columns.

    Args:
        file: The uncompressed shard.
        shard: What a message calls it.
        name: For its entry.
        stamp: Likewise.
        wanted: The names of the columns, as `ShardSample.value` takes them.
    """
    contents = ShardContents(file)
    columns: Columns = {column: [] for column in wanted}
    for number in range(len(contents) if wanted else 0):
        sample = ShardSample(file, contents, number, shard)
        for column, values in columns.items():
            values.append(_stored_value(sample, column))
    greatest = {column: _greatest(values) for column, values in columns.items()}
    entry = IndexEntry(name, len(contents), contents.signature, contents.fault, stamp, greatest)
    return entry, {**columns, KEY: contents.keys}


def _stored_value(sample: ShardSample, column: str) -> Any:
    try:
        value = sample.value(column)
    except DataError:  # it is raised again, with its cause, if a batch needs the value
        return None
    if hasattr(value, "tolist"):
        return value.tolist() if value.dtype.kind in "biufU" else None
    return value


def _greatest(values: Sequence[Any]) -> int | None:
    present = [value for value in values if value is not None]
    return int(max([-1, *present])) if all(isinstance(value, int) for value in present) else None


def _member_name(entry: IndexEntry) -> str:
    return f"{digest(encoded(entry.name)):016x}-{entry.signature:08x}.json"
