import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn import metrics
from torch.nn.functional import cross_entropy

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.models import Segmenter
from tests.layouts.segmentation import COLOURS, labels_of
from tests.results.painted import Levels, Painter, Pairs, flawed, served
from tests.trainers import in_ranks, trainer

AT_OWN_SIZE = ("image", "mask", "original_mask", "placement")


def drawn(train=32, **options):
    """Coloured rectangles under noise."""
    masks = [labels_of(number, (32, 32)) for number in range(train + 6)]
    noise = np.random.default_rng(0).integers(-25, 25, (len(masks), 32, 32, 3))
    images = (COLOURS[masks] + noise).astype(np.uint8)
    options = {"image_size": 32, "batch_size": 4, "num_workers": 0, "seed": 0} | options
    return ld.DataModule(Pairs(images[:train], masks[:train]), Pairs(images[train:], masks[train:]), **options)


def reader():
    """A Segmenter that predicts each pixel's own value."""
    model = Segmenter(4, (1, None, None), width=1)
    model.network = Levels(4)
    return model


def scikit_learns(images, masks):
    truth, predicted = (np.concatenate([plane[:, 1:].ravel() for plane in planes]) for planes in (masks, images))
    accuracy = metrics.accuracy_score(truth, predicted)
    return {
        "val_miou": metrics.jaccard_score(truth, predicted, average="macro"),
        "val_pixel_accuracy": accuracy,
        "val_loss": np.log(np.e + 3) - accuracy,  # the logits are one 1 and three 0s
    }


def test_it_learns_drawn_rectangles():
    torch.manual_seed(0)
    data = drawn(returns=AT_OWN_SIZE)
    fitter = trainer(max_epochs=8, check_val_every_n_epoch=8)
    fitter.fit(Segmenter(data.num_classes, data.dims, width=8, learning_rate=0.02), data)
    assert fitter.callback_metrics["val_miou"] > 0.9


@pytest.mark.parametrize("returns", [None, ("path", "mask", "image"), {"y": "mask", "x": "image"}])
def test_its_scores_are_scikit_learns_over_all_pixels_of_the_split(returns):
    images, masks = flawed(5)
    (logged,) = trainer().validate(reader(), served(images, masks, 4, list("abcde"), returns=returns), verbose=False)
    assert logged == pytest.approx(scikit_learns(images, masks))


def test_it_scores_masks_at_their_own_size_if_the_batch_has_them():
    images, masks = flawed(5)
    recipe = ld.Recipe([], [T.Resize((48, 48), interpolation="nearest")])  # which weighs all images alike
    own, resized = (
        trainer().validate(reader(), served(images, masks, recipe=recipe, returns=returns), verbose=False)[0]
        for returns in (AT_OWN_SIZE, None)
    )
    expected = pytest.approx(scikit_learns(images, masks)["val_miou"])
    assert (own["val_miou"] == expected, resized["val_miou"] == expected) == (True, False)


def _on_each_rank(folder):
    warnings.filterwarnings("ignore", ".*fewer rows than there are devices")
    logged = []
    for count in 1, 5:
        data = served(*flawed(count), returns=AT_OWN_SIZE)
        logged += trainer().validate(reader(), data, verbose=False)
        trainer(callbacks=[ld.PredictionFile(f"{folder}/{count}")]).predict(Painter(), data)
    trainer(callbacks=[ld.EvaluationReport(f"{folder}/report.html")]).validate(Painter(), data, verbose=False)
    return logged


def test_two_processes_give_the_scores_the_masks_and_the_report_of_one(tmp_path):
    for logged in in_ranks(2, _on_each_rank, tmp_path / "two"):
        assert logged == [pytest.approx(scikit_learns(*flawed(count))) for count in (1, 5)]
    _on_each_rank(tmp_path / "one")
    one, two = (
        {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}
        for folder in (tmp_path / "one", tmp_path / "two")
    )
    assert len(one) == 9
    assert two == one


def test_the_loss_is_torchs_and_a_batch_of_ignored_pixels_teaches_nothing():
    images, masks = drawn(4, ignore_index=-1).batch()
    masks[:, :9] = -1
    model = Segmenter(4, width=2, ignore_index=-1)
    model.log = lambda *args, **options: None  # there is no Trainer
    expected = cross_entropy(model(images), masks, ignore_index=-1)
    torch.testing.assert_close(model.training_step((images, masks)), expected)
    loss = model.training_step({"image": images, "mask": torch.full_like(masks, -1)})
    loss.backward()
    assert loss == 0
    assert not any(weights.grad.any() for weights in model.parameters())


