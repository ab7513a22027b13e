import multiprocessing
import os
import pickle
import resource
import shutil
import time
import warnings

import numpy as np
import pytest
import torch
from PIL import Image

import lightning_data as ld
from lightning_data.decoding.pixel_file import PixelFile
from lightning_data.errors import DataWarning
from lightning_data.sources.files import FileSource

PIXELS = 90 * 130 * 3
FORK = multiprocessing.get_context("fork")


def write(path, seed):
    exif = Image.Exif()
    exif[0x0112] = seed % 8 + 1
    noise = np.random.default_rng(seed).integers(0, 256, (9, 13, 3), np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noise).resize((130, 90)).save(path, "JPEG" if seed % 3 else "PNG", exif=exif)


@pytest.fixture
def root(tmp_path):
    for number in range(12):
        write(tmp_path / "data" / "ab"[number % 2] / f"{number}.jpg", number)
    return tmp_path / "data"


@pytest.fixture
def reads(monkeypatch):
    """The rows whose files this process reads."""
    seen, read = [], FileSource.read
    monkeypatch.setattr(FileSource, "read", lambda source, rows: seen.extend(rows) or read(source, rows))
    return seen


def module(root, **options):
    usual = {"cache": root.parent / "cache", "val_split": 0, "global_batch_size": 4, "num_workers": 0}
    return ld.ImageFolderDataModule(root, recipe=ld.recipes.imagenet(16), **usual | options)


def epoch(data, **options):
    return torch.cat([batch[0] for batch in data.loader("train", **options)])


def uncached(root, **options):
    return module(root, cache=False, reduced_decode=False, **options)


def stored(root):
    (path,) = (root.parent / "cache").glob("*.pixels")
    return path


@pytest.mark.parametrize("options", [{}, {"channels": 1, "train_transforms": [], "eval_transforms": []}])
def test_batches_are_the_same_without_cold_and_warm(root, reads, options):
    options = {"apply_exif": not options, **options}
    expected, before = epoch(uncached(root, **options)), sorted(root.rglob("*"))
    assert torch.equal(epoch(module(root, **options)), expected)
    reads.clear()
    assert torch.equal(epoch(module(root, **options)), expected)
    assert not reads
    assert sorted(root.rglob("*")) == before


def test_workers_and_ranks_fill_one_file(root, reads):
    ranks = [
        FORK.Process(target=lambda n=n: epoch(module(root, num_workers=2), rank=n, world_size=2)) for n in range(2)
    ]
    for action in "start", "join":
        for rank in ranks:
            getattr(rank, action)()
    warm = epoch(module(root), epoch=1)
    assert not reads
    assert torch.equal(warm, epoch(uncached(root), epoch=1))
    assert 12 * PIXELS < stored(root).stat().st_size < 13 * PIXELS


def test_a_spawned_worker_attaches_without_a_copy(root, reads):
    loader = module(root).loader("train")
    list(loader)
    reads.clear()
    assert len(sent := pickle.dumps(loader.dataset)) < PIXELS
    assert torch.equal(pickle.loads(sent)[3][0], loader.dataset[3][0])
    assert not reads


def test_cache_max_side_shrinks_the_file_but_not_the_crops(root):
    cold = epoch(module(root, cache_max_side=52))
    assert torch.equal(epoch(module(root, cache_max_side=52)), cold)
    assert stored(root).stat().st_size < 13 * 52 * 36 * 3
    assert 0 < (cold - epoch(uncached(root))).abs().mean() * 0.225 * 255 < 3


def test_other_decoding_options_do_not_get_these_pixels(root):
    epoch(module(root))
    assert torch.equal(epoch(module(root, apply_exif=False)), epoch(uncached(root, apply_exif=False)))


def test_only_changed_and_added_files_are_read_again(root, reads):
    epoch(module(root))
    write(root / "a" / "2.jpg", 100)
    write(root / "a" / "00.jpg", 101)
    (root / "b" / "3.jpg").unlink()
    expected = epoch(uncached(root))
    reads.clear()
    assert torch.equal(epoch(module(root)), expected)
    assert len(reads) == 2


