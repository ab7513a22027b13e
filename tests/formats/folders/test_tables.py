import json
import shutil

import lightning as L
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.preprocessing import MultiLabelBinarizer

from lightning_data import DataError, DataWarning, ImageFolderDataModule
from lightning_data.cli import main
from lightning_data.models import Classifier
from tests.copies import NAMED, labels_by_path, put

IDS = [f"{number:03d}" for number in np.random.default_rng(0).permutation(24)]
FRAME = pd.DataFrame(
    {
        "id": IDS,
        "diagnosis": ["ill", "well"] * 12,
        "patient": [f"0{number // 2}" for number in range(24)],
        "age": np.arange(24) + 20,
        "score": np.arange(24) / 8,
        "kfold": np.arange(24) // 8,
    }
)
PATHS = [f"train_images/{name}.png" for name in IDS]


@pytest.fixture
def kaggle(tmp_path):
    put(tmp_path, *PATHS, "test/000.png", "test/x.png")
    FRAME.to_csv(tmp_path / "train.csv", index=False)
    return tmp_path


def folder(root, labels_file="train.csv", **options):
    return ImageFolderDataModule(root, labels_file=labels_file, **NAMED | options)


def field_by_path(data, name, split="train"):
    data.returns = ("path", name)
    pairs = (zip(paths, values, strict=True) for paths, values in data.loader(split))
    return {path: value.tolist() if torch.is_tensor(value) else value for own in pairs for path, value in own}


def targets_by_path(data, split="train"):
    return dict(zip(data.paths(split), data.targets(split).tolist(), strict=True))


@pytest.mark.parametrize("form", ["train.csv", "t.xlsx", "t.parquet", "t.jsonl", "frame"])
def test_every_format_gives_the_labels_and_the_other_columns(kaggle, form):
    writers = {
        "t.xlsx": lambda path: FRAME.to_excel(path, index=False),
        "t.parquet": FRAME.to_parquet,
        "t.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    }
    if form in writers:
        writers[form](kaggle / form)
    data = folder(kaggle, FRAME if form == "frame" else form, label_column="diagnosis", val_split=0, drop_last=False)
    assert labels_by_path(data) == dict(zip(PATHS, FRAME.diagnosis, strict=True))
    for name in "id", "patient", "age", "score":
        assert field_by_path(data, name) == dict(zip(PATHS, FRAME[name], strict=True))
    assert set(field_by_path(data, "patient", "predict").values()) == {""}
    assert np.isnan(list(field_by_path(data, "age", "predict").values())).all()


def test_a_kaggle_folder_is_split_by_its_patients_or_by_its_folds(kaggle):
    rows = FRAME.set_axis(PATHS)
    grouped = folder(kaggle, label_column="diagnosis", groups="patient", num_folds=3, fold=1)
    assert set(rows.patient[grouped.paths("val")]).isdisjoint(rows.patient[grouped.paths("train")])
    own = folder(kaggle, label_column="diagnosis", groups="patient", fold_column="kfold", fold=1)
    assert own.paths("val") == sorted(rows.index[rows.kfold == 1])
    assert own.paths("predict") == grouped.paths("predict") == ["test/000.png", "test/x.png"]


def test_columns_that_other_options_name_are_not_the_labels(kaggle):
    frame = FRAME[["id", "diagnosis"]].assign(part=["train"] * 20 + ["valid"] * 4)
    data = folder(kaggle, frame, split_column="part")
    assert (data.classes, data.paths("val")) == (["ill", "well"], sorted(PATHS[20:]))


def test_scores_are_regressed(kaggle):
    one = folder(kaggle, label_column="score", task="regression", val_split=0)
    assert (one.classes, targets_by_path(one)) == (["score"], dict(zip(PATHS, FRAME.score, strict=True)))
    two = folder(kaggle, label_column=FRAME.columns[3:5], task="regression", val_split=0)
    assert targets_by_path(two) == dict(zip(PATHS, FRAME[["age", "score"]].to_numpy().tolist(), strict=True))
    assert len(one.paths("predict")) == len(two.paths("predict")) == 2


TAGS = [["a", "b"], ["b"], [], ["c", "a"]] * 6
MATRIX = MultiLabelBinarizer().fit_transform(TAGS)


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (FRAME.assign(tags=list(map(" ".join, TAGS))), {"label_column": "tags", "label_separator": " "}),
        (pd.DataFrame({"id": IDS, "tags": TAGS}), {}),
        (pd.DataFrame({"id": IDS, "tags": TAGS}).explode("tags"), {"task": "multilabel"}),
        (pd.DataFrame(MATRIX, IDS, list("abc")), {"label_column": list("abc")}),
        (pd.DataFrame(MATRIX, IDS, list("abc")), {"task": "multilabel"}),
    ],
)
def test_tags_are_multi_label(kaggle, frame, options):
    data = folder(kaggle, frame, val_split=0, **options)
    assert (data.classes, targets_by_path(data)) == (list("abc"), dict(zip(PATHS, MATRIX.tolist(), strict=True)))
    assert data.paths("predict") == ["test/000.png", "test/x.png"]


