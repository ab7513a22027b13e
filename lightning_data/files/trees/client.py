"""Requests to an fsspec file system: many at once, retried, and from any process or thread."""

import asyncio
import os
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import fsspec
from fsspec.asyn import get_loop

from lightning_data.files.credentials import censored
from lightning_data.files.trees import s3

PATIENCE = 60.0
"""The seconds for which a request that keeps failing is tried again."""

_AT_ONCE = 128
_THREADS = 16  # for file systems that are not asynchronous
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_FINAL = (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError, NotImplementedError, TypeError)


class Client:
    """Each process makes its own connections when it first needs them."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self.url, self.options = url, options
        # A forked worker keeps its parent's entry, since closing that would close the parent's connections.
        self._connections: dict[int, _Connection] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Client, (self.url, self.options)

    @property
    def connection(self) -> "_Connection":
        """This process's."""
        if (pid := os.getpid()) not in self._connections:
            self._connections.setdefault(pid, _Connection(self.url, self.options))
        return self._connections[pid]

    def call(self, method: str, requests: Sequence[Mapping[str, Any]], patience: float | None = None) -> list[Any]:
        """Call a method of the file system with each set of arguments, concurrently.

        Returns:
            For each, the result, or an `OSError` that holds no credentials.
        """
        work = self.connection.call_all(method, requests, PATIENCE if patience is None else patience)
        future = asyncio.run_coroutine_threadsafe(work, get_loop())
        try:
            return [self.censored(one) if isinstance(one, Exception) else one for one in future.result()]
        finally:
            future.cancel()  # after Ctrl-C

    def censored(self, error: Exception) -> OSError:
        """An error that is safe to show."""
        reason = censored(f"{type(error).__name__}: {error}", self.url, self.options)
        return (FileNotFoundError if isinstance(error, FileNotFoundError) else OSError)(reason)


class _Connection:
    """A file system, and the state of its retries. All coroutines run in fsspec's one event loop."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        is_s3 = url.startswith(("s3://", "s3a://"))
        self._open = partial(fsspec.core.url_to_fs, url, **(s3.with_defaults(options, _AT_ONCE) if is_s3 else options))
        self.fs, self.root = self._open()
        self._shortcut = s3.Shortcut(self.fs) if is_s3 else None
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._threads, self._per_thread = ThreadPoolExecutor(_THREADS), threading.local()
        self._given_up = False

    async def call_all(self, method: str, requests: Sequence[Mapping[str, Any]], patience: float) -> list[Any]:
        return await asyncio.gather(*(self._retried(method, request, patience) for request in requests))

    async def _retried(self, method: str, request: Mapping[str, Any], patience: float) -> Any:
        """Once one request has run out of patience, the others get none until the server has answered again."""
        async with self._slots:
            deadline, pause = time.monotonic() + patience, _FIRST_PAUSE
            while True:
                try:
                    result = await self._once(method, request)
                except Exception as error:  # each backend has its own
                    if isinstance(error, _FINAL) or "Credentials" in type(error).__name__:
                        return error
                    if self._given_up or time.monotonic() + pause > deadline:
                        self._given_up = True
                        return error
                else:
                    self._given_up = False
                    return result
                await asyncio.sleep(pause * (0.5 + os.urandom(1)[0] / 512))  # workers must not all come back at once
                pause = min(2 * pause, _LONGEST_PAUSE)

    async def _once(self, method: str, request: Mapping[str, Any]) -> Any:
        if method in ("ls", "info"):
            self.fs.invalidate_cache()
        if method == "cat_file" and self._shortcut is not None:
            return await self._shortcut.cat_file(**request)
        if self.fs.async_impl:
            arguments = dict(request)
            return await getattr(self.fs, f"_{method}")(arguments.pop("path"), **arguments)
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._blocking, method, request)

    def _blocking(self, method: str, request: Mapping[str, Any]) -> Any:
        if not hasattr(self._per_thread, "fs"):  # one FTP or SSH connection cannot serve two threads
            self._per_thread.fs = self._open(skip_instance_cache=True)[0]
        return getattr(self._per_thread.fs, method)(**request)
