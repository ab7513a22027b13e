"""The order of lanes: a billion samples, each node's share of the shards, and the shuffle of shards sorted by class."""

import gc
import io
import random
import resource
import tempfile
import time
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import webdataset
from PIL import Image

import lightning_data as ld

RANK, WORLD_SIZE = 1000, 1024
NODES, DEVICES = 4, 2
SORTED_SHARDS, SHARD_LENGTH, CLASS_SIZE, BATCH_SIZE, BATCHES = 256, 1280, 320, 256, 200


class Blank(ld.Source):
    """Rows that cost nothing to read. With a layout, it notes the shards that would be fetched."""

    def __init__(self, rows: int, layout: ld.ShardLayout | None) -> None:
        self.rows, self.shard_layout = rows, layout
        self.fetched: set[int] = set()

    def __len__(self) -> int:
        return self.rows

    def read(self, rows: np.ndarray) -> np.ndarray:
        if self.shard_layout is not None:
            self.fetched.update(self.shard_layout.locate(rows)[0].tolist())
        return np.zeros((len(rows), 1, 1, 1), np.uint8)

    def expect_shards(self, shards: Iterable[int]) -> None:
        self.fetched.update(shards)


def module(source: Blank) -> ld.DataModule:
    """Batches of the numbers of rows."""
    return ld.DataModule(source, global_batch_size=BATCH_SIZE, val_split=0, num_workers=0, seed=0, returns=("index",))


def write_billion(folder: Path) -> None:
    """100,000 names for one shard of 10,000 samples."""
    Image.new("RGB", (8, 8)).save(image := io.BytesIO(), "PNG")
    with webdataset.TarWriter(str(folder / "real")) as writer:
        for number in range(10_000):
            writer.write({"__key__": f"{number:05d}", "png": image.getvalue(), "cls": number % 1000})
    for shard in range(100_000):
        (folder / f"{shard:05d}.tar").symlink_to("real")


def first_batch(folder: Path, resume: bool) -> float:
    """The CPU-seconds from making a DataModule to having its first batch."""
    gc.collect()  # of the DataModule before
    start = time.process_time()
    shards = f"{folder}/{{00000..99999}}.tar"
    data = ld.WebDatasetDataModule(train=shards, lengths=10_000, classes=1000, val_split=0.001, num_workers=0)
    loader = data.loader("train", rank=RANK, world_size=WORLD_SIZE)
    if resume:
        loader.load_state_dict(loader.state_dict() | {"epoch": 3, "step": len(loader) - 1})
    next(iter(loader))
    return time.process_time() - start


def peak_megabytes() -> float:
    """The most memory that this process has held. Linux counts it in KiB."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def billion() -> list[tuple[str, str]]:
    """Starting and resuming, and the memory that they take."""
    imported = peak_megabytes()
    with tempfile.TemporaryDirectory() as folder:
        write_billion(Path(folder))
        ld.WebDatasetDataModule(train=f"{folder}/00000.tar", lengths=10_000, classes=1000, val_split=0).batch()
        before = peak_megabytes()  # with the libraries and the kernels
        starting, resuming = first_batch(Path(folder), resume=False), first_batch(Path(folder), resume=True)
        peak = peak_megabytes()
    return [
        ("A billion samples, as rank 1,000 of 1,024: set-up and the first batch (CPU time)", f"{starting:.1f} s"),
        ("Set-up, and resuming at the last step of an epoch", f"{resuming:.1f} s"),
        ("Peak memory after importing PyTorch, Lightning and this library", f"{imported:,.0f} MB"),
        ("Peak memory after a batch of one shard", f"{before:,.0f} MB"),
        ("Peak memory after starting and resuming the billion", f"{peak:,.0f} MB"),
    ]


def shares(shards: int) -> tuple[str, str]:
    """What each node would fetch in an epoch, over its share."""
    layout = ld.ShardLayout(np.random.default_rng(0).integers(100, 300, shards))
    ratios = []
    for node in range(NODES):
        source = Blank(layout.row_count, layout)
        for rank in range(node * DEVICES, (node + 1) * DEVICES):
            list(module(source).loader("train", rank=rank, world_size=NODES * DEVICES))
        ratios.append(layout.lengths[list(source.fetched)].sum() * NODES / layout.row_count)
    return (
        f"What each of {NODES} nodes fetches of {shards} uneven shards, over its share",
        ", ".join(f"{ratio:.2f}" for ratio in ratios),
    )


def our_batches(layout: ld.ShardLayout | None) -> Iterable[np.ndarray]:
    """The rows of the first batches."""
    loader = module(Blank(SORTED_SHARDS * SHARD_LENGTH, layout)).loader("train")
    return (rows.numpy() for (rows,) in islice(loader, BATCHES))


def webdataset_batches(buffer: int) -> Iterable[np.ndarray]:
    """The rows of a worker's first batches, from webdataset's own shuffle of the shards and of their samples."""
    shuffle: Any = webdataset.shuffle
    shards = shuffle(SORTED_SHARDS, initial=SORTED_SHARDS, rng=random.Random(0))(iter(range(SORTED_SHARDS)))
    rows = (shard * SHARD_LENGTH + row for shard in shards for row in range(SHARD_LENGTH))
    shuffled = shuffle(buffer, rng=random.Random(0))(rows)
    return (np.fromiter(islice(shuffled, BATCH_SIZE), np.int64) for _ in range(BATCHES))


def shuffles() -> list[tuple[str, str]]:
    """The mean number of classes in a batch, in several orders."""
    lengths = np.full(SORTED_SHARDS, SHARD_LENGTH)
    orders = {
        "a full shuffle": our_batches(None),
        "ours, by default": our_batches(ld.ShardLayout(lengths)),
        "ours, with `lanes=16, mixed_shards=8`": our_batches(ld.ShardLayout(lengths, 16, 8)),
        "webdataset": webdataset_batches(1000),
        "webdataset, with a buffer of 10,000": webdataset_batches(10_000),
    }
    figures = []
    for name, batches in orders.items():
        classes = np.mean([len(np.unique(rows // CLASS_SIZE)) for rows in batches])
        figures.append((f"Classes in a batch of {BATCH_SIZE} from sorted shards: {name}", f"{classes:.0f}"))
    return figures


def measure() -> list[tuple[str, str]]:
    """What was measured, and the figure."""
    return [*billion(), shares(32), shares(256), *shuffles()]


if __name__ == "__main__":
    for what, figure in measure():
        print(f"{what}: {figure}")
