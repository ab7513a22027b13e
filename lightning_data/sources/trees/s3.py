"""Reading S3 objects for less than half the CPU time that botocore spends on a request."""

import atexit
import os
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from fsspec.asyn import get_loop, sync


def with_defaults(options: Mapping[str, Any], connections: int) -> dict[str, Any]:
    """Options for s3fs: one request for each object, signatures that all regions accept, and retries left to us."""
    config = {"signature_version": "s3v4", "max_pool_connections": connections, "retries": {"total_max_attempts": 1}}
    return {"max_concurrency": 1, **options, "config_kwargs": config | dict(options.get("config_kwargs") or {})}


class Shortcut:
    """s3fs signs an address, and a plain HTTP client fetches it. Whatever fails that way is left to s3fs.

    If the first request works only through s3fs (for a private certificate, say, or a bucket whose requester pays),
    or if there is a proxy, so do all.
    """

    def __init__(self, fs: Any) -> None:
        self.fs = fs
        proxied = urllib.request.getproxies().keys() & {"http", "https"} or fs.config_kwargs.get("proxies")
        self.works: bool | None = False if proxied else None

    async def cat_file(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        """As fsspec's method of that name."""
        if self.works is not False:
            with suppress(Exception):
                content = await self._get(path, start, end)
                self.works = True
                return content
        content = await self.fs._cat_file(path, start=start, end=end)
        self.works = bool(self.works)
        return content

    async def _get(self, path: str, start: int | None, end: int | None) -> bytes:
        import yarl

        url = yarl.URL(await self.fs._url(path), encoded=True)
        headers = {} if end is None else {"Range": f"bytes={start}-{end - 1}"}
        async with _session(os.getpid()).get(url, headers=headers, allow_redirects=False) as response:
            if response.status != (206 if headers else 200):
                raise OSError(response.status)
            return await response.read()


@cache
def _session(pid: int) -> Any:
    """A process's kept-alive connections."""
    import aiohttp

    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(sock_connect=5, sock_read=15),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=["Accept-Encoding"],
        auto_decompress=False,
    )
    atexit.register(lambda: os.getpid() == pid and sync(get_loop(), session.close))
    return session
