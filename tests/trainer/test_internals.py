"""Each private name of Lightning that is used. If one fails, Lightning has changed: mend trainer/internals.py."""

import ast
import signal
from pathlib import Path

import lightning as L
import torch
from lightning.pytorch.callbacks import BatchSizeFinder
from lightning.pytorch.cli import LightningCLI
from lightning.pytorch.plugins.environments import SLURMEnvironment

import lightning_data as ld
from lightning_data.trainer import internals
from tests.trainers import Model, fitted, tiny, trainer

PACKAGE = Path(ld.__file__).parent


def test_no_other_file_imports_a_private_name_of_lightning_or_reads_one_off_a_trainer():
    faults = []
    for file in set(PACKAGE.rglob("*.py")) - {Path(internals.__file__)}:
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "lightning":
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.Attribute) and ast.unparse(node.value).endswith("trainer"):
                names = [node.attr]
            else:
                continue
            private = [name for name in names if name == "fit_loop" or (name[0] == "_" and name[1] != "_")]
            faults += [f"{file.name}: {name}" for name in private]
    assert not faults


def test_the_counters_have_the_stages_of_epochs_and_batches_and_can_be_edited():
    fit = fitted(tiny(), max_steps=7).trainer
    counters = internals.counters(fit)
    assert counters[internals.BATCHES]["total"] == dict.fromkeys(internals.STAGES, 7)
    assert counters[internals.BATCHES]["current"]["processed"] == 2
    assert counters[internals.BATCHES]["is_last_batch"] is False
    assert counters[internals.EPOCHS]["current"]["started"] == 2
    assert counters[internals.VALIDATION_BATCHES].keys() == {"total", "current", "is_last_batch"}
    assert counters[internals.EPOCH_LOOP] == {internals.LOGGER_STEP: 7}
    with internals.editing_counters(fit) as counters:
        counters[internals.EPOCHS]["current"]["completed"] = 9
    assert fit.current_epoch == 9


def test_a_datamodule_sees_the_counters_of_the_checkpoint_that_is_being_loaded(tmp_path):
    class Watching(L.LightningDataModule):
        def train_dataloader(self):
            self.later = internals.is_loading(self.trainer)
            return tiny().train_dataloader()

        def state_dict(self):
            return {"any": 1}

        def load_state_dict(self, _):
            self.seen = internals.is_loading(self.trainer), internals.counters(self.trainer)[internals.BATCHES]["total"]

    fitted(Watching(), max_steps=5, limit_val_batches=0).trainer.save_checkpoint(tmp_path / "a.ckpt")
    fitted(data := Watching(), ckpt_path=tmp_path / "a.ckpt", max_steps=5, limit_val_batches=0)
    assert data.seen == (True, dict.fromkeys(internals.STAGES, 5))
    assert data.later is False


def test_the_limit_on_training_batches_is_lightnings_own():
    assert [internals.limited_steps(trainer(limit_train_batches=limit), 10) for limit in (0.5, 3, 1.0)] == [5, 3, 10]


def test_only_the_request_for_a_training_batch_is_a_fetch():
    seen = {}

    class Batches:
        def __init__(self, name):
            self.name = name

        def __iter__(self):
            seen[self.name] = internals.fetching_trainer()
            yield tiny().batch()

    class Looking(Model):
        def on_train_batch_start(self, *_):
            list(Batches("look"))

    fit = trainer(max_epochs=1)
    fit.fit(Looking(), Batches("train"), Batches("val"))
    assert seen == {"train": fit, "look": None, "val": None}


def test_a_logged_mean_counts_its_rows_in_an_attribute_that_can_be_a_float():
    class Counting(Model):
        def on_validation_epoch_end(self):
            internals.count_logged_rows_in_floats(self.trainer)
            self.counts = [metric.cumulated_batch_size for metric in self.trainer._results.values()]

    trainer().validate(model := Counting(), tiny(val=7), verbose=False)
    assert [(count.item(), count.dtype) for count in model.counts] == [(7, torch.float32)]


def test_the_trainers_settings_are_where_they_are_looked_for():
    finder = BatchSizeFinder(batch_arg_name="rows")
    given = {"reload_dataloaders_every_n_epochs": 2, "overfit_batches": 2}
    fit = trainer(callbacks=[finder], plugins=[SLURMEnvironment(requeue_signal=signal.SIGHUP)], **given)
    assert internals.cluster_environment(fit).requeue_signal == signal.SIGHUP
    assert internals.callbacks(fit) is fit.callbacks
    assert (internals.tuned_option(fit), internals.reloads_loaders(fit), internals.overfits(fit)) == (
        "rows",
        True,
        True,
    )


def test_hyperparameters_can_be_replaced():
    internals.set_hyperparameters(data := L.LightningDataModule(), {"a": 1}, initial=True)
    assert data.hparams.a == data.hparams_initial.a == 1


def test_a_command_line_hands_over_its_config_and_lets_models_be_made_another_way(monkeypatch):
    class CLI(internals.SavesOnlyTakenLinks, LightningCLI):
        def _model(self, *args, applied_instantiation_links, **options):
            self.made = super()._model(*args, applied_instantiation_links=applied_instantiation_links, **options)
            return self.made

    monkeypatch.setattr("sys.argv", ["any"])
    arguments = ["--data.recipe=mnist", "--trainer.logger=false", "--model=tests.trainers.Model"]
    cli = CLI(None, ld.DigitsDataModule, seed_everything_default=False, run=False, args=arguments)
    assert cli.model is cli.made
    assert "_instantiator" in cli.datamodule.hparams  # which only the config has
