import json
import subprocess
import sys
import typing
import warnings
from pathlib import Path

import lightning as L
import pytest
import torch
import yaml
from lightning.pytorch.cli import LightningCLI
from torchvision.transforms import v2

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.cli import main
from lightning_data.cli.configs import build_data
from lightning_data.models import Autoencoder, Classifier
from lightning_data.transforms.specs import described, to_spec
from tests.layouts import imagefolder, mnist

QUIET = ["--trainer.accelerator=cpu", "--trainer.enable_progress_bar=false", "--trainer.enable_model_summary=false"]
SHORT = [*QUIET, "--trainer.max_epochs=1", "--trainer.limit_train_batches=3", "--trainer.limit_val_batches=0"]
NESTED = """
seed_everything: true
model: Classifier
data:
  class_path: DigitsDataModule
  init_args:
    train_transforms:
      - class_path: RandomApply
        init_args:
          transforms: [{class_path: RandomCrop, init_args: {size: 8, padding: 1}}]
      - class_path: RandomChoice
        init_args:
          transforms:
            - RandomHorizontalFlip
            - [RandomVerticalFlip, {class_path: torchvision.transforms.v2.RandomInvert, init_args: {p: 0.3}}]
      - ToRange
"""


class Recorder(L.Callback):
    def on_train_batch_start(self, trainer, module, batch, index):
        torch.save(batch, f"{trainer.log_dir}/batch_{trainer.global_step}.pt")


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_folder(version):
    return Path(f"lightning_logs/version_{version}")


def checkpoint(version):
    return str(next(run_folder(version).glob("checkpoints/*.ckpt")))


def test_the_demo_reaches_95_percent_and_its_predictions_are_saved():
    assert main(["fit", *QUIET]) == 0
    for command in "validate", "test", "predict":
        assert main([command, "--ckpt_path", checkpoint(0)]) == 0
    predicted = torch.cat(torch.load(run_folder(3) / "predictions_0.pt")).argmax(1).numpy()
    assert (predicted == ld.DigitsDataModule().targets("test")).mean() >= 0.95


def test_a_model_that_takes_only_some_of_the_links_comes_back_from_its_checkpoint():
    assert main(["fit", "--model=Autoencoder", *SHORT]) == 0
    assert main(["test", "--ckpt_path", checkpoint(0)]) == 0
    assert Autoencoder.load_from_checkpoint(checkpoint(0)).dims == (1, 8, 8)


def test_the_saved_config_and_the_checkpoint_give_the_batches_of_the_run():
    Path("mine.yaml").write_text(NESTED)
    assert main(["fit", "--config=mine.yaml", *SHORT, f"--trainer.callbacks+={__name__}.Recorder"]) == 0
    L.seed_everything(1)
    assert main(["fit", "-c", str(run_folder(0) / "config.yaml")]) == 0
    saved = (run_folder(0) / "config.yaml").read_text()
    assert "# lightning_data config format 1" in saved.splitlines()
    seed = yaml.safe_load(saved)["seed_everything"]
    choice = T.RandomChoice([T.RandomHorizontalFlip(), [T.RandomVerticalFlip(), v2.RandomInvert(0.3)]])
    in_python = ld.DigitsDataModule(
        seed=seed, train_transforms=[T.RandomApply([T.RandomCrop(8, padding=1)]), choice, T.ToRange()]
    )
    L.seed_everything(2)
    restored = ld.DigitsDataModule.load_from_checkpoint(checkpoint(0))
    for step in range(3):
        first, second = (torch.load(run_folder(version) / f"batch_{step}.pt") for version in (0, 1))
        for other in second, in_python.batch(step=step), restored.batch(step=step):
            torch.testing.assert_close(other, first, rtol=0, atol=0)
    assert Classifier.load_from_checkpoint(checkpoint(0)).dims == (1, 8, 8)


def test_a_run_resumes_from_its_checkpoint_alone():
    assert main(["fit", *SHORT, "--data.batch_size=8", f"--trainer.callbacks+={__name__}.Recorder"]) == 0
    assert main(["fit", f"--ckpt_path={checkpoint(0)}", "--trainer.max_epochs=2"]) == 0
    expected = ld.DigitsDataModule(batch_size=8, seed=0).batch(epoch=1)
    torch.testing.assert_close(torch.load(run_folder(1) / "batch_3.pt"), expected, rtol=0, atol=0)


