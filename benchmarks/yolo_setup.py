"""Setting up YOLO label files, with the sizes of their images, beside Ultralytics' first scan.

``python -m benchmarks.yolo_setup 10000`` takes fewer files.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import peers
from lightning_data import YoloDataModule

_LINKS = 30_000  # to one file; file systems limit them


def generate(root: Path, images: int) -> int:
    """Write links to one JPEG of COCO's usual size, with about 7 boxes on each. Returns the number of boxes."""
    rng = np.random.default_rng(0)
    for folder in "images/train", "labels/train", "images/warm", "labels/warm":
        (root / folder).mkdir(parents=True)
    (root / "data.yaml").write_text("train: images/train\nnc: 80\n")
    picture = Image.fromarray(rng.integers(256, size=(120, 160, 3), dtype=np.uint8)).resize((640, 480))
    lines = [f"{n % 80} " + " ".join(f"{share:.6f}" for share in rng.uniform(0.2, 0.4, 4)) for n in range(1000)]
    picture.save(root / "images/warm/0.jpg")
    (root / "labels/warm/0.txt").write_text(lines[0])
    counts = rng.poisson(7.3, images).tolist()
    for number, count in enumerate(counts):
        path = f"{root}/images/train/{number:012}.jpg"
        if number % _LINKS:
            os.link(f"{root}/images/train/{number - number % _LINKS:012}.jpg", path)
        else:
            picture.save(path, quality=90)
        (root / f"labels/train/{number:012}.txt").write_text("\n".join(lines[number % 900 :][:count]))
    return sum(counts)


def measure(images: int = 100_000) -> list[tuple[str, str]]:
    """What was measured, and the figure."""
    with tempfile.TemporaryDirectory() as folder:
        boxes = generate(Path(folder), images)
        start = time.process_time()
        data = YoloDataModule(folder, val_split=0)
        data.setup()
        ours = time.process_time() - start
        assert len(data.indices()) == images
        figure = f"{ours:.1f} s"
        if peers.is_installed("ultralytics"):  # last, since it writes a cache into the data
            seconds, found = peers.output_of("ultralytics", "with_ultralytics_scan", folder).split()[-2:]
            assert int(found) == boxes
            figure += f", {float(seconds) / ours:.1f} times as fast as Ultralytics' first scan ({float(seconds):.1f} s)"
    return [(f"YOLO set-up, {images:,} generated label files with {boxes:,} boxes, and image sizes; CPU time", figure)]


if __name__ == "__main__":
    for what, figure in measure(*map(int, sys.argv[1:])):
        print(f"{what}: {figure}")
