"""Images in a Hugging Face data set, beside ``with_transform`` and torchvision."""

import tempfile
from pathlib import Path
from typing import Any

import datasets
import torch
from torch.utils.data import DataLoader
from torchvision import transforms

import lightning_data as ld
from benchmarks import inputs
from benchmarks.baselines import MEAN, STD
from benchmarks.timing import BASELINE, OURS, passes, take_turns


def _saved(folder: Path) -> datasets.Dataset:
    """ImageNet JPEGs within memory-mapped Arrow files, as a hub data set is once it is loaded."""
    files = sorted(inputs.imagenet(folder).glob("*/*"))
    images = [{"bytes": file.read_bytes(), "path": file.name} for file in files]
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(num_classes=8))
    columns = {"image": images, "label": [row % 8 for row in range(len(files))]}
    datasets.Dataset.from_dict(columns, features).save_to_disk(folder / "saved")
    return datasets.load_from_disk(folder / "saved")


def _with_transform(dataset: datasets.Dataset) -> DataLoader[Any]:
    ops = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    stack = transforms.Compose([*ops, transforms.Normalize(MEAN, STD)])

    def transform(rows: dict[str, Any]) -> dict[str, Any]:
        return {"image": [stack(image.convert("RGB")) for image in rows["image"]], "label": rows["label"]}

    return DataLoader(dataset.with_transform(transform), 64, shuffle=True)


def measure() -> list[tuple[str, str]]:
    torch.set_num_threads(1)
    datasets.disable_progress_bars()
    with tempfile.TemporaryDirectory() as folder:
        dataset = _saved(Path(folder))
        data = ld.HuggingFaceDataModule(dataset, recipe="imagenet", batch_size=64, val_split=0, num_workers=0)
        theirs = passes(_with_transform(dataset), lambda batch: len(batch["label"]))
        rates = take_turns({OURS: passes(data.loader("train")), BASELINE: theirs})
    what = "ImageNet JPEGs in Arrow, `recipes.imagenet()`, per CPU-second, against `with_transform` and torchvision"
    return [(what, f"{rates[OURS] / rates[BASELINE]:.1f} times ({rates[OURS]:,.0f} and {rates[BASELINE]:,.0f} images)")]


if __name__ == "__main__":
    for line in measure():
        print(*line, sep=": ")
