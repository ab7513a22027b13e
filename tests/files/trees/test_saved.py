import multiprocessing
import os
import sys
import tracemalloc

import numpy as np
import psutil
import pytest

from lightning_data import DataError, DataWarning, ImageFolderDataModule
from lightning_data.files.storage import cache_folder
from lightning_data.files.trees import open_tree, saved
from tests.copies import put

_watching = []
sys.addaudithook(
    lambda event, arguments: _watching and event in ("open", "os.scandir") and _watching.append(arguments[0])
)


def scan(root):
    """The number of rows, and what was listed or opened below `root` to find them."""
    _watching.append(None)
    try:
        count = len(ImageFolderDataModule(root, val_split=0).indices())
        return count, sorted(os.path.relpath(path, root) for path in _watching if str(path).startswith(str(root)))
    finally:
        _watching.clear()


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(saved, "LARGE", 4)
    put(tmp_path, "a/1.png", "a/2.png", "b/1.png", "b/deep/1.png")
    for folder in "", "a", "b", "b/deep":
        os.utime(tmp_path / folder, (1000, 1000))
    return tmp_path


def test_a_scan_opens_no_image_and_a_restart_lists_only_folders_that_changed(root):
    assert scan(root) == (4, [".", "a", "b", "b/deep"])
    assert scan(root) == (4, [])
    put(root, "b/deep/2.png")
    os.utime(root / "b/deep", (1000, 1000))  # as rsync does
    assert scan(root) == (5, ["b/deep"])
    (root / "a/1.png").unlink()
    assert scan(root) == (4, ["a"])


def test_a_folder_that_changed_a_moment_ago_is_not_trusted(root):
    put(root, "a/3.png")
    scan(root)
    assert scan(root) == (5, ["a"])


def test_processes_that_start_together_scan_once(root):
    with multiprocessing.get_context("fork").Pool(3) as pool:
        assert sorted(pool.map(scan, [root] * 3)) == [(4, []), (4, []), (4, [".", "a", "b", "b/deep"])]


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data.replace(b"2.png", b"2.txt"), lambda _: b""]
)
def test_a_damaged_index_is_made_again(root, damage):
    scan(root)
    (index,) = cache_folder().glob("index-v1/*.folder")
    index.write_bytes(damage(index.read_bytes()))
    assert (scan(root)[0], scan(root)) == (4, (4, []))


def test_a_cache_that_cannot_be_written_costs_only_time(root, monkeypatch):
    monkeypatch.setenv("LIGHTNING_DATA_CACHE", str(root / "a/1.png/cache"))  # permissions do not stop root
    with pytest.warns(DataWarning, match=r"cannot be saved.*LIGHTNING_DATA_CACHE"):
        assert scan(root)[0] == 4


def test_a_stamp_changes_with_its_file_even_if_size_and_time_do_not(root):
    tree, paths = open_tree(root), ["a/1.png", "a/2.png", "gone.png"]
    before, status = tree.stamps(paths), (root / "a/1.png").stat()
    while (root / "a/1.png").stat().st_ctime_ns == status.st_ctime_ns:
        (root / "a/1.png").write_bytes(bytes(status.st_size))
    os.utime(root / "a/1.png", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert ((tree.stamps(paths) != before).tolist(), before[2]) == ([True, False, False], 0)


def test_an_absurdly_large_file_is_refused_unread(root):
    os.truncate(root / "a/1.png", 2**32)
    with pytest.raises(DataError, match="larger than the limit"):
        open_tree(root).read(["a/1.png"])


def test_the_index_is_small_and_forked_workers_share_it(tmp_path):
    count = 20_000
    for number in range(count):
        if number < 20:
            (tmp_path / f"train/n{number:08d}").mkdir(parents=True)
        os.mknod(f"{tmp_path}/train/n{number % 20:08d}/n{number % 20:08d}_{number}.JPEG")
    ImageFolderDataModule(put(tmp_path / ".warm", "a/1.png"), val_split=0).setup()
    data = ImageFolderDataModule(tmp_path)
    tracemalloc.start()
    data.setup()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held / count * 1_300_000 < 150e6

    source, growth = data.loader("train").dataset.batcher.source, multiprocessing.Value("q")

    def epoch():
        source.read(np.arange(64))
        before = psutil.Process().memory_full_info().uss
        for start in range(0, count, 50):
            source.read(np.arange(start, start + 50))
        growth.value = psutil.Process().memory_full_info().uss - before + 1

    (worker := multiprocessing.get_context("fork").Process(target=epoch)).start()
    worker.join()
    assert worker.exitcode == 0
    assert growth.value < 30 * count  # a string object for each path would cost three times that
