"""Real Trainers on one device: resuming, NCCL, FSDP, the reference models, and their prediction files."""

import math
import os
from functools import partial
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint
from lightning.pytorch.plugins.environments import LightningEnvironment
from torch.utils._pytree import tree_map_only

import lightning_data as ld
from lightning_data import models
from lightning_data.trainer import ranks
from tests import trainers
from tests.devices import cases


@pytest.fixture
def on_device(device, tmp_path):
    """A Trainer's options. The process group and the variables that a strategy leaves behind are removed."""
    with mock.patch.dict(os.environ):
        alone = [LightningEnvironment()]  # or Lightning looks for a cluster, and starts MPI if that is installed
        yield {"accelerator": device.type, "devices": 1, "plugins": alone, "default_root_dir": tmp_path}
    if dist.is_initialized():
        dist.destroy_process_group()


def batches_of_a_fit(data, model, **options):
    """The training batches as the model gets them, copied to the CPU."""
    seen = []

    def note(trainer, model, batch, index):
        seen.append(tree_map_only(torch.Tensor, lambda tensor: tensor.to("cpu", copy=True), batch))

    callbacks = [LambdaCallback(on_train_batch_start=note), *options.pop("callbacks", [])]
    trainers.fitted(data, model, callbacks=callbacks, **options)
    return seen


def assert_equal(batches, expected):
    assert all(torch.equal(own, other) for own, other in cases.paired_tensors(batches, expected))


@pytest.mark.parametrize("workers", [0, 2])
def test_a_fit_that_is_resumed_mid_epoch_ends_with_the_same_weights(workers, on_device, tmp_path):
    saver = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=7, save_top_k=-1)
    data = trainers.tiny(num_workers=workers)
    whole = trainers.fitted(data, callbacks=[saver], enable_checkpointing=True, **on_device)
    resumed = trainers.fitted(trainers.tiny(num_workers=workers), ckpt_path=tmp_path / "step=7.ckpt", **on_device)
    assert len(whole.seen) == 15
    assert resumed.seen == whole.seen[7:]
    assert resumed.weights() == whole.weights()


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_a_strategy_gets_the_batches_of_a_plain_fit_on_the_cpu(strategy, workers, on_device, device, request):
    if strategy == "fsdp":
        request.getfixturevalue("cuda")
    gathered = []

    def gather(trainer, model):
        gathered.append(ranks._gathered(trainer, dist.get_backend()))  # as ranks compare data and join predictions

    options = on_device | {"strategy": strategy, "callbacks": [LambdaCallback(on_validation_end=gather)]}
    plain, model = trainers.Model(), trainers.Model()
    expected = batches_of_a_fit(trainers.tiny(), plain, plugins=on_device["plugins"])
    assert_equal(batches_of_a_fit(trainers.tiny(num_workers=workers), model, **options), expected)
    assert model.validated == plain.validated
    assert gathered == [["nccl" if device.type == "cuda" else "gloo"]] * 3


@pytest.mark.parametrize("workers", [0, 2])
def test_combined_data_gives_the_batches_of_the_cpu(workers, files, on_device):
    def batches(**options):
        data = cases.make("combined", files, num_workers=workers)
        return batches_of_a_fit(data, models.Classifier(3, (3, 32, 32)), max_steps=6, **options)

    assert_equal(batches(**on_device), batches(plugins=on_device["plugins"]))


def test_true_half_precision_gets_the_cpus_pixels_rounded_once(on_device):
    expected = batches_of_a_fit(trainers.tiny(), trainers.Model(), plugins=on_device["plugins"])
    rounded = [(images.bfloat16(), *others) for images, *others in expected]
    assert_equal(batches_of_a_fit(trainers.tiny(), trainers.Model(), precision="bf16-true", **on_device), rounded)


def classifier(data):
    return models.Classifier(data.num_classes, data.dims)


def detector(architecture):
    return lambda data: models.Detector(data.num_classes, architecture, min_size=64, max_size=96)


# A DataModule, a model for it, and the name of its prediction file.
MODELS = {
    "classes": (cases.CASES["recipe: deit"], classifier, "out.csv"),
    "tags": (cases.CASES["tags"], classifier, "out.csv"),
    "scores": (cases.CASES["scores"], classifier, "out.csv"),
    "text": (cases.CASES["text"], lambda data: models.TextClassifier(), "out.csv"),
    "label masks": (cases.regions, lambda data: models.Segmenter(data.num_classes, data.dims), "out"),
    "masks": (partial(cases.objects, masks=True), detector("maskrcnn_resnet18_small"), "out.json"),
    "keypoints": (
        partial(cases.objects, target_format="yolo", keypoints=True),
        detector("keypointrcnn_resnet18_small"),
        "out.json",
    ),
    "codes": (cases.CASES["recipe: plain"], lambda data: models.Autoencoder(data.dims), None),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_reference_model_trains_scores_and_writes_its_predictions(name, files, on_device, device, tmp_path):
    make_data, make_model, file = MODELS[name]
    data = make_data(files, batch_size=2, num_workers=0)
    callbacks = [ld.PredictionFile(tmp_path / file), ld.EvaluationReport(tmp_path / "report.html")] if file else []
    precision = "bf16-mixed" if device.type == "cuda" else "32-true"  # many CPUs only emulate it
    trainer = trainers.trainer(max_steps=2, callbacks=callbacks, precision=precision, **on_device)
    model = make_model(data)
    trainer.fit(model, data)
    (scores,) = trainer.validate(model, data, verbose=False)
    assert any(map(math.isfinite, scores.values()))
    assert trainer.predict(model, data)
    if file:
        assert (tmp_path / file).exists()
        assert (tmp_path / "report.html").exists()
