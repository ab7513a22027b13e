"""The Trainer's options, in one process, with no warning about our loaders."""

import copy
import pickle

import lightning as L
import psutil
import pytest
import torch
from lightning.pytorch.callbacks import BasePredictionWriter, LearningRateFinder
from lightning.pytorch.tuner import Tuner

from tests.trainers import Model, fitted, strict, summary, tiny, trainer


@pytest.fixture(autouse=True)
def _no_warnings():
    strict()


@pytest.fixture(scope="module")
def expected():
    """The (epoch, step, rows) of three epochs, from `batch`."""
    data = tiny(seed=0)
    return [(epoch, step, summary(data.batch(epoch=epoch, step=step))) for epoch in range(3) for step in range(5)]


@pytest.mark.parametrize(
    ("options", "steps", "validations"),
    [
        ({"num_sanity_val_steps": 2}, 5, 4),
        ({"accumulate_grad_batches": 2}, 5, 3),
        ({"val_check_interval": 2}, 5, 6),
        ({"reload_dataloaders_every_n_epochs": 1}, 5, 3),
        ({"limit_train_batches": 2, "limit_val_batches": 1}, 2, 3),
        ({"limit_train_batches": 0.6}, 3, 3),
    ],
    ids=str,
)
def test_options_leave_the_batches_alone(expected, options, steps, validations):
    model = fitted(tiny(), **options)
    assert model.seen == [batch for batch in expected if batch[1] < steps]
    assert model.validated == [[list(range(7))]] * validations


def test_fast_dev_run_takes_the_first_batch(expected):
    assert fitted(tiny(), fast_dev_run=True).seen == expected[:1]


def test_overfit_batches_repeats_the_same_pixels(expected):
    assert [batch for *_, batch in fitted(tiny(), overfit_batches=2).seen] == [batch for *_, batch in expected[:2]] * 3


def test_an_epoch_that_the_model_cuts_short_is_followed_by_a_whole_one(expected):
    class Impatient(Model):
        def on_train_batch_start(self, batch, batch_idx):
            return -1 if (self.current_epoch, batch_idx) == (0, 2) else None

    assert fitted(tiny(), Impatient()).seen == expected[:2] + expected[5:]


def test_fitting_again_goes_on_with_the_same_seed_and_a_new_trainer_starts_afresh(expected, monkeypatch):
    data, model, first = tiny(), Model(), trainer(max_epochs=1)
    first.fit(model, data)
    first.validate(model, data, verbose=False)
    monkeypatch.setenv("PL_GLOBAL_SEED", "9")
    first.fit_loop.max_epochs = 3
    first.fit(model, data)
    assert model.seen == expected
    assert fitted(data).seen == fitted(tiny(seed=9)).seen != expected


@pytest.mark.parametrize(
    ("precision", "dtype"), [("bf16-mixed", torch.float32), ("bf16-true", torch.bfloat16), ("64-true", torch.float64)]
)
def test_the_loader_gives_pixels_in_the_trainers_precision(precision, dtype):
    class Checking(Model):
        def on_train_end(self):
            self.dtypes.add(next(iter(self.trainer.train_dataloader))[0].dtype)

    assert fitted(tiny(), Checking(), precision=precision, max_epochs=1).dtypes == {dtype}


def test_no_validation_split_is_no_validation(expected):
    with pytest.warns(match="defined a `validation_step` but have no `val_dataloader`"):
        trainer().fit(model := Model(), tiny(val=0))
    assert (model.seen, model.validated) == (expected, [])


@pytest.mark.parametrize("option", ["batch_size", "global_batch_size"])
def test_the_tuner_finds_a_batch_size_within_the_data_and_the_fit_starts_at_the_top(tmp_path, option):
    data, model, tuned = tiny(**{option: 8}), Model(), trainer(default_root_dir=tmp_path)
    assert Tuner(tuned).scale_batch_size(model, datamodule=data, batch_arg_name=option) == getattr(data, option) == 40
    model.seen.clear()
    tuned.fit(model, data)
    assert model.seen == fitted(tiny(batch_size=40)).seen


def test_the_tuner_is_told_which_batch_size_to_vary(tmp_path):
    with pytest.raises(ValueError, match='batch_arg_name="global_batch_size"'):
        Tuner(trainer(default_root_dir=tmp_path)).scale_batch_size(Model(), datamodule=tiny())


def test_a_learning_rate_search_leaves_the_fit_alone(tmp_path, expected):
    data, model, tuned = tiny(), Model(), trainer(default_root_dir=tmp_path)
    Tuner(tuned).lr_find(model, datamodule=data, num_training=7, update_attr=False)
    model.seen.clear()
    tuned.fit(model, data)
    assert model.seen == expected
    finder = LearningRateFinder(num_training_steps=7, update_attr=False, early_stop_threshold=None)
    assert fitted(tiny(), callbacks=finder, default_root_dir=tmp_path).seen[7:] == expected


def test_workers_persist_across_epochs_and_end_with_the_fit():
    before, during = set(psutil.Process().children()), []

    class Census(L.Callback):
        def on_train_epoch_end(self, *_):
            during.append(set(psutil.Process().children()) - before)

    fitted(tiny(num_workers=2), callbacks=Census())
    assert len(during[0]) == 4
    assert during == [during[0]] * 3
    assert set(psutil.Process().children()) <= before


def test_a_prediction_writer_gets_each_batchs_indices_although_workers_run_ahead():
    class Writer(BasePredictionWriter):
        def write_on_batch_end(self, trainer, model, prediction, indices, batch, *_):
            written.append((indices, batch[2].tolist()))

    written = []
    trainer(callbacks=Writer()).predict(Model(), tiny(batch_size=3, num_workers=2))
    assert written == [(indices, indices) for indices in ([0, 1, 2], [3, 4, 5], [6])]


def test_a_copy_of_a_datamodule_keeps_the_seed_of_its_run(monkeypatch):
    monkeypatch.setenv("PL_GLOBAL_SEED", "4")
    model = fitted(data := tiny())
    monkeypatch.delenv("PL_GLOBAL_SEED")
    for other in copy.deepcopy(data), pickle.loads(pickle.dumps(data)):
        assert summary(other.batch(epoch=2, step=4)) == model.seen[-1][2]


@pytest.mark.parametrize("by_keyword", [False, True])
def test_the_other_packages_trainer_gets_a_message_that_names_the_cause(by_keyword):
    import pytorch_lightning as pl

    class Other(pl.LightningModule):
        def training_step(self, batch):
            return None

        def configure_optimizers(self):
            return torch.optim.SGD([torch.zeros(1)])

    other = pl.Trainer(accelerator="cpu", max_epochs=1, barebones=True)
    with pytest.raises(ValueError, match="in place of `import pytorch_lightning as pl`"):
        other.fit(Other(), **{"datamodule" if by_keyword else "train_dataloaders": tiny()})
