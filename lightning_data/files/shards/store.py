"""The shards of one split, as seekable files."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

from lightning_data.files import storage
from lightning_data.files.credentials import without_credentials
from lightning_data.files.shards.cache import NoRoomError, ShardCache
from lightning_data.files.shards.origins import RECHECK, LocalShard, RemoteShard
from lightning_data.files.shards.prefetcher import Prefetcher
from lightning_data.files.shards.unpacking import is_compressed, unpacked
from lightning_data.files.trees.client import Client
from lightning_data.files.trees.tree import is_url, local_path, unreadable
from lightning_data.notices import notice

CACHE_BYTES = 50 * 10**9
"""The size of the cache unless another is given."""

_RENEWAL = 1.0  # seconds after which opening a shard repeats the last prefetch
_ATTEMPTS = 3
_ADVICE = "Raise shard_cache_bytes, pass a folder with more room as shard_cache, or lower lanes or mixed_shards."


class ShardCacheError(RuntimeError):
    """A compressed shard cannot be unpacked for lack of room. It is no `DataError`, so no sample is skipped for it."""


class ShardStore:
    """Opens shards by their numbers. A plain tar on a disk is read in place, and any other through the node's cache.

    Nothing is read until a shard is asked for. A store can be pickled, and survives a fork.

    Args:
        urls: The absolute path or the fsspec URL of each shard.
        storage_options: For fsspec.
        cache_folder: Where the cache is kept, if not in the package's cache folder.
        cache_bytes: The most that the cache may hold.
    """

    def __init__(
        self,
        urls: Sequence[str],
        *,
        storage_options: Mapping[str, Any] | None = None,
        cache_folder: str | os.PathLike | None = None,
        cache_bytes: int | None = None,
    ) -> None:
        self._urls = list(map(os.fspath, urls))
        self._options = storage_options or {}
        folder = storage.cache_folder() if cache_folder is None else Path(local_path(cache_folder))
        self._cache = ShardCache(folder, CACHE_BYTES if cache_bytes is None else cache_bytes)
        self._run = uuid4().hex
        self._clients: dict[str, Client] = {}
        self._origins: dict[int, LocalShard | RemoteShard] = {}
        self._in_place: set[int] = set()
        self._processes: dict[int, _Reading] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_processes": {}}

    def __len__(self) -> int:
        return len(self._urls)

    @property
    def fetched_bytes(self) -> int:
        """The bytes of shards that this process has received from servers."""
        return sum(list(self._reading.fetched.values()))

    def describe(self, shard: int) -> str:
        """What a message calls a shard. It holds no credentials."""
        return without_credentials(self._urls[shard])

    @contextmanager
    def open(self, shard: int) -> Iterator[IO[bytes]]:
        """The uncompressed tar, for ``seek`` and ``read``. While it is open, it stays in the cache.

        Raises:
            DataError: If the shard is missing, damaged, out of reach or has been replaced.
            ShardCacheError: If it is compressed, and the cache has no room for it.
        """
        with ExitStack() as stack:
            try:
                file = self._open(int(shard), stack)
            except OSError as error:
                raise unreadable(self.describe(shard), error) from None
            yield file

    def prefetch(self, shards: Iterable[int]) -> None:
        """Start to fetch shards, in this order, as far as the cache has room. It does not wait, and never fails.

        The list replaces the last one, so it should begin with the shards that are still being read.
        """
        reading = self._reading
        expected = dict.fromkeys(shard for shard in map(int, shards) if shard not in self._in_place)
        for shard in reading.expected.keys() - expected.keys():
            if shard in self._origins:
                self._cache.release(self._path(shard))
        reading.expected, reading.renewed_at = expected, time.monotonic()
        for shards_of_a_kind in reading.opened, reading.failed, reading.uncached:
            shards_of_a_kind.intersection_update(expected)
        waiting = []
        for place, shard in enumerate(expected):
            origin = self._origins.get(shard)
            if origin is not None and self._cache.expect(self._path(shard), place):
                is_due = not origin.is_checked(RECHECK / 2)
            else:
                is_due = shard not in reading.opened
            if is_due and shard not in reading.failed:
                waiting.append(shard)
        reading.prefetcher.replace(waiting)

    def _open(self, shard: int, stack: ExitStack) -> IO[bytes]:
        origin, reading = self._origin(shard), self._reading
        if time.monotonic() > reading.renewed_at + _RENEWAL:
            self.prefetch(reading.expected)
        origin.check(RECHECK)
        if shard in self._in_place:
            return stack.enter_context(origin.open())
        if shard not in reading.uncached:
            try:
                return self._open_cached(shard, stack)
            except NoRoomError as reason:
                problem = f"The shard cache in {self._cache.folder} cannot take {self.describe(shard)}: {reason}."
            with origin.open() as file:
                if is_compressed(file):
                    raise ShardCacheError(f"{problem} A compressed shard can only be read from there. {_ADVICE}")
            reading.uncached.add(shard)
            consequence = "Such shards are read from the server sample by sample, which is slow."
            notice(f"{self._cache.folder} is full", f"{problem} {consequence} {_ADVICE}")
        return stack.enter_context(origin.open())

    def _open_cached(self, shard: int, stack: ExitStack) -> IO[bytes]:
        path, opened, attempts = self._path(shard), self._reading.opened, 0
        while (file := stack.enter_context(self._cache.reading(path))) is None:
            if shard in opened and shard in self._reading.expected:
                notice(
                    f"{self._cache.folder} thrashes",
                    f"The shard cache in {self._cache.folder} does not hold all shards that this node reads at once, "
                    f"so {self.describe(shard)} and others are fetched again and again. {_ADVICE}",
                )
            self._cache.wait_for(path)
            try:
                self._fetch(shard, urgent=True)
            except NoRoomError:  # a shard that is on its way cannot be evicted, but can once it has arrived
                attempts += 1
                if attempts == _ATTEMPTS or not self._cache.wait_for_all():
                    raise
        opened.add(shard)
        return file

    def _fetch(self, shard: int, *, urgent: bool) -> None:
        origin = self._origin(shard)

        def pieces() -> Iterator[bytes]:
            with origin.whole() as file:
                yield from unpacked(file, origin.size)

        self._cache.add(self._path(shard), pieces(), origin.size, urgent=urgent)

    def _prefetch(self, shard: int) -> None:
        """Runs in a thread. Whatever goes wrong is left for `open` to meet again, and to report."""
        before = self._reading.fetched.get(shard)
        try:
            self._origin(shard).check(RECHECK / 2)
            if shard not in self._in_place:
                self._fetch(shard, urgent=False)
        except NoRoomError:
            if self._reading.fetched.get(shard) != before:  # only an attempt that cost nothing is worth repeating
                self._reading.failed.add(shard)
        except Exception:
            self._reading.failed.add(shard)

    def _origin(self, shard: int) -> LocalShard | RemoteShard:
        """The shard in the version that this store first saw."""
        if shard not in self._origins:
            url = self._urls[shard]
            origin: LocalShard | RemoteShard
            if is_url(url):
                origin = RemoteShard(self._client(url), url, self._run, partial(self._count, shard))
            else:
                origin = LocalShard(url)
                with origin.open() as file:
                    if not is_compressed(file):
                        self._in_place.add(shard)
            self._origins.setdefault(shard, origin)
        return self._origins[shard]

    def _client(self, url: str) -> Client:
        # A chain such as zip://a.tar::s3://bucket/a.zip has a file system of its own.
        server = url if "::" in url else "/".join(url.split("/")[:3])
        # A new worker, or the first validation, makes its first request in the middle of a run.
        return self._clients.setdefault(server, Client(url, self._options, patient=True))

    def _path(self, shard: int) -> Path:
        return self._cache.path(self._origins[shard].identity)

    def _count(self, shard: int, length: int) -> None:
        fetched = self._reading.fetched
        fetched[shard] = fetched.get(shard, 0) + length

    @property
    def _reading(self) -> "_Reading":
        if (pid := os.getpid()) not in self._processes:
            self._processes.setdefault(pid, _Reading(Prefetcher(self._prefetch)))
        return self._processes[pid]


@dataclass
class _Reading:
    """What one process is doing with a store. A shard leaves every set when it is no longer expected.

    Attributes:
        expected: The shards of the last call of `prefetch`, in order.
        renewed_at: When that was, by the monotonic clock.
        opened: Those that have been read from the cache.
        failed: Those that could not be prefetched.
        uncached: Those that the cache could not take, and that are read from their server.
        fetched: The bytes received for each shard.
    """

    prefetcher: Prefetcher
    expected: dict[int, None] = field(default_factory=dict)
    renewed_at: float = 0.0
    opened: set[int] = field(default_factory=set)
    failed: set[int] = field(default_factory=set)
    uncached: set[int] = field(default_factory=set)
    fetched: dict[int, int] = field(default_factory=dict)
