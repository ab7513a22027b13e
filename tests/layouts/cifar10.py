"""CIFAR-10's Python version, unpacked: the sample's 1,500 training and 500 test images."""

import pickle
from pathlib import Path

import numpy as np


def sample(file: Path) -> dict[bool, tuple[np.ndarray, np.ndarray]]:
    """(N, 32, 32, 3) images and their labels, for training (True) and test. Classes are mixed, as in the real files."""
    with np.load(file) as arrays:
        order = np.random.default_rng(0).permutation(len(arrays["labels"]))
        images, labels, is_train = (arrays[key][order] for key in ("images", "labels", "is_train"))
    return {train: (images[is_train == train], labels[is_train == train]) for train in (True, False)}


def write_batch(path: Path, images: np.ndarray, **labels: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    planar = images.transpose(0, 3, 1, 2).reshape(len(images), -1)
    path.write_bytes(pickle.dumps({"data": planar} | {key: values.tolist() for key, values in labels.items()}))


def write(folder: Path, samples: Path) -> None:
    splits, folder = sample(samples / "cifar" / "cifar10.npz"), folder / "cifar-10-batches-py"
    for number, (images, labels) in enumerate(zip(*(np.split(part, 5) for part in splits[True]), strict=True), 1):
        write_batch(folder / f"data_batch_{number}", images, labels=labels)
    write_batch(folder / "test_batch", splits[False][0], labels=splits[False][1])
