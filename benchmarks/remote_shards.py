"""Shards on S3 beside the same shards on a disk, and how much of them each of several nodes fetches."""

import io
import tarfile
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

import lightning_data as ld
from benchmarks.distant_s3 import LATENCY, UNAVAILABLE, DistantS3, distant_s3, is_available, on_one_core
from benchmarks.inputs import SAMPLES
from benchmarks.timing import ROUNDS

SHARDS, LENGTH = 24, 96
NODES, UNEVEN_SHARDS = 4, 64


def measure() -> list[tuple[str, str]]:
    if not is_available():
        return [UNAVAILABLE]
    torch.set_num_threads(1)
    images = [path.read_bytes() for path in sorted((SAMPLES / "imagenet").glob("*/*.JPEG"))]
    with tempfile.TemporaryDirectory() as scratch, distant_s3(Path(scratch)) as s3:
        return [*_speed(Path(scratch), s3, images), *_shares(Path(scratch), s3, images)]


def _write(folder: Path, lengths: Sequence[int], images: Sequence[bytes]) -> Path:
    folder.mkdir()
    for shard, length in enumerate(lengths):
        with tarfile.open(folder / f"{shard:03d}.tar", "w") as tar:
            for number in range(length):
                for field, content in ("jpg", images[(shard + number) % len(images)]), ("cls", b"%d" % (number % 10)):
                    member = tarfile.TarInfo(f"{shard}-{number}.{field}")
                    member.size = len(content)
                    tar.addfile(member, io.BytesIO(content))
    return folder


def _data(place: Any, lengths: list[int], **options: Any) -> ld.WebDatasetDataModule:
    pattern = f"{place}/{{000..{len(lengths) - 1:03d}}}.tar"
    return ld.WebDatasetDataModule(train=pattern, lengths=lengths, classes=10, val_split=0, **options)


def _speed(scratch: Path, s3: DistantS3, images: Sequence[bytes]) -> Iterator[tuple[str, str]]:
    lengths = [LENGTH] * SHARDS
    folder = _write(scratch / "large", lengths, images)
    url = s3.server.upload(folder, "large")

    def epoch(place: Any) -> tuple[float, float]:
        """Its seconds by the clock, and its CPU-seconds."""
        with tempfile.TemporaryDirectory(dir=scratch) as cache:
            options = {"storage_options": s3.options, "shard_cache": cache, "mixed_shards": 1}
            loader = _data(place, lengths, batch_size=64, num_workers=0, **options).loader("train")
            start, cpu_start = time.perf_counter(), time.process_time()
            assert sum(len(labels) for _, labels in loader) == sum(lengths)
            return time.perf_counter() - start, time.process_time() - cpu_start

    _data(folder, lengths, batch_size=2).batch()  # which loads the kernels
    with on_one_core():
        clock, cpu = np.min([[epoch(folder), epoch(url)] for _ in range(ROUNDS)], axis=0).T
    what = f"Shards on S3 with {LATENCY * 1000:.0f} ms added to each request"
    yield f"{what}, in images per second", f"{clock[0] / clock[1]:.2f} times local shards"
    yield "The same, in images per CPU-second", f"{cpu[0] / cpu[1]:.2f} times local shards"


def _shares(scratch: Path, s3: DistantS3, images: Sequence[bytes]) -> Iterator[tuple[str, str]]:
    lengths = np.random.default_rng(0).integers(8, 25, UNEVEN_SHARDS).tolist()
    folder = _write(scratch / "uneven", lengths, sorted(images, key=len)[:24])
    url, share = s3.server.upload(folder, "uneven"), sum(path.stat().st_size for path in folder.iterdir()) / NODES
    ratios = []
    for node in range(NODES):
        before = s3.sent.value
        options = {"storage_options": s3.options, "shard_cache": scratch / f"node {node}"}
        data = _data(url, lengths, image_size=32, batch_size=8, num_workers=2, **options)
        for _ in data.loader("train", rank=node, world_size=NODES):
            pass
        time.sleep(0.3)  # for whatever is still being fetched ahead
        ratios.append(f"{(s3.sent.value - before) / share:.2f}")
    what = f"Bytes that each of {NODES} nodes fetches in an epoch of {UNEVEN_SHARDS} uneven shards"
    yield what, f"{', '.join(ratios)} times its share"


if __name__ == "__main__":
    for row in measure():
        print(*row, sep=": ")
