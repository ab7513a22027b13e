"""Archives and S3 beside the folder that they are copies of, on the `folder` workload."""

import tarfile
import tempfile
import time
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import torch

import lightning_data as ld
from benchmarks.distant_s3 import LATENCY, UNAVAILABLE, DistantS3, distant_s3, is_available, on_one_core
from benchmarks.inputs import SAMPLES
from benchmarks.timing import Pass, passes, take_turns

FOLDER = SAMPLES / "imagenet"
BATCH, STEPS, WORKERS = 64, 9, 3


def measure() -> list[tuple[str, str]]:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        if not is_available():
            return [*_archives(Path(scratch)), UNAVAILABLE]
        with distant_s3(Path(scratch)) as s3:  # it warms up while the archives are measured
            return [*_archives(Path(scratch)), *_s3(s3)]


def _data(place: Any, workers: int = 0, **options: Any) -> ld.ImageFolderDataModule:
    return ld.ImageFolderDataModule(place, batch_size=BATCH, val_split=0, num_workers=workers, **options)


def _archives(scratch: Path) -> Iterator[tuple[str, str]]:
    places = {"tar": scratch / "a.tar", "stored zip": scratch / "a.zip", "deflated zip": scratch / "b.zip"}
    with tarfile.open(places["tar"], "w") as tar:
        tar.add(FOLDER, FOLDER.name)
    for name, method in ("stored zip", zipfile.ZIP_STORED), ("deflated zip", zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(places[name], "w", method) as archive:
            for path in FOLDER.rglob("*.JPEG"):
                archive.write(path, path.relative_to(FOLDER))
    loaders = {name: _data(place).loader("train", endless=True) for name, place in {"": FOLDER, **places}.items()}
    rates = take_turns({name: lambda one=one: passes(islice(one, STEPS))() for name, one in loaders.items()})
    for name in places:
        yield f"A {name}, in images per CPU-second", f"{rates[name] / rates['']:.2f} times the folder"


def _s3(s3: DistantS3) -> Iterator[tuple[str, str]]:
    url = s3.server.upload(FOLDER, "imagenet")
    with on_one_core():
        contestants = {"folder": _data(FOLDER), "folder, workers": _data(FOLDER, WORKERS)}
        contestants |= {f"{n} workers": _data(url, n, storage_options=s3.options) for n in (0, WORKERS)}
        rates = take_turns({name: _by_the_clock(data) for name, data in contestants.items()})
    local = max(rates.pop("folder"), rates.pop("folder, workers"))
    for name, rate in rates.items():
        what = f"S3 with {LATENCY * 1000:.0f} ms added to each request, {name} on one core, in images per second"
        yield what, f"{rate / local:.2f} times the folder on that core"


def _by_the_clock(data: ld.ImageFolderDataModule) -> Pass:
    batches, workers = iter(data.loader("train", endless=True)), data.num_workers

    def one() -> float:
        for _ in islice(batches, 3 * workers or 1):  # those that were made or fetched in the meantime
            pass
        start = time.perf_counter()
        rate = sum(len(images) for images, _ in islice(batches, STEPS)) / (time.perf_counter() - start)
        # Its workers fill their queues, and then leave the core to the next contestant.
        time.sleep(0.8 if workers else 0.1)
        return rate

    return one


if __name__ == "__main__":
    for row in measure():
        print(*row, sep=": ")
