"""Reads that are started before they are asked for."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from lightning_data.errors import DataError


class ReadAhead:
    """Wraps a function that reads files. It holds two early reads: the batch that is due, and the one after it."""

    def __init__(self, read: Callable[[Sequence[str]], list[bytes]]) -> None:
        self._read = read
        self._started: dict[tuple[object, ...], tuple[threading.Thread | None, list[bytes]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return ReadAhead, (self._read,)

    def start(self, paths: Sequence[str]) -> None:
        """Begin to read, in a thread that keeps no program from ending."""
        contents: list[bytes] = []

        def fill() -> None:
            with suppress(DataError):  # by the time that the files are wanted, the server may be back
                contents.extend(self._read(paths))

        thread = threading.Thread(target=fill, daemon=True)
        thread.start()
        latest = dict(list(self._started.items())[-1:])
        self._started = latest | {(os.getpid(), *paths): (thread, contents)}

    def read(self, paths: Sequence[str]) -> list[bytes]:
        """The contents of some files, from the read that was started for them if there is one."""
        thread, contents = self._started.pop((os.getpid(), *paths), (None, []))  # a fork leaves threads behind
        if thread is not None:
            thread.join()
        return contents or self._read(paths)
