"""COCO's official layout, with painted rectangles: 16 images in train2017/ and 6 in val2017/.

The helpers also write the other layouts that the tests need.
"""

import json
from pathlib import Path

import numpy as np
from PIL import Image

CATEGORIES = {1: "red", 3: "green", 7: "blue"}
COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}


def write(folder: Path, samples: Path) -> None:
    for split, count, first_id in ("train", 16, 100), ("val", 6, 500):
        file = painted(folder / f"{split}2017", count, first_id)
        save(file, folder / "annotations" / f"instances_{split}2017.json")


def painted(folder: Path, count: int, first_id: int = 1, categories: dict = CATEGORIES) -> dict:
    """Write images with one rectangle of some of the colours, and return their annotation file.

    The last image has no box, and the first box of the second is a crowd.
    """
    rng = np.random.default_rng(first_id)
    folder.mkdir(parents=True, exist_ok=True)
    file = {"images": [], "annotations": [], "categories": [{"id": n, "name": name} for n, name in categories.items()]}
    for number in range(count):
        (height, width), image_id = rng.integers(72, 128, 2).tolist(), first_id + number
        pixels, name = np.zeros((height, width, 3), np.uint8), f"{image_id:06}.png"
        chosen = rng.permutation(list(categories))[: 0 if number == count - 1 else rng.integers(2, 4)].tolist()
        for lane, category in enumerate(chosen):
            x, y, w, h = 24 * lane + int(rng.integers(4)), *rng.integers([0, 12, 16], [30, 20, 40]).tolist()
            pixels[y : y + h, x : x + w] = COLOURS[categories[category]]
            record = {"id": 10 * image_id + lane, "image_id": image_id, "category_id": category, "bbox": [x, y, w, h]}
            file["annotations"].append(record | {"area": 0.75 * w * h, "iscrowd": int((number, lane) == (1, 0))})
        Image.fromarray(pixels).save(folder / name)
        file["images"].append({"id": image_id, "file_name": name, "height": height, "width": width})
    return file


def add_masks(folder: Path) -> None:
    """Give each object that `write` has painted its rectangle as a polygon."""
    for path in folder.glob("annotations/*.json"):
        file = json.loads(path.read_text())
        for record in file["annotations"]:
            x, y, w, h = record["bbox"]
            record["segmentation"] = [[x, y, x + w, y, x + w, y + h, x, y + h]]
        save(file, path)


def add_keypoints(folder: Path) -> None:
    """Give each object that `write` has painted 17 points along its diagonal, in files beside those of the boxes."""
    names = ["nose", *(f"{side}_{pair}" for pair in range(8) for side in ("left", "right"))]
    for path in folder.glob("annotations/instances_*.json"):
        file = json.loads(path.read_text())
        for category in file["categories"]:
            category["keypoints"] = names
        for record in file["annotations"]:
            x, y, w, h = record["bbox"]
            record["keypoints"] = np.linspace([x, y, 2], [x + w, y + h, 2], 17).ravel().tolist()
        save(file, path.with_name(path.name.replace("instances", "person_keypoints")))


def save(file: dict, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(file))
    return path
