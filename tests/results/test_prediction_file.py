import csv
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import lightning_data as ld
from lightning_data.models import Classifier
from tests.results.fixed import AS_THEY_ARE, Reader, logits_of, noise, write_images
from tests.trainers import in_ranks, trainer

NAMES = ["ant", "bee", "cat"]


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def predict(data, model, path="out.csv", **options):
    trainer(callbacks=[ld.PredictionFile(path)], **options).predict(model, data, return_predictions=False)
    return pd.read_csv(path, keep_default_na=False)


def arrays(count=7, labels=None, **options):
    labels = np.arange(count) % 3 if labels is None else labels
    options = {"classes": NAMES, "batch_size": 2, "recipe": AS_THEY_ARE} | options
    return ld.ArrayDataModule(test=(noise(count), labels), **options)


def new_images(folder, classes=NAMES, **options):
    return ld.NewImages(folder, like=arrays(classes=classes), channels=1, num_workers=0, **options)


def test_rows_without_paths_get_their_number_their_class_and_the_exact_probabilities():
    table, expected = predict(arrays(), Reader(3)), logits_of(noise(7), 3).float().softmax(1).numpy()
    assert list(table) == ["row", "prediction", "p_ant", "p_bee", "p_cat"]
    assert table["row"].tolist() == list(range(7))
    assert table["prediction"].tolist() == [NAMES[label] for label in expected.argmax(1)]
    np.testing.assert_array_equal(table.iloc[:, 2:].to_numpy(np.float32), expected)


@pytest.mark.parametrize(("names", "separator"), [(NAMES, " "), (["red ant", "bee", "cat"], "|")])
def test_several_classes_are_joined_by_a_mark_that_no_name_has(names, separator):
    data = arrays(labels=np.eye(3)[np.arange(7) % 3], task="multilabel", classes=names)
    expected = [separator.join(np.array(names)[row > 0]) for row in logits_of(noise(7), 3).numpy()]
    assert predict(data, Reader(3, "sigmoid"))["prediction"].tolist() == expected


@pytest.mark.parametrize(("names", "headings"), [(["age", "=mass"], ["age", "'=mass"]), (None, ["value_0", "value_1"])])
def test_values_stay_numbers_under_their_names(names, headings):
    options = {"task": "regression"} if names else {}
    table = predict(arrays(labels=np.ones((7, 2), np.float32), classes=names, **options), Reader(2, "values"))
    assert list(table) == ["row", *headings]
    np.testing.assert_array_equal(table[headings], logits_of(noise(7), 2))


def test_no_cell_is_a_formula_and_ordinary_names_come_back_unchanged():
    ordinary = ["Käse 猫.png", 'a,"b".png', "a-b=c.png"]
    write_images("new", [*ordinary, "=1+1.png", "+a.png", "-a/b.png", "@a.png", " =a.png"])
    table = predict(new_images("new", ["=SUM(A1)", "@b", "-c"]), Reader(3))
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbfpath,")
    assert set(table["path"]) == {*ordinary, "'=1+1.png", "'+a.png", "'-a/b.png", "'@a.png", "' =a.png"}
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        assert not [cell for line in csv.reader(file) for cell in line if cell.startswith(tuple("=+-@"))]


def test_unreadable_images_keep_their_places_with_the_reason():
    names = [f"{number}.png" for number in range(8)]
    images = write_images("new", names)
    for number in 0, 4, 7:
        Path("new", names[number]).write_text("no image")
    with pytest.warns(ld.DataWarning, match="Skipping"):
        predict(new_images("new", on_error="skip"), Reader(3))
    table = pd.read_csv("out.csv")
    assert table["path"].tolist() == names
    assert np.flatnonzero(table["error"].notna()).tolist() == [0, 4, 7]
    read = [1, 2, 3, 5, 6]
    np.testing.assert_allclose(table.iloc[read, 2:5], logits_of(images[read], 3).softmax(1), atol=1e-6)


@pytest.mark.parametrize(
    ("finish", "message"),
    [
        (lambda logits: logits, "look like logits"),
        (lambda logits: logits.sigmoid(), "do not add up to 1"),
        (lambda logits: logits.argmax(1), r"the shape \(2,\) for 2 rows"),
        (lambda logits: {"p": logits}, "the type dict"),
        (lambda logits: logits * torch.nan, "NaN"),
    ],
)
def test_what_is_not_probabilities_is_refused(finish, message):
    with pytest.raises(ValueError, match=f"predict_step to return .* each of the 3 classes.*{message}"):
        predict(arrays(), Reader(3, finish))


def test_a_failure_halfway_leaves_the_old_file_and_nothing_else():
    Path("out.csv").write_text("old")
    with pytest.raises(ValueError, match="NoneType"), warnings.catch_warnings(action="ignore"):
        predict(arrays(), Reader(3, lambda logits: logits.softmax(1) if len(logits) == 2 else None))
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"out.csv": "old"}


def test_a_file_that_the_trainer_has_cut_short_is_warned_of():
    with pytest.warns(ld.DataWarning, match="only 4 of 7 rows"):
        predict(arrays(), Reader(3), limit_predict_batches=2)


@pytest.mark.parametrize("path", ["out.xlsx", "s3://bucket/out.csv", "out.json"])
def test_a_file_of_the_wrong_kind_is_refused(path):
    with pytest.raises(ValueError, match=r"\.csv"):
        predict(arrays(), Reader(3), path)


def test_after_a_fit_the_trained_names_count_and_not_those_of_other_data():
    data = ld.ArrayDataModule((noise(6), np.arange(6) % 3), classes=NAMES, val_split=0, batch_size=2)
    model, fitter = Classifier(3, data.dims), trainer(max_steps=1, callbacks=[ld.PredictionFile("out.csv")])
    fitter.fit(model, data)
    fitter.predict(model, arrays(classes=["monday", "tuesday", "friday"]))
    assert list(pd.read_csv("out.csv"))[2:] == ["p_ant", "p_bee", "p_cat"]


def _on_each_rank(folder):
    warnings.filterwarnings("ignore", ".*fewer rows than there are devices")
    for count in 1, 5, 7:
        predict(arrays(count), Reader(3), f"{folder}/{count}.csv")
    report = ld.EvaluationReport(f"{folder}/report.html")
    trainer(callbacks=[report]).test(Reader(3), arrays(23), verbose=False)


def test_two_processes_write_the_files_of_one(tmp_path):
    in_ranks(2, _on_each_rank, tmp_path / "two")
    _on_each_rank(tmp_path / "one")
    one, two = ({path.name: path.read_bytes() for path in Path(folder).iterdir()} for folder in ("one", "two"))
    assert len(one) == 4
    assert two == one