def test_test_lines_without_any_tag_have_no_label(tmp_path):
    frame = pd.DataFrame({"id": list("abcd"), "tags": ["x y", "", "", ""], "part": ["train", "train", "test", "test"]})
    put(tmp_path, *(f"{name}.png" for name in "abcd"))
    data = folder(tmp_path, frame, label_separator=" ", split_column="part", val_split=0)
    with pytest.warns(DataWarning, match="no class for 2 images"):
        assert data.targets().tolist() == [[1, 1], [0, 0]]
    assert data.paths("predict") == ["c.png", "d.png"]


def test_lists_of_paths_and_labels_divide_one_folder_into_splits(tmp_path):
    put(tmp_path, "images/a b.png", "images/c.png", "images/d 1.png", "images/e.png")
    (tmp_path / "train.txt").write_text("images/a b.png big cat\r\nc dog\r\n")
    (tmp_path / "val.txt").write_text("d 1.png  dog\n")
    (tmp_path / "test.txt").write_text("e.png\n")
    data = folder(tmp_path, {"validation": "val.txt", "train": "train.txt", "test": "test.txt"})
    assert labels_by_path(data) == {"images/a b.png": "big cat", "images/c.png": "dog"}
    assert labels_by_path(data, "val") == {"images/d 1.png": "dog"}
    assert labels_by_path(data, "predict") == {"images/e.png": None}


def test_an_image_in_the_tables_of_two_splits_is_reported(kaggle):
    data = folder(kaggle, {"train": FRAME[:20], "val": FRAME[18:]}, label_column="diagnosis")
    with pytest.warns(DataWarning, match="2 images are in the tables of several splits"):
        assert (len(data.paths("train")), len(data.paths("val"))) == (20, 6)


def test_each_split_of_a_roboflow_export_has_its_table(tmp_path):
    put(tmp_path, "train/1.png", "train/2.png", "valid/1.png")
    (tmp_path / "train/_classes.csv").write_text("filename, x, y\n2.png, 1, 1\n1.png, 0, 1\n")
    (tmp_path / "valid/_classes.csv").write_text("filename, y, x\n1.png, 0, 1\n")
    with pytest.warns(DataWarning, match='labels_file="_classes.csv"'):
        folder(tmp_path, None).info()
    data = folder(tmp_path, "_classes.csv")
    assert (data.classes, data.targets().tolist(), data.targets("val").tolist()) == (
        ["x", "y"],
        [[0, 1], [1, 1]],
        [[1, 0]],
    )


def test_captions_need_no_labels_and_their_paths_start_at_the_table(tmp_path):
    put(tmp_path, "train/1.png", "train/more/1.png")
    lines = [{"file_name": "more/1.png", "text": "a dog"}, {"file_name": "1.png", "text": "a cat"}]
    (tmp_path / "train/metadata.jsonl").write_text("\n".join(map(json.dumps, lines)))
    data = folder(tmp_path, "metadata.jsonl", returns=("image", "text"), val_split=0, drop_last=False)
    assert data.classes == []
    assert field_by_path(data, "text") == {"train/1.png": "a cat", "train/more/1.png": "a dog"}
    tokenised = folder(tmp_path, "metadata.jsonl", returns=None, text_column="text", val_split=0, batch_size=2)
    assert sorted(text.split()[-1] for text in tokenised.decode(tokenised.batch("train")[1])) == ["cat", "dog"]


