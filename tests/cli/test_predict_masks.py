import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import lightning_data as ld
from lightning_data.cli import main
from lightning_data.models import Segmenter
from tests.cli.test_predict import QUIET
from tests.layouts import ade20k, segmentation
from tests.results.pages import headline
from tests.trainers import trainer

SIZES = {"a.jpg": (40, 70), "deep/b.png": (90, 50)}


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, (name, size) in enumerate(SIZES.items()):
        segmentation.save(Path("new", name), segmentation.COLOURS[segmentation.labels_of(number, size)])


def check_masks(data):
    """The command writes what the network gives for the pixels of `data`, without the training data."""
    model, classes = Segmenter.load_from_checkpoint("best.ckpt").eval(), data.classes
    inputs = {name: data.preprocess(f"new/{name}")[None] for name in SIZES}
    shutil.rmtree("data", ignore_errors=True)
    assert main(["predict", "--ckpt_path=best.ckpt", "--data.data_dir=new", "-o", "out", *QUIET]) == 0
    for name, size in SIZES.items():
        expected = torch.nn.functional.interpolate(model(inputs[name]), size, mode="bilinear").argmax(1)[0]
        found = np.array(Image.open(Path("out", name).with_suffix(".png")))
        assert len(expected.unique()) > 1
        assert (found == expected.numpy()).mean() > 0.999
    assert Path("out/classes.txt").read_text().splitlines() == classes


def test_a_moved_checkpoint_gives_a_report_and_then_masks_without_the_training_data(capsys):
    segmentation.write(Path("data"))
    options = ["--data.data_dir=data", "--data.image_size=32", "--data.num_workers=0", "--data.batch_size=4"]
    options += ["--data.label_map={0: sky, 1: car, 2: tree, 3: tree}", "--data.ignore_index=-1", "--model.width=8"]
    options += ["--model.learning_rate=0.02", "--trainer.check_val_every_n_epoch=8"]
    assert main(["fit", "--config=segmentation", *options, "--trainer.max_epochs=8", *QUIET]) == 0
    shutil.move(next(Path("lightning_logs").glob("*/checkpoints/*.ckpt")), "best.ckpt")
    shutil.rmtree("lightning_logs")
    assert main(["validate", "--ckpt_path=best.ckpt", "--report=r.html", *QUIET]) == 0
    data = ld.SegmentationDataModule.load_from_checkpoint("best.ckpt")
    (logged,) = trainer().validate(Segmenter.load_from_checkpoint("best.ckpt"), data, verbose=False)
    assert headline(Path("r.html").read_text("utf-8"))["mIoU"] == pytest.approx(logged["val_miou"], abs=1e-4)
    check_masks(data)
    assert main(["predict", "--ckpt_path=best.ckpt", "--data.data_dir=new", "-o", "new", *QUIET]) == 2
    assert "not empty" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["ade20k", "arrays"])
def test_the_checkpoint_of_a_script_gives_masks_with_the_recipe_of_its_class(kind):
    options = {"image_size": 32, "batch_size": 4, "eval_batch_size": 1, "num_workers": 0}
    if kind == "ade20k":
        ade20k.write(Path("data"))
        data = ld.ADE20KDataModule("data", **options)
    else:
        masks = np.stack([segmentation.labels_of(number) for number in range(20)])
        data = ld.ArrayDataModule((segmentation.COLOURS[masks], masks), task="segmentation", **options)
    torch.manual_seed(0)
    fitter = trainer(max_epochs=8, limit_val_batches=0)
    fitter.fit(Segmenter(data.num_classes, data.dims, width=8, learning_rate=0.02), data)
    fitter.save_checkpoint("best.ckpt")
    check_masks(data)