def test_files_that_keep_changing_do_not_grow_the_cache_without_bound(root):
    for run in range(8):
        data = module(root)
        for _ in range(2):
            for path in root.glob("*/*"):
                write(path, run)
            assert torch.equal(epoch(data), epoch(uncached(root)))
        assert stored(root).stat().st_size < 3.6 * 12 * PIXELS


def test_a_source_without_stamps_is_cached_by_its_bytes(root):
    class Files(ld.Source):
        def __len__(self):
            return 4

        def read(self, rows):
            return [(root / "a" / f"{2 * row}.jpg").read_bytes() for row in rows]

    def batch(**options):
        usual = {"recipe": ld.recipes.imagenet(16), "returns": ("image",), "val_split": 0, "batch_size": 4}
        return ld.DataModule(Files(), reduced_decode=False, **usual, **options).batch()[0]

    for seed in 50, 50, 51:
        write(root / "a" / "0.jpg", seed)
        assert torch.equal(batch(cache=root.parent / "cache"), batch())
    assert stored(root).stat().st_size // PIXELS == 5


class Frames(ld.Source):
    """Frames of one clip, which all have its path and its stamp."""

    location = "clips"

    def __init__(self, root, frames):
        self.root, self.frames, self.reads = root, frames, 0
        self.columns = {"path": ["clip.mp4"] * len(frames), "frame": frames}

    def __len__(self):
        return len(self.frames)

    def stamps(self, rows):
        return np.full(len(rows), 7, np.uint64)

    def read(self, rows):
        self.reads += len(rows)
        return [(self.root / "a" / f"{self.frames[row]}.jpg").read_bytes() for row in rows]


def test_rows_that_share_a_path_each_keep_their_own_pixels(root):
    def served(frames, **options):
        usual = {"recipe": ld.recipes.imagenet(16), "returns": ("image",), "val_split": 0, "batch_size": len(frames)}
        data = ld.DataModule(source := Frames(root, frames), reduced_decode=False, num_workers=0, **usual, **options)
        return data.batch()[0], source.reads

    for frames, is_warm in ([0, 2, 4], False), ([0, 2, 4], True), ([6, 0, 2], False), ([2, 4, 6, 8], False):
        images, reads = served(frames, cache=root.parent / "cache")
        assert torch.equal(images, served(frames)[0])
        assert (reads == 0) == is_warm


def test_an_older_index_with_one_identity_for_several_rows_serves_only_the_others(tmp_path):
    path, rows, stamps = tmp_path / "file.pixels", np.arange(5), np.zeros(5, np.uint64)
    file = PixelFile(path, rows.astype(np.uint64), 1)
    for row in rows.tolist():
        file.put(row, 0, np.full((40, 40, 1), row, np.uint8), (40, 40))
    index = np.memmap(path, np.uint64, "r+", 48, (5, 6))
    index[1] = index[0]
    index.flush()
    found = PixelFile(path, np.array([4, 0, 2], np.uint64), 1).get(rows[:3], stamps[:3])
    assert [one and one[0].max() for one in found] == [4, None, 2]


@pytest.mark.filterwarnings("ignore:Leaving out")
@pytest.mark.parametrize("adds_a_file", [False, True])
def test_a_run_on_a_few_classes_keeps_the_pixels_of_the_others(root, reads, adds_a_file):
    write(root / "c" / "0.jpg", 20)
    write(root / "c" / "1.jpg", 21)
    epoch(module(root, global_batch_size=1))
    if adds_a_file:
        write(root / "c" / "2.jpg", 22)
    few = module(root, classes=["c"], global_batch_size=1)
    few.info()
    assert torch.equal(epoch(few), epoch(uncached(root, classes=["c"], global_batch_size=1)))
    expected = epoch(uncached(root))
    reads.clear()
    assert torch.equal(epoch(module(root)), expected)
    assert not reads


def test_the_pixels_of_removed_files_do_not_pile_up(root):
    for run in range(5):
        for number, path in enumerate(list(root.glob("*/*"))):
            path.rename(path.with_name(f"{run}-{number}.jpg"))
        epoch(module(root))
        assert stored(root).stat().st_size < 3.6 * 12 * PIXELS


