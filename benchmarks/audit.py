"""How the audit's search for copies grows with the number of images, and what it finds."""

import time

import numpy as np

from lightning_data.explore.likeness import WORDS
from lightning_data.explore.matching import groups_of_copies

_SIZES = 10_000, 100_000, 1_000_000
_COPIES = 0.01  # of all rows
_DIMENSIONS = {"varied": 48, "look-alike": 8}  # in which the images differ
_NOISE = 0.03  # of a copy, beside the difference between two images


def _signatures(count: int, dimensions: int) -> np.ndarray:
    """Hashes of random points. The last hundredth are noisy copies of the first."""
    rng, copies = np.random.default_rng(0), int(count * _COPIES)
    points = rng.standard_normal((count, dimensions), np.float32)
    points[-copies:] = points[:copies] + _NOISE * points[-copies:]
    planes = rng.standard_normal((dimensions, 64 * WORDS), np.float32)
    blocks = np.array_split(points, count // 1000)
    return np.concatenate([np.packbits(block @ planes > 0, axis=1).view(np.uint64) for block in blocks])


def _all_pairs(hashes: np.ndarray) -> float:
    """The CPU-seconds that comparing every hash with every other would take, from a sample of the rows."""
    sample, start = 20, time.process_time()
    for row in hashes[:sample]:
        np.bitwise_count(hashes ^ row).sum(1).argmin()
    return (time.process_time() - start) / sample * len(hashes) / 2


def _figure(count: int, dimensions: int) -> str:
    hashes, copies, verified = _signatures(count, dimensions), int(count * _COPIES), []

    def verify(pairs: np.ndarray) -> np.ndarray:
        verified.append(len(pairs))
        return np.abs(pairs[:, 1] - pairs[:, 0]) == count - copies

    start = time.process_time()
    found = len(groups_of_copies(np.arange(count), hashes, verify))
    seconds = time.process_time() - start
    return (
        f"{seconds / count * 1e6:.1f} µs each, {_all_pairs(hashes) / seconds:,.0f} times faster than all pairs "
        f"(extrapolated); {sum(verified) / count:.2f} suspects a row; {found / copies:.1%} of copies found"
    )


def measure() -> list[tuple[str, str]]:
    return [
        (f"Grouping {count:,} synthetic {kind} signatures (CPU time; no image is read)", _figure(count, dimensions))
        for kind, dimensions in _DIMENSIONS.items()
        for count in _SIZES
    ]


if __name__ == "__main__":
    for what, figure in measure():
        print(f"{what}: {figure}")
