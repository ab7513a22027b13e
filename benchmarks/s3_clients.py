"""The CPU time that S3 clients spend on a request, against SeaweedFS on loopback. obstore joins in if it is there."""

import asyncio
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import s3fs
from fsspec.asyn import get_loop, sync

from benchmarks.inputs import SAMPLES
from benchmarks.timing import Pass, passes, take_turns
from lightning_data.files.trees import open_tree
from lightning_data.files.trees.s3 import with_defaults
from tests.s3_server import KEY, SECRET, S3Server

URL = "s3://bucket/photos"
BATCH, STEPS = 64, 8

Read = Callable[[], list[bytes]]


def measure() -> list[tuple[str, str]]:
    if not S3Server.is_installed():
        return [("S3", "not measured: it needs SeaweedFS's `weed` on the PATH")]
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    files = sorted((SAMPLES / "imagenet").rglob("*.JPEG"))[:BATCH]
    names = [file.name for file in files]
    with tempfile.TemporaryDirectory() as scratch, S3Server(Path(scratch)) as server:
        server.client().pipe({f"{URL}/{file.name}": file.read_bytes() for file in files})
        tree = open_tree(URL, server.options)
        fs = s3fs.S3FileSystem(**with_defaults(server.options, BATCH))
        clients: dict[str, Read] = {
            "botocore's signer and aiohttp, as in this package": lambda: tree.read(names),
            "s3fs": lambda: fs.cat_ranges([f"{URL}/{name}" for name in names], None, None, on_error="raise"),
        }
        with suppress(ImportError):
            clients["obstore"] = _obstore(server.options["endpoint_url"], names)
        rates = take_turns({name: _timed(read) for name, read in clients.items()})
    return [(f"CPU time of an S3 request by {name}", f"{1000 / rate:.1f} ms") for name, rate in rates.items()]


def _obstore(endpoint: str, names: list[str]) -> Read:
    from obstore.store import S3Store

    store = S3Store.from_url(
        URL, endpoint=endpoint, access_key_id=KEY, secret_access_key=SECRET, client_options={"allow_http": True}
    )

    async def fetch(name: str) -> bytes:
        response = await store.get_async(name)
        return bytes(await response.bytes_async())

    async def fetch_all() -> list[bytes]:
        return await asyncio.gather(*map(fetch, names))

    return lambda: sync(get_loop(), fetch_all)


def _timed(read: Read) -> Pass:
    return lambda: passes((read() for _ in range(STEPS)), len)()
