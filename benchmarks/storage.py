"""Archives and S3 beside the folder that they are copies of, on the `folder` workload."""

import asyncio
import multiprocessing
import os
import socket
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import psutil
import torch

import lightning_data as ld
from benchmarks.inputs import SAMPLES
from benchmarks.timing import Pass, passes, take_turns
from tests.s3_server import S3Server

FOLDER = SAMPLES / "imagenet"
LATENCY = 0.020
BATCH, STEPS, WORKERS = 64, 12, 3


def measure() -> list[tuple[str, str]]:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        return [*_archives(Path(scratch)), *_s3(Path(scratch))]


def _data(place: Any, workers: int = 0, **options: Any) -> ld.ImageFolderDataModule:
    return ld.ImageFolderDataModule(place, batch_size=BATCH, val_split=0, num_workers=workers, **options)


def _archives(scratch: Path) -> Iterator[tuple[str, str]]:
    places = {"tar": scratch / "a.tar", "stored zip": scratch / "a.zip", "deflated zip": scratch / "b.zip"}
    with tarfile.open(places["tar"], "w") as tar:
        tar.add(FOLDER, FOLDER.name)
    for name, method in ("stored zip", zipfile.ZIP_STORED), ("deflated zip", zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(places[name], "w", method) as archive:
            for path in FOLDER.rglob("*.JPEG"):
                archive.write(path, path.relative_to(FOLDER))
    loaders = {name: _data(place).loader("train", endless=True) for name, place in {"": FOLDER, **places}.items()}
    rates = take_turns({name: lambda one=one: passes(islice(one, STEPS))() for name, one in loaders.items()})
    for name in places:
        yield f"A {name}, in images per CPU-second", f"{rates[name] / rates['']:.2f} times the folder"


def _s3(scratch: Path) -> Iterator[tuple[str, str]]:
    """The loader and its workers get one core. The server and the proxy, as if on other machines, get the rest."""
    cores = psutil.Process().cpu_affinity()
    if not S3Server.is_installed() or len(cores) < 2:
        yield "S3", "not measured: it needs two cores, and SeaweedFS's `weed` on the PATH"
        return
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    try:
        os.sched_setaffinity(0, cores[1:])
        with S3Server(scratch) as server, _delayed(server.port) as endpoint:
            url, options = server.upload(FOLDER, "imagenet"), server.options | {"endpoint_url": endpoint}
            for thread in psutil.Process().threads():
                os.sched_setaffinity(thread.id, cores[:1])
            contestants = {"folder": _data(FOLDER), "folder, workers": _data(FOLDER, WORKERS)}
            contestants |= {f"{n} workers": _data(url, n, storage_options=options) for n in (0, WORKERS)}
            rates = take_turns({name: _by_the_clock(data) for name, data in contestants.items()})
    finally:
        for thread in psutil.Process().threads():
            os.sched_setaffinity(thread.id, cores)
    local = max(rates.pop("folder"), rates.pop("folder, workers"))
    for name, rate in rates.items():
        what = f"S3 with {LATENCY * 1000:.0f} ms added to each request, {name} on one core, in images per second"
        yield what, f"{rate / local:.2f} times the folder on that core"


def _by_the_clock(data: ld.ImageFolderDataModule) -> Pass:
    batches = iter(data.loader("train", endless=True))

    def one() -> float:
        for _ in islice(batches, 3 * WORKERS):  # those that workers have made in the meantime
            pass
        start = time.perf_counter()
        rate = sum(len(images) for images, _ in islice(batches, STEPS)) / (time.perf_counter() - start)
        time.sleep(0.8)  # for its workers to fill their queues, and leave the core to the next contestant
        return rate

    return one


@contextmanager
def _delayed(port: int) -> Iterator[str]:
    """The address of a proxy for a port of this machine."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        proxy = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(_serve(listener, port)))
        proxy.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            proxy.kill()
            proxy.join()


async def _serve(listener: socket.socket, port: int) -> None:
    async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
        with suppress(ConnectionError):
            while data := await reader.read(1 << 20):  # a GET comes in one piece
                if delay:
                    await asyncio.sleep(delay)
                writer.write(data)
        writer.close()

    async def connect(requests: asyncio.StreamReader, answers: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port, limit=1 << 20)
        await asyncio.gather(forward(requests, to_server, LATENCY), forward(from_server, answers, 0))

    await (await asyncio.start_server(connect, sock=listener, backlog=1024)).serve_forever()


if __name__ == "__main__":
    for row in measure():
        print(*row, sep=": ")
