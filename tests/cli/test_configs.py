import importlib
import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from sklearn.model_selection import StratifiedShuffleSplit

import lightning_data as ld
from lightning_data.cli import main
from lightning_data.cli.configs import build_data, find_config, shipped
from tests.layouts import coco
from tests.results.pages import headline

pytestmark = pytest.mark.filterwarnings("ignore:The .* subset has lost")  # a tenth of a tiny layout

SMALLER = {  # at their own sizes, the networks take half a minute each
    "ade20k": ["--data.image_size=64"],
    "coco_huggingface": ["--data.recipe.max_size=192"],
    "coco_padded": ["--data.recipe.max_size=192"],
}


@pytest.fixture(scope="module")
def on_layout(tmp_path_factory, samples):
    """The arguments that point a config at the small layout of its data set, and forbid downloads."""

    def arguments(name):
        kind = yaml.safe_load(shipped()[name].read_text())["data"]["class_path"].rpartition(".")[2]
        fields = getattr(ld, kind).__dataclass_fields__
        if "data_dir" not in fields:
            return []
        layout = kind.removesuffix("DataModule").lower()
        if not (folder := tmp_path_factory.getbasetemp() / f"configs-{layout}").exists():
            folder.mkdir()
            importlib.import_module(f"tests.layouts.{layout}").write(folder, samples)
            if layout == "coco":
                coco.add_masks(folder)
                coco.add_keypoints(folder)
        return [f"--data.data_dir={folder}", *["--data.download=false"] * ("download" in fields)]

    return arguments


@pytest.mark.parametrize("name", shipped())
def test_every_config_trains(name, on_layout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = yaml.safe_load(shipped()[name].read_text())["data"].get("init_args", {})
    size = "global_batch_size" if "global_batch_size" in options else "batch_size"
    # Not 1 batch, which Lightning's parser may read as 1.0, for all.
    short = {"max_epochs": 1, "limit_train_batches": 2, "limit_val_batches": 2, "num_sanity_val_steps": 0}
    arguments = [f"--trainer.{option}={value}" for option, value in short.items()]
    arguments += [f"--data.{size}=2", "--data.eval_batch_size=2", "--data.num_workers=0", "--trainer.accelerator=cpu"]
    arguments += SMALLER.get(name, [])
    assert main(["fit", "--config", f"configs/{name}.yaml", *on_layout(name), *arguments]) == 0
    saved = torch.load(next(Path("lightning_logs").rglob("*.ckpt")))
    assert saved["global_step"] == 2 * options.get("substeps", 1)
    assert all(weights.isfinite().all() for weights in saved["state_dict"].values())


@pytest.mark.parametrize(("part", "key"), [("mask", "segmentation"), ("keypoint", "keypoints")])
def test_a_checkpoint_gives_masks_or_keypoints_for_new_images_and_a_report(part, key, on_layout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name, on_cpu = f"coco_{part}s", ["--data.num_workers=0", "--trainer.accelerator=cpu"]
    short = ["--trainer.max_steps=1", "--trainer.num_sanity_val_steps=0", "--data.eval_subset=4"]
    assert main(["fit", "--config", name, *on_layout(name), *short, "--model.min_size=64", *on_cpu]) == 0
    checkpoint = f"--ckpt_path={next(Path('lightning_logs').rglob('*.ckpt'))}"
    (image,) = coco.painted(tmp_path / "new", 1)["images"]
    assert main(["predict", checkpoint, "--data.data_dir=new", "-o", "out.json", *on_cpu]) == 0
    found = json.loads(Path("out.json").read_text())[0][key]
    assert found["size"] == [image["height"], image["width"]] if part == "mask" else len(found) == 3 * 17
    assert main(["validate", checkpoint, "--report=r.html", *on_cpu]) == 0
    assert 0 <= headline(Path("r.html").read_text("utf-8"))[f"{part} mAP"] <= 1


def test_a_file_of_ones_own_goes_before_a_shipped_config_of_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cifar10.yaml").touch()
    Path("mnist").mkdir()
    assert (find_config("cifar10.yaml"), find_config("mnist")) == (Path("cifar10.yaml"), shipped()["mnist"])


@pytest.mark.parametrize(("variant", "mean"), [("", 0), ("_aug", 0.75), ("_aug_with_channel", 0.875)])
def test_vdm_batches_are_stacked_bytes_with_the_published_conditioning(on_layout, variant, mean):
    data = build_data(f"vdm_cifar10{variant}", on_layout("vdm_cifar10"))
    batch, evaluation = data.batch(), data.batch("val")
    assert {key: (value.dtype, value.shape) for key, value in batch.items()} == {
        "images": (torch.uint8, (10, 128, 3, 32, 32)),
        "conditioning": (torch.uint8, (10, 128)),
    }
    assert batch["conditioning"].float().mean().item() == pytest.approx(
        mean, abs=4 * math.sqrt(mean * (1 - mean) / 1280)
    )
    assert evaluation["images"].equal(data.batch("test")["images"])
    assert (evaluation["conditioning"].any(), len(data.indices())) == (False, 1500)


@pytest.mark.parametrize(("name", "size"), [("mnist", 784), ("fashion_mnist", 784), ("cifar10", 3072)])
def test_affine_configs_serve_scikit_learns_tenth_of_both_splits_as_flat_rows(on_layout, name, size):
    data = build_data(f"affine_{name}", on_layout(name))
    whole = build_data(name, [*on_layout(name), "--data.val_split=0"])
    for split in "train", "test":
        labels = whole.targets(split)
        _, rows = next(StratifiedShuffleSplit(1, test_size=0.1, random_state=42).split(labels, labels))
        np.testing.assert_array_equal(data.indices(split), rows)
    assert [(index.max() < 150, images.shape) for index, images in data.train_dataloader()] == [(True, (32, size))] * 4


def test_a_cold_posterior_subset_is_the_first_rows(on_layout):
    data = build_data("cold_posterior_cifar10", [*on_layout("cifar10"), "--data.train_subset=200"])
    assert (data.indices().tolist(), len(data.indices("val"))) == (list(range(200)), 500)


def test_the_vit_pipeline_keeps_the_last_batch_and_evaluates_on_the_test_set(on_layout):
    data = build_data("vit_cifar10", on_layout("cifar10"))
    assert (data.batch(step=1500 // 64)[0].shape, len(data.indices("val"))) == ((1500 % 64, 3, 224, 224), 500)
