"""The hub's layout: Parquet files of 40 training and 10 test images, in the columns of its CIFAR-10."""

from pathlib import Path

import numpy as np
from PIL import Image


def write(folder: Path, samples: Path) -> None:
    import datasets

    cifar = np.load(samples / "cifar" / "cifar10.npz")
    features = datasets.Features(img=datasets.Image(), label=datasets.ClassLabel(names=cifar["classes"].tolist()))
    (folder / "data").mkdir(parents=True, exist_ok=True)
    for split, each in ("train", 4), ("test", 1):
        own = cifar["is_train"] == (split == "train")
        rows = np.concatenate([np.flatnonzero(own & (cifar["labels"] == label))[:each] for label in range(10)])
        columns = {"img": [Image.fromarray(pixels) for pixels in cifar["images"][rows]], "label": cifar["labels"][rows]}
        datasets.Dataset.from_dict(columns, features).to_parquet(folder / "data" / f"{split}-00000-of-00001.parquet")
