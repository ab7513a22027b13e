import json
from pathlib import Path

import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st

from lightning_data.cli import main
from lightning_data.cli.configs import build_data
from lightning_data.cli.parsing import Parser
from tests.released.data import picture, png

NAMES = ["1e3", "no", "007", "008", "1_000", "null", "1:30", "0x1F", "1.50", "2020-01-01"]
FOLDER = {"class_path": "ImageFolderDataModule", "init_args": {"data_dir": "2e5"}}
FIT = ["--model.width=2", "--trainer.max_steps=1", "--trainer.accelerator=cpu", "--trainer.enable_progress_bar=false"]


@pytest.fixture(autouse=True)
def _photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in NAMES:
        Path("2e5", name.replace(":", "")).mkdir(parents=True)
        Path("2e5", name.replace(":", ""), "0.png").write_bytes(png(picture(0)))


@pytest.mark.parametrize(
    "arguments",
    [
        [f"--data.classes=[{', '.join(NAMES)}]"],
        ["--data.init_args.classes", f"[{', '.join(NAMES)}]"],
        [f"--data.classes={json.dumps(NAMES)}"],
        [f"--data.classes=[{NAMES[0]}]", f"--data.classes+=[{', '.join(NAMES[1:])}]"],
    ],
)
def test_class_names_on_the_command_line_are_taken_as_spelt(arguments):
    assert build_data(FOLDER, arguments).hparams["classes"] == NAMES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_names_in_a_config_need_no_quotes(encoding):
    options = f"{{data_dir: '2e5', classes: [é, {', '.join(NAMES)}], returns: {{x: image, y: label, on: index}}}}"
    Path("own.yaml").write_text(f"data: {{class_path: ImageFolderDataModule, init_args: {options}}}", encoding)
    data = build_data("own.yaml")
    assert data.hparams["classes"] == ["é", *NAMES]
    assert data.returns == {"x": "image", "y": "label", "on": "index"}


def test_quoted_storage_options_stay_text_and_the_others_do_not():
    data = build_data(FOLDER, ['--data.storage_options={key: "007", secret: "1e3", anon: no, port: 22}'])
    assert data.storage_options == {"key": "007", "secret": "1e3", "anon": False, "port": 22}


@pytest.mark.filterwarnings("ignore:groups has no effect")
def test_names_survive_a_saved_config_and_a_checkpoint():
    classes = [name.replace(":", "") for name in NAMES]
    groups = ["007", "7", "1e3", "1000.0", "no", "false", "a", "b", "c", "d"]
    data = ["--data=ImageFolderDataModule", "--data.data_dir=2e5", "--data.batch_size=2", "--data.num_workers=0"]
    names = [f"--data.classes=[{','.join(classes)}]", f"--data.groups={json.dumps(groups)}", "--data.val_split=0"]
    assert main(["fit", *data, *names, "--data.recipe={name: imagenet, image_size: 8}", *FIT]) == 0
    assert main(["fit", "--config=lightning_logs/version_0/config.yaml"]) == 0

    run = Path("lightning_logs/version_1")
    config = yaml.safe_load((run / "config.yaml").read_bytes())["data"]["init_args"]
    checkpoint = torch.load(next(run.glob("checkpoints/*.ckpt")), weights_only=True)["datamodule_hyper_parameters"]
    for saved in config, checkpoint:
        assert (saved["data_dir"], saved["classes"], saved["groups"]) == ("2e5", classes, groups)


@given(st.lists(st.text("0123456789eE.-+_:xbno~ ", min_size=1, max_size=5)))
def test_any_list_of_text_comes_back_from_a_dump(texts):
    parser = Parser()
    parser.add_argument("--names", type=list[str])
    assert parser.parse_string(parser.dump(parser.parse_object({"names": texts}))).names == texts
