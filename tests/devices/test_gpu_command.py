"""What can be checked quickly of `make gpu` without a GPU. `--device cpu` rehearses all of it."""

import sys

import numpy as np
import pytest
import torch
from torchvision.transforms import functional as F

from benchmarks.baselines import MEAN, STD
from benchmarks.gpu import __main__ as command
from benchmarks.gpu import experiments, feeding, loaders
from benchmarks.gpu.parts import Part

CPU = torch.device("cpu")


def test_without_a_gpu_it_stops_with_one_sentence(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(sys, "argv", ["gpu"])
    with pytest.raises(SystemExit, match="PyTorch finds no CUDA device here, so nothing was run"):
        command.main()


def test_the_parts_end_within_eight_minutes():
    assert sum(part.seconds for part in command.parts_for("cuda").values()) <= 8 * 60 - 15


@pytest.fixture
def page(tmp_path, monkeypatch):
    """A copy of the page of results, for a command that takes this machine for one with a GPU."""
    copy = tmp_path / "gpu.md"
    copy.write_bytes(command._PAGE.read_bytes())
    monkeypatch.setattr(command, "_PAGE", copy)
    monkeypatch.setattr(command, "_heading", lambda device: "A machine.")
    monkeypatch.setattr(sys, "argv", ["gpu", "--output", str(tmp_path / "out.md")])
    return copy


def test_it_goes_on_after_a_hang_and_a_crash_and_then_fails(page, monkeypatch):
    parts = {
        "hang": Part("Hang", 0.2, ["-c", "import time; time.sleep(600)"]),
        "crash": Part("Crash", 60, ["-c", "raise SystemExit(3)"]),
        "last": Part("Last", 60, ["-c", "print('| 7 |')"]),
    }
    monkeypatch.setattr(command, "parts_for", lambda device: parts)
    before = page.read_text()
    with pytest.raises(SystemExit, match="These parts failed: hang, crash"):
        command.main()
    results = page.with_name("out.md").read_text()
    assert "**Hang**: stopped at its deadline" in results
    assert "**Crash**: failed with status 3" in results
    assert results.endswith("| 7 |\n")
    assert page.read_text() == before


def test_a_whole_run_that_passes_is_written_into_the_page(page, monkeypatch):
    monkeypatch.setattr(command, "parts_for", lambda device: {"only": Part("Only", 60, ["-c", "print('| 7 |')"])})
    command.main()
    assert f"<!-- make gpu -->\n{page.with_name('out.md').read_text()}<!-- end -->" in page.read_text()


def test_a_loader_that_fails_costs_only_its_own_line(tmp_path):
    def broken(job):
        raise OSError("No space left on device")

    table = feeding.Table(False, {"broken": broken, "timm": loaders.with_timm}, seconds=0)
    markdown, all_ran = feeding.compare(table, lambda images, labels: None, feeding.job_for(False, CPU, tmp_path))
    assert not all_ran
    assert ["failed" in line for line in markdown.splitlines()[2:]] == [False, False, True, False]


def test_the_images_kept_on_the_device_get_torchvisions_crops(tmp_path):
    job = feeding.job_for(False, CPU, tmp_path)
    with np.load(job.path) as arrays:
        originals, classes = torch.from_numpy(arrays["images"]).permute(0, 3, 1, 2) / 255, arrays["labels"]
    for image, label in zip(*next(experiments.kept_on_the_device(job)), strict=True):
        padded = F.normalize(F.pad(originals[classes == int(label)], 4), MEAN, STD)
        crops = torch.cat([F.crop(padded, top, left, 32, 32) for top in range(9) for left in range(9)])
        assert (torch.cat([crops, F.hflip(crops)]) - image).abs().amax((1, 2, 3)).min() < 1e-5
