"""The CPU time that batches from workers cost the main process, which is what caps a machine with many cores."""

import time
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

import lightning_data as ld
from lightning_data import transforms as T

BATCH, BATCHES = 64, 40
PIXELS = np.ones((BATCH, 224, 224, 3), np.uint8)


class Constant(ld.Source):
    """Rows that cost nothing to read."""

    def __len__(self) -> int:
        return BATCH * BATCHES

    def read(self, rows: np.ndarray) -> np.ndarray:
        return PIXELS


def _fresh_batch(_number: int) -> tuple[torch.Tensor]:
    return (torch.from_numpy(PIXELS.copy()),)


def microseconds_per_image(loader: Iterable[Any]) -> float:
    """The best of three passes, after one that starts the workers. Each batch is read once, as its user would."""
    passes = []
    for _ in range(4):
        start = time.process_time()
        for (pixels,) in loader:
            pixels.numpy().reshape(-1)[::64].max()
        passes.append(time.process_time() - start)
    return min(passes[1:]) / (BATCH * BATCHES) * 1e6


def measure() -> list[tuple[str, str]]:
    """What was measured, and the figure."""

    def ours(ops: list[Any]) -> float:
        options: dict[str, Any] = {"batch_size": BATCH, "val_split": 0, "num_workers": 2, "returns": ("image",)}
        return microseconds_per_image(ld.DataModule(Constant(), train_transforms=ops, **options).loader("train"))

    numbers: Any = range(BATCHES)
    stock = DataLoader(numbers, None, num_workers=2, collate_fn=_fresh_batch, persistent_workers=True)
    peer, own, scaled = microseconds_per_image(stock), ours([]), ours([T.ToRange()])
    return [
        ("Main process's CPU time per image, 64 x 3 x 224 x 224 bytes from 2 workers, PyTorch's", f"{peer:.0f} us"),
        ("The same, ours", f"{own:.0f} us, {own / peer:.2f} times as long"),
        ("The same, ours, scaled to float32 on the CPU", f"{scaled:.0f} us"),
    ]


if __name__ == "__main__":
    torch.set_num_threads(1)
    for what, figure in measure():
        print(f"{what}: {figure}")
