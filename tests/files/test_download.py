import base64
import hashlib
import io
import multiprocessing
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torchvision

import lightning_data as ld
from lightning_data.files.download import RemoteFile
from tests.layouts import cifar10

CONTENT = np.random.default_rng(0).bytes(300_000)
FORK = multiprocessing.get_context("fork")


def md5(content):
    return hashlib.md5(content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    """Serves `server.files`. Under /cut/ it stops halfway; under /slow/ it waits there for `server.go_on`."""

    def do_GET(self):
        self.server.requests.append(self.path)
        self.server.login = self.headers["Authorization"]
        if (content := self.server.files.get(self.path)) is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2])
        if self.path.startswith("/slow/"):
            self.server.halfway.set()
            self.server.go_on.wait(60)
        return None if self.path.startswith("/cut/") else self.wfile.write(content[len(content) // 2 :])

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}", []
        server.files = {f"/{place}/a.gz": CONTENT for place in ("good", "cut", "slow")} | {"/wrong/a.gz": b"<html>"}
        server.halfway, server.go_on = threading.Event(), threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.go_on.set()
        server.shutdown()


def remote(server, *places):
    return RemoteFile("a.gz", [f"{server.url}/{place}/a.gz" for place in places], md5(CONTENT))


def files_in(folder):
    return sorted(path.name for path in folder.iterdir() if path.suffix != ".lock")


def test_the_mirror_comes_first_and_each_address_is_tried_until_one_is_right(server, tmp_path, capsys):
    path = remote(server, "cut", "wrong", "good", "unused").fetch(tmp_path / "new", mirror=f"{server.url}/mine/")
    assert path.read_bytes() == CONTENT
    assert server.requests == [f"/{place}/a.gz" for place in ("mine", "cut", "wrong", "good")]
    assert files_in(path.parent) == ["a.gz"]
    assert "300k/300k" in capsys.readouterr().err


def test_a_file_that_is_there_is_neither_checked_nor_locked(server, tmp_path):
    (tmp_path / "a.gz").write_bytes(b"my own copy")
    assert remote(server, "good").fetch(tmp_path).read_bytes() == b"my own copy"
    assert (server.requests, list(tmp_path.iterdir())) == ([], [tmp_path / "a.gz"])


@pytest.mark.parametrize("download", [True, False])
def test_a_failure_says_what_to_fetch_and_where_to_put_it(server, tmp_path, download):
    with pytest.raises(ld.DataError, match=f"fetch {server.url}/cut/a.gz by hand, and save it as {tmp_path}/a.gz"):
        remote(server, "cut", "wrong").fetch(tmp_path, download)
    assert (files_in(tmp_path), len(server.requests)) == ([], 2 * download)


def test_a_folder_that_cannot_be_made_is_a_data_error(server, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ld.DataError, match="cannot be written"):
        remote(server, "good").fetch(tmp_path / "file" / "data")


def test_a_mirrors_login_is_sent_and_never_shown(server, tmp_path):
    mirror = server.url.replace("//", "//me:s%40cret@")
    with pytest.raises(ld.DataError, match="404") as failure:
        remote(server, "wrong").fetch(tmp_path, mirror=mirror)
    assert "cret" not in str(failure.value)
    remote(server, "wrong").fetch(tmp_path, mirror=f"{mirror}/good")
    assert server.login == "Basic " + base64.b64encode(b"me:s@cret").decode()


def test_two_processes_download_once(server, tmp_path):
    first, second = (FORK.Process(target=remote(server, "slow").fetch, args=[tmp_path]) for _ in range(2))
    first.start()
    assert server.halfway.wait(60)
    second.start()
    second.join(0.5)
    server.go_on.set()
    for process in first, second:
        process.join(60)
        assert process.exitcode == 0
    assert (server.requests, (tmp_path / "a.gz").read_bytes()) == (["/slow/a.gz"], CONTENT)


def test_a_kill_halfway_leaves_nothing_broken(server, tmp_path):
    process = FORK.Process(target=remote(server, "slow").fetch, args=[tmp_path])
    process.start()
    assert server.halfway.wait(60)
    process.kill()
    process.join()
    assert "a.gz" not in files_in(tmp_path)
    assert remote(server, "good").fetch(tmp_path).read_bytes() == CONTENT
    assert files_in(tmp_path) == ["a.gz"]


def test_mnist_is_downloaded_into_torchvisions_layout(server, tmp_path, samples, monkeypatch):
    theirs = torchvision.datasets.MNIST
    official = dict(theirs.resources)  # the test files must pass torchvision's own checksums
    names = {name: name.replace("train", "t10k") for name in official}
    server.files = {f"/mine/{name}": (samples / "mnist" / real).read_bytes() for name, real in names.items()}
    monkeypatch.setattr(theirs, "mirrors", [f"{server.url}/usual/"])
    monkeypatch.setattr(theirs, "resources", [(name, official[real]) for name, real in names.items()])
    data = ld.MNISTDataModule(tmp_path, mirror=f"{server.url}/mine", recipe="vdm")
    data.prepare_data()
    reference = theirs(tmp_path, train=False, download=True)  # finds our files, and only unzips them
    assert sorted(server.requests) == sorted(server.files)
    assert data.batch("test")[0][:, 0].equal(reference.data[:32])


def test_cifar_is_downloaded_and_unpacked_as_torchvision_does(server, tmp_path, samples, monkeypatch):
    cifar10.write(tmp_path / "origin", samples)
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz", compresslevel=1) as tar:
        tar.add(tmp_path / "origin" / "cifar-10-batches-py", "cifar-10-batches-py")
    server.files["/usual/cifar-10-python.tar.gz"] = archive.getvalue()
    theirs = torchvision.datasets.CIFAR10
    monkeypatch.setattr(theirs, "url", f"{server.url}/usual/cifar-10-python.tar.gz")
    monkeypatch.setattr(theirs, "tgz_md5", md5(archive.getvalue()))
    assert len(ld.CIFAR10DataModule(tmp_path / "data").indices("test")) == 500
    assert files_in(tmp_path / "data" / theirs.base_folder) == [
        name for name, _ in theirs.train_list + theirs.test_list
    ]
    assert len(server.requests) == 1
