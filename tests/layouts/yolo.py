"""The painted rectangles of the COCO layout, as Roboflow exports them for YOLO: 16 images in train/ and 6 in valid/."""

from pathlib import Path

from tests.layouts.coco import CATEGORIES, painted

YAML = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n\nnc: 3\nnames: ['red', 'green', 'blue']\n"


def write(folder: Path, samples: Path | None = None, polygons: bool = False) -> None:
    for split, count, first_id in ("train", 16, 100), ("valid", 6, 500):
        file = painted(folder / split / "images", count, first_id)
        (folder / split / "labels").mkdir()
        for image in file["images"]:
            own = [record for record in file["annotations"] if record["image_id"] == image["id"]]
            lines = [_line(record, image["width"], image["height"], polygons) for record in own]
            (folder / split / "labels" / image["file_name"]).with_suffix(".txt").write_text("\n".join(lines))
    (folder / "data.yaml").write_text(YAML)


def _line(record: dict, width: int, height: int, polygon: bool) -> str:
    x, y, w, h = record["bbox"]
    pairs = [(x, y), (x + w, y), (x + w, y + h), (x, y + h)] if polygon else [(x + w / 2, y + h / 2), (w, h)]
    numbers = " ".join(f"{across / width} {down / height}" for across, down in pairs)
    return f"{list(CATEGORIES).index(record['category_id'])} {numbers}"
