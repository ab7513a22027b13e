"""CIFAR-100's Python version, unpacked: 1,500 training and 500 test images. The coarse labels are made up."""

from pathlib import Path

from tests.layouts.cifar10 import sample, write_batch


def write(folder: Path, samples: Path) -> None:
    for train, (images, labels) in sample(samples / "cifar" / "cifar100.npz").items():
        path = folder / "cifar-100-python" / ("train" if train else "test")
        write_batch(path, images, fine_labels=labels, coarse_labels=labels // 5)
