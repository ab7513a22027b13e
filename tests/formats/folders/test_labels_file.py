import unicodedata
import warnings
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightning_data import DataError, DataWarning, ImageFolderDataModule
from lightning_data.files.trees import Listing, open_tree
from lightning_data.formats.folders.images import FolderImages
from lightning_data.formats.folders.labels_file import sources_from_tables
from lightning_data.formats.folders.table_files import TableFile
from lightning_data.formats.tables.rules import TableRules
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
        ("id,healthy,rust\n1,0,1\n2,1,0\né,0,0\n", '"healthy", "rust". For a column of 0 and 1'),
        ("id\n1\n2\n", "it has none"),
        ("id,score\n1,0.25\n", 'line 2: "0.25" is a fraction'),
        ("id,kind\nx,a\n", 'no column of image names such as "1.png"'),
        ('id,kind\n1,"a\n2,b\n', "Check its quotes"),
        ("id,label\n1,a\n2,dog, small\n", "line 3 has more than 2 cells"),
        ("id,kind\né,a\n".encode("cp1252"), "CSV UTF-8"),
        ("", "is empty"),
        ("id,y\n1,1.23457E+11\n", "is a fraction"),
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
    splits = {"train": FolderImages.below("", {"": Listing.of([], ["1.png", "2.png"])}, "torchvision")}
    with suppress(DataError), warnings.catch_warnings(action="ignore"):
        files = [TableFile("".join(pieces).encode(), "t.csv")]
        source = sources_from_tables(open_tree(".", None), splits, files, TableRules())["train"]
        assert set(source.row_labels) - {-1} == set(range(len(source.classes)))


def test_numbered_classes_are_not_taken_for_numbered_images(tmp_path):
    data = with_table(tmp_path, "label,id\n1,0\n2,1\n0,2\n", files=["0.png", "1.png", "2.png"])
    assert labels_by_path(data) == {"0.png": "1", "1.png": "2", "2.png": "0"}


NUMBERED = [f"{number}.png" for number in "abcd"]


@pytest.mark.parametrize("missing", ["NA", "nan", "N/A", "#N/A", "NULL", "None", "<NA>", "?", "-"])
def test_among_numbers_a_missing_value_is_no_label(tmp_path, missing):
    data = with_table(tmp_path, f"id,y\na,10\nb,2.0\nc,{missing}\nd,1\n", NUMBERED)
    with pytest.warns(DataWarning, match="no class for 1 images, such as c.png. Among numbers"):
        assert data.classes == ["1", "2", "10"]
    assert data.targets().tolist() == [2, 1, 0]


def test_a_missing_value_does_not_keep_numbers_from_being_places_in_classes(tmp_path):
    data = with_table(tmp_path, "id,y\na,1\nb,0\nc,NA\nd,1\n", NUMBERED, classes=["cat", "dog"])
    with pytest.warns(DataWarning, match="no class for 1 images"):
        assert labels_by_path(data) == {"a.png": "dog", "b.png": "cat", "d.png": "dog"}


def test_among_names_a_missing_value_stays_a_class_with_a_warning(tmp_path):
    text = "id,y\na,News\nb,N/A\nc,War\nd,War\n"
    with pytest.warns(DataWarning, match='"N/A" among its classes'):
        assert with_table(tmp_path, text, NUMBERED).classes == ["N/A", "News", "War"]
    assert with_table(tmp_path, text, NUMBERED, classes=["War", "News", "N/A"]).targets().tolist() == [1, 2, 0, 0]


def test_lines_whose_images_are_missing_can_be_skipped(tmp_path):
    data = with_table(tmp_path, "id,y\n1,a\n7,b\n2,b\né,a\n8.png,a\n", on_error="skip")
    with pytest.warns(DataWarning, match='"7" on line 3, and 1 more. Those lines are skipped'):
        assert data.targets().tolist() == [0, 1, 0]
    assert "lines whose images are missing: 2" in str(data.info())


def test_a_table_of_which_only_a_late_part_was_downloaded_can_be_used(tmp_path):
    gone = "".join(f"x{number},a,0\n" for number in range(150))
    data = with_table(tmp_path, f"id,label,n\n{gone}1,a,0\n2,b,0\né,a,0\n", on_error="skip")
    with pytest.warns(DataWarning, match='"x0" on line 2, and 149 more'):
        assert data.targets().tolist() == [0, 1, 0]


@pytest.mark.parametrize(("top", "line"), [("id,y\nx7,b\n", 2), ("x7,b\n", 1), ("id,label\nlost,c\n", 2)])
def test_a_first_line_whose_image_is_missing_does_not_pass_for_a_header(tmp_path, top, line):
    with pytest.warns(DataWarning, match=f"not there: .* on line {line}"):
        assert with_table(tmp_path, f"{top}1,a\n2,b\né,a\n").targets().tolist() == [0, 1, 0]


