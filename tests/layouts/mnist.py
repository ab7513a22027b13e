"""MNIST as torchvision leaves it, cut from the real test set: 1,500 images for training and 500 for test."""

import gzip
import struct
from pathlib import Path

import numpy as np


def idx(array: np.ndarray) -> bytes:
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


def write_files(raw: Path, samples: Path, start: int = 0) -> None:
    raw.mkdir(parents=True, exist_ok=True)
    for name, header, shape in ("images-idx3-ubyte", 16, (-1, 28, 28)), ("labels-idx1-ubyte", 8, (-1,)):
        content = gzip.decompress((samples / "mnist" / f"t10k-{name}.gz").read_bytes())
        rows = np.frombuffer(content, np.uint8, offset=header).reshape(shape)[start:]
        (raw / f"t10k-{name}").write_bytes(idx(rows[:500]))
        (raw / f"train-{name}").write_bytes(idx(rows[500:2000]))


def write(folder: Path, samples: Path) -> None:
    write_files(folder / "MNIST" / "raw", samples)
