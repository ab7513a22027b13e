import lightning as L
import numpy as np
import pytest
import torch
from sklearn.metrics import accuracy_score, log_loss

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.models import Classifier


def trainer(**options):
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    return L.Trainer(accelerator="cpu", **quiet | options)


@pytest.mark.parametrize("dims", [(1, 8, 8), (3, 5, 9), (3, 65, 131), (3, 224, 224), (1, 1, 1), (64,), (4, 4)])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_any_shape_and_type_gives_logits(dims, dtype):
    assert Classifier(7, dims)(torch.ones(2, *dims, dtype=dtype)).shape == (2, 7)


def test_a_width_beside_a_backbone_draws_a_warning():
    with pytest.warns(ld.DataWarning, match="width=64 has no effect beside a backbone"):
        Classifier(7, (1, 32, 32), "resnet10t", width=64)


def test_a_timm_backbone_is_fitted_to_the_channels_and_classes():
    assert Classifier(7, (1, 32, 32), "resnet10t")(torch.ones(2, 1, 32, 32)).shape == (2, 7)


@pytest.mark.parametrize(
    "options",
    [
        {"train_transforms": [T.ToRange(0, 1), T.MixUp(0.2)]},
        {"train_transforms": [T.Flatten()], "returns": {"x": "image", "label": "label"}},
        {"substeps": 2, "batch_size": 16},
    ],
)
def test_it_learns_from_mixed_flat_and_stacked_batches(options):
    L.seed_everything(0)
    data = ld.DigitsDataModule(**options)
    model = Classifier(data.num_classes, data.dims, width=8, learning_rate=0.02)
    trainer(max_epochs=3).fit(model, data)
    assert trainer().test(model, data, verbose=False)[0]["test_accuracy"] > 0.85


def test_metrics_over_uneven_batches_are_scikit_learns():
    data, model = ld.DigitsDataModule(batch_size=100), Classifier(10, (1, 8, 8))
    logged = trainer().test(model, data, verbose=False)[0]
    probabilities, labels = np.concatenate(trainer().predict(model, data)), data.targets("test")
    assert logged["test_accuracy"] == pytest.approx(accuracy_score(labels, probabilities.argmax(1)))
    assert logged["test_loss"] == pytest.approx(log_loss(labels, probabilities), rel=1e-4)


@pytest.mark.parametrize("options", [{"num_classes": 0}, {"pretrained": True}, {"backbone": "resnet"}])
def test_a_wrong_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Classifier(**{"num_classes": 2, "dims": (3, 8, 8)} | options)


def test_calling_a_regression_model_gives_values_in_the_labels_units():
    images, prices = np.zeros((20, 4, 4), np.uint8), np.linspace(990, 1010, 20)
    data, model = ld.ArrayDataModule((images, prices), task="regression", batch_size=4), Classifier(1, (1, 4, 4))
    trainer(max_steps=1).fit(model, data)
    assert model.eval()(data.preprocess([images[0]])).item() == pytest.approx(1000, abs=30)


@pytest.mark.parametrize(("task", "labels"), [("regression", np.arange(20.0) + 2), ("multilabel", np.ones((20, 2)))])
def test_tags_or_values_from_a_bare_loader_are_not_taken_for_classes_in_silence(task, labels):
    data = ld.ArrayDataModule((np.zeros((20, 4, 4), np.uint8), labels), task=task, batch_size=4)
    with pytest.warns(ld.DataWarning, match=f'task="{task}"'):
        trainer(max_steps=1, limit_val_batches=0).fit(Classifier(data.num_classes, data.dims), data.loader("train"))


def test_a_transformers_backbone_is_fitted_to_the_classes_and_names_what_it_cannot_take(tmp_path, monkeypatch):
    transformers = pytest.importorskip("transformers")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    cached, commit = tmp_path / "models--owner--tiny", "0" * 40
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1])
    config.save_pretrained(cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(commit)
    assert Classifier(7, (3, 16, 16), "owner/tiny")(torch.ones(2, 3, 16, 16)).shape == (2, 7)
    with pytest.raises(ValueError, match="channels=3"):
        Classifier(7, (1, 16, 16), "owner/tiny")
    with pytest.raises(ValueError, match="'owner/typo' cannot be fetched"):
        Classifier(7, (3, 16, 16), "owner/typo")