@pytest.mark.parametrize(("file", "cell"), [("007.png", "7"), ("Cat.JPG", "cat.jpg"), ("x.png", "x.jpg")])
@pytest.mark.parametrize("others", ["", "a,1\n"])
def test_a_name_that_nearly_fits_is_pointed_out(tmp_path, file, cell, others):
    with pytest.raises(DataError, match=f'Is "{cell}" meant to be "{file}"'):
        with_table(tmp_path, f"id,label\n{others}{cell},1\n", ["a.png", file]).setup()


def test_cells_past_the_last_heading_are_reported(tmp_path):
    with pytest.warns(DataWarning, match="past its last heading"):
        with_table(tmp_path, "id,label\n1,dog, small\n2,cat\né,dog, large\n").setup()


def test_columns_that_are_not_used_are_listed(tmp_path):
    data = with_table(tmp_path, "id,label,age,site\n1,a,0,x\n2,b,1,x\né,a,0,y\n")
    assert 'columns not used: "age", "site"' in str(data.info())


def test_class_folders_that_a_table_overrules_are_reported(tmp_path):
    data = with_table(tmp_path, "id,y\n1,a\n2,b\n", ["train/1.png", "train/2.png", "test/a/3.png", "test/b/4.png"])
    with pytest.warns(DataWarning, match="no class for any image of test/"):
        data.setup()


@pytest.fixture
def tiny_imagenet(tmp_path):
    train = [f"train/{wnid}/images/{wnid}_{number}.JPEG" for wnid in ("n01", "n02", "n03") for number in range(2)]
    put(tmp_path, *train, "val/images/val_0.JPEG", "val/images/val_1.JPEG", "test/images/test_0.JPEG", "words.txt")
    (tmp_path / "val/val_annotations.txt").write_text("val_0.JPEG\tn03\t0\t32\t44\t62\nval_1.JPEG\tn01\t5\t0\t9\t6\n")
    return tmp_path


@pytest.mark.parametrize("options", [{}, {"labels_file": "val/val_annotations.txt"}])
def test_tiny_imagenet_is_read_as_it_is_shipped(tiny_imagenet, options):
    data = ImageFolderDataModule(tiny_imagenet, **NAMED | options)
    assert data.classes == ["n01", "n02", "n03"]
    assert (data.targets("train").tolist(), data.targets("val").tolist()) == ([0, 0, 1, 1, 2, 2], [2, 0])
    assert labels_by_path(data, "predict") == {"test/images/test_0.JPEG": None}


@pytest.mark.filterwarnings("ignore:Leaving out", "ignore:.*val has no labels")
def test_tiny_imagenet_with_classes_keeps_its_holdout_and_names_the_list(tiny_imagenet):
    data = ImageFolderDataModule(tiny_imagenet, classes=["n01", "n02", "n03"], **NAMED)
    with pytest.warns(DataWarning, match='pass labels_file="val/val_annotations.txt"'):
        assert all(path.startswith("train/") for path in labels_by_path(data, "val"))


def test_whole_numbers_with_exponents_are_those_numbers(tmp_path):
    data = with_table(tmp_path, f"id,y\na,{10:.18e}\nb,3E+00\nc,3\nd,{0:.2e}\n", NUMBERED)
    assert (data.classes, data.targets().tolist()) == (["0", "3", "10"], [2, 1, 1, 0])


@pytest.mark.parametrize(
    ("cell", "message"),
    [("about 4", '"about 4" among numbers'), ('"4\n5"', "a line break"), ("02", 'both "02" and "2"')],
)
def test_a_class_that_is_probably_a_slip_is_reported(tmp_path, cell, message):
    with pytest.warns(DataWarning, match=message):
        assert with_table(tmp_path, f"id,y\na,1\nb,2\nc,{cell}\nd,1\n", NUMBERED).num_classes == 3


def test_a_title_does_not_turn_numbered_classes_into_images(tmp_path):
    data = with_table(tmp_path, "Labels\nlabel,id\n1,0\n2,1\n0,2\n", files=["0.png", "1.png", "2.png"])
    assert labels_by_path(data) == {"0.png": "1", "1.png": "2", "2.png": "0"}


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_the_audit_lists_the_lines_whose_images_are_missing(tmp_path, on_error):
    data = with_table(tmp_path, "id,y\n1,a\n7,b\n2,b\né,a\n8.png,a\n", on_error=on_error)
    with pytest.warns(DataWarning, match="not there"):
        (finding,) = data.audit().layout
    assert finding.reason == 'labels.csv names images that are not there: "7" on line 3, "8.png" on line 6.'
    assert data.on_error == on_error


def test_turning_skipping_off_refuses_the_table_again(tmp_path):
    data = with_table(tmp_path, "id,y\n1,a\n7,b\n2,b\né,a\n", on_error="skip")
    with pytest.warns(DataWarning, match="not there"):
        data.setup()
    data.on_error = "raise"
    with pytest.raises(DataError, match='pass on_error="skip"'):
        data.setup()
