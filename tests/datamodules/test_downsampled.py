import io
import pickle
import resource
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import lightning_data as ld
from lightning_data.files.storage import cache_folder
from lightning_data.formats import downsampled
from lightning_data.formats.mapped import decoded_once
from lightning_data.loading.sharing import SharedDataset

Small = partial(ld.DownsampledImageNetDataModule, recipe="vdm", batch_size=100, drop_last=False)
Unlabelled = partial(Small, returns=("image",))
LABELS = np.array([1, 1000, *range(2, 22)])


def noise(side=32):
    """20 training images, then 2 for validation."""
    return np.random.default_rng(side).integers(0, 256, (22, side, side, 3), np.uint8)


def write_pngs(root, side=32):
    for name, part in ("train", noise(side)[:20]), ("valid", noise(side)[20:]):
        (folder := root / f"{name}_{side}x{side}").mkdir(parents=True)
        for number, pixels in enumerate(part, 1):
            Image.fromarray(pixels).save(folder / f"{number:07}.png")


def write_batches(root, side=32, npz=False, nested=False):
    planar = noise(side).transpose(0, 3, 1, 2).reshape(22, -1)
    for n, name in enumerate([*(f"train_data_batch_{n}" for n in range(1, 11)), "val_data"]):
        part = "val" if n == 10 else "train" if side == 32 else f"train_part{1 + n // 5}"
        (folder := root / (f"Imagenet{side}_{part}{'_npz' * npz}" if nested else "")).mkdir(exist_ok=True)
        batch = {"data": planar[2 * n : 2 * n + 2], "labels": LABELS[2 * n : 2 * n + 2].tolist(), "mean": planar[0] / 2}
        if npz:
            np.savez_compressed(folder / f"{name}.npz", **batch)
        else:
            (folder / name).write_bytes(pickle.dumps(batch, 3))


def pack(root, kind):
    for folder in list(root.iterdir()):
        if kind == "zip":
            shutil.make_archive(str(folder), "zip", root, folder.name)
        else:
            with tarfile.open(f"{folder}.tar", "w") as archive:
                for path in sorted(folder.iterdir(), reverse=True):
                    archive.add(path, path.relative_to(root))
        shutil.rmtree(folder)


def served(data):
    """The images (N x H x W x C) and any labels of the training rows, then of the validation rows."""
    batches = [batch for split in ("train", "val") for batch in data.loader(split, mode="eval")]
    images, *labels = (torch.cat(field).numpy() for field in zip(*batches, strict=True))
    return images.transpose(0, 2, 3, 1), *labels


def stored():
    return {path: path.stat().st_mtime_ns for path in cache_folder().rglob("*.npy")}


@pytest.mark.parametrize(("side", "packed"), [(32, False), (32, True), (64, True)])
def test_the_pngs_come_in_the_order_of_their_names(tmp_path, side, packed):
    write_pngs(tmp_path, side)
    if packed:
        pack(tmp_path, "tar")
    data = Unlabelled(tmp_path, resolution=side)
    np.testing.assert_array_equal(served(data)[0], noise(side), strict=True)
    assert "van den Oord" in str(data.info())
    assert (data.num_classes, data.dims) == (0, (3, side, side))


def test_several_processes_decode_the_same_array(tmp_path, monkeypatch):
    monkeypatch.setattr(downsampled, "_CHUNK", 3)
    write_pngs(tmp_path)
    state = torch.get_rng_state()
    np.testing.assert_array_equal(served(Unlabelled(tmp_path))[0], noise())
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("npz", [False, True])
@pytest.mark.parametrize(("side", "form"), [(32, "loose"), (32, "zip"), (64, "folders"), (64, "zip")])
def test_the_batches_come_in_the_order_of_their_numbers_with_labels_from_zero(tmp_path, side, form, npz):
    write_batches(tmp_path, side, npz, nested=form != "loose")
    if form == "zip":
        pack(tmp_path, "zip")
    images, labels = served(data := Small(tmp_path, resolution=side))
    np.testing.assert_array_equal(images, noise(side), strict=True)
    np.testing.assert_array_equal(labels, LABELS - 1, strict=True)
    assert "Chrabaszcz" in str(data.info())


def test_shape_and_class_count_need_no_files(tmp_path):
    data = Small(tmp_path / "nowhere", resolution=64)
    assert (data.dims, data.num_classes) == ((3, 64, 64), 1000)
    with pytest.raises(ld.DataError, match=r"train_64x64\.tar from Academic Torrents.*Imagenet64_train.*image-net"):
        data.prepare_data()
    with pytest.raises(ValueError, match="resolution=16 must be 32 or 64"):
        Small(resolution=16)


def test_the_class_map_names_the_classes(tmp_path, samples):
    shutil.copy(samples / "imagenet32" / "map_clsloc.txt", tmp_path)
    classes = Small(tmp_path).classes
    assert classes[:2] == ["n02119789", "n02100735"]
    assert sorted(classes) == (samples / "imagenet" / "classes.txt").read_text().split()


