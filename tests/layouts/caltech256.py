"""torchvision's layout, with three drawn pictures in each of the 257 classes, and the original's stray entries."""

from pathlib import Path

import numpy as np

from lightning_data import Caltech256DataModule
from tests.layouts.imagefolder import CLASSES, drawn


def write(folder: Path, samples: Path) -> None:
    rng, root = np.random.default_rng(0), folder / "caltech256" / "256_ObjectCategories"
    for label, name in enumerate(Caltech256DataModule().classes):
        (root / name).mkdir(parents=True)
        for number in 1, 2, 3:
            drawn(CLASSES[label % 3], rng).save(root / name / f"{name[:3]}_{number:04d}.jpg")
    (root / "056.dog" / "greg" / "vision309").mkdir(parents=True)
    (root / "198.spider" / "RENAME2").write_text("a script")