def test_class_folders_give_the_labels_of_a_table_that_has_only_groups(tmp_path):
    paths = [f"{kind}/{name}.png" for name, kind in zip(IDS, FRAME.diagnosis, strict=True)]
    data = folder(put(tmp_path, *paths), FRAME[["id", "patient"]], groups="patient", val_split=0.25)
    assert labels_by_path(data) == {path: path.partition("/")[0] for path in data.paths()}
    patients = FRAME.set_axis(paths).patient
    assert set(patients[data.paths("val")]).isdisjoint(patients[data.paths("train")])


def test_columns_follow_their_images_when_classes_are_left_out(kaggle):
    data = folder(kaggle, label_column="diagnosis", classes=["well"], val_split=0, drop_last=False)
    for name in "age", "patient":
        with pytest.warns(DataWarning, match="Leaving out 12 images"):
            assert field_by_path(data, name) == dict(zip(PATHS[1::2], FRAME[name][1::2], strict=True))


@pytest.mark.parametrize("heading", ["path", "label", "image", "index"])
def test_a_column_named_like_a_field_of_ours_gets_another_name(kaggle, heading):
    frame = FRAME.rename(columns={"age": heading})
    data = folder(kaggle, frame, image_column="id", label_column="diagnosis", val_split=0, drop_last=False)
    with pytest.warns(DataWarning, match=f'"table_{heading}"'):
        assert labels_by_path(data) == dict(zip(PATHS, FRAME.diagnosis, strict=True))
    assert field_by_path(data, f"table_{heading}") == dict(zip(PATHS, FRAME.age, strict=True))


@pytest.mark.parametrize(
    ("columns", "advice"),
    [
        ({"y": [" ".join(tags or "c") for tags in TAGS]}, 'label_separator=" "'),
        ({"y": ["a|b", "c"] * 12}, r'label_separator="\|"'),
        ({"y": [tags or ["c"] for tags in TAGS]}, 'task="multilabel"'),
        ({"y": np.arange(24) * 3}, 'task="regression"'),
        ({"label": ["a", "b"] * 12, "set": ["train", "val", "test"] * 8}, 'split_column="set"'),
        ({"label": ["a", "b"] * 12, "kfold": [0, 1, 2] * 8}, 'fold_column="kfold"'),
    ],
)
def test_without_options_a_csv_file_has_classes_and_a_warning_if_it_seems_to_mean_more(kaggle, columns, advice):
    pd.DataFrame({"id": IDS} | columns).to_csv(kaggle / "train.csv", index=False)
    heading, cells = next(iter(columns.items()))
    with pytest.warns(DataWarning, match=advice):
        assert labels_by_path(folder(kaggle, val_split=0)) == dict(zip(PATHS, map(str, cells), strict=True))
    folder(kaggle, val_split=0, label_column=heading).setup()


def test_names_of_several_words_are_not_taken_for_tags(kaggle):
    names = ["dog", "hot dog", "golden retriever", "labrador retriever"]
    assert folder(kaggle, pd.DataFrame({"id": IDS, "y": names * 6})).classes == sorted(names)


@pytest.mark.parametrize(
    "options", [{"groups": FRAME.patient.to_numpy()}, {"sample_weights": FRAME.age.to_numpy()}, {"exclude": [3]}]
)
def test_an_array_beside_a_table_in_another_order_is_reported(kaggle, options):
    with pytest.warns(DataWarning, match=f"{next(iter(options))} is an array, which follows the folder's order"):
        folder(kaggle, label_column="diagnosis", **options).setup()
    folder(kaggle, FRAME.sort_values("id"), label_column="diagnosis", **options).setup()


def test_image_column_decides_between_two_columns_of_numbers(tmp_path):
    frame = pd.DataFrame({"n": range(12), "file": range(11, -1, -1), "label": list("aaaaaabbbbbb")})
    put(tmp_path, *(f"{number}.png" for number in range(12)))
    with pytest.warns(DataWarning, match="Pass image_column="):
        folder(tmp_path, frame).setup()
    assert labels_by_path(folder(tmp_path, frame, image_column="file", val_split=0))["0.png"] == "b"


