"""Three classes of drawn pictures in train/, and a flat val/ that LOC_val_solution.csv labels."""

from pathlib import Path

import numpy as np

from tests.layouts.imagefolder import CLASSES, drawn

WNIDS = ["n01440764", "n01443537", "n01484850"]
VAL_LABELS = [2, 0, 1, 1, 2, 0] * 3


def write(folder: Path, samples: Path) -> None:
    rng = np.random.default_rng(0)
    for wnid, shape in zip(WNIDS, CLASSES, strict=True):
        (folder / "train" / wnid).mkdir(parents=True)
        for number in range(24):
            drawn(shape, rng).save(folder / "train" / wnid / f"{wnid}_{number}.JPEG")
    (folder / "val").mkdir()
    lines = []
    for number, label in enumerate(VAL_LABELS, 1):
        drawn(CLASSES[label], rng).save(folder / "val" / f"ILSVRC2012_val_{number:08d}.JPEG")
        lines.append(f"ILSVRC2012_val_{number:08d},{WNIDS[label]} 1 2 30 40 {WNIDS[label]} 5 6 50 60 \n")
    (folder / "LOC_val_solution.csv").write_text("ImageId,PredictionString\n" + "".join(reversed(lines)))
