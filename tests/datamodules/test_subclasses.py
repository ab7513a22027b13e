"""Subclasses as Lightning users write them."""

import pytest
from lightning.pytorch.cli import LightningCLI

import lightning_data as ld
from tests.layouts import imagefolder
from tests.trainers import Model, fitted, rows, tiny, trainer


class Own(ld.ArrayDataModule):
    def __init__(data, size=8, **options):
        super().__init__(rows(40), batch_size=size, val_split=0, returns=("image", "label", "index"), **options)

    def setup(self, stage):
        self.other = tiny(val=3)

    def val_dataloader(self):
        return self.other.val_dataloader()


def test_a_setup_that_does_not_call_ours_still_resumes(tmp_path):
    fitted(Own(size=4), max_steps=3).trainer.save_checkpoint(tmp_path / "third.ckpt")
    resumed = fitted(Own.load_from_checkpoint(tmp_path / "third.ckpt"), ckpt_path=tmp_path / "third.ckpt", max_steps=8)
    assert resumed.seen == fitted(Own(size=4), max_steps=8).seen[3:]


def test_a_validation_loader_of_its_own_is_used_where_no_rows_are_held_out():
    assert fitted(Own(), max_epochs=1).validated == [[[0, 1, 2]]]
    with pytest.raises(ld.DataError, match="no rows in a val split"):
        trainer().validate(Model(), tiny(val=0))


@pytest.mark.filterwarnings("ignore:LightningCLI's args parameter")
@pytest.mark.parametrize("subclass_mode", [False, True])
def test_any_lightning_cli_saves_no_credentials(tmp_path, samples, subclass_mode, monkeypatch):
    monkeypatch.chdir(tmp_path)
    imagefolder.write(tmp_path / "photos", samples)
    data = ["--data=lightning_data.ImageFolderDataModule"] * subclass_mode
    data += ["--data.data_dir=photos", '--data.storage_options={"secret": "hunter2"}', "--data.val_split=0"]
    cli = LightningCLI(
        Model,
        ld.ImageFolderDataModule,
        subclass_mode_data=subclass_mode,
        seed_everything_default=False,
        run=False,
        args=[*data, "--trainer.max_steps=0", "--trainer.limit_train_batches=0", "--trainer.logger=false"],
    )
    cli.trainer.fit(cli.model, cli.datamodule)
    saved = (tmp_path / "config.yaml").read_text()
    assert "photos" in saved
    assert "hunter2" not in saved
    assert cli.datamodule.storage_options == {"secret": "hunter2"}
