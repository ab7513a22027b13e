"""van den Oord's version, unpacked: 256 training and 32 validation PNGs, which here are CIFAR's."""

from pathlib import Path

import numpy as np
from PIL import Image


def write(folder: Path, samples: Path) -> None:
    images = np.load(samples / "cifar" / "cifar100.npz")["images"]
    for name, part in ("train_32x32", images[:256]), ("valid_32x32", images[-32:]):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number, pixels in enumerate(part, 1):
            Image.fromarray(pixels).save(folder / name / f"{number:07}.png")
