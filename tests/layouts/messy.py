"""Photograph-like pictures, and a folder of them with one of each fault that an audit finds."""

import io
import shutil
from pathlib import Path

import numpy as np
from PIL import Image


def photo(seed: int, size: tuple[int, int] = (120, 90)) -> Image.Image:
    """Smooth random colours, different for every seed."""
    coarse = np.random.default_rng(seed).integers(0, 256, (5, 6, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def encoded(image: Image.Image, kind: str = "JPEG", **options) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def write(folder: Path, samples: Path | None = None) -> None:
    seeds = iter(range(1000))
    for split, kind, count in (
        ("train", "cat", 20),
        ("train", "dog", 20),
        ("train", "yak", 1),
        ("val", "cat", 4),
        ("val", "dog", 4),
    ):
        (folder / split / kind).mkdir(parents=True)
        for number in range(count):
            photo(next(seeds)).save(folder / split / kind / f"{number}.jpg", quality=95)
    train, val = folder / "train", folder / "val"
    (train / "cat/cut.jpg").write_bytes(encoded(photo(500))[:900])
    shutil.copy(train / "cat/0.jpg", train / "cat/again.jpg")
    Image.open(train / "cat/1.jpg").resize((60, 45)).save(train / "cat/0_half.jpg")
    Image.open(train / "dog/0.jpg").save(val / "dog/leak.jpg", quality=60)
    shutil.copy(train / "dog/1.jpg", train / "cat/dog.jpg")
    Image.new("RGB", (120, 90), "white").save(train / "dog/white.png")
    photo(501, (8, 8)).save(train / "dog/icon.png")
