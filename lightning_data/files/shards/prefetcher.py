"""Threads that fetch shards ahead of need."""

import threading
from collections.abc import Callable, Sequence

_THREADS = 4


class Prefetcher:
    """Works through a list of shards, from its front. Its threads end when the list does, and never delay an exit."""

    def __init__(self, fetch: Callable[[int], None]) -> None:
        self._fetch = fetch
        self._lock = threading.Lock()
        self._waiting: list[int] = []
        self._started: set[int] = set()
        self._threads = 0

    def replace(self, shards: Sequence[int]) -> None:
        """Forget the shards that have not been started, and take up these."""
        with self._lock:
            self._waiting = [shard for shard in shards if shard not in self._started]
            for _ in range(min(len(self._waiting), _THREADS - self._threads)):
                threading.Thread(target=self._work, name="shard prefetcher", daemon=True).start()
                self._threads += 1

    def _work(self) -> None:
        shard = None
        while (shard := self._next(shard)) is not None:
            self._fetch(shard)

    def _next(self, finished: int | None) -> int | None:
        with self._lock:
            self._started -= {finished}
            if not self._waiting:
                self._threads -= 1
                return None
            shard = self._waiting.pop(0)
            self._started.add(shard)
            return shard
