"""Multi-label and regression, from arrays, torch data sets and a user's own source."""

import numpy as np
import pytest
import torch
from sklearn import metrics
from sklearn.utils.class_weight import compute_class_weight
from torch.utils.data import TensorDataset

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.models import Classifier
from lightning_data.sources.arrays import ArraySource
from tests.trainers import trainer

RNG = np.random.default_rng(0)
TAGS = (RNG.random((200, 3)) < [0.5, 0.3, 0.1]).astype(np.int64)
SCORES = RNG.exponential(20, 200) + 100
NOISE = RNG.integers(0, 30, (200, 8, 8, 3))
TAGGED = (NOISE + 200 * TAGS[:, None, None]).astype(np.uint8)  # a tag lights up a channel
SCORED = (NOISE + (SCORES[:, None, None, None] - 100) * 1.5).clip(0, 255).astype(np.uint8)
NAMES = ["red", "green", "blue"]


def made(way, images, labels, **options):
    if way == "arrays":
        return ld.ArrayDataModule((images, labels), **options)
    if way == "torch":
        items = TensorDataset(torch.from_numpy(images).permute(0, 3, 1, 2), torch.from_numpy(labels))
        return ld.TorchDatasetDataModule(items, num_workers=0, **options)
    return ld.DataModule(ArraySource(images, {"label": labels}), **options)


@pytest.mark.parametrize("way", ["arrays", "torch", "source"])
@pytest.mark.parametrize(
    ("task", "labels", "classes"),
    [("multilabel", TAGS, NAMES), ("regression", SCORES, ["age"]), ("regression", TAGS[:, 0] * 9 - 4, None)],
)
def test_batches_have_float_labels(way, task, labels, classes):
    data = made(way, TAGGED, labels, task=task, classes=classes, returns=("label", "source_index"))
    found, rows = data.batch()
    torch.testing.assert_close(found, torch.from_numpy(labels[rows]).float())
    assert data.classes == (classes or ["value"])
    assert np.array_equal(data.targets("val"), labels[data.indices("val")].astype(np.float32))


def test_a_source_may_list_the_names_of_each_rows_tags_and_is_not_changed():
    lists = [[name for name, has in zip(NAMES, row, strict=True) if has] for row in TAGS]
    source = ArraySource(TAGGED, {"label": lists})
    data = ld.DataModule(source, task="multilabel", val_split=0)
    assert data.classes == sorted(NAMES)
    assert np.array_equal(data.targets(), TAGS[:, ::-1])
    assert (source.classes, source.columns["label"]) == (None, lists)


@pytest.mark.parametrize(
    ("task", "labels", "classes", "message"),
    [
        ("multilabel", TAGS * 2, None, "has 2 for the class"),
        ("multilabel", TAGS, NAMES[:2], "3 columns, but there are 2 classes"),
        ("multilabel", [["red"], []] * 100, None, "differ in length.*MultiLabelBinarizer"),
        ("multiclass", SCORES, None, "neither class numbers nor one-hot"),
        ("regression", np.array(NAMES)[TAGS[:, 0]], None, "needs numbers"),
        ("regression", SCORES * np.inf, None, "needs a finite number"),
    ],
)
def test_labels_that_do_not_suit_the_task_are_refused(task, labels, classes, message):
    with pytest.raises(ld.DataError, match=message):
        made("arrays", TAGGED, labels, task=task, classes=classes)


def test_rows_without_a_value_are_only_predicted_on():
    data = made("arrays", SCORED, np.where(np.arange(200) < 20, np.nan, SCORES), task="regression", val_split=0)
    assert data.indices().tolist() == list(range(20, 200))
    assert data.info().notes["train"] == {"rows without a label": 20}


@pytest.mark.parametrize("options", [{"val_split": 0.2}, {"num_folds": 5, "fold": 3}])
def test_scores_are_stratified_by_quantiles(options):
    data = made("arrays", SCORED, SCORES, task="regression", **options)
    decile = SCORES.argsort().argsort() // 20
    assert np.bincount(decile[data.indices("val")]).tolist() == [4] * 10


def test_a_tag_that_two_rows_have_reaches_both_sides_and_a_small_subset():
    tags = np.column_stack([TAGS, np.arange(200) < 2])
    data = made("arrays", TAGGED, tags, task="multilabel", val_split=10, train_subset=12)
    assert data.targets("train").any(0).all()
    assert data.targets("val").any(0).all()


def test_class_weights_are_scikit_learns_and_the_pos_weight(arrays):
    data = ld.ArrayDataModule(arrays)
    expected = compute_class_weight("balanced", classes=np.arange(4), y=data.targets())
    torch.testing.assert_close(data.class_weights(), torch.tensor(expected).float())
    tagged = made("arrays", TAGGED, TAGS, task="multilabel", val_split=0)
    assert tagged.class_weights().tolist() == pytest.approx((1 - TAGS).sum(0) / TAGS.sum(0))
    with pytest.raises(ld.DataError, match="Class weights need"):
        made("arrays", SCORED, SCORES, task="regression").class_weights()


