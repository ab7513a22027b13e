"""Reading S3 objects with botocore's signer and aiohttp, for a third of the CPU time of a call of botocore's client."""

import asyncio
import atexit
import os
import time
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import parse_qs, quote, urlsplit

from fsspec.asyn import get_loop, sync

_RENEWAL = 60  # seconds; temporary credentials are replaced some minutes before they end
_SILENCE = 15  # seconds after which a server that sends nothing is given up
_PIECE = 1 << 20


def with_defaults(options: Mapping[str, Any], connections: int) -> dict[str, Any]:
    """Options for s3fs: one request for each object, the bucket's own region, and retries left to us."""
    config = {"signature_version": "s3v4", "max_pool_connections": connections, "retries": {"total_max_attempts": 1}}
    config |= options.get("config_kwargs") or {}
    return {"max_concurrency": 1, "cache_regions": True, **options, "config_kwargs": config}


class PresignedS3:
    """Fetches the objects of one bucket from presigned addresses. A request that fails is left to s3fs.

    Attributes:
        refusal: Why this process reads everything through s3fs, if it does: a private certificate, say, or a bucket
            whose requester pays. The caller tells the user.
    """

    def __init__(self, fs: Any) -> None:
        self.fs = fs
        self.refusal: Exception | None = None
        self._has_worked = False
        self._bucket: _Bucket | None = None
        self._renewing = asyncio.Lock()

    async def cat_file(self, path: str, start: int | None = None, end: int | None = None) -> bytes:
        """The bytes of an object, or those from `start` to `end`."""
        if self.refusal is None:
            with suppress(Exception):  # s3fs reports the failure in its own terms
                return await self._get(path, start, end)
        content = await self.fs._cat_file(path, start=start, end=end)
        if self.refusal is None and not self._has_worked:
            try:
                await self._get(path, start, end)  # the server may merely have been restarting
            except Exception as error:
                self.refusal = error
        return content

    async def _get(self, path: str, start: int | None, end: int | None) -> bytes:
        import yarl

        address, proxy = await self._presigned(path)
        url = yarl.URL(address, encoded=True)
        headers = {} if end is None else {"Range": f"bytes={start}-{end - 1}"}
        session = _session(os.getpid())
        async with session.get(url, headers=headers, proxy=proxy, allow_redirects=False) as response:
            if response.status != (206 if headers else 200):
                raise OSError(f"HTTP status {response.status}")
            content = await response.read()
        self._has_worked = True
        return content

    def stream(self, path: str, etag: str | None) -> Iterator[bytes]:
        """The pieces of an object whose ETag is `etag`, from one blocking request. It ends early if anything fails.

        A large object takes a third of the CPU time that it does in the event loop, which copies it several times.
        """
        with suppress(Exception):
            address, proxy = sync(get_loop(), self._presigned, path)
            proxies = {urlsplit(address).scheme: proxy} if proxy else {}
            opener = urllib.request.build_opener(urllib.request.ProxyHandler(proxies))
            with opener.open(address, timeout=_SILENCE) as response:
                if response.status == 200 and etag is not None and response.headers["ETag"] == etag:
                    yield from iter(lambda: response.read(_PIECE), b"")

    async def _presigned(self, path: str) -> tuple[str, str | None]:
        """The address of an object, and the proxy through which to reach it."""
        name, key, version = self.fs.split_path(path)
        async with self._renewing:
            if self._bucket is None or time.monotonic() > self._bucket.expiry:
                self._bucket = await _Bucket.of(self.fs, name)
        return self._bucket.presigned(key, version), self._bucket.proxy


@dataclass
class _Bucket:
    """Where s3fs finds a bucket, and botocore's signer for it. Anonymous access has no signer."""

    address: str
    signer: Any
    proxy: str | None
    expiry: float
    _latest: tuple[str, str] = ("", "")

    @classmethod
    async def of(cls, fs: Any, name: str) -> "_Bucket":
        """The endpoint, the style of address and the region are read from an address that s3fs has presigned."""
        from botocore.auth import S3SigV4QueryAuth
        from botocore.utils import get_environ_proxies

        example = urlsplit(await fs._url(f"{name}/x"))
        address = f"{example.scheme}://{example.netloc}{example.path.removesuffix('x')}"
        signer = None
        if example.query:
            *_, region, service, _ = parse_qs(example.query)["X-Amz-Credential"][0].split("/")
            signer = S3SigV4QueryAuth(await _credentials(fs), service, region)
        proxies = fs.config_kwargs.get("proxies")
        if proxies is None:
            proxies = get_environ_proxies(address)
        return cls(address, signer, proxies.get(example.scheme), time.monotonic() + _RENEWAL)

    def presigned(self, key: str, version: str | None) -> str:
        """The address from which an object can be fetched without further credentials."""
        from botocore.awsrequest import AWSRequest

        url = self.address + quote(key)
        if version:
            url += f"?versionId={quote(version, safe='')}"
        if self.signer is None:
            return url
        if self._latest[0] != url:  # all members of an archive have one address
            request = AWSRequest("GET", url)
            self.signer.add_auth(request)
            self._latest = url, request.url
        return self._latest[1]


async def _credentials(fs: Any) -> Any:
    """The keys in the storage options, else those that botocore finds in the environment, a profile or a role."""
    from botocore.credentials import Credentials

    key = fs.key or fs.client_kwargs.get("aws_access_key_id")
    secret = fs.secret or fs.client_kwargs.get("aws_secret_access_key")
    if key and secret:
        return Credentials(key, secret, fs.token or fs.client_kwargs.get("aws_session_token"))
    found = await fs.session.get_credentials()
    return await found.get_frozen_credentials()


@cache
def _session(pid: int) -> Any:
    """The kept-alive connections of a process. A forked worker makes its own."""
    import aiohttp

    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(sock_connect=5, sock_read=_SILENCE),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=["Accept-Encoding"],
        auto_decompress=False,
        read_bufsize=1 << 20,
    )
    atexit.register(lambda: os.getpid() == pid and sync(get_loop(), session.close))
    return session