def test_asking_the_unlabelled_version_for_labels_fails_before_anything_is_decoded(tmp_path):
    write_pngs(tmp_path)
    with pytest.raises(ld.DataError, match=r'van den Oord.*has no labels.*returns=\("image",\)'):
        Small(tmp_path).setup()
    assert not stored()
    assert "van den Oord" in str(Small(tmp_path).info())


def test_with_both_versions_one_must_be_chosen(tmp_path):
    write_pngs(tmp_path)
    write_batches(tmp_path)
    with pytest.raises(ld.DataError, match="both versions"):
        Unlabelled(tmp_path).setup()
    assert "Chrabaszcz" in str(Small(tmp_path, version="chrabaszcz").info())
    assert "van den Oord" in str(Unlabelled(tmp_path, version="oord").info())


def test_images_are_decoded_once_and_again_when_a_file_changes(tmp_path):
    write_pngs(tmp_path)
    Unlabelled(tmp_path).prepare_data()
    before = stored()
    served(Unlabelled(tmp_path))
    assert stored() == before
    Image.new("RGB", (32, 32)).save(tmp_path / "train_32x32" / "0000002.png")
    assert not served(Unlabelled(tmp_path))[0][1].any()
    assert len(stored()) == len(before) == 4


def test_a_cut_off_array_and_a_killed_process_leave_no_trace(tmp_path):
    write_batches(tmp_path)
    Small(tmp_path).prepare_data()
    before = stored()
    for path in before:
        path.write_bytes(path.read_bytes()[:-1])
        path.with_name(f".draft.{path.name}").touch()
    np.testing.assert_array_equal(served(Small(tmp_path))[0], noise())
    assert stored().keys() == before.keys()


def test_a_spawned_worker_gets_a_path_and_not_the_pixels(tmp_path):
    write_pngs(tmp_path, 64)
    dataset = Unlabelled(tmp_path, resolution=64).loader("train").dataset
    attach, (sent, block, copied) = SharedDataset(dataset).__reduce__()
    assert sent.size < noise(64)[0].nbytes
    assert not copied
    torch.testing.assert_close(attach(sent, block, copied)[3], dataset[3])


def test_of_many_who_want_the_array_one_writes_it(tmp_path):
    calls = []

    def decode():
        calls.append(None)
        for pixels in noise():
            yield pixels[None], None

    with ThreadPoolExecutor(4) as pool:
        sources = list(pool.map(lambda _: decoded_once(tmp_path / "images.npy", decode, None), range(4)))
    assert len(calls) == 1
    assert all(np.array_equal(source.images, noise()) for source in sources)


def test_a_disk_without_room_is_a_clear_error_and_leaves_nothing(tmp_path):
    write_batches(tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(ld.DataError, match=r"cannot be written to .*LIGHTNING_DATA_CACHE"):
            Small(tmp_path).prepare_data()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not stored()


def test_images_that_are_not_pngs_are_not_left_out_in_silence(tmp_path):
    write_pngs(tmp_path)
    Image.new("RGB", (32, 32)).save(tmp_path / "train_32x32" / "extra.jpg")
    with pytest.warns(ld.DataWarning, match=r'not PNG files: "extra\.jpg"'):
        Unlabelled(tmp_path).setup()


def test_faulty_files_are_named(tmp_path):
    write_pngs(tmp_path)
    write_batches(tmp_path)
    Image.new("RGB", (32, 31)).save(tmp_path / "train_32x32" / "0000005.png")
    with pytest.raises(ld.DataError, match=r"0000005\.png is 32 x 31"):
        Unlabelled(tmp_path, version="oord").setup()
    with pytest.raises(ld.DataError, match=r"train_data_batch_1 holds .* but resolution=64"):
        Small(tmp_path, resolution=64).setup()
    (tmp_path / "train_data_batch_7").write_bytes(pickle.dumps({"data": np.zeros((1, 3072), np.uint8), "labels": [0]}))
    with pytest.raises(ld.DataError, match="train_data_batch_7 has labels from 0 to 0"):
        Small(tmp_path, version="chrabaszcz").setup()
    (tmp_path / "train_data_batch_7").unlink()
    with pytest.raises(ld.DataError, match="train_data_batch_7 is missing"):
        Small(tmp_path, version="chrabaszcz").setup()


@given(st.integers(0, 700), st.binary(max_size=4), st.booleans())
def test_a_damaged_npz_gives_an_error_or_the_same_images(tmp_path, at, patch, cut):
    np.savez_compressed(buffer := io.BytesIO(), data=np.full((2, 3072), 7, np.uint8), labels=[1, 2])
    content = buffer.getvalue()
    (tmp_path / "val_data.npz").write_bytes(content[:at] + patch + (b"" if cut else content[at + len(patch) :]))
    try:
        ((images, labels),) = downsampled.Batches(tmp_path, "val", 32).chunks(0)
    except ld.DataError:
        return
    assert (images == 7).all()
    assert labels.tolist() == [0, 1]
