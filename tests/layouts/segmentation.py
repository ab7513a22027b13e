"""Red, green and blue rectangles on grey, with their masks: 16 pairs for training and 6 for validation."""

from pathlib import Path

import numpy as np
from PIL import Image

CLASSES = ["background", "red", "green", "blue"]
COLOURS = np.array([(110, 110, 110), (220, 30, 30), (30, 200, 30), (30, 30, 220)], np.uint8)


def labels_of(number, size=(48, 64)):
    """The (H, W) labels of one image, which differ from those of any other."""
    rng, labels = np.random.default_rng(number), np.zeros(size, np.uint8)
    for label in rng.permutation([1, 2, 3]):
        top, left = rng.integers(0, np.array(size) * 2 // 3)
        labels[top : top + size[0] // 3, left : left + size[1] // 3] = label
    return labels


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def write_pair(image, mask, number, stored=None):
    """An image, and its mask unless that is `None`. `stored` has the value or colour of each label."""
    labels = labels_of(number)
    save(image, COLOURS[labels])
    if mask is not None:
        save(mask, labels if stored is None else np.array(stored, np.uint8)[labels])


def write(folder: Path, samples: Path | None = None) -> None:
    for split, numbers in ("train", range(16)), ("val", range(16, 22)):
        for number in numbers:
            write_pair(folder / f"images/{split}/{number:02}.jpg", folder / f"masks/{split}/{number:02}.png", number)
    (folder / "classes.txt").write_text("\n".join(CLASSES) + "\n")