def test_repeated_lines_that_differ_are_reported(kaggle):
    frame = pd.concat([FRAME, FRAME[:1].assign(score=9)])
    with pytest.warns(DataWarning, match='differ in "score"'):
        folder(kaggle, frame, label_column="diagnosis").setup()
    with pytest.raises(DataError, match="two labels"):
        folder(kaggle, frame, label_column="score", task="regression").setup()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Pass label_column="),
        ({"label_column": "Diagnosis"}, 'Did you mean "diagnosis"'),
        ({"label_column": "diagnosis", "image_column": "ID"}, 'Did you mean "id"'),
        ({"label_column": "diagnosis", "image_column": "kfold"}, 'The column "kfold" .* names no image'),
        ({"label_column": "score"}, 'task="regression"'),
        ({"label_column": "diagnosis", "task": "regression"}, 'line 2: "ill" .* is not a number'),
        ({"label_column": "score", "task": "regression", "label_separator": " "}, "label_separator divides"),
        ({"label_column": "diagnosis", "labels_file": None}, "label_column is about a table"),
        ({"label_column": []}, "or a list of names"),
        ({"labels_file": {"id": IDS}}, "it needs splits"),
        ({"labels_file": ["train.csv"]}, "must be a path, a DataFrame"),
        ({"labels_file": {"train": FRAME[:20], "val": FRAME[20:][["id"]]}, "label_column": "age"}, 'lacks "age"'),
    ],
)
def test_options_that_do_not_fit_the_table_are_refused(kaggle, options, message):
    with pytest.raises((DataError, ValueError), match=message):
        folder(kaggle, **options).setup()


def test_the_command_line_takes_lists_of_columns_and_a_table_for_each_split(kaggle, capsys):
    options = ["--data.labels_file={train: train.csv}", "--data.label_column=[age, score]", "--data.task=regression"]
    main(["info", str(kaggle), *options])
    assert "score" in capsys.readouterr().out


def test_a_subclass_keeps_an_attribute_of_its_own_that_is_named_like_an_option(kaggle):
    class Scans(ImageFolderDataModule):
        def __init__(self, label_column):
            self.label_column = label_column
            FRAME[["id", label_column]].set_axis(["id", "y"], axis=1).to_csv(kaggle / "own.csv", index=False)
            super().__init__(kaggle, labels_file="own.csv")
            self.image_column = "unrelated"

    data = Scans("diagnosis")
    assert (data.label_column, data.image_column, data.classes) == ("diagnosis", "unrelated", ["ill", "well"])


def test_a_fit_on_a_frame_is_checkpointed_and_predicts_the_flat_test_folder(kaggle):
    options = {"label_column": ["age", "score"], "task": "regression", "sample_weights": "age", "groups": "patient"}
    data = ImageFolderDataModule(kaggle, labels_file=FRAME, image_size=16, batch_size=4, num_workers=1, **options)
    model = Classifier(data.num_classes, data.dims)
    trainer = L.Trainer(max_steps=2, logger=False, enable_checkpointing=False, enable_progress_bar=False)
    trainer.fit(model, data)
    trainer.save_checkpoint(kaggle / "last.ckpt")
    again = ImageFolderDataModule.load_from_checkpoint(kaggle / "last.ckpt", labels_file=FRAME)
    assert again.paths("val") == data.paths("val")
    assert torch.cat(trainer.predict(model, again)).shape == (2, 2)


def test_real_tags_are_those_that_pandas_reads(samples, tmp_path):
    shutil.copy(samples / "tables/movie_posters/train.csv", tmp_path)
    frame = pd.read_csv(tmp_path / "train.csv", keep_default_na=False).set_index("Id").sort_index()
    put(tmp_path, *(f"{name}.jpg" for name in frame.index))
    genres = list(frame.columns[1:])
    for options in {"label_column": genres}, {"label_column": "Genre", "classes": genres}:
        assert folder(tmp_path, val_split=0, **options).targets().tolist() == frame[genres].to_numpy().tolist()