def test_a_split_of_ignored_pixels_is_warned_of():
    images, masks = flawed(3)
    masks[0][:] = masks[1][:] = 255
    with pytest.warns(ld.DataWarning, match="Every pixel of the val batches is ignored"):
        (logged,) = trainer(limit_val_batches=1).validate(reader(), served(images, masks), verbose=False)
    assert set(logged.values()) == {0}


def test_it_trains_on_substeps_in_half_precision_with_the_datas_ignore_index():
    data = drawn(8, batch_size=2, substeps=2, ignore_index=-7, returns=AT_OWN_SIZE)
    fitter = trainer(max_epochs=1, precision="bf16-true")
    fitter.fit(Segmenter(4, width=2), data)
    assert all(value.isfinite() for value in fitter.callback_metrics.values())


def tiny_segformer(**options):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_sizes": [4, 4, 8, 8], "depths": [1] * 4, "num_attention_heads": [1] * 4, "decoder_hidden_size": 8}
    return transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig(**sizes, **options))


def test_segformer_takes_a_batch_as_it_comes_and_ignores_its_padding():
    recipe = ld.Recipe([T.PadToSize(40), T.ToRange(0, 1)], [])
    batch = drawn(4, image_size=None, recipe=recipe, returns={"pixel_values": "image", "labels": "mask"}).batch()
    outputs = tiny_segformer(num_labels=4)(**batch)
    enlarged = torch.nn.functional.interpolate(outputs.logits, 40, mode="bilinear")
    losses = cross_entropy(enlarged, batch["labels"].clamp(max=3), reduction="none")
    torch.testing.assert_close(outputs.loss, losses[:, :32, :32].mean())


@pytest.mark.parametrize("architecture", ["deeplabv3_mobilenet_v3_large", "./segformer"])
def test_it_trains_the_networks_of_torchvision_and_transformers(architecture, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    published = {}
    if architecture == "./segformer":
        tiny_segformer(num_labels=7).save_pretrained(architecture)
        published = {"pretrained": True}
    data, fitter = drawn(4, returns=AT_OWN_SIZE), trainer(max_epochs=1)
    model = Segmenter(data.num_classes, data.dims, architecture, **published)
    before = next(model.parameters()).clone()
    fitter.fit(model, data)
    assert not next(model.parameters()).equal(before)
    assert 0 <= fitter.callback_metrics["val_miou"] <= 1
    if published:
        fitter.save_checkpoint("a.ckpt")
        Path("segformer/model.safetensors").unlink()
        images = data.batch("val")[0]
        assert Segmenter.load_from_checkpoint("a.ckpt").eval()(images).equal(model.eval()(images))


@pytest.mark.parametrize(
    ("options", "data_options", "message"),
    [
        ({"architecture": "deeplabv3_resnet5"}, {}, "deeplabv3_resnet50"),
        ({"architecture": "fcn_resnet50", "width": 4}, {}, "width is for the U-Net"),
        ({"architecture": "fcn_resnet50", "dims": (1, 8, 8)}, {}, "channels=3"),
        ({"pretrained": True}, {}, "needs an architecture"),
        ({"num_classes": 3}, {}, "the data has 4"),
        ({"ignore_index": -100}, {}, "the data has 255"),
        ({}, {"returns": ("image", "mask", "original_mask")}, "placement"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, data_options, message):
    with pytest.raises(ValueError, match=message):
        trainer().validate(Segmenter(**{"num_classes": 4} | options), drawn(4, **data_options))


@pytest.mark.parametrize("pad", [[], [T.PadToSize(14)]])
def test_with_placement_an_images_scores_do_not_depend_on_its_batch(pad):
    torch.manual_seed(0)
    model, recipe = Segmenter(4, (1, None, None), width=4), ld.Recipe([], [T.ToRange(), *pad])
    alone, together = (served(*flawed(5), recipe=recipe, returns=AT_OWN_SIZE, batch_size=size) for size in (1, 5))
    (logits,) = trainer().predict(model, together)
    for own, (images, *_) in zip(logits, alone.val_dataloader(), strict=True):
        (expected,) = model.eval()(images)
        torch.testing.assert_close(own[:, : images.shape[2], : images.shape[3]], expected)
    one, five = (trainer().validate(model, data, verbose=False)[0] for data in (alone, together))
    assert five == pytest.approx(one)