def _zero(path, start, length):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(length))


DAMAGE = {
    "emptied": lambda path: os.truncate(path, 0),
    "cut in the header": lambda path: os.truncate(path, 20),
    "cut in the index": lambda path: os.truncate(path, 300),
    "cut in the pixels": lambda path: os.truncate(path, 5 * PIXELS),
    "zeroed header": lambda path: _zero(path, 0, 48),
    "zeroed pixels, as after a power cut": lambda path: _zero(path, 5 * PIXELS, 3 * PIXELS),
}


@pytest.mark.filterwarnings("ignore:The cache .* takes no more images")
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
@pytest.mark.parametrize("during_the_run", [False, True])
def test_damaged_pixels_are_not_served(root, reads, damage, during_the_run):
    expected, data = epoch(uncached(root)), module(root)
    epoch(data), epoch(data)
    damage(stored(root))
    for later in [data] * 2 * during_the_run + [module(root), module(root)]:
        reads.clear()
        assert torch.equal(epoch(later), expected)
    assert not reads


def test_a_killed_writer_leaves_only_whole_rows(tmp_path):
    rows, path = np.arange(10**4, dtype=np.uint64), tmp_path / "file.pixels"

    def fill(first):
        file = PixelFile(path, rows, 3)
        for row in range(first, len(rows)):
            file.put(row, 7, np.full((150, 150, 3), row % 251, np.uint8), (150, 150))

    for megabytes in 2, 4, 6:
        (writer := FORK.Process(target=fill, args=[1000 * megabytes])).start()
        while writer.is_alive() and not (path.exists() and path.stat().st_size > megabytes * 10**6):
            time.sleep(0.001)
        writer.kill()
        writer.join()
    found = {row: one[0] for row, one in enumerate(PixelFile(path, rows, 3).get(rows, rows * 0 + 7)) if one}
    assert len(found) > 50
    assert all((pixels == row % 251).all() for row, pixels in found.items())


def test_without_room_there_is_one_warning_and_the_same_batches(root, monkeypatch):
    def put_with_little_room(*arguments, put=PixelFile.put):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (3 * PIXELS, limits[1]))  # a write fails part way, as on a full disk
        put(*arguments)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    expected, data = epoch(uncached(root)), module(root, num_workers=2)
    with monkeypatch.context() as patch, warnings.catch_warnings(record=True) as caught:
        patch.setattr(PixelFile, "put", put_with_little_room)
        warnings.simplefilter("always")
        passes = [epoch(data), epoch(data)]
    assert ["takes no more images" in str(w.message) for w in caught if w.category is DataWarning] == [True]
    assert all(torch.equal(one, expected) for one in [*passes, epoch(module(root))])


def test_a_folder_that_cannot_be_made_changes_no_batch(root, monkeypatch):
    expected = epoch(module(root, cache_max_side=40))
    monkeypatch.setenv("LIGHTNING_DATA_CACHE", os.devnull)
    with pytest.warns(DataWarning, match="takes no more images"):
        assert torch.equal(epoch(module(root, cache=True, cache_max_side=40)), expected)


def test_deleting_the_cache_during_a_run_changes_no_batch(root):
    data = module(root)
    expected = epoch(data)
    shutil.rmtree(root.parent / "cache")
    with pytest.warns(DataWarning, match="takes no more images"):
        assert torch.equal(epoch(data), expected)


@pytest.mark.parametrize("word", ["memory", "RAM", "disk", "true", "False"])
def test_a_word_for_a_mode_names_a_folder_with_a_warning(root, monkeypatch, word):
    monkeypatch.chdir(root.parent)
    with pytest.warns(DataWarning, match="is taken for the name of a folder"):
        epoch(module(root, cache=word))
    assert list((root.parent / word).glob("*.pixels"))
    epoch(module(root, cache=f"./{word}"))  # any warning would be an error


def test_a_cache_inside_the_data_or_at_a_url_is_refused(root):
    for cache, message in (root / "cache", "inside the data folder"), ("s3://b/c", "this machine"), (3, "cache=3"):
        with pytest.raises(ValueError, match=message):
            module(root, cache=cache)
