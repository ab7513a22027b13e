"""The rectangles of the segmentation layout, as ADE20K's benchmark lies on disk: 16 and 6 pairs, with made-up names."""

from pathlib import Path

from tests.layouts.segmentation import write_pair

STORED = [0, 1, 3, 150]


def write(folder: Path, samples: Path | None = None) -> None:
    root = folder / "ADEChallengeData2016"
    for split, short, numbers in ("training", "train", range(16)), ("validation", "val", range(16, 22)):
        for number in numbers:
            name = f"{split}/ADE_{short}_{number:08}"
            write_pair(root / f"images/{name}.jpg", root / f"annotations/{name}.png", number, STORED)
    lines = [f"{value}\t0.001\t10\t1\tthing {value}, item" for value in range(1, 151)]
    (root / "objectInfo150.txt").write_text("\n".join(["Idx\tRatio\tTrain\tVal\tName", *lines]) + "\n")
