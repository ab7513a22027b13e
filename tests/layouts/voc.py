"""The painted rectangles of the COCO layout, in Pascal VOC's: 16 images for training and 6 for validation."""

from pathlib import Path

import numpy as np
from PIL import Image

from tests.layouts.coco import CATEGORIES, painted


def write(folder: Path, samples: Path | None = None) -> None:
    for name in "Annotations", "ImageSets/Main", "SegmentationObject":
        (folder / name).mkdir(parents=True)
    for split, count, first_id in ("train", 16, 100), ("val", 6, 500):
        file = painted(folder / "JPEGImages", count, first_id)
        names = [Path(image["file_name"]).stem for image in file["images"]]
        (folder / "ImageSets/Main" / f"{split}.txt").write_text("\n".join(names) + "\n")
        for name, image in zip(names, file["images"], strict=True):
            numbers, objects = np.zeros((image["height"], image["width"]), np.uint8), []
            for record in file["annotations"]:
                if record["image_id"] == image["id"]:
                    x, y, w, h = record["bbox"]
                    objects.append(element(CATEGORIES[record["category_id"]], x + 1, y + 1, x + w, y + h))
                    numbers[y : y + h, x : x + w] = len(objects)
            (folder / "Annotations" / f"{name}.xml").write_text(annotation(objects, image["width"], image["height"]))
            Image.fromarray(numbers).save(folder / "SegmentationObject" / f"{name}.png")


def element(name, xmin, ymin, xmax, ymax, more=""):
    box = f"<xmin>{xmin}</xmin><ymin>{ymin}</ymin><xmax>{xmax}</xmax><ymax>{ymax}</ymax>"
    return f"<object>{more}<name>{name}</name><bndbox>{box}</bndbox></object>"


def annotation(objects, width=0, height=0, more=""):
    """The first object is on line 3."""
    size = f"<size><width>{width}</width><height>{height}</height></size>{more}"
    return "\n".join(["<annotation>", size, *objects, "</annotation>"])
