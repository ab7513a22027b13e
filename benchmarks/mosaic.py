"""The workload ``mosaic``: ``recipes.yolo(640)`` on COCO's images in YOLO's format, beside Ultralytics.

``python -m benchmarks.mosaic`` prints the result.
"""

import json
import os
import shutil
import tempfile
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

import torch

import lightning_data as ld
from benchmarks import inputs, peers
from benchmarks.timing import Pass, passes, take_turns

_BATCH, _STEPS = 16, 6
_MANY = 1280  # rows; as on real data, few are among the 128 that Ultralytics keeps in memory


def yolo_copy(root: Path, count: int) -> Path:
    """A YOLO export of `count` images, by repeating copies of the COCO samples."""
    coco = inputs.SAMPLES / "coco"
    file = json.loads((coco / "annotations" / "instances_train2017.json").read_bytes())
    images, labels = root / "images" / "train", root / "labels" / "train"
    images.mkdir(parents=True)
    labels.mkdir(parents=True)
    for number, image in enumerate(file["images"]):
        shutil.copyfile(coco / "train2017" / image["file_name"], images / f"{number}.jpg")
        records = [own for own in file["annotations"] if own["image_id"] == image["id"] and not own["iscrowd"]]
        (labels / f"{number}.txt").write_text("".join(_line(record, image) for record in records))
    for number in range(len(file["images"]), count):
        original = number % len(file["images"])
        os.link(images / f"{original}.jpg", images / f"{number}.jpg")
        os.link(labels / f"{original}.txt", labels / f"{number}.txt")
    (root / "data.yaml").write_text(f"train: images/train\nnames: {[f'class{number}' for number in range(91)]}\n")
    return root


def _line(record: dict[str, Any], image: dict[str, Any]) -> str:
    (x, y, w, h), width, height = record["bbox"], image["width"], image["height"]
    shares = (x + w / 2) / width, (y + h / 2) / height, w / width, h / height
    return f"{record['category_id']} {' '.join(f'{share:.6f}' for share in shares)}\n"


def _ours(root: Path, **options: Any) -> Pass:
    data = ld.YoloDataModule(
        root, recipe="yolo", target_format="yolo", batch_size=_BATCH, val_split=0, num_workers=0, **options
    )
    loader = data.loader("train")
    return lambda: passes(islice(loader, _STEPS), size=lambda batch: _BATCH)()


def measure() -> list[tuple[str, str]]:
    """Images for each CPU-second, and as a multiple of Ultralytics' without its cache."""
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        many, few = yolo_copy(Path(folder, "many"), _MANY), yolo_copy(Path(folder, "few"), _BATCH * _STEPS)
        contestants = {"Ours": _ours(many), "Ours, with `cache`": _ours(few, cache=Path(folder, "cache"))}
        if peers.is_installed("ultralytics"):
            files, cached = yolo_copy(Path(folder, "files"), _MANY), yolo_copy(Path(folder, "ram"), _BATCH * _STEPS)
            contestants["Ultralytics"] = stack.enter_context(peers.started("ultralytics", "files", files))
            contestants["Ultralytics, cached"] = stack.enter_context(peers.started("ultralytics", "cached", cached))
        rates = take_turns(contestants)
    baseline = rates.get("Ultralytics")
    ratios = {name: f", {rate / baseline:.1f}x" if baseline else "" for name, rate in rates.items()}
    return [(name, f"{rate:,.0f} images/s{ratios[name]}") for name, rate in rates.items()]


if __name__ == "__main__":
    for row in measure():
        print(*row, sep=": ")
