from pathlib import Path

import pytest
import torch
import yaml
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.cli import LightningCLI
from lightning.pytorch.utilities import CombinedLoader

import lightning_data as ld
from lightning_data.cli import main
from lightning_data.models import Classifier
from tests import trainers
from tests.released import data as generated


def mixture(weights=(3, 1), rows=30, **options):
    first = ld.ArrayDataModule(trainers.rows(12), trainers.rows(3, 1), train_transforms=trainers.AUGMENTING, **options)
    second = ld.ArrayDataModule(trainers.rows(rows, 2), trainers.rows(4, 3), train_transforms=trainers.AUGMENTING)
    return ld.MixtureDataModule([first, second], weights, global_batch_size=8, returns=("image", "label", "index"))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """An uninterrupted model, and its checkpoint from the middle of the second epoch."""
    folder = tmp_path_factory.mktemp("run")
    saver = ModelCheckpoint(folder, "{step}", every_n_train_steps=7, save_top_k=-1)
    return trainers.fitted(mixture(), callbacks=[saver], enable_checkpointing=True), folder / "step=7.ckpt"


def test_a_run_resumes_exactly_in_mid_epoch(run):
    whole, checkpoint = run
    resumed = trainers.fitted(mixture(weights=[0.75, 0.25]), ckpt_path=checkpoint)
    assert resumed.seen == whole.seen[7:]
    assert resumed.weights() == whole.weights()
    assert resumed.validated[-1] == [list(range(7))]


def resume(checkpoint):
    model = trainers.fitted(mixture(), ckpt_path=checkpoint)
    return model.seen, model.weights()


def test_a_run_resumes_on_two_devices(run):
    whole, checkpoint = run
    (first, weights), (second, _) = trainers.in_ranks(2, resume, checkpoint)
    assert [(*one[:2], one[2] + other[2]) for one, other in zip(first, second, strict=True)] == whole.seen[7:]
    assert weights == pytest.approx(whole.weights(), abs=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, 1]}, r"weights was \[0.75, 0.25\] and is now \[0.5, 0.5\]"),
        ({"rows": 31}, "the training data has changed"),
        ({"train_subset": 10}, "member 0's train_subset was None and is now 10"),
        ({"eval_transforms": [trainers.AUGMENTING[-1]], "split_seed": 1}, "member 0's split_seed"),
    ],
)
def test_a_resume_notices_a_changed_weight_or_member(run, options, message):
    with pytest.warns(ld.DataWarning, match=message):
        trainers.fitted(mixture(**options), ckpt_path=run[1], max_steps=8)


def test_a_members_own_hooks_for_its_data_are_called():
    calls = []

    class Recording(ld.ArrayDataModule):
        def prepare_data(self):
            calls.append("prepare_data")

        def setup(self, stage):
            calls.append(f"setup {stage.value}")

        def teardown(self, stage):
            calls.append(f"teardown {stage.value}")

    member = Recording(trainers.rows(12), trainers.rows(3, 1), train_transforms=trainers.AUGMENTING)
    trainers.fitted(ld.MixtureDataModule([member], batch_size=4, returns=("image", "label", "index")), max_steps=1)
    assert calls == ["prepare_data", "setup fit", "teardown fit"]


def test_a_mixture_keeps_its_shares_beside_a_longer_data_set():
    mixed = mixture()
    mixed.returns = ["member"]
    longer = ld.ArrayDataModule(trainers.rows(80), val_split=0, batch_size=8)
    batches = ld.CombinedDataModule(train={"mixed": mixed, "longer": longer}).train_dataloader()
    members = torch.cat([batch["mixed"][0] for batch, *_ in CombinedLoader(batches)])
    assert members.bincount().tolist() == [60, 20]


def test_members_in_memory_must_be_passed_again(run):
    with pytest.raises(ValueError, match=r"load_from_checkpoint\(path, members=...\)"):
        ld.MixtureDataModule.load_from_checkpoint(run[1], weights_only=True)
    data = ld.MixtureDataModule.load_from_checkpoint(run[1], weights_only=True, members=mixture().members)
    assert trainers.summary(data.batch(epoch=1, step=2)) == run[0].seen[7][2]


SECRET = {"storage_options": {"secret": "hunter2"}}
SHORT = {"max_epochs": 1, "accelerator": "cpu", "enable_progress_bar": False, "enable_model_summary": False}


def check_saved(expected):
    checkpoint = next(Path("lightning_logs").rglob("*.ckpt"))
    assert not [file for file in Path("lightning_logs").rglob("*.*") if b"hunter2" in file.read_bytes()]
    loaded = ld.MixtureDataModule.load_from_checkpoint(checkpoint, weights_only=True)
    assert loaded.weights == [2, 1]
    assert all(map(torch.equal, loaded.batch(), expected.batch()))
    return checkpoint


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    generated.write_photos()
    arguments = [{"data_dir": "photos", "image_size": 8, "split_seed": seed} | SECRET for seed in (1, 2)]
    options = {"weights": [2, 1], "batch_size": 8, "num_workers": 0, "seed": 5}
    specs = [{"class_path": "lightning_data.ImageFolderDataModule", "init_args": own} for own in arguments]
    data = ld.MixtureDataModule([ld.ImageFolderDataModule(**own) for own in arguments], **options)
    return data, {"class_path": "lightning_data.MixtureDataModule", "init_args": {"members": specs} | options}


def test_a_scripts_checkpoint_holds_the_members_but_no_credentials(photos):
    data, _ = photos
    data.members[1].train_subset = 12
    trainers.L.Trainer(**SHORT).fit(Classifier(num_classes=3, dims=(3, 8, 8)), data)
    check_saved(data)


@pytest.mark.parametrize("named", [False, True])
def test_a_config_trains_and_its_checkpoint_predicts(photos, named):
    data, section = photos
    if named:
        section["init_args"]["members"] = dict(zip("ab", section["init_args"]["members"], strict=True))
    Path("mixed.yaml").write_text(yaml.dump({"data": section, "model": {"class_path": "Classifier"}, "trainer": SHORT}))
    assert main(["fit", "--config", "mixed.yaml"]) == 0
    checkpoint = check_saved(data)
    assert main(["predict", f"--ckpt_path={checkpoint}", "-o", "out.csv", "--trainer.accelerator=cpu"]) == 0
    assert len(Path("out.csv").read_text().splitlines()) == 1 + len(data.paths("predict"))
    new = [
        "predict",
        f"--ckpt_path={checkpoint}",
        "-o",
        "new.csv",
        "--data.data_dir=photos",
        "--trainer.accelerator=cpu",
    ]
    assert main(new) == 0
    assert len(Path("new.csv").read_text().splitlines()) == 1 + len(list(Path("photos").rglob("*.*")))


@pytest.mark.filterwarnings("ignore:LightningCLI's args parameter")
def test_a_plain_lightning_cli_builds_a_mixture(photos):
    data, section = photos
    config = {"data": section, "model": {"num_classes": 3, "dims": [3, 8, 8]}, "trainer": SHORT, "seed_everything": 0}
    cli = LightningCLI(Classifier, args={"fit": config, "subcommand": "fit"})
    assert repr(cli.datamodule.members[0]).startswith("ImageFolderDataModule(data_dir='photos'")
    check_saved(data)
