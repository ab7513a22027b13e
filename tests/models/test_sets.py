"""The reference models give each named set the scores that it gets by itself."""

import pytest

import lightning_data as ld
from lightning_data.models import Autoencoder, Classifier, Detector
from tests.datamodules.test_detection import small
from tests.layouts import coco
from tests.models.test_detector import paint_finder
from tests.models.test_segmenter import drawn, reader
from tests.results.painted import flawed, served
from tests.trainers import tiny, trainer


def assert_scored_as_alone(model, **sets):
    expected = {}
    for name, data in sets.items():
        (alone,) = trainer().validate(model, data, verbose=False)
        expected |= {f"{key}/{name}": value for key, value in alone.items()}
    assert len(set(expected.values())) > 1
    for _ in range(2):  # nothing is left over from a pass
        logged = trainer().validate(model, ld.CombinedDataModule(val=sets), verbose=False)
        assert {key: value for own in logged for key, value in own.items()} == pytest.approx(expected)


@pytest.mark.parametrize("build", [lambda: Classifier(2, (3, 4, 4), width=2), lambda: Autoencoder((3, 4, 4))])
def test_models_of_images(build):
    model, sets = build(), {"a": tiny(val=9), "b.c": tiny(val=3)}
    assert_scored_as_alone(model, **sets)
    weights = list(model.state_dict())
    run = trainer(max_steps=2, val_check_interval=1, num_sanity_val_steps=1)
    run.fit(model, ld.CombinedDataModule(sets, sets))
    assert {"train_loss", "val_loss/a", "val_loss/b.c"} <= run.callback_metrics.keys()
    assert list(model.state_dict()) == weights == list(build().state_dict())


def test_a_plain_list_of_loaders_is_not_scored_as_one():
    model, loaders = Classifier(2, (3, 4, 4), width=2), [tiny(val=rows).loader("val") for rows in (9, 3)]
    both = trainer().validate(model, loaders, verbose=False)
    assert both[1]["val_loss/dataloader_idx_1"] == trainer().validate(model, loaders[1], verbose=False)[0]["val_loss"]


def test_the_segmenter():
    assert_scored_as_alone(reader(), a=served(*flawed(5)), b=served(*flawed(2), returns={"y": "mask", "x": "image"}))
    run = trainer(max_steps=1, limit_val_batches=0)
    sets = {"a": drawn(4), "b": drawn(4, returns=("mask", "image"))}
    run.fit(ld.models.Segmenter(4, (3, 32, 32), width=1), ld.CombinedDataModule(sets))
    assert run.callback_metrics["train_loss"] > 0


@pytest.mark.filterwarnings("ignore:.*The val subset has lost")
def test_the_detector(tmp_path):
    coco.write(tmp_path, None)
    (model, first), (_, second) = paint_finder(tmp_path, "torchvision"), paint_finder(tmp_path, "torchvision")
    second.eval_subset = 1
    assert_scored_as_alone(model, a=first, b=second)
    with pytest.raises(ValueError, match="to all data sets or to none"):
        trainer().validate(Detector(4), ld.CombinedDataModule(val={"a": first, "b": small(tmp_path, "padded")}))
