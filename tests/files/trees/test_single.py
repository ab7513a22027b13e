import pickle
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest

from lightning_data import DataError
from lightning_data.files.trees import FileReader, open_tree, read_file


class Handler(SimpleHTTPRequestHandler):
    """Answers with the statuses in `server.failures` first."""

    def do_GET(self):
        self.server.requests += 1
        return self.send_error(self.server.failures.pop()) if self.server.failures else super().do_GET()

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"one")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        server.url, server.failures, server.requests = f"http://127.0.0.1:{server.server_port}", [], 0
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_every_kind_of_location_is_read_in_order(server, tmp_path):
    fsspec.filesystem("memory").pipe({"/single/b": b"two", "/single/c": b"three"})
    with zipfile.ZipFile(tmp_path / "d.zip", "w") as archive:
        archive.writestr("d", b"four")
    expected = {
        tmp_path / "a.txt": b"one",
        "memory://single/b": b"two",
        f"file://{tmp_path}/a.txt": b"one",
        f"zip://d::{tmp_path}/d.zip": b"four",
        f"{server.url}/a.txt": b"one",
        "memory://single/c": b"three",
        "data:text/plain;base64,Zml2ZQ==": b"five",
    }
    reader = FileReader()
    assert reader.read(list(expected)) == list(expected.values())
    assert pickle.loads(pickle.dumps(reader)).read(list(expected)) == list(expected.values())


def test_a_busy_server_is_asked_again_and_one_that_forbids_is_not(server):
    server.failures = [503, 429]
    assert read_file(f"{server.url}/a.txt") == b"one"
    server.failures, server.requests = [403], 0
    with pytest.raises(DataError, match=r"a\.txt cannot be read: .*403") as caught:
        read_file(f"{server.url.replace('//', '//me:password@')}/a.txt?token=hidden")
    assert server.requests == 1
    assert "password" not in str(caught.value)
    assert "hidden" not in str(caught.value)


def test_a_file_that_cannot_be_had_is_named(server, tmp_path):
    for location in tmp_path / "b.txt", f"{server.url}/b.txt", "memory://absent/b.txt":
        with pytest.raises(DataError, match=r"/b\.txt is missing"):
            read_file(location)
    with pytest.raises(DataError, match=r"s4://bucket/b\.txt cannot be read: .*Protocol not known"):
        read_file("s4://bucket/b.txt")


def test_files_whose_server_tells_only_their_size_never_pass_for_unchanged():
    class Terse(fsspec.implementations.memory.MemoryFileSystem):
        def ls(self, path, **options):
            return [{key: info[key] for key in ("name", "size", "type")} for info in super().ls(path, detail=True)]

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("terse://"))

    fsspec.register_implementation("terse", Terse, clobber=True)
    Terse().pipe("/terse/a", b"old")
    old = open_tree("terse://terse").stamps(["a"])
    Terse().pipe("/terse/a", b"new")
    assert open_tree("terse://terse").stamps(["a"]) != old