def test_balancing_serves_rare_tags_and_rare_values_more_often():
    options = {"balance_classes": True, "val_split": 0, "batch_size": 200}
    assert made("arrays", TAGGED, TAGS, task="multilabel", **options).batch()[1][:, 2].mean() == 0.25
    values = made("arrays", SCORED, SCORES, task="regression", **options).batch()[1].numpy()
    counts = np.histogram(values, np.linspace(SCORES.min() - 1e-4, SCORES.max() + 1e-4, 11))[0]
    assert np.ptp(counts[counts > 0]) <= 1


@pytest.mark.parametrize("way", ["arrays", "torch"])
@pytest.mark.parametrize("op", [T.MixUp(), T.RandomChoice([T.MixUp(), T.CutMix()])])
@pytest.mark.parametrize("task", ["multilabel", "regression"])
def test_labels_are_mixed_as_the_pixels_are(way, op, task):
    labels = TAGS if task == "multilabel" else TAGS[:, 0].astype(float)
    images = np.broadcast_to(255 * TAGS[:, None, None], (200, 8, 8, 3)).astype(np.uint8)
    data = made(way, images, labels, task=task, train_transforms=[T.ToRange(0, 1), op])
    pixels, mixed = data.batch()
    torch.testing.assert_close(mixed, pixels.mean((2, 3))[:, slice(None) if task == "multilabel" else 0])
    assert (mixed % 1).any()
    assert data.show().axes


def test_values_cannot_be_smoothed():
    with pytest.raises(ValueError, match="label_smoothing is for classes"):
        made("arrays", SCORED, SCORES, task="regression", train_transforms=[T.MixUp(label_smoothing=0.1)]).setup()


def test_statistics_and_the_audit_know_tags_and_values():
    images = RNG.integers(0, 256, (200, 16, 16, 3), np.uint8)
    images[1] = images[0]
    tags = np.vstack([[1, 0, 0], [1, 1, 0], TAGS[2:]])
    tagged = made("arrays", images, tags, task="multilabel", classes=NAMES, val_split=0)
    assert tagged.statistics().class_counts["train"].tolist() == tags.sum(0).tolist()
    assert {item.label for item in tagged.audit().conflicts[0].items} == {"red", "red, green"}
    scored = made("arrays", images, SCORES, task="regression", classes=["age"], val_split=0)
    assert f"mean {SCORES.mean():.4g}" in str(scored.statistics())
    assert list(scored.audit().findings) == ["conflicts"]
    assert scored.statistics().show().axes


@pytest.mark.parametrize(("task", "images", "labels"), [("multilabel", TAGGED, TAGS), ("regression", SCORED, SCORES)])
def test_the_reference_model_learns_the_datas_task_and_a_checkpoint_keeps_it(task, images, labels, tmp_path):
    torch.manual_seed(0)
    data = made("arrays", images, labels, task=task, val_split=40, batch_size=16)
    fit = trainer(max_epochs=6)
    fit.fit(Classifier(data.num_classes, data.dims, width=4, learning_rate=0.02), data)
    fit.save_checkpoint(tmp_path / "a.ckpt")
    (logged,) = fit.validate(fit.lightning_module, data, verbose=False)
    found = torch.cat(trainer().predict(Classifier.load_from_checkpoint(tmp_path / "a.ckpt"), data)).numpy()
    truth = data.targets("val")
    if task == "multilabel":
        assert logged["val_f1"] == pytest.approx(metrics.f1_score(truth, found > 0.5, average="micro"))
        assert logged["val_loss"] == pytest.approx(metrics.log_loss(truth.ravel(), found.ravel()), rel=1e-3)
        assert logged["val_f1"] > 0.9
    else:
        assert logged["val_mae"] == pytest.approx(metrics.mean_absolute_error(truth, found), rel=1e-3)
        assert metrics.r2_score(truth, found) > 0.7
    with pytest.raises(ValueError, match="Give both the same task"):
        trainer().fit(Classifier(data.num_classes, data.dims, task="multiclass"), data)


def test_the_reference_model_averages_the_views_of_evaluation(arrays):
    views = [T.ToRange(), T.Views([], [T.RandomHorizontalFlip(1)])]
    data, plain = (ld.ArrayDataModule(arrays, eval_transforms=ops) for ops in (views, [T.ToRange()]))
    model = Classifier(4, data.dims).eval()
    images, labels = plain.batch("val")
    expected = (model(images).softmax(1) + model(images.flip(3)).softmax(1)).detach() / 2
    torch.testing.assert_close(trainer().predict(model, data)[0], expected)
    (logged,) = trainer().validate(model, data, verbose=False)
    assert logged["val_loss"] == pytest.approx(torch.nn.functional.nll_loss(expected.log(), labels).item(), rel=1e-5)
