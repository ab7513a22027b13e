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

from lightning_data.files.credentials import censored, without_credentials
from lightning_data.files.trees import s3
from lightning_data.notices import notice

PATIENCE = 60.0
"""The seconds for which a request that keeps failing is tried again."""

_FIRST_PATIENCE = 3.0  # a server that has never answered is more likely misspelt than restarting
_AT_ONCE = 128
_THREADS = 16  # for file systems that are not asynchronous
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_FINAL = (
    FileNotFoundError,
    PermissionError,
    IsADirectoryError,
    NotADirectoryError,
    NotImplementedError,
    TypeError,
    KeyError,
)
_FINAL_STATUSES = (400, 401, 403, 410)
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
# fsspec forgets its file systems after a fork. One that a worker then collected would close its parent's connections.
_kept: dict[int, Any] = {}


class Client:
    """The requests to one server. Each process makes its own connections when it first needs them.

    Requests are repeated only briefly until the server has answered once, unless the client is `patient`.
    """

    def __init__(self, url: str, options: Mapping[str, Any], *, patient: bool = False) -> None:
        self.url, self.options = url, options
        self._is_patient = patient
        # A forked worker keeps its parent's entry, since closing that would close the parent's connections.
        self._connections: dict[int, _Connection] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_connections": {}}

    @property
    def connection(self) -> "_Connection":
        """The connection that belongs to this process."""
        if (pid := os.getpid()) not in self._connections:
            self._connections.setdefault(pid, _Connection(self.url, self.options))
        return self._connections[pid]

    def read(self, urls: Sequence[str]) -> Sequence[bytes | OSError]:
        """For each full URL on this server, its content, or an `OSError` that holds no credentials."""
        return self.ask("cat_file", urls)

    def ask(self, method: str, urls: Sequence[str]) -> list[Any]:
        """As `call`, for a method that takes only a path. `urls` are full URLs on this server."""
        try:
            paths = [self.connection.path_of(url) for url in urls]
        except Exception as error:  # no such protocol, its package is not installed, or it refuses the options
            return [self.censored(error)] * len(urls)
        return self.call(method, [{"path": path} for path in paths])

    def call(self, method: str, requests: Sequence[Mapping[str, Any]]) -> list[Any]:
        """Call a method of the file system with each set of arguments, concurrently.

        Returns:
            For each, the result, or an `OSError` that holds no credentials.
        """
        patience = PATIENCE if self._is_patient else min(PATIENCE, _FIRST_PATIENCE)
        future = asyncio.run_coroutine_threadsafe(self.connection.call_all(method, requests, patience), get_loop())
        try:
            answers = future.result()
        finally:
            future.cancel()  # after Ctrl-C
        self._is_patient |= any(not isinstance(answer, Exception) for answer in answers)
        self._tell_of_slow_reads()
        return [self.censored(answer) if isinstance(answer, Exception) else answer for answer in answers]

    def _tell_of_slow_reads(self) -> None:
        presigned = self.connection.presigned
        if presigned is not None and presigned.refusal is not None:
            location = without_credentials(self.url)
            notice(
                f"{location} is read through s3fs",
                f"{location} cannot be read from presigned addresses ({self.censored(presigned.refusal)}), so s3fs "
                "reads it. The batches are the same, but each file takes about three times the CPU time. If "
                "storage_options name a region_name, make it the bucket's. With cache=True a file is fetched once.",
            )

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
        if self.fs.async_impl and self.fs.cachable:
            _kept[id(self.fs)] = self.fs
        self._url = url
        self.presigned = s3.PresignedS3(self.fs) if is_s3 else None
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._threads, self._per_thread = ThreadPoolExecutor(_THREADS), threading.local()
        self._unused = [] if self.fs.cachable else [self.fs]  # such as a zip's, which is slow to open again
        self._given_up = False

    def path_of(self, url: str) -> str:
        """What the file system calls a URL."""
        return self.root if url == self._url else self.fs._strip_protocol(url)

    async def call_all(self, method: str, requests: Sequence[Mapping[str, Any]], patience: float) -> list[Any]:
        return await asyncio.gather(*(self._retried(method, request, patience) for request in requests))

    async def _retried(self, method: str, request: Mapping[str, Any], patience: float) -> Any:
        """Once one request has run out of patience, the others get none until the server has answered again."""
        async with self._slots:
            deadline, pause = time.monotonic() + patience, _FIRST_PAUSE
            while True:
                try:
                    result = await self._once(method, request)
                except Exception as raised:  # each backend has its own
                    error = _outage_behind(raised) or raised
                    if _is_final(error):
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
        if method == "cat_file" and self.presigned is not None:
            return await self.presigned.cat_file(**request)
        if self.fs.async_impl:
            arguments = dict(request)
            return await getattr(self.fs, f"_{method}")(arguments.pop("path"), **arguments)
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._blocking, method, request)

    def _blocking(self, method: str, request: Mapping[str, Any]) -> Any:
        if not hasattr(self._per_thread, "fs"):  # one FTP or SSH connection cannot serve two threads
            try:
                self._per_thread.fs = self._unused.pop()
            except IndexError:
                self._per_thread.fs = self._open(skip_instance_cache=True)[0]
        return getattr(self._per_thread.fs, method)(**request)


def _outage_behind(error: Exception) -> Exception | None:
    """Asked about a file, fsspec calls it missing whatever is wrong with its HTTP server. This finds the real fault."""
    cause = error.__cause__
    if not isinstance(error, FileNotFoundError) or not isinstance(cause, Exception):
        return None
    is_unreachable = any(kind.__name__ == "ClientConnectionError" for kind in type(cause).__mro__)  # aiohttp's
    if is_unreachable or isinstance(cause, asyncio.TimeoutError) or getattr(cause, "status", None) in _PASSING_STATUSES:
        return cause
    return None


def _is_final(error: Exception) -> bool:
    """Whether asking again cannot help."""
    if isinstance(error, _FINAL) or "Credentials" in type(error).__name__:
        return True
    return getattr(error, "status", None) in _FINAL_STATUSES  # aiohttp's errors have one
