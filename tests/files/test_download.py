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
from lightning_data.files import download
from lightning_data.files.download import RemoteFile
from tests.layouts import cifar10

CONTENT = np.random.default_rng(0).bytes(300_000)
FORK = multiprocessing.get_context("fork")


def md5(content):
    return hashlib.md5(content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    """Serves `server.files`. Under /cut/ and /flaky/ it stops halfway; under /slow/ it waits there for `server.go_on`.

    It serves ranges under /good/ and /flaky/.
    """

    def do_GET(self):
        self.server.requests.append(self.path)
        self.server.login = self.headers["Authorization"]
        if (content := self.server.files.get(self.path)) is None:
            return self.send_error(404)
        is_range = self.headers["Range"] and self.path.startswith(("/good/", "/flaky/"))
        if is_range:
            self.server.starts.append(int(self.headers["Range"].removeprefix("bytes=").rstrip("-")))
            if not (content := content[self.server.starts[-1] :]):
                return self.send_error(416)
        self.send_response(206 if is_range else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2])
        if self.path.startswith("/slow/"):
            self.server.halfway.set()
            self.server.go_on.wait(60)
        breaks = self.path.startswith("/cut/") or (self.path.startswith("/flaky/") and len(content) > 100_000)
        return None if breaks else self.wfile.write(content[len(content) // 2 :])

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests, server.starts = f"http://127.0.0.1:{server.server_port}", [], []
        server.files = {f"/{place}/a.gz": CONTENT for place in ("good", "cut", "slow", "flaky")}
        server.files["/wrong/a.gz"] = b"<html>"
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
    assert server.requests == [f"/{place}/a.gz" for place in ("mine", "cut", "cut", "wrong", "wrong", "good")]
    assert files_in(path.parent) == ["a.gz"]
    shown = capsys.readouterr().err
    assert "300k/300k" in shown
    assert "/mine/a.gz: HTTP Error 404: Not Found. Trying the next address" in shown


def test_a_broken_connection_goes_on_where_it_ended(server, tmp_path):
    assert remote(server, "flaky").fetch(tmp_path).read_bytes() == CONTENT
    assert server.starts == [150_000, 225_000]


def test_a_later_run_goes_on_at_another_address(server, tmp_path):
    with pytest.raises(ld.DataError, match="ended after 150,000 of 300,000 bytes"):
        remote(server, "cut").fetch(tmp_path)
    assert remote(server, "good").fetch(tmp_path).read_bytes() == CONTENT
    assert (server.starts, files_in(tmp_path)) == ([150_000], ["a.gz"])


@pytest.mark.parametrize("left", [b"<html>", CONTENT, CONTENT * 2], ids=["foreign", "whole", "too long"])
def test_whatever_an_earlier_run_has_left_the_file_is_right(server, tmp_path, left):
    (tmp_path / ".a.gz.part").write_bytes(left)
    assert remote(server, "good").fetch(tmp_path).read_bytes() == CONTENT
    assert len(server.requests) == (1 if left == CONTENT else 2)


def test_a_slow_download_points_to_mirror_once(server, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(download, "_SLOW_AFTER", 0)
    monkeypatch.setattr(download, "_SLOW_REST", 0)
    remote(server, "good").fetch(tmp_path)
    assert capsys.readouterr().err.count("is slow. You can stop and pass mirror=") == 1


def test_a_file_that_is_there_is_neither_checked_nor_locked(server, tmp_path):
    (tmp_path / "a.gz").write_bytes(b"my own copy")
    assert remote(server, "good").fetch(tmp_path).read_bytes() == b"my own copy"
    assert (server.requests, list(tmp_path.iterdir())) == ([], [tmp_path / "a.gz"])


@pytest.mark.parametrize("allowed", [True, False])
def test_a_failure_says_what_to_fetch_and_where_to_put_it(server, tmp_path, allowed):
    with pytest.raises(ld.DataError, match=f"fetch {server.url}/cut/a.gz by hand, and save it as {tmp_path}/a.gz"):
        remote(server, "cut", "wrong").fetch(tmp_path, allowed)
    assert (files_in(tmp_path), len(server.requests)) == ([], 4 * allowed)


def test_a_folder_that_cannot_be_made_is_a_data_error(server, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ld.DataError, match="cannot be written"):
        remote(server, "good").fetch(tmp_path / "file" / "data")


@pytest.mark.parametrize("name", ["MNIST", "CIFAR10", "IMDB", "DownsampledImageNet"])
def test_a_url_is_not_taken_for_the_name_of_a_folder(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {} if name == "DownsampledImageNet" else {"download": False}
    with pytest.raises(ld.DataError, match="data_dir='memory://data' is a URL, but this data set is read from a disk"):
        getattr(ld, f"{name}DataModule")("memory://data", **options).prepare_data()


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
