import hashlib
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from torchvision.datasets import Caltech256

from lightning_data import Caltech256DataModule, DataError, DataWarning
from lightning_data.files.download import RemoteFile
from lightning_data.formats.folders import caltech
from tests.copies import assert_same, put
from tests.layouts import caltech256


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    caltech256.write(folder := tmp_path_factory.mktemp("caltech"), None)
    return folder


def test_its_classes_are_known_without_the_disk(tmp_path):
    data = Caltech256DataModule(tmp_path / "none", download=False)
    assert (data.num_classes, data.dims) == (257, (3, 224, 224))
    assert [data.classes[n] for n in (0, 55, 197, 256)] == ["001.ak47", "056.dog", "198.spider", "257.clutter"]
    with pytest.raises(DataError, match=r"256_ObjectCategories.tar is missing"):
        data.prepare_data()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("below", ["", "caltech256", "caltech256/256_ObjectCategories"])
def test_labels_are_torchvisions_despite_the_stray_entries(root, below):
    data, peer = Caltech256DataModule(root / below, download=False, val_split=0), Caltech256(root)
    assert (data.classes, data.targets().tolist()) == (peer.categories, peer.y)


def test_the_download_is_read_in_place(root, tmp_path, monkeypatch):
    name = "256_ObjectCategories"
    archive = Path(shutil.make_archive(str(tmp_path / name), "tar", root / "caltech256", name))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, md5 = f"http://127.0.0.1:{server.server_port}/{archive.name}", hashlib.md5(archive.read_bytes())
        monkeypatch.setattr(caltech, "_ARCHIVE", RemoteFile(archive.name, [url], md5.hexdigest()))
        (data := Caltech256DataModule(tmp_path / "data", batch_size=4)).prepare_data()
        server.shutdown()
    assert_same(data.batch(), Caltech256DataModule(root, download=False, batch_size=4).batch())
    assert [path.name for path in (tmp_path / "data").glob("*/[!.]*")] == [archive.name]


def test_an_incomplete_copy_is_reported(tmp_path):
    data = Caltech256DataModule(put(tmp_path, "256_ObjectCategories/056.dog/1.jpg"), download=False, val_split=0)
    with pytest.warns(DataWarning, match="no images of 256 of the 257 classes"):
        assert data.targets().tolist() == [55]
