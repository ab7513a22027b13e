"""The part of a workload that no loader can avoid: writing the output, and entropy-decoding down to the crop's end."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torchvision.transforms import RandomResizedCrop

from benchmarks.timing import Pass
from lightning_data.decoding.picture import open_stored
from lightning_data.decoding.stored import Decoding


def floor(batch_size: int, batch_bytes: int, files: Sequence[Path] = (), rows_needed: float = 1.0) -> Pass:
    """Fill a reused batch, and decode one pixel of each JPEG: that takes all the entropy decoding above it."""
    out, contents = torch.empty(batch_bytes // 4), [file.read_bytes() for file in files]

    def one() -> float:
        start = time.process_time()
        for _ in range(50):
            out.fill_(1)
        written = time.process_time()
        for content in contents:
            stored = open_stored(content, "")
            row = int(stored.size[0] * rows_needed) // 8
            stored.pixels((slice(row - 1, row), slice(0, 1)), 8, Decoding(channels=1))
        decoding = (time.process_time() - written) / len(contents) if contents else 0
        return 1 / ((written - start) / (50 * batch_size) + decoding)

    return one


def rows_needed(least_area: float) -> float:
    """How far down a 4:3 picture a random resized crop ends, on average."""
    picture = torch.empty(1, 375, 500)
    crops = [RandomResizedCrop.get_params(picture, [least_area, 1], [3 / 4, 4 / 3]) for _ in range(1000)]
    return float(np.mean([top + height for top, _, height, _ in crops])) / 375
