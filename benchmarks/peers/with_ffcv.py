"""FFCV, after converting the images to its own format: JPEG at quality 90, or raw pixels."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from ffcv import transforms
from ffcv.fields import IntField, RGBImageField, decoders
from ffcv.loader import Loader, OrderOption
from ffcv.writer import DatasetWriter
from torchvision.datasets import ImageFolder

from benchmarks.peers import serve


def loader(workload: str, data: Path) -> Any:
    if workload == "small":
        arrays = np.load(data)
        rows = list(zip(arrays["images"], arrays["labels"], strict=True))
        first = [decoders.SimpleRGBImageDecoder(), transforms.RandomTranslate(4)]
    else:
        rows, first = ImageFolder(data), [decoders.RandomResizedCropRGBImageDecoder((224, 224))]
    file = str(data.parent / f"{workload}.beton")
    images = RGBImageField("raw" if workload in ("small", "cached") else "jpg", jpeg_quality=90)
    DatasetWriter(file, {"image": images, "label": IntField()}, page_size=1 << 24, num_workers=1).from_indexed_dataset(
        rows
    )
    normalize = transforms.NormalizeImage(np.array([123.7, 116.3, 103.5]), np.array([58.4, 57.1, 57.4]), np.float32)
    pipelines = {
        "image": [
            *first,
            transforms.RandomHorizontalFlip(),
            normalize,
            transforms.ToTensor(),
            transforms.ToTorchImage(),
        ],
        "label": [decoders.IntDecoder(), transforms.ToTensor()],
    }
    return Loader(
        file, 256 if workload == "small" else 64, num_workers=1, order=OrderOption.RANDOM, pipelines=pipelines
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    serve(loader)
