"""Images per second from each loader into a network, as in ``python -m benchmarks.gpu.feeding resnet cuda``."""

import gc
import sys
import tempfile
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import torch
from torchvision.models import resnet50

from benchmarks import report
from benchmarks.gpu import drawn, experiments, loaders
from benchmarks.gpu.loaders import Batches, Job
from benchmarks.gpu.networks import Consumer, small_network, training_step
from benchmarks.timing import BASELINE, OURS
from lightning_data.loading.workers import suitable_workers

Contestant = Callable[[Job], Batches]

_CEILING = "one tensor on the device"
_PEERS = {BASELINE: loaders.with_torchvision, "timm": loaders.with_timm}


@dataclass(frozen=True)
class Table:
    """A comparison.

    Attributes:
        has_jpegs: JPEGs go into ResNet-50. Otherwise small images go into a small network.
        others: The loaders beside ours.
        seconds: Of one measurement with the network.
        rounds: How often each loader is measured.
    """

    has_jpegs: bool
    others: Mapping[str, Contestant]
    seconds: float
    rounds: int = 1


TABLES = {
    "resnet": Table(True, _PEERS, 3, rounds=2),
    "cifar": Table(False, _PEERS, 2, rounds=2),
    "resident": Table(False, {"all images on the device": experiments.kept_on_the_device}, 3),
    "decoding": Table(True, {"decoded on the device": experiments.decoded_on_the_device}, 3),
}


def rate(batches: Batches, consume: Consumer, job: Job, seconds: float) -> float:
    """Images per second by the clock, until the device has finished with them.

    Workers deliver in bursts, so it takes as many batches from each of them, and may overrun `seconds` to do so.
    """
    synchronize = torch.get_device_module(job.device).synchronize
    synchronize()
    start, count = time.perf_counter(), 0
    while count == 0 or time.perf_counter() - start < seconds:
        for images, labels in islice(batches, job.workers):
            consume(images, labels)
            count += len(images)
    synchronize()
    return count / (time.perf_counter() - start)


def measure(contestant: Contestant, step: Consumer, job: Job, seconds: float) -> tuple[float, float]:
    """A loader's rate by itself, and into the network. The first leaves no batches in stock for the second."""
    with closing(contestant(job)) as batches:
        images, labels = next(batches)
        expected = (job.batch_size, 3, job.side, job.side), torch.float32, job.device.type
        assert (images.shape, images.dtype, images.device.type) == expected
        rate(batches, _discard, job, seconds / 6)
        alone = rate(batches, _discard, job, seconds / 3)
        step(images, labels)
        return alone, rate(batches, step, job, seconds)


def compare(table: Table, step: Consumer, job: Job) -> tuple[str, bool]:
    """The best rates of the contestants, which take turns, as Markdown, and whether all of them ran."""
    contestants = {_CEILING: loaders.one_tensor, OURS: loaders.ours, **table.others}
    rates, failed = defaultdict(list), set()
    for name in [*contestants] * table.rounds:
        try:
            rates[name].append(measure(contestants[name], step, job, table.seconds))
            print(f"{name}: {rates[name][-1][1]:,.0f} images/s into the network", file=sys.stderr)
        except Exception:  # such as a peer that finds /dev/shm too small
            traceback.print_exc()
            failed.add(name)
        gc.collect()  # or the next contestant's workers could inherit this one's CUDA tensors as garbage
    best = {name: [max(column) for column in zip(*own, strict=True)] for name, own in rates.items() if own}
    rows = [["Images per second from", "Into the network", "Share of the first line", "Without the network"]]
    for name in contestants:
        if name in failed or _CEILING in failed:
            rows.append([name, "failed", "", ""])
        else:
            alone, fed = best[name]
            share = fed / best[_CEILING][1]
            rows.append([name, f"{fed:,.0f}", f"{share:.1%}", "" if name == _CEILING else f"{alone:,.0f}"])
    return report.table(rows), not failed


def job_for(has_jpegs: bool, device: torch.device, folder: Path) -> Job:
    """The usual sizes on CUDA, and tiny ones for a rehearsal on the CPU."""
    if device.type == "cpu":
        return Job(drawn.photos(folder, 20) if has_jpegs else drawn.small_images(folder, 20), 32, 4, 1, device)
    workers = max(1, int(suitable_workers(sys.maxsize, 1)))  # as many as ours takes
    if has_jpegs:
        return Job(drawn.photos(folder, 80_000), 224, 256, workers, device)
    return Job(drawn.small_images(folder, 50_000), 32, 512, workers, device)


def main(name: str, device_name: str) -> None:
    table, device = TABLES[name], torch.device(device_name)
    if device.type == "cpu":
        table = replace(table, seconds=0, rounds=1)
    with tempfile.TemporaryDirectory() as folder:
        job = job_for(table.has_jpegs, device, Path(folder))
        step = training_step(resnet50() if table.has_jpegs else small_network(), device)
        markdown, all_ran = compare(table, step, job)
        print(markdown, end="\n\n")
        print(f"Batches of {job.batch_size} at {job.side} pixels. Other loaders' workers: {job.workers}.")
        if name == "decoding":
            print(experiments.decoder_difference(job))
    if not all_ran:
        sys.exit(1)


def _discard(images: torch.Tensor, labels: torch.Tensor) -> None:
    """Takes the place of a network."""


if __name__ == "__main__":
    main(*sys.argv[1:])
