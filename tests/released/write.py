"""Store what the installed version writes, in a folder that is named for it: `python -m tests.released.write 0.1.0`.

Run it once, at a release, and add the folder to `test_stored_files.py`. The files are never written again.
"""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import lightning_data as ld
from lightning_data.cli import main
from tests.released import data, runs
from tests.released.summary import summary


def write(folder):
    expected = {}
    for name, make in runs.RUNS.items():
        model = runs.fit(runs.Recorder(folder / f"{name}.ckpt"), make())
        expected[name] = [seen for seen in model.seen if seen[:2] > [1, 1]]

    assert main(["fit", *runs.FIT_ARGUMENTS]) == 0
    logs = Path("lightning_logs/version_0")
    shutil.copy(logs / "config.yaml", folder)
    recipe = ld.recipes.imagenet(16)
    same = ld.ImageFolderDataModule(
        "photos", batch_size=4, val_split=0.2, classes=["cat", "ant", "bee"], recipe=recipe, seed=7
    )
    expected["config"] = summary(same.batch())

    report = ld.ImageFolderDataModule(data.write_photos(), val_split=0).audit()
    (folder / "audit.json").write_text(report.to_json() + "\n", "utf-8")
    expected["audit"] = ld.ImageFolderDataModule("photos", val_split=0, exclude=report).indices().tolist()

    index = folder / "shards.index"
    assert main(["index", data.write_shards(), "--output", str(index), "--field", "json.patient"]) == 0
    expected["index"] = summary(runs.shards(index=index, groups="json.patient").batch())

    expected["zip_cache"] = summary(runs.cached_zip(folder / "zip_cache").batch())
    expected["frames_cache"] = summary(runs.cached_frames(runs.Frames(), folder / "frames_cache").batch())
    for lock in folder.rglob("*.lock"):
        lock.unlink()

    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in expected.items()]
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


if __name__ == "__main__":
    destination = Path(__file__).resolve().with_name(sys.argv[1])
    destination.mkdir()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write(destination)
