"""A competition's download: flat train/ and test/ folders of drawn shapes, and train.csv in another order."""

from pathlib import Path

import numpy as np

from tests.layouts.imagefolder import CLASSES, drawn


def write(folder: Path, samples: Path) -> None:
    rng = np.random.default_rng(0)
    lines = []
    for split, numbers in ("train", range(45)), ("test", range(45, 50)):
        (folder / split).mkdir(parents=True)
        for number in numbers:
            shape, patient = CLASSES[number % 3], number // 3
            drawn(shape, rng).save(folder / split / f"{number:04}.jpg", quality=90)
            if split == "train":
                tags = "round" if shape == "circle" else f"cornered {shape}"
                lines.append(f"{number:04},{shape},p{patient},{patient % 5},{tags},{number % 3 * 1.5}\n")
    (folder / "train.csv").write_text("id,diagnosis,patient_id,kfold,tags,score\n" + "".join(reversed(lines)))
