import gzip
import shutil
import struct
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from hypothesis import given, settings
from hypothesis import strategies as st
from torchvision import transforms

import lightning_data as ld
from lightning_data.formats.idx import read_idx
from tests.layouts import mnist

DEBIAN = Path("/usr/share/datasets/fashion-mnist")


@pytest.fixture
def raw(tmp_path, samples):
    mnist.write(tmp_path, samples)
    return tmp_path / "MNIST" / "raw"


def test_a_folder_of_torchvisions_gives_its_images_and_labels(tmp_path, raw):
    usual = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.1307, 0.3081)])
    theirs = torchvision.datasets.MNIST(tmp_path, train=False, transform=usual)
    ours = ld.MNISTDataModule(tmp_path, download=False, batch_size=500).batch("test")
    torch.testing.assert_close(list(ours), torch.utils.data.default_collate(list(theirs)))


@pytest.mark.parametrize(
    ("rename", "pack"),
    [
        (str, bytes),
        ("{}.gz".format, gzip.compress),
        ("{}.gz".format, bytes),
        (lambda n: n.replace("-id", ".id"), bytes),
    ],
)
def test_the_four_files_are_read_gzipped_or_not_and_nothing_is_written(tmp_path, raw, rename, pack):
    (bare := tmp_path / "bare").mkdir()
    for path in raw.iterdir():
        (bare / rename(path.name)).write_bytes(pack(path.read_bytes()))
    batches = [ld.MNISTDataModule(folder, download=False).batch() for folder in (bare, tmp_path)]
    torch.testing.assert_close(*batches, rtol=0, atol=0)
    assert len(list(bare.iterdir())) == 4


def test_debians_fashion_mnist_has_the_published_counts_and_statistics(needs):
    needs(DEBIAN.is_dir(), "Debian's dataset-fashion-mnist")
    data = ld.FashionMNISTDataModule(DEBIAN, download=False, batch_size=10_000)
    for split, count in ("train", 5400), ("val", 600), ("test", 1000):
        assert np.bincount(data.targets(split)).tolist() == [count] * 10
    images, _ = data.batch()
    assert (images.mean().item(), images.std().item()) == pytest.approx((0, 1), abs=0.02)
    assert data.classes == torchvision.datasets.FashionMNIST.classes
    with pytest.warns(ld.DataWarning, match="holds FashionMNIST, not MNIST"):
        ld.MNISTDataModule(DEBIAN, download=False).setup()


def test_mnists_files_under_fashions_name_draw_a_warning(raw):
    with pytest.warns(ld.DataWarning, match="holds MNIST, not FashionMNIST"):
        ld.FashionMNISTDataModule(raw, download=False).setup()


@pytest.mark.parametrize("kind", ["MNISTDataModule", "FashionMNISTDataModule"])
def test_classes_and_dims_need_no_data(tmp_path, kind):
    data = getattr(ld, kind)(tmp_path / "nothing", download=False)
    assert (data.num_classes, data.dims) == (10, (1, 28, 28))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[:-1], "fewer follow"),
        (lambda content: content + b"0", "more follow"),
        (lambda content: gzip.compress(content)[:-20], "ended before"),
        (lambda content: b"<!DOCTYPE html>", "does not begin as an IDX file"),
        (lambda content: content[:4] + struct.pack(">I", 2**32 - 1) + content[8:], "the limit is"),
        (lambda content: mnist.idx(np.zeros((500, 32, 32))), r"shape \(32, 32\)"),
        (lambda content: mnist.idx(np.zeros((499, 28, 28))), "500 labels up to 9, for 499 images"),
    ],
)
def test_a_damaged_or_foreign_file_is_named(raw, damage, cause):
    path = raw / "t10k-images-idx3-ubyte"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ld.DataError, match=f"{path.name}.*{cause}"):
        ld.MNISTDataModule(raw, download=False).setup()


def test_a_missing_file_is_named(tmp_path, raw):
    shutil.move(raw / "train-labels-idx1-ubyte", tmp_path / "elsewhere")
    with pytest.raises(ld.DataError, match=r"MNIST/raw/train-labels-idx1-ubyte\.gz is missing"):
        ld.MNISTDataModule(tmp_path, download=False).prepare_data()


@settings(max_examples=300)
@given(st.sampled_from([bytes, gzip.compress]), st.integers(0, 40), st.integers(0, 30), st.binary(max_size=4))
def test_a_fuzzed_idx_file_gives_images_or_a_data_error(tmp_path, pack, start, length, noise):
    content = pack(mnist.idx(np.arange(12).reshape(3, 2, 2)))
    (tmp_path / "file").write_bytes(content[:start] + noise + content[start + length :])
    with suppress(ld.DataError):
        assert read_idx(tmp_path / "file", (2, 2)).shape[1:] == (2, 2)
