import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import lightning_data as ld
from lightning_data.cli import main
from lightning_data.models import Classifier, Detector, TextClassifier
from tests.released.data import CLASSES, picture, write_coco, write_photos, write_reviews
from tests.results.pages import headline, tables
from tests.trainers import trainer

QUIET = ["--trainer.accelerator=cpu", "--trainer.enable_progress_bar=false", "--trainer.enable_model_summary=false"]
SHORT = [
    *QUIET,
    "--trainer.max_steps=2",
    "--trainer.limit_val_batches=0",
    "--data.batch_size=4",
    "--data.num_workers=0",
]
FOLDER = ["--data=ImageFolderDataModule", "--data.data_dir=photos", "--data.recipe={name: imagenet, image_size: 16}"]
NEW = ["a.png", "cat/1.png", "test/zebra/deep/2.png", "train/3.png"]


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, name in enumerate(NEW):
        Path("new", name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture(40 + number)).save(f"new/{name}")


def fit(*arguments):
    """Train, and leave only the checkpoint, as best.ckpt."""
    assert main(["fit", "--config=digits", *arguments, *SHORT]) == 0
    shutil.move(next(Path("lightning_logs").glob("*/checkpoints/*.ckpt")), "best.ckpt")
    shutil.rmtree("lightning_logs")


def predict(*arguments, output="out.csv"):
    return main(["predict", "--ckpt_path=best.ckpt", "-o", output, *QUIET, *arguments])


def write_table():
    paths = sorted(path.relative_to("photos").as_posix() for path in Path(write_photos()).glob("*/*.png"))
    kinds = [path.partition("/")[0] for path in paths]
    pd.DataFrame({"file": paths, "kind": kinds}).to_csv("photos/labels.csv", index=False)
    return paths


def by_hand(module):
    """The probabilities of the new images, from the checkpoint's network on the training data's pixels."""
    model = Classifier.load_from_checkpoint("best.ckpt").eval()
    with torch.no_grad():
        return model(module.preprocess([f"new/{name}" for name in NEW])).softmax(1).numpy()


def as_released():
    checkpoint = torch.load("best.ckpt")
    state = next(value for key, value in checkpoint.items() if key.endswith("DataModule"))
    for key in "classes", "task", "categories":
        state.pop(key, None)
    torch.save(checkpoint, "best.ckpt")


