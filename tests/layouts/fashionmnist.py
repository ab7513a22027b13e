"""Fashion-MNIST's layout, filled with 2,000 of MNIST's digits."""

from pathlib import Path

from tests.layouts.mnist import write_files


def write(folder: Path, samples: Path) -> None:
    write_files(folder / "FashionMNIST" / "raw", samples, start=2000)
