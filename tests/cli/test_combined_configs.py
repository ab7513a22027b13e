"""A CombinedDataModule in configs and checkpoints."""

import pytest
import torch
import yaml
from lightning.pytorch.cli import LightningCLI

import lightning_data as ld
from lightning_data.cli import main
from lightning_data.models import Classifier

pytestmark = pytest.mark.filterwarnings("error::lightning_data.DataWarning")


def digits(**options):
    return {"class_path": "lightning_data.DigitsDataModule", "init_args": {"num_workers": 0, **options}}


NOISY = [{"class_path": "lightning_data.transforms.RandomHorizontalFlip", "init_args": {"p": 1.0}}]
MEMBERS = {
    "train": {"small": digits(batch_size=8), "large": digits(batch_size=16)},
    "val": {"plain": digits(), "flipped": digits(eval_transforms=NOISY)},
    "test": digits(),
    "epoch_of": "large",
}
TRAINER = {"accelerator": "cpu", "max_epochs": 1, "limit_train_batches": 3, "enable_progress_bar": False}


def written(folder, **config):
    (folder / "combined.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return str(folder / "combined.yaml")


def test_the_command_fits_and_validates_and_the_checkpoint_restores_the_members(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = {"class_path": "CombinedDataModule", "init_args": MEMBERS}
    assert main(["fit", "-c", written(tmp_path, model={"class_path": "Classifier"}, data=data, trainer=TRAINER)]) == 0
    (path,) = tmp_path.rglob("*.ckpt")
    for checkpoint in path, tmp_path / "moved.ckpt":  # with the saved config, and without
        path = path.rename(checkpoint)
        capsys.readouterr()
        assert main(["validate", "--ckpt_path", str(path)]) == 0
        printed = capsys.readouterr().out
        assert "val_accuracy/plain" in printed
        assert "val_accuracy/flipped" in printed
    assert main(["predict", "--ckpt_path", str(path), "-o", "new.csv", "--data.data_dir", "."]) == 2
    assert "may each prepare new data differently" in capsys.readouterr().err
    loaded = ld.CombinedDataModule.load_from_checkpoint(path)
    assert {name: len(part[0]) for name, part in loaded.batch().items()} == {"small": 8, "large": 16}
    assert list(loaded.members("val")) == ["plain", "flipped"]


def test_a_plain_lightning_cli_builds_the_members(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["train.py"])
    config = written(tmp_path, model={"num_classes": 10, "dims": [1, 8, 8]}, data=MEMBERS, trainer=TRAINER)
    cli = LightningCLI(Classifier, ld.CombinedDataModule, args=["fit", "-c", config, "--seed_everything=4"])
    assert {"val_loss/plain", "val_loss/flipped"} <= cli.trainer.callback_metrics.keys()
    (path,) = tmp_path.rglob("*.ckpt")
    loaded = ld.CombinedDataModule.load_from_checkpoint(path)
    assert torch.equal(loaded.batch(step=2)["small"][0], cli.datamodule.batch(step=2)["small"][0])
    assert loaded.members()["large"].hparams["batch_size"] == 16


def test_a_checkpoint_of_a_script_restores_the_members_and_their_seed(tmp_path):
    from tests.trainers import trainer

    member = ld.DigitsDataModule(batch_size=8, seed=5, num_workers=0)
    data = ld.CombinedDataModule({"a": member, "b": member}, member)
    run = trainer(max_steps=1)
    run.fit(Classifier(10, data.dims), data)
    run.save_checkpoint(tmp_path / "run.ckpt")
    loaded = ld.CombinedDataModule.load_from_checkpoint(tmp_path / "run.ckpt")
    assert torch.equal(loaded.batch(step=4)["b"][0], data.batch(step=4)["b"][0])


def test_info_and_show_take_the_config_and_commands_for_one_data_set_say_so(tmp_path, capsys):
    config = written(tmp_path, data={"class_path": "CombinedDataModule", "init_args": MEMBERS})
    assert main(["info", config]) == 0
    assert "flipped: DigitsDataModule" in capsys.readouterr().out
    assert main(["show", config, "--count=4", "-o", str(tmp_path / "batch.png")]) == 0
    assert (tmp_path / "batch.png").is_file()
    assert main(["audit", config]) == 2
    assert "takes one data set" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("member", "message"),
    [(digits(batch_sise=4), 'Did you mean "batch_size"'), ({"class_path": "Digit"}, 'No class is known as "Digit"')],
)
def test_a_mistake_in_a_named_member_is_the_one_that_is_reported(member, message, tmp_path, capsys):
    members = {"val": {"sound": digits(val_split="all"), "wrong": member}}
    assert main(["info", written(tmp_path, data={"class_path": "CombinedDataModule", "init_args": members})]) == 2
    assert message in capsys.readouterr().err
