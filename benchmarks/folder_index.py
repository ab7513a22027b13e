"""The time and memory that the index of a large folder takes. ``--huge`` goes on to 10 million files."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest.mock import patch

from torchvision.datasets import ImageFolder

import lightning_data as ld
from lightning_data.files.trees import Listing
from lightning_data.files.trees.local import LocalTree
from lightning_data.formats.folders.classes import file_sources, usual_classes
from lightning_data.formats.folders.splits import find_images

CLASSES, EACH = 1000, 1300


def measure() -> list[tuple[str, str]]:
    with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, LIGHTNING_DATA_CACHE=f"{scratch}/cache"):
        return list(_on_disk(Path(scratch)))


def _timed(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def _names(wnid: str, count: int) -> list[str]:
    return [f"{wnid}_{number * 7}.JPEG" for number in range(count)]


def _on_disk(scratch: Path) -> Iterator[tuple[str, str]]:
    root = scratch / "imagenet"
    for wnid in (f"n{number:08d}" for number in range(CLASSES)):
        (folder := root / "train" / wnid).mkdir(parents=True)
        first, *others = (f"{folder}/{name}" for name in _names(wnid, EACH))
        Path(first).touch()
        for path in others:
            os.link(first, path)  # a name costs less to make than a file, and as much to list
        os.utime(folder, (0, 0))
    peer = _timed(lambda: ImageFolder(root / "train"))
    for what in "first scan", "restart":
        data = ld.ImageFolderDataModule(root)
        seconds = _timed(data.setup)
        figure = f"{seconds:.1f} CPU-seconds, {seconds / peer:.2f} times as long as torchvision's ImageFolder"
        yield f"Setting up {CLASSES * EACH:,} files with a 10% holdout: {what}", figure
    source = data.loader("train").dataset.batcher.source
    arrays = [
        source.paths.data,
        source.paths.offsets,
        source.row_labels,
        source.row_identities,
        *map(data.indices, ("train", "val")),
    ]
    saved = sum(path.stat().st_size for path in (scratch / "cache").rglob("*.folder"))
    yield "Their index", f"{sum(array.nbytes for array in arrays) / 1e6:.0f} MB in memory, {saved / 1e6:.0f} MB saved"


class _Generated(LocalTree):
    """Names without files, since making 10 million takes longer than all the rest."""

    def __init__(self, classes: int) -> None:
        super().__init__("generated")
        wnids = [f"n{number:08d}" for number in range(classes)]
        self.listings = {"": Listing.of(wnids, [])} | {wnid: Listing.of([], _names(wnid, 500)) for wnid in wnids}

    def walk(self, top: str = "") -> dict[str, Listing]:
        return self.listings

    def set_up(self) -> None:
        splits = find_images(self, self.walk(), "torchvision", (), has_table=False)
        ld.DataModule(**file_sources(self, splits, usual_classes(self, splits, "torchvision"))).setup()


def _huge() -> Iterator[tuple[str, str]]:
    import resource

    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for classes in 2000, 20_000:
        seconds = _timed(_Generated(classes).set_up)
        peak = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1e3
        yield (
            f"Setting up {classes * 500:,} listed names in {classes:,} classes",
            f"{seconds:.1f} CPU-seconds, {peak:.0f} MB at most",
        )


if __name__ == "__main__":
    for row in _huge() if "--huge" in sys.argv else measure():
        print(*row, sep=": ")