def test_a_moved_checkpoint_predicts_on_every_new_image_without_the_training_data(capsys):
    paths, names = write_table(), CLASSES[::-1]
    Path("classes.txt").write_text("\n".join(names))
    fit(
        *FOLDER,
        *["--data.labels_file=labels.csv", "--data.classes=classes.txt", r"--data.groups=/(\d+)_", "--data.fold=0"],
        *["--data.num_folds=2", "--data.train_subset=0.9", "--data.eval_subset=3", f"--data.exclude=[{paths[0]}]"],
        *["--data.cache=cache", "--data.cache_max_side=64", "--data.returns=[image,label,path]"],
    )
    expected = by_hand(ld.ImageFolderDataModule("photos", recipe=ld.recipes.imagenet(16)))
    shutil.rmtree("photos"), shutil.rmtree("cache", ignore_errors=True), Path("classes.txt").unlink()
    for place in "new", shutil.make_archive("new", "zip", "new"):
        assert predict("--data.data_dir", place) == 0
        table = pd.read_csv("out.csv")
        assert list(table) == ["path", "prediction", *(f"p_{name}" for name in names)]
        assert table["path"].tolist() == NEW
        assert table["prediction"].tolist() == [names[label] for label in expected.argmax(1)]
        np.testing.assert_allclose(table.iloc[:, 2:], expected, atol=1e-6)
    assert sorted(path.name for path in Path().iterdir()) == ["best.ckpt", "new", "new.zip", "out.csv"]
    assert predict("--data.data_dir=new", "--data.eval_subset=2") == 2
    assert "--data.eval_subset has no effect" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "headings"),
    [
        (["--data.label_column=tags", "--data.label_separator=;"], ["prediction", "p_dry", "p_wet"]),
        (["--data.label_column=[ripe,soft]"], ["prediction", "p_ripe", "p_soft"]),
        (["--data.label_column=[score,age]", "--data.task=regression"], ["score", "age"]),
    ],
)
def test_tags_and_scores_from_a_table_are_predicted_without_the_table(options, headings):
    paths, numbers = write_table(), np.arange(25)
    columns = {"ripe": numbers % 2, "soft": numbers // 13, "score": numbers / 4, "age": numbers + 50}
    columns |= {"tags": ["wet", "dry", "wet;dry", "dry", "wet"] * 5, "patient": numbers // 2, "part": numbers // 2 % 2}
    pd.DataFrame({"file": paths, **columns}).to_csv("photos/labels.csv", index=False)
    table_options = ["--data.labels_file=labels.csv", "--data.returns=[image,label,patient]", "--data.groups=patient"]
    fit(*FOLDER, *options, *table_options, "--data.fold_column=part", "--data.fold=0", "--data.sample_weights=age")
    assert main(["validate", "--ckpt_path=best.ckpt", "--report=r.html", *QUIET]) == 0
    shown = [line[0] for line in tables(Path("r.html").read_text("utf-8"))[0][1:]]
    assert shown == [heading.removeprefix("p_") for heading in headings[-2:]]
    images = ld.ImageFolderDataModule("new", recipe=ld.recipes.imagenet(16)).preprocess([f"new/{n}" for n in NEW])
    shutil.rmtree("photos")
    assert predict("--data.data_dir=new") == 0
    table = pd.read_csv("out.csv")
    assert list(table) == ["path", *headings]
    with torch.no_grad():
        expected = Classifier.load_from_checkpoint("best.ckpt").eval().predict_step((images,))
    np.testing.assert_allclose(table.iloc[:, -2:], expected, rtol=1e-5)


@pytest.mark.filterwarnings("default::lightning_data.errors.DataWarning")
def test_a_saved_config_after_the_checkpoint_does_not_undo_it_in_silence(capsys):
    write_photos()
    assert main(["fit", "--config=digits", *FOLDER, *SHORT]) == 0
    shutil.copy(next(Path("lightning_logs").glob("*/checkpoints/*.ckpt")), "best.ckpt")
    config = "--config=lightning_logs/version_0/config.yaml"
    assert predict(config, "--data.data_dir=new") == 0
    expected = by_hand(ld.ImageFolderDataModule("photos", recipe=ld.recipes.imagenet(16)))
    np.testing.assert_allclose(pd.read_csv("out.csv").iloc[:, 2:], expected, atol=1e-6)
    assert main(["predict", "--ckpt_path=best.ckpt", config]) == 0
    assert "Put --ckpt_path after --config" in capsys.readouterr().err


def test_without_a_folder_the_flat_test_folder_is_predicted_on_and_a_report_is_written():
    write_photos("photos/train")
    shutil.copytree("new/cat", "photos/test")
    fit(*FOLDER, "--data.val_split=6")
    assert predict() == 0
    assert pd.read_csv("out.csv")["path"].tolist() == ["test/1.png"]
    assert main(["validate", "--ckpt_path", "best.ckpt", "--report", "r.html", *QUIET]) == 0
    classes = tables(Path("r.html").read_text("utf-8"))[0]
    assert [(line[0], line[-1]) for line in classes[1:]] == [(name, "2") for name in CLASSES]


def test_a_checkpoint_of_a_script_works_on_the_command_line_and_in_python(capsys):
    data = ld.ImageFolderDataModule(
        write_photos(), recipe=ld.recipes.imagenet(16), groups=np.arange(25), batch_size=4, num_workers=0
    )
    fitter = trainer(max_steps=2, limit_val_batches=0)
    fitter.fit(Classifier(3, data.dims, width=2), data)
    fitter.save_checkpoint("best.ckpt")
    assert predict() == 2
    assert "Pass --data.groups" in capsys.readouterr().err
    shutil.rmtree("photos")
    assert predict("--data.data_dir=new") == 0
    np.testing.assert_allclose(pd.read_csv("out.csv").iloc[:, 2:], by_hand(data), atol=1e-6)
    new = ld.NewImages("new", like=ld.ImageFolderDataModule.load_from_checkpoint("best.ckpt"))
    trainer(callbacks=[ld.PredictionFile("python.csv")]).predict(Classifier.load_from_checkpoint("best.ckpt"), new)
    assert Path("python.csv").read_bytes() == Path("out.csv").read_bytes()


def test_a_checkpoint_without_names_takes_them_from_the_data_or_says_what_to_pass(capsys):
    write_photos()
    fit(*FOLDER)
    as_released()
    assert predict("--data.data_dir=new") == 0
    assert list(pd.read_csv("out.csv"))[2:] == ["p_ant", "p_bee", "p_cat"]
    shutil.rmtree("photos")
    assert predict("--data.data_dir=new") == 2
    assert "--data.classes=[cat,dog]" in capsys.readouterr().err
    assert predict("--data.data_dir=new", "--data.classes=[a,b]") == 2
    assert "as many classes as in training" in capsys.readouterr().err
    assert predict("--data.data_dir=new", "--data.classes=[no,007,c]") == 0
    assert list(pd.read_csv("out.csv"))[2:] == ["p_no", "p_007", "p_c"]


def test_a_regression_on_grey_arrays_predicts_values_for_files():
    rows = np.stack([picture(number)[:8, :8, 0] for number in range(8)]), np.arange(8.0) + 100
    ops = [ld.transforms.Resize((8, 8))]
    data = ld.ArrayDataModule(rows, task="regression", classes=["age"], recipe=ld.Recipe(ops, ops), batch_size=4)
    model, fitter = Classifier(1, data.dims), trainer(max_steps=1, limit_val_batches=0)
    fitter.fit(model, data)
    fitter.save_checkpoint("best.ckpt")
    assert predict("--data.data_dir=new") == 0
    with torch.no_grad():
        expected = model.eval().predict_step((data.preprocess([f"new/{name}" for name in NEW]),))
    np.testing.assert_allclose(pd.read_csv("out.csv")[["age"]], expected, rtol=1e-6)


def test_texts_are_predicted_on_from_another_copy_of_their_data():
    options = ["--data.data_dir=reviews", "--data.download=false", "--data.num_words=12"]
    write_reviews()
    fit("--config=imdb", *options)
    Path("reviews").rename("moved")
    assert predict("--data.data_dir=moved") == 0
    table = pd.read_csv("out.csv")
    assert len(table) == 10
    assert table["prediction"].tolist() == [name[2:] for name in table.iloc[:, 2:].idxmax(axis=1)]


def fit_on_texts(**options):
    """Train on a table, and leave only the checkpoint. Returns the table, and what the model makes of its texts."""
    frame = pd.DataFrame({"text": [f"film {n % 7} by {'abc'[n % 3] * (n % 4 + 1)}" for n in range(40)]})
    frame = frame.assign(
        stars=frame.index % 2 + 1, tags=["x y", "y"] * 20, x=frame.index % 2, y=1, author=frame.index // 2
    )
    frame.to_csv("train.csv", index=False)
    data = ld.HuggingFaceDataModule(
        "train.csv",
        text_column="text",
        groups="author",
        val_split=0.3,
        test_split=0.2,
        num_words=16,
        batch_size=16,
        **options,
    )
    model, fitting = TextClassifier(data.num_classes, data.vocab_size, 4), trainer(max_steps=1)
    fitting.fit(model, data)
    fitting.save_checkpoint("best.ckpt")
    Path("train.csv").unlink()
    with torch.no_grad():
        return frame.iloc[data.indices("test")], model.eval().predict_step(data.batch("test")).numpy()


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({"label_column": "stars"}, ["text"]),
        ({"label_column": "stars"}, ["text", "stars"]),
        ({"label_column": "stars", "task": "regression"}, ["text"]),
        ({"label_column": "tags", "label_separator": " "}, ["text"]),
        ({"label_column": ["x", "y"]}, ["text"]),
    ],
)
def test_every_row_of_a_new_table_is_predicted_on_with_the_trained_word_ids(options, columns):
    rows, expected = fit_on_texts(**options)
    rows[columns].to_csv("new.csv", index=False)
    assert predict("--data.dataset=new.csv") == 0
    np.testing.assert_allclose(pd.read_csv("out.csv").iloc[:, -expected.shape[1] :], expected, rtol=1e-5)


