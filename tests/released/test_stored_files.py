"""What a release has stored still opens, whole and without a warning. `write.py` made the files with that release."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import yaml

import lightning_data as ld
from lightning_data.cli import main
from lightning_data.cli.configs import build_data
from tests.released import data, runs
from tests.released.summary import close_to, summary

RELEASES = [Path(__file__).with_name(version) for version in ("0.1.0", "0.2.0")]


def checkpoints_of(names):
    """Run a test for each release that has stored a checkpoint of each of these runs."""
    cases = [(folder, run) for folder in RELEASES for run in names if run in json.loads(expected_text(folder))]
    ids = [f"{folder.name}-{run}" for folder, run in cases]
    return pytest.mark.parametrize(("stored", "run"), cases, indirect=["stored"], ids=ids)


def expected_text(folder):
    return (folder / "expected.json").read_text("utf-8")


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def stored(request, tmp_path, monkeypatch):
    """A copy of a release's files, beside an empty working folder."""
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(request.param, tmp_path / "stored")


@pytest.fixture
def expected(stored):
    return json.loads(expected_text(stored))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.pixels")}


@checkpoints_of(runs.RUNS)
def test_a_checkpoint_from_mid_epoch_resumes_at_the_next_batch(stored, expected, run):
    checkpoint = stored / f"{run}.ckpt"
    model = runs.fit(runs.Recorder(), runs.RUNS[run](), checkpoint)
    assert model.seen[0][:2] == [1, 2]
    assert model.seen == [[epoch, step, close_to(batch)] for epoch, step, batch in expected[run]]
    assert model.weight.item() == torch.load(checkpoint)["state_dict"]["weight"].item() - len(model.seen)


@checkpoints_of(["named_recipe", "detection", "text", "label_masks"])
def test_a_checkpoint_rebuilds_its_datamodule(stored, expected, run):
    module = type(runs.RUNS[run]()).load_from_checkpoint(stored / f"{run}.ckpt")
    epoch, step, batch = expected[run][0]
    assert summary(module.batch(epoch=epoch, step=step)) == close_to(batch)


def test_a_checkpoint_still_notices_changed_data(stored):
    module = runs.classification()
    Path("photos/cat/0_2.png").rename("photos/cat/0_99.png")
    with pytest.warns(ld.DataWarning, match="Since the checkpoint"):
        runs.fit(runs.Recorder(), module, stored / "classification.ckpt")


def test_a_saved_config_gives_the_same_batches(stored, expected):
    data.write_photos()
    assert summary(build_data(stored / "config.yaml").batch()) == close_to(expected["config"])


def test_a_saved_config_trains_and_keeps_every_value(stored):
    data.write_photos()
    assert main(["fit", "--config", str(stored / "config.yaml")]) == 0
    before = yaml.safe_load((stored / "config.yaml").read_bytes())
    after = yaml.safe_load(Path("lightning_logs/version_0/config.yaml").read_bytes())
    for section in "data", "model":
        assert before[section]["init_args"].items() <= after[section]["init_args"].items()


def test_an_audit_report_excludes_the_same_rows(stored, expected):
    module = ld.ImageFolderDataModule(data.write_photos(), val_split=0, exclude=stored / "audit.json")
    assert len(expected["audit"]) < 25
    assert module.indices().tolist() == expected["audit"]


@pytest.mark.parametrize("stored", RELEASES[1:], indirect=True)  # the first had no shards
def test_an_index_of_shards_gives_the_same_batches(stored, expected):
    module = runs.shards(index=stored / "shards.index", groups="json.patient")
    assert summary(module.batch()) == close_to(expected["index"])


def test_the_pixel_cache_of_an_archive_is_used_as_it_is(stored, expected):
    before = contents(stored / "zip_cache")
    assert summary(runs.cached_zip(stored / "zip_cache").batch()) == close_to(expected["zip_cache"])
    assert contents(stored / "zip_cache") == before


def test_the_pixel_cache_of_an_own_source_spares_the_reading(stored, expected):
    frames = runs.Frames()
    assert summary(runs.cached_frames(frames, stored / "frames_cache").batch()) == close_to(expected["frames_cache"])
    assert frames.rows_read == 0