def test_credentials_reach_no_file_and_no_message(samples, capsys):
    imagefolder.write(Path("photos"), samples)
    data = ["--data=ImageFolderDataModule", "--data.data_dir=photos", "--data.storage_options={key: hunter2}"]
    assert main(["fit", *SHORT, *data, "--data.batch_size=2", "--data.num_workers=0"]) == 0
    assert main(["fit", *data, "--data.batch_size=0"]) == main(["fit", *data, "--data.batch_size=x"]) == 2
    mnist.write(Path("data"), samples)
    assert (
        main(["fit", *SHORT, "-c", "mnist", "--data.download=false", "--data.mirror=http://me:hunter2@127.0.0.1"]) == 0
    )
    files = [path for path in Path("lightning_logs").rglob("*") if path.is_file()]
    assert sum(path.name == "config.yaml" or path.suffix == ".ckpt" for path in files) == 4
    assert [path for path in files if b"hunter2" in path.read_bytes()] == []
    assert "hunter2" not in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data.batch_size=0"], "ValueError: batch_size=0 must be a whole number of at least 1."),
        (["--data.batch_sze=1"], "data: Option 'batch_sze' is not accepted. Did you mean \"batch_size\"?"),
        (["--data=CIFAR1DataModule"], 'No class is known as "CIFAR1DataModule"'),
        (["--data.train_transforms=[RandomCorp]"], 'train_transforms: No class is known as "RandomCorp"'),
        (["--data.train_transforms=[{class_path: Resize, init_args: {size: -1}}]"], "Resize: size=-1"),
        (["--data.train_transforms={class_path: Resize, init_args: {size: -1}}"], "Resize: size=-1"),
        (["--data.split_seed=4294967296"], "split_seed=4294967296 must be below"),
        (["--data.recipe=pretrained"], "recipe pretrained needs an argument"),
        (["--data.returns=[image]"], "Classifier needs returns="),
        (["--config", "cifar"], 'Did you mean "cifar10"?'),
        (["--config", "cifar10", "--data.download=false"], "DataError: data/cifar-10-python.tar.gz is missing."),
        (["--ckpt_path", "last.ckpt"], "needs --config"),
        (["--config", "digits", "--ckpt_path", "last.ckpt"], "not found"),
    ],
)
def test_a_fault_is_one_line_and_status_2(arguments, message, capsys):
    assert main(["fit", *QUIET, *arguments]) == 2
    last = capsys.readouterr().err.splitlines()[-1]
    assert last.startswith(("ValueError: ", "DataError: "))
    assert message in last


@pytest.mark.filterwarnings("default::lightning_data.errors.DataWarning")
def test_a_warning_about_the_data_is_shown_without_our_source_line(capsys):
    assert main(["validate", *QUIET, "--data.eval_subset=2"]) == 0
    assert "\nDataWarning: The val subset has lost 8 of its 10 classes" in "\n" + capsys.readouterr().err


def test_help_shows_each_options_documentation(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["fit", "--data.help", "CIFAR100DataModule"])
    text = " ".join(capsys.readouterr().out.split())
    assert all(doc in text for doc in ("their 20 superclasses", "Fetch files that", "Train in a new order"))


def test_the_first_help_does_not_wait_for_torch():
    command = [sys.executable, "-X", "importtime", "-m", "lightning_data", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True, cwd=Path(ld.__file__).parents[1])
    assert all(word in result.stdout for word in ("fit", "audit", "cifar10"))
    assert not {"torch", "numpy"} & {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


@pytest.mark.parametrize(("text", "rows"), [("1", 1), ("1.0", 1438), ("0.1", 144), ("1e-1", 144), ("100", 100)])
def test_a_subset_is_a_count_or_a_fraction_as_it_is_written(text, rows):
    typing.Optional[float | int | None]  # noqa: UP045 - as another library may have left in typing's cache
    Path("mine.yaml").write_text(f"data: {{class_path: DigitsDataModule, init_args: {{train_subset: {text}}}}}")
    with warnings.catch_warnings(action="ignore"):  # one row loses nine classes
        for config, more in ("mine.yaml", []), ("digits", [f"--data.train_subset={text}"]):
            assert len(build_data(config, ["--data.val_split=0", *more]).indices()) == rows


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("vdm", ld.recipes.vdm()),
        ("{name: vdm, augment: true}", ld.recipes.vdm(augment=True)),
        ("{train: [RandomHorizontalFlip], eval: []}", ld.Recipe([T.RandomHorizontalFlip()], [])),
    ],
)
def test_a_recipe_is_a_name_a_call_or_two_stacks(text, expected):
    assert build_data("digits", [f"--data.recipe={text}"])._batch_task.recipe == expected


def test_one_argument_of_a_configs_recipe_can_be_overridden():
    assert build_data("vdm_cifar10", ["--data.recipe.augment=true"])._batch_task.recipe == ld.recipes.vdm(augment=True)


@pytest.mark.parametrize("name", [name for name in ld.recipes.__all__ if name not in ("Recipe", "pretrained")])
def test_the_ops_of_every_recipe_survive_being_written_as_yaml(name, capsys):
    recipe = getattr(ld.recipes, name)()
    stacks = {"train_transforms": to_spec(recipe.train), "eval_transforms": to_spec(recipe.eval)}
    with pytest.raises(SystemExit, match="0"):
        main(["fit", *(f"--data.{side}={json.dumps(ops)}" for side, ops in stacks.items()), "--print_config"])
    Path("saved.yaml").write_text(capsys.readouterr().out)
    assert described(build_data("saved.yaml").train_transforms) == described(recipe.train)


@pytest.mark.parametrize("subclass_mode", [False, True])
def test_a_users_own_cli_takes_our_datamodules(subclass_mode, monkeypatch):
    data = ["--data=DigitsDataModule"] * subclass_mode
    options = ["--data.batch_size=8", "--data.train_transforms=[RandomHorizontalFlip, ToRange]"]
    monkeypatch.setattr(
        sys, "argv", ["mine.py", "fit", *SHORT, "--model.num_classes=10", "--model.dims=[1, 8, 8]", *data, *options]
    )
    cli = LightningCLI(Classifier, None if subclass_mode else ld.DigitsDataModule)
    restored = ld.DigitsDataModule.load_from_checkpoint(checkpoint(0))
    assert (cli.trainer.global_step, restored.batch_size) == (3, 8)
    torch.testing.assert_close(restored.batch(), cli.datamodule.batch(), rtol=0, atol=0)
