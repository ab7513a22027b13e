"""How the audit's search for copies grows with the number of images, and what it finds."""

import time

import numpy as np

from lightning_data.explore.likeness import WORDS
from lightning_data.explore.matching import groups_of_copies

_SIZES = 10_000, 100_000, 1_000_000
_COPIES = 0.01  # of all rows


def _signatures(count: int) -> np.ndarray:
    """Random hashes. The last hundredth are copies of the first, with 1 bit in 32 flipped, more than JPEG flips."""
    rng, copies = np.random.default_rng(0), int(count * _COPIES)
    hashes = rng.integers(0, 2**64, (count, WORDS), np.uint64)
    hashes[-copies:] = hashes[:copies] ^ np.bitwise_and.reduce(rng.integers(0, 2**64, (5, copies, WORDS), np.uint64))
    return hashes


def _all_pairs(hashes: np.ndarray) -> float:
    """The CPU-seconds that comparing every hash with every other would take, from a sample of the rows."""
    sample, start = 20, time.process_time()
    for row in hashes[:sample]:
        np.bitwise_count(hashes ^ row).sum(1).argmin()
    return (time.process_time() - start) / sample * len(hashes) / 2


def measure() -> list[tuple[str, str]]:
    figures = []
    for count in _SIZES:
        hashes, copies, start = _signatures(count), int(count * _COPIES), time.process_time()
        groups = groups_of_copies(np.arange(count), hashes, lambda pairs: np.ones(len(pairs), bool))
        seconds = time.process_time() - start
        found = sum(len(group) == 2 and group[1] - group[0] == count - copies for group in groups)
        figures.append(
            (
                f"Grouping {count:,} synthetic signatures, 1% of them copies (CPU time; no image is read)",
                f"{seconds:.2f} s, {seconds / count * 1e6:.1f} µs each, {_all_pairs(hashes) / seconds:,.0f} times "
                f"faster than all pairs (extrapolated); {found / copies:.1%} found, {len(groups) - found} false",
            )
        )
    return figures


if __name__ == "__main__":
    for what, figure in measure():
        print(f"{what}: {figure}")
