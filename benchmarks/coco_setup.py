"""Setting up an annotation file of train2017's size, beside pycocotools. It reads memory use as Linux reports it."""

import contextlib
import io
import json
import multiprocessing
import os
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

ANNOTATIONS = "annotations/instances_train2017.json"
_LINKS = 30_000  # to one file; file systems limit them
_BATCHES = 200


def generate(root: Path, images: int = 118_000, boxes: int = 860_000, points: int = 25) -> None:
    """The official layout. Every image is a link to one small JPEG, and the polygons repeat."""
    rng = np.random.default_rng(0)
    (root / "train2017").mkdir()
    (root / "annotations").mkdir()
    for number in range(images):
        path = f"{root}/train2017/{number:012}.jpg"
        if number % _LINKS:
            os.link(f"{root}/train2017/{number - number % _LINKS:012}.jpg", path)
        else:
            Image.new("RGB", (64, 48)).save(path)
    polygons = [json.dumps(rng.uniform(0, 640, (1, 2 * points)).round(2).tolist()) for _ in range(1000)]
    xywh = [json.dumps(box) for box in rng.uniform(1, 24, (1000, 4)).round(2).tolist()]
    owners, kinds = rng.integers(images, size=boxes).tolist(), rng.integers(1, 81, boxes).tolist()
    with open(root / ANNOTATIONS, "w") as file:
        categories = [{"id": kind, "name": f"class {kind}"} for kind in range(1, 81)]
        file.write(f'{{"categories": {json.dumps(categories)}, "images": [')
        file.writelines(
            f'{"," * bool(n)}{{"license": 1, "file_name": "{n:012}.jpg", "height": 48, "width": 64, '
            f'"date_captured": "2013-11-14 22:32:02", "id": {n}}}'
            for n in range(images)
        )
        file.write('], "annotations": [')
        file.writelines(
            f'{"," * bool(n)}{{"segmentation": {polygons[n % 1000]}, "area": {n % 977 + 0.5125}, "iscrowd": 0, '
            f'"image_id": {owners[n]}, "bbox": {xywh[n % 1000]}, "category_id": {kinds[n]}, "id": {n}}}'
            for n in range(boxes)
        )
        file.write("]}")


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def _set_up(root: Path, ours: bool) -> tuple[float, float, float]:
    """CPU-seconds, and the peak memory with and without what importing the library took."""
    if ours:
        from lightning_data import CocoDataModule
    else:
        from pycocotools.coco import COCO
    start, imported = time.process_time(), _megabytes("VmRSS")
    with contextlib.redirect_stdout(io.StringIO()):
        held = CocoDataModule(root).setup() if ours else COCO(root / ANNOTATIONS)
    seconds = time.process_time() - start
    del held  # freeing it is not part of the set-up
    return seconds, _megabytes("VmHWM"), _megabytes("VmHWM") - imported


def set_up(root: Path, ours: bool) -> tuple[float, float, float]:
    """`_set_up` in a fresh process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_set_up, root, ours).result()


def worker_memory(root: Path) -> list[float]:
    """A worker's private megabytes after 20 batches, and after `_BATCHES` more."""
    from lightning_data import CocoDataModule

    others, sizes = psutil.Process().children(), []
    batches = iter(CocoDataModule(root, batch_size=64, num_workers=1).loader("train"))
    for count in 20, _BATCHES:
        for _ in islice(batches, count):
            pass
        sizes.append(max(one.memory_full_info().uss for one in psutil.Process().children() if one not in others) / 1e6)
    return sizes


def measure() -> list[tuple[str, str]]:
    """What was measured, and the figure."""
    with tempfile.TemporaryDirectory() as folder:
        generate(root := Path(folder))
        size = (root / ANNOTATIONS).stat().st_size / 1e6
        ours, theirs, (early, late) = set_up(root, True), set_up(root, False), worker_memory(root)
    return [
        (
            f"COCO set-up, generated file of 118,000 images, 860,000 polygons, {size:.0f} MB; CPU time",
            f"{ours[0]:.1f} s, {theirs[0] / ours[0]:.1f} times as fast as pycocotools ({theirs[0]:.1f} s)",
        ),
        (
            "Its peak memory, beyond that of importing each library",
            f"{ours[2]:,.0f} MB, {ours[2] / theirs[2]:.2f} of pycocotools' {theirs[2]:,.0f} MB "
            f"({ours[1] / theirs[1]:.2f} with the imports, PyTorch among ours)",
        ),
        (f"A worker's private memory, before and after {64 * _BATCHES:,} images", f"{early:.0f} MB, {late:.0f} MB"),
    ]


if __name__ == "__main__":
    for what, figure in measure():
        print(f"{what}: {figure}")
