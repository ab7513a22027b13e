"""A resumed fit gives the batches and the weights of the uninterrupted one."""

import os
import signal
from pathlib import Path

import lightning as L
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint, OnExceptionCheckpoint
from lightning.pytorch.plugins.environments import SLURMEnvironment
from lightning.pytorch.utilities.exceptions import SIGTERMException

import lightning_data as ld
from lightning_data import transforms as T
from tests.trainers import Model, alone, fitted, in_ranks, rows, signal_own_group, strict, summary, tiny

HOOKS = (
    *("on_train_epoch_start", "on_train_batch_start", "on_after_backward", "on_train_batch_end"),
    *("on_validation_batch_start", "on_validation_end", "on_train_epoch_end", "on_train_end"),
)


@pytest.fixture(autouse=True)
def _no_warnings():
    strict()


class Saver(L.Callback):
    """Saves a checkpoint in each call of these hooks. `saved` has the path and the step of each."""

    def __init__(self, folder, hooks=HOOKS):
        self.folder, self.saved = Path(folder), []
        for hook in hooks:
            setattr(self, hook, lambda trainer, *_, hook=hook: self.save(trainer, hook))

    def save(self, trainer, hook):
        self.saved.append((self.folder / f"{len(self.saved)}-{hook}.ckpt", trainer.global_step))
        trainer.save_checkpoint(self.saved[-1][0])


def assert_goes_on(resumed, whole, path=None):
    assert resumed.seen == whole.seen[len(whole.seen) - len(resumed.seen) :], path
    assert resumed.weights() == whole.weights(), path
    assert resumed.global_step == whole.global_step, path
    assert all(batches == whole.validated[0] for batches in resumed.validated), path


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ({}, {"max_epochs": 2}),
        ({"val": 0}, {"max_steps": 7, "accumulate_grad_batches": 2}),
        ({"eval_batch_size": 4}, {"max_epochs": 2, "accumulate_grad_batches": 3, "val_check_interval": 2}),
        ({"substeps": 2}, {"max_steps": 5, "limit_train_batches": 2, "reload_dataloaders_every_n_epochs": 1}),
        ({"train": 19, "drop_last": False}, {"max_steps": 7, "val_check_interval": 2, "check_val_every_n_epoch": None}),
    ],
    ids=["epochs", "steps", "accumulation", "limited", "uneven"],
)
def test_a_checkpoint_from_any_hook_resumes_exactly(tmp_path, data, options):
    saver = Saver(tmp_path)
    whole = fitted(tiny(**data), callbacks=saver, **options)
    for path, _ in saver.saved:
        assert_goes_on(fitted(tiny(**data), ckpt_path=path, **options), whole, path)


@pytest.mark.parametrize("options", [{"max_epochs": 3}, {"max_steps": 6}], ids=["epochs", "steps"])
@pytest.mark.parametrize("val", [0, 7])
def test_a_second_resume_is_exact(tmp_path, options, val):
    hooks = "on_train_batch_end", "on_train_epoch_end"
    first = Saver(tmp_path / "first", hooks)
    whole = fitted(tiny(16, val), callbacks=first, **options)
    for path, _ in first.saved[:3]:
        second = Saver(tmp_path / path.stem, hooks)
        fitted(tiny(16, val), ckpt_path=path, callbacks=second, **options)
        for again, _ in second.saved[:4]:
            assert_goes_on(fitted(tiny(16, val), ckpt_path=again, **options), whole, again)


def test_a_run_that_max_steps_stopped_in_mid_epoch_goes_on_by_epochs(tmp_path):
    fitted(tiny(), max_steps=7).trainer.save_checkpoint(tmp_path / "stopped.ckpt")
    resumed = fitted(tiny(), ckpt_path=tmp_path / "stopped.ckpt")
    assert len(resumed.seen) == 8
    assert_goes_on(resumed, fitted(tiny()))


def test_the_steps_of_loggers_go_on_as_they_would_have(tmp_path):
    class Steps(L.Callback):
        def on_train_end(self, trainer, model):
            model.logged = trainer.fit_loop.epoch_loop._batches_that_stepped

    saver = Saver(tmp_path)
    fitted(tiny(16), callbacks=saver, max_epochs=2)
    for path, _ in saver.saved[:10]:
        assert fitted(tiny(16), ckpt_path=path, callbacks=Steps(), max_epochs=2).logged == 4, path


