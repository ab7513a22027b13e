"""Ultralytics' training loader with its default settings. It writes into the data, so it must be given a copy."""

import os
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader

from benchmarks.peers import serve

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", NO_ALBUMENTATIONS_UPDATE="1")  # or it calls home


class _Batches:
    """Six batches of floats for each pass."""

    def __init__(self, workload: str, data: Path) -> None:
        import cv2
        from ultralytics.cfg import get_cfg
        from ultralytics.data.build import build_yolo_dataset

        cv2.setNumThreads(1)
        settings = get_cfg(overrides={"imgsz": 640, "cache": "ram" if workload == "cached" else False})
        names = {number: str(number) for number in range(91)}
        images = build_yolo_dataset(settings, str(data / "images" / "train"), 16, {"names": names, "channels": 3})
        self.loader = DataLoader(images, 16, shuffle=True, collate_fn=images.collate_fn)

    def __iter__(self) -> Iterator[Any]:
        return ((batch["img"].float().div_(255),) for batch in islice(self.loader, 6))


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as settings_folder:
        os.environ["YOLO_CONFIG_DIR"] = settings_folder
        serve(_Batches)