def test_a_checkpoints_word_ids_replace_those_of_other_training_texts():
    rows, expected = fit_on_texts(label_column="stars")
    model = TextClassifier.load_from_checkpoint("best.ckpt")
    loaded = ld.HuggingFaceDataModule.load_from_checkpoint(
        "best.ckpt", dataset={"predict": rows[["text"]]}, groups=None, val_split=None, test_split=None
    )
    np.testing.assert_allclose(trainer().predict(model, loaded)[0], expected, rtol=1e-5)
    tables = {"train": rows.assign(text="by 3 other words"), "predict": rows}
    other = ld.HuggingFaceDataModule(tables, text_column="text", label_column="stars", num_words=16, val_split=0)
    np.testing.assert_allclose(trainer().predict(model, other, ckpt_path="best.ckpt")[0], expected, rtol=1e-5)


def test_a_pretrained_backbones_weights_are_not_needed_again():
    timm = pytest.importorskip("timm")
    timm.models._hub.save_for_hf(timm.create_model("test_resnet"), "backbone", safe_serialization=True)
    write_photos()
    fit(*FOLDER, "--model.backbone=local-dir:backbone", "--model.pretrained=true")
    Path("backbone/model.safetensors").unlink()
    assert predict("--data.data_dir=new") == 0
    expected = by_hand(ld.ImageFolderDataModule.load_from_checkpoint("best.ckpt"))
    np.testing.assert_allclose(pd.read_csv("out.csv").iloc[:, 2:], expected, rtol=1e-4)
    assert Classifier.load_from_checkpoint("best.ckpt").hparams.pretrained