@pytest.fixture(scope="module")
def seventh(tmp_path_factory):
    """The checkpoint after 7 of 15 batches of a run with the global seed 5, and that run's model."""
    saver = Saver(tmp_path_factory.mktemp("run"), ["on_train_batch_end"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PL_GLOBAL_SEED", "5")
        whole = fitted(tiny(), callbacks=saver)
    return saver.saved[6][0], whole


class Counted(ld.Source):
    def __init__(self):
        self.images, labels = rows(40)
        self.columns, self.reads = {"label": labels}, 0

    def __len__(self):
        return 40

    def read(self, rows):
        self.reads += len(rows)
        return self.images[rows]


def test_resuming_reads_only_the_rows_that_are_left(tmp_path):
    def data(source):
        options = {"returns": ("image", "label", "index"), "train_transforms": [T.ToRange()]}
        return ld.DataModule(source, val_split=0, batch_size=8, num_workers=0, **options)

    saver, source = Saver(tmp_path, ["on_train_batch_end"]), Counted()
    fitted(data(Counted()), callbacks=saver, max_epochs=1)
    fitted(data(source), ckpt_path=saver.saved[3][0], max_epochs=1)
    assert source.reads == 8


def test_the_checkpoint_brings_its_seed_and_any_number_of_workers_goes_on(seventh):
    path, whole = seventh
    assert whole.seen != fitted(tiny()).seen
    resumed = fitted(tiny(num_workers=2), ckpt_path=path)
    assert len(resumed.seen) == 8
    assert_goes_on(resumed, whole)


def test_a_loader_that_is_made_before_the_counters_are_restored_resumes(seventh):
    class Asking(Model):
        def configure_optimizers(self):
            assert self.trainer.estimated_stepping_batches == 15
            return super().configure_optimizers()

    assert_goes_on(fitted(tiny(), Asking(), seventh[0]), seventh[1])


def test_load_from_checkpoint_gives_the_batches_of_the_run(seventh):
    path, whole = seventh
    data = ld.ArrayDataModule.load_from_checkpoint(path, train=rows(40), val=rows(7, 1))
    assert [summary(data.batch(epoch=epoch, step=step)) for epoch, step, _ in whole.seen] == [s[2] for s in whole.seen]


def test_a_fit_without_ckpt_path_starts_afresh_after_a_checkpoint_was_loaded(seventh):
    data = ld.ArrayDataModule.load_from_checkpoint(seventh[0], train=rows(40), val=rows(7, 1))
    assert fitted(data).seen == fitted(tiny()).seen


def test_the_state_is_small_plain_and_versioned(seventh):
    state = torch.load(seventh[0], weights_only=True)["ArrayDataModule"]
    assert (state["version"], state["epoch"], state["step"], state["seed"]) == (1, 1, 2, 5)
    assert len(repr(state)) < 600


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"train": 48}, "the training data has changed: other rows"),
        ({"seed": 1}, "seed was 5 and is now 1: the rest of this epoch may repeat"),
        ({"train_subset": 32}, "train_subset was None and is now 32"),
        ({"balance_classes": True}, "balance_classes was False and is now True"),
        ({"exclude": [3]}, "exclude has changed"),
        ({"train_transforms": [T.ToRange()]}, "transforms have changed: the same rows"),
    ],
)
def test_a_change_since_the_checkpoint_is_named(seventh, change, message):
    with pytest.warns(ld.DataWarning, match=message):
        fitted(tiny(**change), ckpt_path=seventh[0], max_epochs=2)


def test_one_change_does_not_hide_another(seventh):
    with pytest.warns(ld.DataWarning, match="exclude has"), pytest.warns(ld.DataWarning, match="transforms have"):
        fitted(tiny(exclude=[3], train_transforms=[T.ToRange()]), ckpt_path=seventh[0], max_epochs=2)


def test_another_global_batch_size_finishes_the_epoch_and_validates(seventh):
    path, whole = seventh
    with pytest.warns(ld.DataWarning, match="global batch size was 8 and is now 4"):
        resumed = fitted(tiny(global_batch_size=4), ckpt_path=path, max_epochs=2)
    assert [row for *_, batch in resumed.seen for row in batch] == [r for *_, b in whole.seen[7:10] for r in b]
    assert len(resumed.validated) == 1


def test_peeking_changes_nothing(tmp_path):
    class Peek(L.Callback):
        def look(self, trainer, *_):
            for loader in trainer.datamodule.train_dataloader(), trainer.train_dataloader or [0]:
                self.kept = iter(loader)
                next(self.kept)

        on_fit_start = on_train_epoch_start = on_train_batch_start = on_train_batch_end = look

    class PeekAtWorkers(L.Callback):
        def on_train_batch_end(self, trainer, *_):
            assert len(list(trainer.train_dataloader)) == 5

    whole, saver = fitted(tiny()), Saver(tmp_path, ["on_train_batch_end"])
    assert fitted(tiny(), callbacks=[Peek(), saver]).seen == whole.seen
    assert_goes_on(fitted(tiny(), ckpt_path=saver.saved[6][0], callbacks=Peek()), whole)
    assert fitted(tiny(num_workers=2), callbacks=PeekAtWorkers()).seen == whole.seen


