"""The workloads, each beside its baseline, its floor and the peers that are installed.

``python -m benchmarks.workloads small folder`` measures some of them and prints the result.
"""

import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

import lightning_data as ld
from benchmarks import baselines, inputs, peers
from benchmarks.floors import floor, rows_needed
from benchmarks.timing import BASELINE, FLOOR, OURS, RELEASE, Pass, passes, take_turns
from lightning_data import transforms as T

_PEER_NAMES = {"dali": "DALI", "ffcv": "FFCV", "tfdata": "tf.data", "release": RELEASE}
_BATCH_BYTES = 64 * 3 * 224 * 224 * 4


@dataclass(frozen=True)
class Workload:
    """An input, the contestants that load it in this process, and the peers that do so in their own."""

    make_input: Callable[[Path], Path]
    contestants: Callable[[Path], dict[str, Pass]]
    peers: tuple[str, ...] = ()


def small_module(file: Path) -> ld.DataModule:
    """The DataModule of the workload ``small``."""
    with np.load(file) as arrays:
        rows = arrays["images"], arrays["labels"]
    return ld.ArrayDataModule(rows, recipe="cifar10", batch_size=256, val_split=0, num_workers=0)


def _small(file: Path) -> dict[str, Pass]:
    return {
        OURS: passes(small_module(file).loader("train")),
        BASELINE: passes(baselines.small(file)),
        FLOOR: floor(256, 256 * 3 * 32 * 32 * 4),
    }


def _ours(root: Path, **options: Any) -> Pass:
    return passes(ld.ImageFolderDataModule(root, batch_size=64, val_split=0, num_workers=0, **options).loader("train"))


def _folder(root: Path) -> dict[str, Pass]:
    return {
        OURS: _ours(root),
        BASELINE: passes(baselines.folder(root)),
        "torchvision v2": passes(baselines.folder_v2(root)),
        "timm": passes(baselines.with_timm(root)),
        FLOOR: floor(64, _BATCH_BYTES, sorted(root.glob("*/*")), rows_needed(0.08)),
    }


def _shards(root: Path) -> dict[str, Pass]:
    shards = inputs.shards_of(root)

    def ours() -> float:
        # A new DataModule, as a long epoch also walks the headers of every shard anew.
        data = ld.WebDatasetDataModule(shards, batch_size=64, val_split=0, num_workers=0)
        return passes(data.loader("train"))()

    return {
        OURS: ours,
        BASELINE: passes(baselines.folder(root)),
        "webdataset": passes(baselines.with_webdataset(shards)),
        "ours from files": _ours(root),
        FLOOR: floor(64, _BATCH_BYTES, sorted(root.glob("*/*")), rows_needed(0.08)),
    }


def _cached(root: Path) -> dict[str, Pass]:
    return {
        OURS: _ours(root, cache=root.parent / "cache"),
        BASELINE: passes(baselines.folder(root)),
        FLOOR: floor(64, _BATCH_BYTES),
    }


def _vit(root: Path) -> dict[str, Pass]:
    return {
        OURS: _ours(root, recipe="vit"),
        BASELINE: passes(baselines.vit(root)),
        "timm": passes(baselines.with_timm(root, as_vit=True)),
        FLOOR: floor(64, _BATCH_BYTES, sorted(root.glob("*/*")), rows_needed(0.05)),
    }


def _multicrop(root: Path) -> dict[str, Pass]:
    loader = ld.ImageFolderDataModule(root, recipe="dino", batch_size=16, val_split=0, num_workers=0).loader("train")
    return {
        OURS: passes(loader, size=lambda batch: len(batch[1])),
        BASELINE: passes(baselines.multicrop(root), size=lambda batch: len(batch[1])),
        FLOOR: floor(16, 16 * 3 * (2 * 224 * 224 + 8 * 96 * 96) * 4, sorted(root.glob("*/*"))),
    }


def _six_epochs(batches: Any) -> Pass:
    """A pass over batches of two, of which an epoch of the COCO sample has only 12."""
    return lambda: passes((batch for _ in range(6) for batch in batches), size=lambda batch: 2)()


def _instances(root: Path) -> dict[str, Pass]:
    ops = [T.LargeScaleJitter(1024), T.RandomHorizontalFlip(), T.ToRange(0, 1)]
    loader = ld.CocoDataModule(root, masks=True, train_transforms=ops, batch_size=2, num_workers=0).loader("train")
    sizes = [
        sum(image.nbytes + target["masks"].nbytes for image, target in zip(*batch, strict=True)) for batch in loader
    ]
    return {
        OURS: _six_epochs(loader),
        BASELINE: _six_epochs(baselines.instances(root)),
        FLOOR: floor(2, int(np.mean(sizes)), sorted(root.glob("train2017/*"))),
    }


def _detr(root: Path) -> dict[str, Pass]:
    loader = ld.CocoDataModule(root, target_format="huggingface", batch_size=2, num_workers=0).loader("train")
    sizes = [batch["pixel_values"].nbytes + batch["pixel_mask"].nbytes for _ in range(4) for batch in loader]

    return {
        OURS: _six_epochs(loader),
        BASELINE: _six_epochs(baselines.detr(root)),
        "torchvision v2": _six_epochs(baselines.detr(root, on_tensors=True)),
        FLOOR: floor(2, int(np.mean(sizes)), sorted(root.glob("train2017/*"))),
    }


def _segment(root: Path) -> dict[str, Pass]:
    loader = ld.SegmentationDataModule(root, batch_size=8, val_split=0, num_workers=0).loader("train")
    return {
        OURS: passes(loader),
        BASELINE: passes(baselines.segment(root)),
        "albumentations": passes(baselines.segment_with_albumentations(root)),
        FLOOR: floor(8, 8 * 480 * 480 * (3 * 4 + 8), sorted(root.glob("images/*"))),
    }


_ALL = "release", "dali", "ffcv", "tfdata"
WORKLOADS = {
    "small": Workload(inputs.cifar, _small, _ALL),
    "folder": Workload(inputs.imagenet, _folder, _ALL),
    "cached": Workload(inputs.imagenet, _cached, ("release", "ffcv")),
    "shards": Workload(inputs.imagenet, _shards),
    "photos": Workload(inputs.photos, _folder, _ALL),
    "vit": Workload(inputs.imagenet, _vit, ("release",)),
    "multicrop": Workload(lambda folder: inputs.imagenet(folder, 192), _multicrop),
    "detr": Workload(lambda _: inputs.SAMPLES / "coco", _detr, ("release",)),
    "instances": Workload(lambda _: inputs.SAMPLES / "coco", _instances),
    "segment": Workload(inputs.coco_label_masks, _segment),
}


def rates(name: str) -> dict[str, float]:
    """Images for each CPU-second, of every contestant in one workload."""
    torch.set_num_threads(1)
    workload = WORKLOADS[name]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        data = workload.make_input(Path(folder))
        contestants = workload.contestants(data)
        for peer in filter(peers.is_installed, workload.peers):
            contestants[_PEER_NAMES[peer]] = stack.enter_context(peers.started(peer, name, data))
        return take_turns(contestants)


if __name__ == "__main__":
    for chosen in sys.argv[1:] or WORKLOADS:
        measured = rates(chosen)
        print(
            chosen,
            *(f"{who} {rate:,.0f} ({rate / measured[BASELINE]:.2f}x)" for who, rate in measured.items()),
            sep="\n  ",
        )