class Oracle(Detector):
    """It finds each true box, a little to the right, and one false box of the last class in every image."""

    def __init__(self, num_classes: int):
        super(Detector, self).__init__()
        self.save_hyperparameters()
        self.weight, self._records, self._parts = torch.nn.Parameter(torch.zeros(())), {}, []
        self.last_label = num_classes - 1

    def setup(self, stage):
        pass

    def training_step(self, batch):
        return self.weight * 1

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1.0)

    def _detect(self, samples, data):
        found = [
            {
                "boxes": torch.tensor([*(one.xyxy + np.array([1, 0, 1, 0])).tolist(), [1.0, 2.0, 4.0, 6.0]]),
                "scores": torch.linspace(0.9, 0.5, len(one.labels) + 1) - one.image_id % 7 / 100,
                "labels": torch.tensor([*one.labels.tolist(), self.last_label]),
            }
            for one in samples
        ]
        columns = ([one[name] for one in found] for name in ("boxes", "scores", "labels"))
        return data.to_coco([one.image_id for one in samples], *columns, box_format="xyxy")


def fit_oracle(*arguments):
    config = {"model": f"{__name__}.Oracle", "data": {"class_path": "CocoDataModule"}}
    Path("oracle.yaml").write_text(json.dumps(config))
    fit("--config=oracle.yaml", f"--data.data_dir={write_coco()}", "--data.val_split=0.5", *arguments)


@pytest.mark.filterwarnings("default::lightning_data.errors.DataWarning")
@pytest.mark.parametrize("ids", ["contiguous", "original"])
def test_boxes_on_plain_images_name_their_files_and_have_the_trained_category_ids(ids, capsys):
    fit_oracle(f"--data.category_ids={ids}")
    shutil.rmtree("coco")
    Path("new/b.png").write_text("no image")
    assert predict("--data.data_dir=new", "--data.on_error=skip", output="out.json") == 0
    assert re.search("no records for 1 unreadable images: .*b.png", capsys.readouterr().err)
    records = json.loads(Path("out.json").read_text())
    assert [(record["image_id"], record["file_name"]) for record in records] == list(
        zip([1, 3, 4, 5], NEW, strict=True)
    )
    assert {(r["category_id"], r["category_name"], *r["bbox"]) for r in records} == {(9, "cat", 1, 2, 3, 4)}


def test_a_report_on_boxes_has_pycocotools_precision_for_each_class():
    fit_oracle()
    assert predict(output="out.json") == 0
    assert main(["validate", "--ckpt_path=best.ckpt", "--report=r.html", *QUIET]) == 0
    page, truth = Path("r.html").read_text("utf-8"), COCO("coco/train/_annotations.coco.json")
    found = truth.loadRes("out.json")
    for categories, shown in zip([[2], [5], [9]], tables(page)[0][1:], strict=True):
        scorer = COCOeval(truth, found, "bbox")
        scorer.params.catIds, scorer.params.imgIds = categories, list(found.imgToAnns)
        scorer.evaluate(), scorer.accumulate(), scorer.summarize()
        np.testing.assert_allclose(np.array(shown[1:4], float), scorer.stats[:3], atol=6e-5)
    assert 0 < headline(page)["mAP"] < 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict", "-o", "out.csv"], "-o needs --ckpt_path"),
        (["predict", "-o"], "expected one argument"),
        (["predict", "-o", "out.csv", "--ckpt_path=none.ckpt"], "is not a file"),
        (["predict", "-o", "out.csv", "--ckpt_path=new/a.png"], "cannot be read as a checkpoint"),
        (["test", "-o", "out.csv"], "-o is for predict"),
        (["fit", "--report", "r.html"], "--report is for validate and test"),
        (["test", "--report", "r.pdf"], "ends in .html"),
    ],
)
def test_a_wrong_command_gets_one_clear_line(arguments, message, capsys):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err
