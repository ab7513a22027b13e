"""A real S3 server on loopback: SeaweedFS, whose program is `weed`."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import s3fs

KEY, SECRET = "reader-7f3a", "not-so-secret-91c4"
_PORTS = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]


class S3Server:
    """Keeps its objects in `folder`, and its ports over a restart. It may hold up writes until it is 15 seconds old."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.ports = dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))
        self.port = self.ports["s3.port"]
        self.options = {"key": KEY, "secret": SECRET, "endpoint_url": f"http://127.0.0.1:{self.port}"}
        user = {"name": "user", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        (folder / "users.json").write_text(json.dumps({"identities": [user]}))

    @staticmethod
    def is_installed() -> bool:
        return shutil.which("weed") is not None

    def __enter__(self) -> "S3Server":
        self.start()
        try:
            self._wait()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self.kill()

    def start(self) -> None:
        """Returns at once, seconds before the server answers."""
        flags = self.ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": ".",
            "master.telemetry": "false",
            "master.peers": "none",  # or it waits for an election
            "master.volumeSizeLimitMB": 256,
            "volume.max": 32,
            "volume.minFreeSpace": 0,
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "users.json",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        command = ["weed", "server", *(f"-{name}={value}" for name, value in flags.items())]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def upload(self, path: Path, name: str) -> str:
        """Copy a folder or file, and give its URL."""
        self.client().put(str(path), f"bucket/{name}", recursive=True, batch_size=8)
        return f"s3://bucket/{name}"

    def client(self) -> s3fs.S3FileSystem:
        # It is kept, or a forked worker would collect it as garbage and close this process's connections.
        self._client = s3fs.S3FileSystem(**self.options, use_listings_cache=False)
        return self._client

    def _wait(self) -> None:
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline and self.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    self.client().makedirs("bucket", exist_ok=True)
                    return
            time.sleep(0.2)
        raise RuntimeError(f"SeaweedFS did not start:\n{(self.folder / 'log').read_text()[-3000:]}")


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
