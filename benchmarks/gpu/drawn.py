"""Inputs that need no outside data."""

from pathlib import Path

import numpy as np
from PIL import Image

_DISTINCT = 64
_CLASSES = 10


def photos(folder: Path, count: int) -> Path:
    """A folder of classes with `count` links to JPEGs like ImageNet's usual one: 500 x 375 pixels and about 110 KB."""
    rng, files = np.random.default_rng(0), [folder / f"{number}.jpg" for number in range(_DISTINCT)]
    for file in files:
        _texture(rng).save(file, quality=92)
    for label in range(_CLASSES):
        (folder / "photos" / str(label)).mkdir(parents=True)
    for number in range(count):
        (folder / "photos" / str(number % _CLASSES) / f"{number}.jpg").symlink_to(files[number % _DISTINCT])
    return folder / "photos"


def small_images(folder: Path, count: int) -> Path:
    """A file of ``images`` and ``labels`` in CIFAR-10's shapes. They are noise, which costs as much to load."""
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (count, 32, 32, 3), np.uint8)
    np.savez(folder / "small.npz", images=images, labels=np.arange(count) % _CLASSES)
    return folder / "small.npz"


def _texture(rng: np.random.Generator) -> Image.Image:
    """Noise at several scales, so that a decoder meets both smooth colours and fine detail."""
    pixels = np.full((375, 500, 3), 128.0)
    for cell, strength in (64, 0.5), (16, 0.3), (4, 0.2), (1, 0.2):
        coarse = Image.fromarray(rng.integers(0, 256, (375 // cell, 500 // cell, 3), np.uint8))
        pixels += strength * (np.asarray(coarse.resize((500, 375), Image.Resampling.BICUBIC)) - 128.0)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
