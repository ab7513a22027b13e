"""Training loaders that Lightning cycles through, that are wrapped, or that change from epoch to epoch."""

import queue
import threading

import lightning as L
import pytest
from lightning.pytorch.callbacks import ModelCheckpoint

import lightning_data as ld
from lightning_data import transforms as T
from tests.trainers import AUGMENTING, Model, fitted, rows, summary, tiny

OPTIONS = {"val_split": 0, "returns": ("image", "label", "index"), "train_transforms": AUGMENTING}


def checkpoints(folder):
    return [ModelCheckpoint(folder, "{step}", every_n_train_steps=1, save_top_k=-1)]


def assert_resumes_from(steps, make, folder, model=Model, **options):
    whole = fitted(make(), model(), callbacks=checkpoints(folder), enable_checkpointing=True, **options)
    for step in steps:
        resumed = fitted(make(), model(), ckpt_path=folder / f"step={step}.ckpt", **options)
        assert resumed.seen == whole.seen[step:], step
    return whole


class OnLabelled(Model):
    def training_step(self, batch, batch_idx):
        self.seen.append((self.current_epoch, batch_idx, summary(batch["l"]), summary(batch["u"])))
        return self(batch["l"][0]).sum() * 0


class OwnIsShort(ld.ArrayDataModule):
    def train_dataloader(self):
        return {"l": super().train_dataloader(), "u": tiny(train=56, val=0).train_dataloader()}


class OtherIsShort(ld.ArrayDataModule):
    def train_dataloader(self):
        return {"l": tiny(train=16, val=0).train_dataloader(), "u": super().train_dataloader()}


@pytest.mark.parametrize(("cls", "count"), [(OwnIsShort, 16), (OtherIsShort, 56)])
def test_every_cycle_of_the_shorter_loader_is_new_and_resumes(cls, count, tmp_path):
    def make():
        return cls(rows(count), batch_size=8, **OPTIONS)

    seen = assert_resumes_from([2, 5, 7, 11], make, tmp_path, OnLabelled, max_epochs=2).seen
    labelled = [batch for _, _, batch, _ in seen]
    assert len({str(batch) for batch in labelled}) == len(labelled) == 14
    for first in 0, 2, 4, 7, 9, 11:
        assert sorted(index for batch in labelled[first : first + 2] for index, _ in batch) == list(range(16))


class ReadsAhead:
    """Like XLA's loader: `iter` starts a thread that reads the whole loader."""

    def __init__(self, loader):
        self.loader = loader

    def __len__(self):
        return len(self.loader)

    def __iter__(self):
        batches = queue.Queue()
        thread = threading.Thread(target=lambda: [batches.put(batch) for batch in [*self.loader, None]])
        thread.start()
        thread.join()
        return iter(batches.get, None)


class Delegates(ReadsAhead):
    def __iter__(self):
        return map(tuple, self.loader)


@pytest.mark.parametrize("wrapper", [ReadsAhead, Delegates])
@pytest.mark.parametrize("asks_early", [False, True])
def test_a_wrapped_loader_resumes_in_mid_epoch(wrapper, asks_early, tmp_path):
    class Wrapped(ld.ArrayDataModule):
        def train_dataloader(self):
            return wrapper(super().train_dataloader())

    class Asking(Model):
        def configure_optimizers(self):
            assert not asks_early or self.trainer.estimated_stepping_batches == 10
            return super().configure_optimizers()

    whole = assert_resumes_from(
        [2, 5, 8], lambda: Wrapped(rows(40), batch_size=8, **OPTIONS), tmp_path, Asking, max_epochs=2
    )
    assert whole.seen == fitted(tiny(val=0), max_epochs=2).seen


class Growing(ld.ArrayDataModule):
    def train_dataloader(self):
        self.batch_size = (4, 12, 6)[self.trainer.current_epoch]
        return super().train_dataloader()


def test_a_batch_size_for_each_epoch_resumes_at_the_right_step(tmp_path):
    def make():
        return Growing(rows(24), batch_size=8, **OPTIONS)

    seen = assert_resumes_from([3, 5, 6, 7, 8, 10], make, tmp_path, reload_dataloaders_every_n_epochs=1).seen
    assert [len(batch) for _, _, batch in seen] == [4] * 6 + [12] * 2 + [6] * 4


def test_an_option_that_a_fit_will_not_follow_draws_a_warning():
    class Changing(L.Callback):
        def on_train_epoch_end(self, trainer, _):
            trainer.datamodule.train_transforms = [T.ToRange(0, 1)]

    with pytest.warns(ld.DataWarning, match="train_transforms is set during a fit.*reload_dataloaders_every_n_epochs"):
        fitted(tiny(val=0), callbacks=[Changing()], max_epochs=1)
    data = tiny(val=0)
    seen = fitted(data, callbacks=[Changing()], max_epochs=2, reload_dataloaders_every_n_epochs=1).seen
    assert seen[5][2] == summary(data.batch(epoch=1))
