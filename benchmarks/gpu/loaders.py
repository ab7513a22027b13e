"""The contestants. Each gives endless batches of normalised float32 images and labels on the device."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision import datasets
from torchvision import transforms as v1

import lightning_data as ld
from benchmarks import baselines
from benchmarks.baselines import MEAN, STD

Batches = Iterator[tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class Job:
    """What all contestants of a table are to do.

    Attributes:
        path: A folder of JPEGs, which get ImageNet's random resized crop, or a file of arrays, which get CIFAR's crop.
        side: Of the images in a batch.
        batch_size: The images in a batch.
        workers: For the loaders that do not choose their own number.
        device: Where batches go.
    """

    path: Path
    side: int
    batch_size: int
    workers: int
    device: torch.device


def one_tensor(job: Job) -> Batches:
    """The same batch again and again, which no loader can beat."""
    images = torch.randn(job.batch_size, 3, job.side, job.side, device=job.device)
    yield from repeat((images, torch.arange(job.batch_size, device=job.device) % 10))


def ours(job: Job) -> Batches:
    """With the default workers and pinning."""
    options: dict[str, Any] = {"batch_size": job.batch_size, "val_split": 0}
    if job.path.is_dir():
        data: ld.DataModule = ld.ImageFolderDataModule(job.path, recipe=ld.recipes.imagenet(job.side), **options)
    else:
        with np.load(job.path) as arrays:
            data = ld.ArrayDataModule((arrays["images"], arrays["labels"]), recipe="cifar10", **options)
    yield from epochs(data.loader("train", device=job.device))


def with_torchvision(job: Job) -> Batches:
    """As PyTorch's ImageNet example loads: workers make the floats, which are pinned and copied without blocking."""
    images = _dataset(job, [v1.ToTensor(), v1.Normalize(MEAN, STD)])
    for pixels, labels in epochs(plain_loader(images, job, pin_memory=job.device.type == "cuda")):
        yield pixels.to(job.device, non_blocking=True), labels.to(job.device, non_blocking=True)


def with_timm(job: Job) -> Batches:
    """timm's collate function and prefetcher: bytes are copied on a side stream, and normalised on the device."""
    from timm.data import ToNumpy
    from timm.data.loader import PrefetchLoader, fast_collate

    loader = plain_loader(
        _dataset(job, [ToNumpy()]), job, collate_fn=fast_collate, pin_memory=job.device.type == "cuda"
    )
    yield from epochs(PrefetchLoader(loader, MEAN, STD, device=job.device))


def plain_loader(dataset: Dataset[Any], job: Job, **options: Any) -> DataLoader[Any]:
    """PyTorch's own, with workers that last from epoch to epoch."""
    options |= {"shuffle": True, "drop_last": True, "num_workers": job.workers, "persistent_workers": True}
    return DataLoader(dataset, job.batch_size, **options)


def epochs(loader: Iterable[Any]) -> Iterator[Any]:
    """One pass after another."""
    while True:
        yield from loader


def _dataset(job: Job, last_ops: list[Any]) -> Dataset[Any]:
    if job.path.is_dir():
        ops = [v1.RandomResizedCrop(job.side), v1.RandomHorizontalFlip(), *last_ops]
        return datasets.ImageFolder(job.path, v1.Compose(ops))
    ops = [v1.RandomCrop(job.side, padding=4), v1.RandomHorizontalFlip(), *last_ops]
    return baselines.Arrays(job.path, v1.Compose(ops))
