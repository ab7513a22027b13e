"""Where a shard comes from: a file on a disk, or an object on a server."""

import io
import os
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from typing import IO, Any, cast

from lightning_data.files.credentials import without_credentials
from lightning_data.files.trees.client import Client
from lightning_data.files.trees.remote import signs_of_change

BLOCK = 1 << 24
"""The bytes of one request, where a shard is fetched by ranges."""

RECHECK = 10.0
"""The seconds for which a server's word on the version of a shard is trusted."""

_CHANGED = "it has changed since it was first read. Start again."
_LEAST = 1 << 18  # bytes of a request: enough for most samples, with all their fields
_NEAR = 1 << 20  # a jump forwards by fewer bytes counts as reading on


class LocalShard:
    """A shard on a disk.

    Attributes:
        identity: Tells this version of this shard from all others.
    """

    def __init__(self, path: str) -> None:
        status = os.stat(path)
        self.path, self.size, self._modified = path, status.st_size, status.st_mtime_ns
        self.identity = repr((path, self.size, self._modified, status.st_ctime_ns))

    def is_checked(self, trust: float) -> bool:
        """Whether `check` would return without a request."""
        return True

    def check(self, trust: float = 0.0) -> None:
        """Raise an `OSError` if the shard has been replaced. A disk is asked every time, whatever the `trust`."""
        status = os.stat(self.path)
        if (status.st_size, status.st_mtime_ns) != (self.size, self._modified):
            raise OSError(_CHANGED)

    def open(self) -> IO[bytes]:
        """The shard as it is stored."""
        return open(self.path, "rb")

    @contextmanager
    def whole(self) -> Iterator[IO[bytes]]:
        """The shard, to be read from start to end. An `OSError` follows if it has been replaced meanwhile."""
        with self.open() as file:
            yield file
        self.check()


class RemoteShard:
    """A shard on a server. It has the attributes and methods of a `LocalShard`.

    Args:
        client: Makes the requests.
        url: The shard's full URL.
        run: Stands in for the version if the server tells none, so that no other run takes this one's copy.
        count: Is told the length of each answer.
    """

    def __init__(self, client: Client, url: str, run: str, count: Callable[[int], None]) -> None:
        self._client, self._count = client, count
        try:
            self._path = client.connection.path_of(url)
        except Exception as error:  # no such protocol, its package is not installed, or it refuses the options
            raise client.censored(error) from None
        info = self._ask("info")
        if info["type"] == "directory":
            raise OSError("it is a folder.")
        if info.get("size") is None:
            raise OSError("its server does not tell its size. Download it.")
        self.size: int = info["size"]
        self._etag = info.get("ETag")
        self._signs, self._checked_at = signs_of_change(info), time.monotonic()
        is_versioned = any(sign is not None for sign in self._signs[1:])
        server = [client.options.get(name) for name in ("endpoint_url", "host")]
        query = url.partition("?")[2]  # it may be what names the file
        self.identity = repr((without_credentials(url), query, server, self._signs if is_versioned else run))

    def is_checked(self, trust: float) -> bool:
        """Whether `check` would return without a request."""
        return 0 <= time.monotonic() - self._checked_at < trust

    def check(self, trust: float = 0.0) -> None:
        """Raise an `OSError` if the shard has been replaced. An answer younger than `trust` seconds still holds."""
        if self.is_checked(trust):
            return
        if signs_of_change(self._ask("info")) != self._signs:
            raise OSError(_CHANGED)
        self._checked_at = time.monotonic()

    def open(self) -> IO[bytes]:
        """The shard as it is stored."""
        return cast(IO[bytes], _Ranges(self, _LEAST, iter(())))

    @contextmanager
    def whole(self) -> Iterator[IO[bytes]]:
        """The shard, to be read from start to end. An `OSError` follows if it has been replaced meanwhile."""
        with closing(self._stream()) as stream:
            file = _Ranges(self, BLOCK, stream)
            yield cast(IO[bytes], file)
        if file.has_used_ranges:
            self.check()

    def span(self, start: int, end: int) -> tuple[int, bytes]:
        """Bytes that include those from `start` to `end`, and the position of the first."""
        content = self._ask("cat_file", start=start, end=end)
        self._count(len(content))
        if len(content) == end - start:
            return start, content
        self.check()
        if len(content) == self.size:  # an HTTP server may ignore the range
            return 0, content
        raise OSError(f"its server sent {len(content):,} bytes in place of {end - start:,}.")

    def _stream(self) -> Generator[bytes, None, None]:
        """As much of this version as one request brings. Only S3 is asked in this way."""
        presigned = self._client.connection.presigned
        if presigned is not None and presigned.refusal is None:
            for piece in presigned.stream(self._path, self._etag):
                self._count(len(piece))
                yield piece

    def _ask(self, method: str, **arguments: int) -> Any:
        (answer,) = self._client.call(method, [{"path": self._path, **arguments}])
        if isinstance(answer, OSError):
            raise answer
        return answer


class _Ranges(io.BufferedIOBase):
    """A remote shard as a file. Requests grow while it is read forwards, and shrink again after a jump.

    Args:
        shard: What is read.
        ahead: The fewest bytes of a request.
        stream: The pieces at the shard's start. Ranges are requested from where they end.
    """

    def __init__(self, shard: RemoteShard, ahead: int, stream: Iterator[bytes]) -> None:
        self._shard, self._ahead, self._stream = shard, ahead, stream
        self.has_used_ranges = False
        self._position, self._start, self._content = 0, 0, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._shard.size)[whence]
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        end = self._shard.size
        if size is not None and size >= 0:
            end = min(end, self._position + size)
        parts = []
        while self._position < end:
            if not self._start <= self._position < self._start + len(self._content):
                self._request(end)
            parts.append(self._content[self._position - self._start : end - self._start])
            self._position += len(parts[-1])
        return b"".join(parts)

    def _request(self, end: int) -> None:
        gap = self._position - self._start - len(self._content)
        if gap == 0 and not self.has_used_ranges and (piece := next(self._stream, None)):
            self._start, self._content = self._position, piece
            return
        self.has_used_ranges = True
        ahead = self._ahead
        if 0 <= gap < _NEAR:
            ahead = max(ahead, min(2 * (gap + len(self._content)), BLOCK))
        end = min(max(end, self._position + ahead), self._shard.size)
        self._start, self._content = self._shard.span(self._position, end)
