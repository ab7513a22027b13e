"""A real S3 server as if on another machine: on other cores than the loader, behind a proxy that delays requests."""

import multiprocessing
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from tests.s3_server import S3Server

LATENCY = 0.020
UNAVAILABLE = "S3", "not measured: it needs two cores, and SeaweedFS's `weed` on the PATH"


@dataclass(frozen=True)
class DistantS3:
    """`options` lead to `server` through the proxy, which counts the bytes of all answers in ``sent.value``."""

    server: S3Server
    options: dict[str, str]
    sent: Any


def is_available() -> bool:
    return S3Server.is_installed() and len(os.sched_getaffinity(0)) > 1


@contextmanager
def distant_s3(folder: Path) -> Iterator[DistantS3]:
    """Start the server and the proxy, on all cores but the first."""
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    cores, context = sorted(os.sched_getaffinity(0)), multiprocessing.get_context("fork")
    sent = context.Value("q")
    os.sched_setaffinity(0, cores[1:])
    with S3Server(folder) as server, socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        proxy = context.Process(target=_serve, args=(listener, server.port, sent))
        proxy.start()
        _move_to(cores)
        try:
            endpoint = f"http://127.0.0.1:{listener.getsockname()[1]}"
            yield DistantS3(server, server.options | {"endpoint_url": endpoint}, sent)
        finally:
            proxy.kill()
            proxy.join()


@contextmanager
def on_one_core() -> Iterator[None]:
    """Keep this process, and the workers that it starts, to the core that the server does not use."""
    cores = sorted(os.sched_getaffinity(0))
    _move_to(cores[:1])
    try:
        yield
    finally:
        _move_to(cores)


def _move_to(cores: list[int]) -> None:
    for thread in psutil.Process().threads():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread.id, cores)


def _serve(listener: socket.socket, port: int, sent: Any) -> None:
    def forward(source: socket.socket, target: socket.socket, is_request: bool) -> None:
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        buffer = memoryview(bytearray(1 << 18))
        with suppress(OSError):
            while length := source.recv_into(buffer):  # a GET comes in one piece
                if is_request:
                    time.sleep(LATENCY)
                else:
                    with sent.get_lock():
                        sent.value += length
                target.sendall(buffer[:length])
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    while True:
        client, _ = listener.accept()
        server = socket.create_connection(("127.0.0.1", port))
        threading.Thread(target=forward, args=(client, server, True)).start()
        threading.Thread(target=forward, args=(server, client, False)).start()
