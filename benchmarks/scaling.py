"""What workers add, what the main process costs, how long a Trainer waits, and how long it takes to start."""

import compileall
import logging
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import lightning as L
import torch
from torchvision.models import resnet18

import lightning_data as ld
from benchmarks import baselines, inputs
from benchmarks.timing import passes, take_turns
from benchmarks.workloads import small_module

_START_UP = """
import sys, time
import lightning
start = time.perf_counter()
import lightning_data
imported = time.perf_counter()
next(iter(lightning_data.CIFAR10DataModule(sys.argv[1]).train_dataloader()))
print(imported - start, time.perf_counter() - imported)
"""


def _by_the_clock(loader: Any) -> Any:
    def one() -> float:
        start = time.perf_counter()
        return sum(len(batch[0]) for batch in loader) / (time.perf_counter() - start)

    return one


def _workers(root: Path) -> list[tuple[str, str]]:
    one, two = (
        ld.ImageFolderDataModule(root, batch_size=64, val_split=0, num_workers=count).loader("train")
        for count in (1, 2)
    )
    rates = take_turns({"one": _by_the_clock(one), "two": _by_the_clock(two)})
    main = passes(two)()
    return [
        ("`folder` with 1 worker, by the clock", f"{rates['one']:,.0f} images/s"),
        ("`folder` with 2 workers", f"{rates['two']:,.0f} images/s: {rates['two'] / rates['one']:.2f}x one worker"),
        ("CPU time of the main process with 2 workers, floats made on the CPU", f"{1e6 / main:.0f} µs an image"),
    ]


class _Timed(L.LightningModule):
    """ResNet-18, and the share of the time from step to step that lies outside the step."""

    def __init__(self) -> None:
        super().__init__()
        self.network = resnet18(num_classes=10)
        self.starts: list[float] = []
        self.ends: list[float] = []

    def training_step(self, batch: Any) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self.network(batch[0]), batch[1])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), 0.01)

    def on_train_batch_start(self, *_: Any) -> None:
        self.starts.append(time.perf_counter())

    def on_train_batch_end(self, *_: Any) -> None:
        self.ends.append(time.perf_counter())

    def waiting(self) -> str:
        between = sum(self.starts[1:]) - sum(self.ends[:-1])
        return f"{between / (self.ends[-1] - self.ends[0]):.2%}"


def _waiting(name: str, ours: ld.DataModule, theirs: Any, steps: int) -> tuple[str, str]:
    shares = []
    for data in ours, theirs:
        model, quiet = _Timed(), {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        L.Trainer("cpu", max_steps=steps, enable_checkpointing=False, **quiet).fit(model, data)
        shares.append(model.waiting())
    what = f"Share of `Trainer.fit` spent between steps: ResNet-18 on the CPU, `{name}`, no workers"
    return what, f"{shares[0]} (torchvision: {shares[1]})"


def _start_up(folder: Path) -> list[tuple[str, str]]:
    inputs.cifar_layout(folder)
    compileall.compile_dir(ld.__path__[0], quiet=1)  # as pip does, except in an editable install
    command = [sys.executable, "-c", _START_UP, str(folder)]
    runs = [map(float, subprocess.run(command, capture_output=True, check=True).stdout.split()) for _ in range(3)]
    importing, first_batch = map(min, zip(*runs, strict=True))
    return [
        ("`import lightning_data` after `import lightning`, bytecode cached", f"{importing:.2f} s"),
        ("From there to the first batch of a full-sized CIFAR-10, kernels cached", f"{first_batch:.2f} s"),
    ]


def measure() -> list[tuple[str, str]]:
    """What was measured, and its figure."""
    torch.set_num_threads(1)
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
        folder = Path(name)
        rows, root, file = _workers(inputs.imagenet(folder, 3840)), inputs.imagenet(folder), inputs.cifar(folder)
        ours = ld.ImageFolderDataModule(root, batch_size=64, val_split=0, num_workers=0)
        rows.append(_waiting("folder", ours, baselines.folder(root), steps=3))
        rows.append(_waiting("small", small_module(file), baselines.small(file), steps=8))
        return rows + _start_up(folder)


if __name__ == "__main__":
    for what, figure in measure():
        print(f"{what}: {figure}")
