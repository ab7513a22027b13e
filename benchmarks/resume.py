"""Resuming at the last step of an epoch of 10 million rows, as rank 1,000 of 1,024, against starting that epoch."""

import time
from typing import Any

import numpy as np

import lightning_data as ld

ROWS, RANK, WORLD_SIZE, EPOCH = 10_000_000, 1000, 1024, 3


class Blank(ld.Source):
    """Rows that cost nothing to read, so that only finding them is timed."""

    def __len__(self) -> int:
        return ROWS

    def read(self, rows: np.ndarray) -> np.ndarray:
        return np.zeros((len(rows), 8, 8, 3), np.uint8)


def first_batch(data: ld.DataModule, state: dict[str, Any] | None) -> float:
    """The CPU-seconds from asking for a loader to having its first batch."""
    start = time.process_time()
    loader = data.loader("train", epoch=EPOCH, rank=RANK, world_size=WORLD_SIZE)
    if state is not None:
        loader.load_state_dict(state)
    next(iter(loader))
    return time.process_time() - start


def measure() -> list[tuple[str, str]]:
    """What was measured, and the figure."""
    data = ld.DataModule(Blank(), batch_size=8, val_split=0, num_workers=0, returns=("image",))
    loader = data.loader("train", epoch=EPOCH, rank=RANK, world_size=WORLD_SIZE)
    last_step = loader.state_dict() | {"step": len(loader) - 1}
    turns = [(first_batch(data, None), first_batch(data, last_step)) for _ in range(3)]
    starting, resuming = map(min, zip(*turns, strict=True))
    return [
        (
            "First batch of an epoch of 10 million rows, as rank 1,000 of 1,024 (CPU time, best of 3)",
            f"{starting:.2f} s",
        ),
        ("Resuming at that epoch's last step", f"{resuming:.2f} s, {resuming / starting:.2f} times as long"),
    ]


if __name__ == "__main__":
    for what, figure in measure():
        print(f"{what}: {figure}")
