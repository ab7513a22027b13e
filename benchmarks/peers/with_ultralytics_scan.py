"""Ultralytics' first scan of the labels in a folder. It prints the CPU-seconds, and the objects that were found."""

import os
import sys
import time
from pathlib import Path

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", NO_ALBUMENTATIONS_UPDATE="1")  # or it calls home

from ultralytics.data.dataset import YOLODataset


def scan(folder: Path) -> list[dict]:
    return YOLODataset(str(folder), data={"names": dict(enumerate(map(str, range(80))))}, augment=False).labels


if __name__ == "__main__":
    scan(Path(sys.argv[1], "images/warm"))  # so that what it imports on first use is not timed
    start = time.process_time()
    labels = scan(Path(sys.argv[1], "images/train"))
    print("\nscan", time.process_time() - start, sum(len(own["cls"]) for own in labels))
