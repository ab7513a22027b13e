import pickle
import shutil
import tarfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torchvision
from hypothesis import given, settings
from hypothesis import strategies as st

import lightning_data as ld
from lightning_data.formats.cifar import CifarFiles
from tests.layouts import cifar10, cifar100


def training_rows(kind, folder, **options):
    data = kind(folder, download=False, recipe="vdm", val_split=0, batch_size=1500, shuffle=False, **options)
    images, labels = data.batch()
    return images.permute(0, 2, 3, 1).numpy(), labels.numpy()


def packed(folder, name):
    with tarfile.open(archive := folder.parent / name, "w:gz", compresslevel=1) as tar:
        tar.add(folder, folder.name)
    shutil.rmtree(folder)
    return archive


@pytest.fixture
def unpacked(tmp_path, samples):
    cifar10.write(tmp_path, samples)
    return tmp_path / "cifar-10-batches-py"


@pytest.mark.parametrize(("name", "layout"), [("CIFAR10", cifar10), ("CIFAR100", cifar100)])
def test_rows_are_those_that_torchvision_reads(tmp_path, samples, name, layout):
    class Unchecked(getattr(torchvision.datasets, name)):  # torchvision refuses all but the official files
        _check_integrity = _load_meta = lambda self: True

    layout.write(tmp_path, samples)
    kind, theirs = getattr(ld, f"{name}DataModule"), Unchecked(tmp_path)
    np.testing.assert_equal(training_rows(kind, tmp_path), (theirs.data, np.array(theirs.targets)))
    assert kind(tmp_path, download=False).targets("test").tolist() == Unchecked(tmp_path, train=False).targets


@pytest.mark.parametrize("name", ["CIFAR10", "CIFAR100"])
def test_classes_and_dims_need_no_data(tmp_path, samples, name):
    data = getattr(ld, f"{name}DataModule")(tmp_path / "nothing", download=False)
    assert data.classes == np.load(samples / "cifar" / f"{name.lower()}.npz")["classes"].tolist()
    assert data.dims == (3, 32, 32)


def test_the_archive_is_read_in_place_and_data_dir_may_be_either(tmp_path, unpacked, samples):
    expected = cifar10.sample(samples / "cifar" / "cifar10.npz")[True]
    np.testing.assert_equal(training_rows(ld.CIFAR10DataModule, unpacked), expected)
    archive = packed(unpacked, "cifar-10-python.tar.gz")
    for data_dir in tmp_path, archive:
        np.testing.assert_equal(training_rows(ld.CIFAR10DataModule, data_dir), expected)
    assert list(tmp_path.iterdir()) == [archive]


@pytest.mark.parametrize("pack", [False, True])
def test_a_binary_record_is_the_coarse_label_the_fine_label_and_the_planes(tmp_path, samples, pack):
    images, labels = cifar10.sample(samples / "cifar" / "cifar100.npz")[True]
    (folder := tmp_path / "cifar-100-binary").mkdir()
    records = [bytes([n // 5, n]) + x.transpose(2, 0, 1).tobytes() for x, n in zip(images, labels, strict=True)]
    (folder / "train.bin").write_bytes(b"".join(records))
    (folder / "test.bin").write_bytes(records[0])
    if pack:
        packed(folder, "cifar-100-binary.tar.gz")
    np.testing.assert_equal(training_rows(ld.CIFAR100DataModule, tmp_path), (images, labels))
    np.testing.assert_equal(training_rows(ld.CIFAR100DataModule, tmp_path, labels="coarse"), (images, labels // 5))


def test_coarse_labels_have_twenty_names(tmp_path, samples):
    cifar100.write(tmp_path, samples)
    data = ld.CIFAR100DataModule(tmp_path, download=False, labels="coarse")
    assert (data.num_classes, data.classes[14]) == (20, "people")
    assert np.bincount(data.targets("test")).tolist() == [25] * 20


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("labels", "course"),
        ("mirror", "my/folder"),
        ("download", "no"),
        ("data_dir", None),
        ("train_transforms", "flip"),
    ],
)
def test_a_wrong_option_fails_at_construction(option, value):
    with pytest.raises(ValueError, match=option):
        ld.CIFAR100DataModule(**{option: value})


@pytest.mark.parametrize(
    "batch",
    [
        {"data": np.zeros((1, 3072), np.uint8)},
        {"data": np.zeros((1, 3072), np.uint8), "labels": [10]},
        {"data": np.zeros((1, 3072), np.uint8), "labels": [1, 2]},
        {"data": np.zeros((1, 3072)), "labels": [1]},
        {"data": "pixels", "labels": None},
        "another pickle",
    ],
)
def test_a_foreign_file_is_named(unpacked, batch):
    (unpacked / "data_batch_3").write_bytes(pickle.dumps(batch))
    with pytest.raises(ld.DataError, match="data_batch_3 is cut off"):
        ld.CIFAR10DataModule(unpacked.parent, download=False).setup()


def test_a_missing_file_is_named(unpacked):
    (unpacked / "data_batch_3").unlink()
    with pytest.raises(ld.DataError, match="data_batch_3 is missing"):
        ld.CIFAR10DataModule(unpacked.parent, download=False).setup()
    with pytest.raises(ld.DataError, match='lacks "data_batch_3"'):
        ld.CIFAR10DataModule(packed(unpacked, "copy.tgz"), download=False).setup()


@pytest.mark.parametrize("damage", [lambda x: x[:100_000], lambda x: x[:-8] + bytes(8), lambda x: b"<html>"])
def test_a_damaged_archive_is_named(unpacked, damage):
    archive = packed(unpacked, "cifar-10-python.tar.gz")
    archive.write_bytes(damage(archive.read_bytes()))
    with pytest.raises(ld.DataError, match=r"cifar-10-python\.tar\.gz is cut off, damaged"):
        ld.CIFAR10DataModule(archive.parent, download=False).setup()


@settings(max_examples=200)
@given(st.sampled_from(["a", "a.bin", "a.tar"]), st.floats(-0.1, 0.1), st.integers(0, 4), st.binary(max_size=4))
def test_fuzzed_files_give_images_or_a_data_error(tmp_path_factory, name, near_an_end, length, noise):
    folder: Path = tmp_path_factory.mktemp("fuzzed")
    if name == "a.bin":
        (folder / name).write_bytes(bytes(3073))
    else:
        cifar10.write_batch(folder / "a", np.zeros((1, 32, 32, 3), np.uint8), labels=np.array([1]))
    if name == "a.tar":
        with tarfile.open(folder / name, "w") as tar:
            tar.add(folder / "a", "a")
    content = (folder / name).read_bytes()
    start = int(near_an_end * len(content)) % len(content)
    (folder / name).write_bytes(content[:start] + noise + content[start + length :])
    files = CifarFiles("cifar", ("", ""), {"train": ["a"]}, {"labels": ["x", "y"]}, "CIFAR10")
    with suppress(ld.DataError):
        source = files.read(folder / name if name == "a.tar" else folder, "labels")["train"]
        assert source.images.shape == (1, 32, 32, 3)
