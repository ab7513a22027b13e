"""Reading S3 objects for a fraction of the CPU time that botocore spends on a request."""

import atexit
import hashlib
import hmac
import os
import time
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from fsspec.asyn import get_loop, sync

_RENEWAL = 60  # seconds; temporary credentials are replaced some minutes before they end


def with_defaults(options: Mapping[str, Any], connections: int) -> dict[str, Any]:
    """Options for s3fs: one request for each object, signatures that all regions accept, and retries left to us."""
    config = {"signature_version": "s3v4", "max_pool_connections": connections, "retries": {"total_max_attempts": 1}}
    return {"max_concurrency": 1, **options, "config_kwargs": config | dict(options.get("config_kwargs") or {})}


class Shortcut:
    """A plain HTTP client fetches signed addresses. Whatever fails that way is left to s3fs.

    If the first request works only through s3fs (for a private certificate, say, or a bucket whose requester pays),
    or if there is a proxy, so do all.
    """

    def __init__(self, fs: Any) -> None:
        self.fs = fs
        proxied = urllib.request.getproxies().keys() & {"http", "https"} or fs.config_kwargs.get("proxies")
        self._signer: _Signer | None = None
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

        bucket, _, key = path.partition("/")
        if self._signer is None or time.monotonic() - self._signer.made > _RENEWAL:
            await self.fs.set_session()
            credentials = (await self.fs.get_s3(bucket))._get_credentials()
            secret = (await credentials.get_frozen_credentials()).secret_key if credentials else ""
            self._signer = _Signer(await self.fs._url(f"{bucket}/x"), secret)
        url = yarl.URL(self._signer.address(key), encoded=True)
        headers = {} if end is None else {"Range": f"bytes={start}-{end - 1}"}
        async with _session(os.getpid()).get(url, headers=headers, allow_redirects=False) as response:
            if response.status != (206 if headers else 200):
                raise OSError(response.status)
            return await response.read()


class _Signer:
    """Signs addresses in one bucket, by AWS Signature Version 4.

    Everything but the key is taken from `model`, which botocore has signed for the key ``x``: the endpoint, the region,
    the time and any session token.
    """

    def __init__(self, model: str, secret: str) -> None:
        self.made, self.model = time.monotonic(), urlsplit(model)
        self.fields = dict(parse_qsl(self.model.query))
        self.query = "&".join(sorted(part for part in self.model.query.split("&") if "X-Amz-Signature=" not in part))
        self.scope = "/".join(self.fields.get("X-Amz-Credential", "").split("/")[-4:])
        self.key = f"AWS4{secret}".encode()
        for part in self.scope.split("/"):
            self.key = hmac.digest(self.key, part.encode(), "sha256")

    def address(self, key: str) -> str:
        host, path = self.model.netloc, self.model.path.removesuffix("x") + quote(key)
        if not self.fields:  # anonymous
            return f"{self.model.scheme}://{host}{path}"
        request = hashlib.sha256(f"GET\n{path}\n{self.query}\nhost:{host}\n\nhost\nUNSIGNED-PAYLOAD".encode())
        claim = f"AWS4-HMAC-SHA256\n{self.fields['X-Amz-Date']}\n{self.scope}\n{request.hexdigest()}"
        signature = hmac.digest(self.key, claim.encode(), "sha256").hex()
        return f"{self.model.scheme}://{host}{path}?{self.query}&X-Amz-Signature={signature}"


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
        read_bufsize=1 << 20,
    )
    atexit.register(lambda: os.getpid() == pid and sync(get_loop(), session.close))
    return session
