"""The rectangles of the segmentation layout, as VOC 2012 lies on disk with the masks that SBD adds.

Images 0 to 5 are VOC's for training and 6 to 9 for validation. SBD has masks for 4 to 13, and nobody for 14.
"""

from pathlib import Path

import numpy as np
from PIL import Image

from tests.layouts.segmentation import COLOURS, labels_of, save

STORED = np.array([0, 1, 20, 255], np.uint8)
STORED_BY_SBD = np.array([0, 1, 20, 0], np.uint8)


def name_of(number):
    return f"2008_{number:06}"


def write(folder: Path, samples: Path | None = None) -> None:
    root = folder / "VOCdevkit/VOC2012"
    for name in "ImageSets/Segmentation", "SegmentationClass":
        (root / name).mkdir(parents=True)
    for number in range(15):
        name, labels = name_of(number), labels_of(number)
        save(root / f"JPEGImages/{name}.jpg", COLOURS[labels])
        if number < 10:
            mask = Image.fromarray(STORED[labels])
            mask.putpalette(np.random.default_rng(0).integers(0, 256, 768, np.uint8).tobytes())
            mask.save(root / f"SegmentationClass/{name}.png")
        if 4 <= number < 14:
            save(root / f"SegmentationClassAug/{name}.png", STORED_BY_SBD[labels])
    for split, numbers in ("train", range(6)), ("val", range(6, 10)), ("trainval", range(10)):
        (root / f"ImageSets/Segmentation/{split}.txt").write_text("".join(f"{name_of(n)}\n" for n in numbers))
