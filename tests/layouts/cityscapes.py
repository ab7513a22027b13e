"""The rectangles of the segmentation layout, as Cityscapes lies on disk: 8, 4 and 2 frames in its splits."""

from pathlib import Path

import numpy as np

from tests.layouts.segmentation import COLOURS, labels_of, save, write_pair

STORED = [7, 26, 33, 4]  # road, car, bicycle, and "static", which is not scored
CITIES = {
    "train": {"aachen": range(4), "ulm": range(4, 8)},
    "val": {"lindau": range(8, 12)},
    "test": {"bonn": [12, 13]},
}


def write(folder: Path, samples: Path | None = None) -> None:
    for split, cities in CITIES.items():
        for city, numbers in cities.items():
            for number in numbers:
                name, labels = f"{split}/{city}/{city}_{number:06}_000019", labels_of(number)
                image, mask = folder / f"leftImg8bit/{name}_leftImg8bit.png", folder / f"gtFine/{name}_gtFine"
                write_pair(image, Path(f"{mask}_labelIds.png"), number, [0, 1, 3, 0] if split == "test" else STORED)
                save(Path(f"{mask}_color.png"), COLOURS[labels])
                save(Path(f"{mask}_instanceIds.png"), np.array([7, 26000, 33000, 4], np.uint16)[labels])
                Path(f"{mask}_polygons.json").write_text("{}")
