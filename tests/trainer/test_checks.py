"""What a run is told when its data is not what the model or the checkpoint expects."""

import numpy as np
import pytest
import torch
from lightning.pytorch.plugins.precision import DeepSpeedPrecision

import lightning_data as ld
from lightning_data.sources.arrays import ArraySource
from lightning_data.trainer.devices import warn_of_rounding
from tests.trainers import Model, fitted, in_ranks, rows, tiny, trainer


def named(*classes):
    images, labels = rows(16)
    pair = images, np.array(classes)[labels]
    return ld.ArrayDataModule(pair, pair, pair, batch_size=8, returns=("image", "label", "index"))


@pytest.fixture
def checkpoint(tmp_path):
    fitted(named("cat", "dog"), max_steps=1).trainer.save_checkpoint(tmp_path / "pets.ckpt")
    return tmp_path / "pets.ckpt"


def test_labels_that_have_shifted_since_training_are_not_scored(checkpoint):
    message = 'Only the checkpoint has "cat". Only the data has "kitten". These have other labels.*"dog"'
    with pytest.raises(ld.DataError, match=message):
        trainer().validate(Model(), named("kitten", "dog"), ckpt_path=checkpoint)
    pair = rows(16)[0], np.array(["kitten", "dog"] * 8)
    with pytest.raises(ld.DataError, match=message):
        ld.ArrayDataModule.load_from_checkpoint(checkpoint, train=pair, val=pair, test=pair).val_dataloader()
    with pytest.warns(ld.DataWarning) as caught:
        fitted(named("kitten", "dog"), ckpt_path=checkpoint, max_steps=2)
    assert any("Only the data has" in str(warning.message) for warning in caught)


def test_a_class_that_is_renamed_in_place_draws_a_warning_and_the_same_names_none(checkpoint):
    with pytest.warns(ld.DataWarning, match='Only the checkpoint has "cat". Only the data has "cats"'):
        trainer().validate(Model(), named("cats", "dog"), ckpt_path=checkpoint, verbose=False)
    assert trainer().validate(Model(), named("cat", "dog"), ckpt_path=checkpoint, verbose=False)


@pytest.mark.parametrize(("column", "message"), [("label", "the labels have"), ("age", 'the column "age" has')])
def test_any_returned_column_that_has_changed_is_noticed_on_resume(column, message):
    def loader(**changed):
        columns = {"label": np.linspace(0, 1, 16), "age": np.arange(16)} | changed
        source = ArraySource(rows(16)[0], columns)
        return ld.DataModule(source, val_split=0, batch_size=8, returns=("image", "label", "age")).loader("train")

    state = loader().state_dict()
    loader().load_state_dict(state)
    with pytest.warns(ld.DataWarning, match=f"{message} changed"):
        loader(**{column: np.linspace(0, 2, 16)}).load_state_dict(state)


def test_a_holdout_that_lacks_a_class_says_so():
    labels = np.array([0] * 19 + [1])
    data = ld.ArrayDataModule((rows(20)[0], labels), batch_size=8, returns=("image", "label", "index"))
    assert data.info().notes["val"] == {"classes of the training rows that it lacks": '"1"'}
    with pytest.warns(ld.DataWarning, match='No validation row is of the classes "1"'):
        fitted(data, max_steps=1)


def test_rounding_is_noticed_under_deepspeeds_mixed_precision_too():
    fit = trainer(precision="bf16-mixed")
    warn_of_rounding(fit, "boxes")
    fit.strategy.precision_plugin = DeepSpeedPrecision("bf16-mixed")
    with pytest.warns(ld.DataWarning, match="bfloat16, which moves boxes.*other than DeepSpeed"):
        warn_of_rounding(fit, "boxes")


class LogsNumbers(Model):
    def validation_step(self, batch):
        self.log("place", batch[2].float().mean(), sync_dist=True, batch_size=len(batch[2]))
        self.log("right", 1.0, sync_dist=True, batch_size=len(batch[2]))


def means_and_callbacks():
    means = trainer().validate(LogsNumbers(), tiny(val=5), verbose=False)[0]
    fits = [fitted(tiny(hold_signals=hold), max_steps=1).trainer for hold in (True, False)]
    return means, [[type(callback).__name__ for callback in fit.callbacks] for fit in fits]


def test_logged_means_are_exact_on_uneven_ranks_and_the_held_signals_can_be_turned_off():
    for means, (held, not_held) in in_ranks(2, means_and_callbacks):
        assert means == {"place": torch.arange(5.0).mean().item(), "right": 1.0}
        assert "HeldSignals" in held
        assert "HeldSignals" not in not_held


def test_another_datamodule_that_scores_a_fitted_model_compares_its_classes():
    model = fitted(tiny(classes=["cat", "dog"]), max_steps=1)
    trainer().validate(model, tiny(classes=["cat", "dog"]), verbose=False)
    with pytest.warns(ld.DataWarning, match='other labels than in training: "dog", "cat"'):
        trainer().validate(model, tiny(classes=["dog", "cat"]), verbose=False)
