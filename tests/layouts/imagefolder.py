"""Drawn shapes, as JPEGs of several sizes: 24 of each of three classes in train/, and 6 in val/."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

CLASSES = ["circle", "square", "triangle"]


def write(folder: Path, samples: Path) -> None:
    rng = np.random.default_rng(0)
    for split, count in ("train", 24), ("val", 6):
        for shape in CLASSES:
            (folder / split / shape).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                drawn(shape, rng).save(folder / split / shape / f"{shape}_{number}.jpg", quality=90)


def drawn(shape: str, rng: np.random.Generator) -> Image.Image:
    width, height = rng.integers(64, 128, 2).tolist()
    image = Image.new("RGB", (width, height), tuple(rng.integers(0, 100, 3).tolist()))
    circle = (width / 2 + rng.uniform(-8, 8), height / 2 + rng.uniform(-8, 8), min(width, height) / 3)
    sides = {"circle": 60, "square": 4, "triangle": 3}[shape]
    ImageDraw.Draw(image).regular_polygon(circle, sides, fill=tuple(rng.integers(156, 256, 3).tolist()))
    return image
