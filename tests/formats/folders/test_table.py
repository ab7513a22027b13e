import unicodedata
import warnings
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightning_data import DataError, DataWarning, ImageFolderDataModule
from lightning_data.files.trees import Listing
from lightning_data.formats.folders.images import Images
from lightning_data.formats.folders.table import labelled_by_table
from tests.copies import NAMED, labels_by_path, packed, put

FILES = ["train/1.png", "train/2.jpg", "train/" + unicodedata.normalize("NFD", "é.png")]


def with_table(root, text, files=FILES, **options):
    (put(root, *files) / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return ImageFolderDataModule(root, **NAMED | {"labels_file": "labels.csv", "val_split": 0} | options)


@pytest.mark.parametrize(
    "text",
    [
        "id,breed\n1,pug\n2,akita\né,pug\n",
        "é.png,pug\n2.jpg,akita\n1.png,pug",
        "\ufeffDatei;Rasse\r\n1.png;pug\r\n2.jpg;akita\r\né.png;pug\r\n;\r\n",
        "sep=;\nfile;kind\n1;pug\n2;akita\né;pug\n",
        "kind\tfile\npug\t1\nakita\t2\npug\té\n",
        'My dogs,,\n,,\nfile,kind,\n1.png , pug,\n\n2.jpg, akita,\né.png,"pug",\n',
        ",file,kind\n0,1,pug\n1,2,akita\n2,é,pug\n",
        "owner,classname,img\nx,pug,1.png\ny,akita,2.jpg\nz,pug,é.png\n",
        "path,kind\ntrain\\1.png,pug\n./train/2.jpg,akita\n/kaggle/input/dogs/train/é.png,pug\n",
        "id,kind\n1.0,pug\n2.0,akita\né,pug\n1,pug\n",
    ],
)
def test_tables_as_people_save_them_give_the_same_labels(tmp_path, text):
    data = with_table(tmp_path, text)
    assert data.classes == ["akita", "pug"]
    assert labels_by_path(data) == dict(zip(FILES, ["pug", "akita", "pug"], strict=True))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,kind\n1,a\n7,a\n8,a\n", 'not there: "7" on line 3, and 1 more'),
        ("7.png,a\n1.png,a\n", 'not there: "7.png" on line 1'),
        ("id,kind\n1,a\n1.png,b\n", 'two classes: "a" on line 2, and "b" on line 3'),
        ("id,healthy,rust\n1,0,1\n2,1,0\né,0,0\n", '"healthy", "rust". Head one column "label"'),
        ("id\n1\n2\n", "it has none"),
        ("id,score\n1,0.25\n", 'line 2: "0.25" is a fraction'),
        ("id,kind\nx,a\n", 'no column of image names such as "1.png"'),
        ('id,kind\n1,"a\n2,b\n', "Check its quotes"),
        ("id,label\n1,a\n2,dog, small\n", "line 3 has more than 2 cells"),
        ("id,kind\né,a\n".encode("cp1252"), "CSV UTF-8"),
        ("", "no column of image names"),
    ],
)
def test_a_table_that_is_wrong_or_ambiguous_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(DataError, match=f"labels.csv.*{message}"):
        with_table(tmp_path, text).setup()


def test_a_name_that_fits_two_images_is_refused(tmp_path):
    with pytest.raises(DataError, match='"1" fits several images'):
        with_table(tmp_path, "id,kind\n1,a\n", ["1.png", "1.jpg"]).setup()


def test_numbered_classes_are_in_numeric_order_and_are_told_from_numbered_images(tmp_path):
    files = [f"{split}/{number:d}.png" for split in ("train", "test") for number in range(1, 13)]
    labels = [11 if number == 1 else number % 11 for number in range(1, 13)]
    text = "label,id\n" + "".join(f"{label},{number}\n" for number, label in enumerate(labels, 1))
    data = with_table(tmp_path, text, files)
    assert data.classes == [str(number) for number in range(12)]
    assert labels_by_path(data) == dict(zip(files, map(str, labels), strict=False))
    assert labels_by_path(data, "predict") == dict.fromkeys(files[12:])


def test_numbers_are_places_in_classes_if_that_names_them(tmp_path):
    assert with_table(tmp_path, "id,y\n1,2\n2,0\né,2\n", classes=["c", "b", "a"]).targets().tolist() == [2, 0, 2]


def test_images_without_a_class_are_reported_and_not_trained_on(tmp_path):
    data = with_table(tmp_path, "id,y\n1,3.0\n2,\n")
    with pytest.warns(DataWarning, match="no class for 2 images"):
        assert labels_by_path(data) == {"train/1.png": "3"}


def test_classes_that_differ_only_in_spelling_are_reported(tmp_path):
    with pytest.warns(DataWarning, match='both "PUG" and "pug"'):
        assert with_table(tmp_path, "id,y\n1,pug\n2,PUG\né,pug\n").num_classes == 2


def test_the_table_is_found_in_an_archive_beside_it_or_not_at_all(tmp_path, monkeypatch):
    with_table(tmp_path / "dogs", "id,y\n1,a\n2,b\né,a\n")
    (tmp_path / "other.csv").write_text("id,y\n1,b\n2,b\né,a\n")
    monkeypatch.chdir(tmp_path)
    archive = packed(tmp_path / "dogs", "zip")
    for table, labels in ("labels.csv", [0, 1, 0]), ("other.csv", [1, 1, 0]), (tmp_path / "other.csv", [1, 1, 0]):
        assert ImageFolderDataModule(archive, labels_file=table, val_split=0).targets().tolist() == labels
    with pytest.raises(DataError, match=r"labels_file='none.csv' is neither"):
        ImageFolderDataModule(archive, labels_file="none.csv").setup()


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*',;\t"\n\r\0/ \\', "\n", ",", "1", "2.png", "a", "label", "-1", "0.5"])))
def test_any_table_gives_labels_or_a_data_error(pieces):
    splits = {"train": Images.below("", {"": Listing.of([], ["1.png", "2.png"])}, "torchvision")}
    with suppress(DataError), warnings.catch_warnings(action="ignore"):
        labelled, classes = labelled_by_table(splits, "".join(pieces).encode(), "t.csv", None)
        assert sorted(labelled["train"].names) == sorted(classes)


def test_numbered_classes_are_not_taken_for_numbered_images(tmp_path):
    data = with_table(tmp_path, "label,id\n1,0\n2,1\n0,2\n", files=["0.png", "1.png", "2.png"])
    assert labels_by_path(data) == {"0.png": "1", "1.png": "2", "2.png": "0"}
