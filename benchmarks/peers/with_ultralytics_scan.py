"""Ultralytics' first scan of the labels in a folder. It prints the CPU-seconds, and the objects that were found."""

import os
import sys
import time
from pathlib import Path

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", NO_ALBUMENTATIONS_UPDATE="1")  # or it calls home

from ultralytics.data.dataset import YOLODataset

if __name__ == "__main__":
    root, start = Path(sys.argv[1]), time.process_time()
    dataset = YOLODataset(str(root / "images/train"), data={"names": dict(enumerate(map(str, range(80))))})
    print("\nscan", time.process_time() - start, sum(len(own["cls"]) for own in dataset.labels))
