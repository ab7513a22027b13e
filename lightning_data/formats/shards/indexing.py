"""Finding the index of some shards, in a file that the user names or in the cache, and making it where it lacks."""

import io
import os
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from lightning_data.errors import DataError, listed, warn
from lightning_data.files.credentials import without_credentials
from lightning_data.files.shards import ShardStore
from lightning_data.files.storage import atomic
from lightning_data.files.trees import is_url, read_file
from lightning_data.files.trees.remote import signs_of_change
from lightning_data.files.trees.saved import SavedIndex
from lightning_data.files.trees.tree import local_path, unreadable
from lightning_data.formats.shards.addresses import ask, short_names
from lightning_data.formats.shards.index import VERSION, Columns, IndexEntry, ShardIndex, scan, write_index

_AHEAD = 4  # shards that are fetched while one is scanned


class IndexedShard(NamedTuple):
    """A shard's entry, and the index that has it."""

    entry: IndexEntry
    within: ShardIndex


class Indexer:
    """Gives the entries of shards.

    Args:
        storage_options: For fsspec.
        store_options: The further arguments of a `ShardStore`.
        named: The option ``index``.
    """

    def __init__(
        self, storage_options: Mapping[str, Any] | None, store_options: Mapping[str, Any], named: str | None = None
    ) -> None:
        self.storage_options, self._store_options, self.named = storage_options, store_options, named

    def store(self, urls: Sequence[str]) -> ShardStore:
        """What opens these shards."""
        return ShardStore(urls, storage_options=self.storage_options, **self._store_options)

    def entries(self, urls: Sequence[str], columns: Collection[str], refusal: str | None = None) -> list[IndexedShard]:
        """The entry of each shard, with these columns. Those that the cache lacks are scanned now, and kept there.

        Args:
            urls: The shards.
            columns: As `ShardSample.value` names them.
            refusal: If it is given, remote shards are not fetched to be scanned, and this begins the error.
        """
        if self.named is not None:
            return self._from_named(self.named, urls, columns)
        found: dict[str, IndexedShard] = {}
        for folder, own in _by_folder(urls).items():
            found |= zip(own, self._from_cache(folder, own, columns, refusal, again=False), strict=True)
        return [found[url] for url in urls]

    def write(self, urls: Sequence[str], columns: Collection[str], output: Path | None) -> list[IndexedShard]:
        """Scan the shards, whatever is known of them, and write their index to `output` or else to the cache."""
        if output is None:
            folders = _by_folder(urls).items()
            return [shard for folder, own in folders for shard in self._from_cache(folder, own, columns, None, True)]
        try:
            with atomic(output) as draft, draft.open("wb") as file:
                write_index(file, self._scanned(urls, list(short_names(urls)), [""] * len(urls), columns))
        except OSError as error:
            raise DataError(f"{output} cannot be written: {error.strerror}.") from None
        return self._from_named(str(output), urls, columns)

    def _from_named(self, location: str, urls: Sequence[str], columns: Collection[str]) -> list[IndexedShard]:
        stored = read_file(location, self.storage_options) if is_url(location) else Path(local_path(location))
        index, found = ShardIndex(stored, without_credentials(location)), []
        for path in map(without_credentials, urls):
            if (entry := index.entry(path)) is None:
                raise DataError(f"{index.name} does not list {path}. Write it again with `{_command(columns)}`.")
            if lacking := sorted(set(columns) - entry.greatest.keys()):
                raise DataError(f"{index.name} lacks {listed(lacking)}. Write it again with `{_command(columns)}`.")
            found.append(IndexedShard(entry, index))
        return found

    def _from_cache(
        self, folder: str, urls: Sequence[str], columns: Collection[str], refusal: str | None, again: bool
    ) -> list[IndexedShard]:
        names, stamps = [posixpath.basename(without_credentials(url)) for url in urls], self._stamps(urls)
        with SavedIndex(f"shards-v{VERSION}", folder).locked() as saved:
            try:
                index = ShardIndex(saved.path, f"The index of {folder}")
                known = index.entries
            except DataError:
                index, known = None, {}
            due = [
                place
                for place, entry in enumerate(map(known.get, names))
                if again or entry is None or entry.stamp != stamps[place] or not entry.greatest.keys() >= set(columns)
            ]
            if due and refusal is not None and is_url(folder):
                raise DataError(f"{refusal} Run `{_command(columns)}` once, which fetches every shard.")
            if due:
                due_urls, due_names, due_stamps = ([own[place] for place in due] for own in (urls, names, stamps))
                replaced = set(due_names)
                kept = [entry for name, entry in known.items() if name not in replaced]
                wanted = set(columns).union(*(known[name].greatest for name in replaced & known.keys()))
                old = zip(kept, index.columns(kept), strict=True) if index else ()
                index = _saved(saved, chain(old, self._scanned(due_urls, due_names, due_stamps, sorted(wanted))))
        assert index is not None
        return [IndexedShard(index.entries[name], index) for name in names]

    def _scanned(
        self, urls: Sequence[str], names: Sequence[str], stamps: Sequence[str], columns: Collection[str]
    ) -> Iterator[tuple[IndexEntry, Columns]]:
        store = self.store(urls)
        for shard in tqdm(range(len(urls)), "Indexing", unit=" shards", delay=1):
            store.prefetch(range(shard, min(shard + _AHEAD, len(urls))))
            with store.open(shard) as file:
                try:
                    scanned = scan(file, store.describe(shard), names[shard], stamps[shard], columns)
                except OSError as error:
                    raise unreadable(store.describe(shard), error) from None
            yield scanned

    def _stamps(self, urls: Sequence[str]) -> list[str]:
        """For each shard of one folder, a text that changes when the file does."""
        if not is_url(urls[0]):
            return [f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}" for status in map(os.stat, urls)]
        infos = ask("info", urls, self.storage_options)
        for url, info in zip(urls, infos, strict=True):
            if isinstance(info, OSError):
                raise unreadable(without_credentials(url), info)
        return [repr(signs_of_change(info)) for info in infos]


def has_values(shards: Sequence[IndexedShard], column: str) -> bool:
    """Whether any sample has a value in a column of the index."""
    for entry, within in shards:
        (columns,) = within.columns([entry])
        if any(value is not None for value in columns[column]):
            return True
    return False


def _saved(saved: SavedIndex, shards: Iterator[tuple[IndexEntry, Columns]]) -> ShardIndex:
    """The new index of a folder: in the cache, or in memory if the cache cannot be written."""
    name = f"The index of {saved.location}"
    if not os.access(saved.path.parent, os.W_OK):
        warn(
            f"{name} cannot be saved in {saved.path.parent}, so every process scans the shards again. Set "
            "LIGHTNING_DATA_CACHE to a folder that can be written, or pass index=."
        )
        write_index(memory := io.BytesIO(), shards)
        return ShardIndex(memory.getvalue(), name)
    try:
        with atomic(saved.path) as draft, draft.open("wb") as file:
            write_index(file, shards)
    except OSError as error:
        raise DataError(f"{name} cannot be saved in {saved.path.parent}: {error.strerror}.") from None
    return ShardIndex(saved.path, name)


def _by_folder(urls: Sequence[str]) -> dict[str, list[str]]:
    folders = defaultdict(list)
    for url in urls:
        folders[posixpath.dirname(without_credentials(url))].append(url)
    return folders


def _command(columns: Collection[str]) -> str:
    return " ".join(["lightning-data index SHARDS", *(f"--field {name}" for name in columns if name != "cls")])