def test_a_loader_passed_straight_to_fit_resumes(tmp_path):
    saver = Saver(tmp_path, ["on_train_batch_end", "on_train_epoch_end"])
    whole = fitted(tiny(24).loader("train"), callbacks=saver)
    assert whole.seen == fitted(tiny(24)).seen
    for path, _ in saver.saved:
        assert_goes_on(fitted(tiny(24).loader("train"), ckpt_path=path), whole, path)


class Signalled(Model):
    """Sends a signal to its process and its workers, as a scheduler does, from one place in one batch."""

    def __init__(self, number, place, batch, rank=None):
        super().__init__()
        self.number, self.place, self.batch, self.rank = number, place, batch, rank

    def reached(self, place):
        if (place, len(self.seen)) == (self.place, self.batch) and self.rank in (None, self.global_rank):
            self.place = None
            signal_own_group(self.number)

    def on_before_backward(self, loss):
        self.reached("before backward")

    def optimizer_step(self, *arguments):
        super().optimizer_step(*arguments)
        self.reached("after the update")  # the schedule and Lightning's counters have not moved yet

    def on_validation_batch_end(self, *_):
        self.reached("validation")


PREEMPTIONS = [("before backward", 6), ("before backward", 7), ("after the update", 7), ("after the update", 10)]
PREEMPTIONS += [("validation", 5)]
ACCUMULATING = {"accumulate_grad_batches": 2}


def terminated(folder, rank=None):
    whole = fitted(tiny(), **ACCUMULATING)
    for place, batch in PREEMPTIONS:
        saver = OnExceptionCheckpoint(folder / f"{place} {batch}")
        model = Signalled(signal.SIGTERM, place, batch, rank)
        with pytest.raises(SIGTERMException):
            fitted(tiny(num_workers=2), model, callbacks=saver, enable_checkpointing=True, **ACCUMULATING)
        assert batch <= len(model.seen) <= batch + 1
        assert_goes_on(fitted(tiny(), ckpt_path=saver.ckpt_path, **ACCUMULATING), whole, saver.ckpt_path)
    return True


def test_sigterm_anywhere_in_a_step_resumes_exactly(tmp_path):
    assert alone(terminated, tmp_path)


@pytest.mark.parametrize("rank", [None, 1], ids=["both ranks", "one rank"])
def test_sigterm_under_ddp_stops_all_ranks_at_one_batch(tmp_path, rank):
    assert all(in_ranks(2, terminated, tmp_path, rank))


def requeued(folder, rank=None):
    whole = fitted(tiny(eval_batch_size=4), **ACCUMULATING)
    world, own = whole.trainer.world_size, str(whole.global_rank)
    slurm = {"SLURM_NTASKS": str(world), "SLURM_NTASKS_PER_NODE": str(world), "SLURM_JOB_ID": "12", "SLURM_NODEID": "0"}
    os.environ.update(slurm, SLURM_PROCID=own, SLURM_LOCALID=own, PATH=f"{folder}:{os.environ['PATH']}")
    for place, batch in PREEMPTIONS:
        options = {"default_root_dir": folder / f"{place} {batch}", **ACCUMULATING}
        model = Signalled(signal.SIGUSR1, place, batch, rank)
        fitted(tiny(eval_batch_size=4, num_workers=2), model, plugins=SLURMEnvironment(), **options)
        assert_goes_on(model, whole)  # it trains on until SLURM stops it
        resumed = fitted(tiny(eval_batch_size=4), plugins=SLURMEnvironment(), **options)
        assert 15 - batch <= len(resumed.seen) <= 16 - batch
        assert len(resumed.validated) == (3 if place == "validation" else 2)
        assert_goes_on(resumed, whole, options)
    return True


@pytest.mark.parametrize(("count", "rank"), [(1, None), (2, 1)])
def test_slurms_signal_anywhere_in_a_step_resumes_exactly(tmp_path, count, rank):
    (tmp_path / "scontrol").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/requests\n')
    (tmp_path / "scontrol").chmod(0o755)
    assert all(in_ranks(count, requeued, tmp_path, rank))
    assert (tmp_path / "requests").read_text().splitlines() == ["requeue 12"] * len(PREEMPTIONS)


def killed(folder):
    saver = ModelCheckpoint(folder, "last", every_n_train_steps=2, enable_version_counter=False)
    model = Signalled(signal.SIGKILL, "before backward", 8)
    return fitted(tiny(num_workers=2), model, callbacks=saver, enable_checkpointing=True).seen


def test_a_killed_run_resumes_from_its_last_checkpoint(tmp_path):
    assert alone(killed, tmp_path) is None
    with pytest.warns(match="callbacks used to create the checkpoint"):
        resumed = fitted(tiny(), ckpt_path=tmp_path / "last.ckpt")
    assert len(resumed.seen) == 9
    assert_goes_on(resumed, fitted(tiny()))
