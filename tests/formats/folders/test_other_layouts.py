import pytest

from lightning_data import DataError, DataWarning, ImageFolderDataModule
from lightning_data.formats.folders.reading import read_image_folder
from tests.copies import put

pytestmark = pytest.mark.filterwarnings("ignore:.*class folders without images")
TABLE = "id,label\nx1,cat\nx2,dog\n"


def write(root, files, tables=()):
    put(root, *files)
    for path, text in dict(tables).items():
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).write_text(text)
    return root


@pytest.mark.parametrize(
    ("files", "tables", "classes", "message"),
    [
        (
            ["train/x1.png", "train/x2.png", "test/x3.png"],
            {"sample_submission.csv": "id,label\nx3,cat\n", "truth.csv": TABLE},
            None,
            'Pass labels_file="truth.csv"',
        ),
        (
            ["train/x1.png"],
            {"train/_classes.csv": "filename, a\nx1.png, 1\n"},
            None,
            'labels_file="_classes.csv"',
        ),
        (["x1.png"], {"list.txt": "x1.png\tcat\n"}, None, 'labels_file="list.txt"'),
        (["x1.png"], {"labels.xlsx": "PK"}, None, "labels.xlsx may list the images"),
        (["images/x1.png", "images/x2.png"], {"labels.csv": TABLE}, ["images"], 'labels_file="labels.csv"'),
        (["scans/x1.png"], {"data.tsv": "x1\tcat\n"}, ["scans"], 'labels_file="data.tsv"'),
        (["p1/x1.png", "p1/x2.png", "p2/x3.png"], {"meta.csv": TABLE}, ["p1", "p2"], 'labels_file="meta.csv"'),
        (["images/x1.png"], {}, ["images"], 'all images are in "images"'),
        (["images/x1.png", "labels/x1.txt"], {}, ["images", "labels"], "YOLO"),
        (["train/images/x1.png", "train/labels/x1.txt"], {}, ["images", "labels"], "YOLO"),
        (["images/x1.png", "masks/x1.png"], {}, ["images", "masks"], "segmentation"),
        (["JPEGImages/x1.png", "Annotations/x1.xml"], {}, ["Annotations", "JPEGImages"], "Pascal VOC"),
        (["images/x1.png", "annotations/all.json"], {}, ["annotations", "images"], "CocoDataModule"),
        (["train/x1.png", "train/x1_mask.png"], {}, None, "segmentation"),
        (["Seq_Raw/x1.png", "Seq_Labeled/x1_L.png"], {}, ["Seq_Labeled", "Seq_Raw"], "segmentation"),
        ([f"{c}/x{n}.{e}" for c in "ab" for n in "12" for e in ("jpg", "png")], {}, ["a", "b"], "segmentation"),
        (["x1.png", "x1.xml"], {}, None, "Pascal VOC"),
    ],
)
def test_a_folder_whose_labels_are_elsewhere_is_read_with_a_warning(tmp_path, files, tables, classes, message):
    with pytest.warns(DataWarning, match=message):
        source = read_image_folder(write(tmp_path, files, tables))["train"]
    assert source.classes == classes
    assert len(source.doubts) == 1
    assert str(tmp_path) not in source.doubts[0]


@pytest.mark.parametrize(
    ("files", "tables", "options"),
    [
        (["masks/x1.png", "no_masks/x2.png"], {}, {}),
        (["images/x1.png", "text/x2.png"], {}, {}),
        (["images/x1.png", "masks/x1.png"], {}, {"classes": ["images", "masks"]}),
        (["cat/x1.png", "dog/x2.png"], {"labels.csv": TABLE}, {}),
        (["x1.png"], {"sales.csv": "month,sum\nMay,3\n"}, {}),
        (["x1.png", "x2.png"], {"labels.csv": TABLE}, {"wants_labels": False}),
    ],
)
def test_a_folder_that_only_resembles_another_layout_is_not_accused(tmp_path, files, tables, options):
    source = read_image_folder(write(tmp_path, files, tables), **options)["train"]
    assert (len(source), list(source.doubts)) == (len(files), [])


def test_yolos_other_arrangement_is_refused_by_its_name(tmp_path):
    with pytest.raises(DataError, match="looks like a YOLO data set"):
        read_image_folder(put(tmp_path, "images/train/1.png", "images/val/2.png", "labels/train/1.txt"))


def test_pictures_in_a_format_that_is_not_read_are_reported(tmp_path):
    with pytest.warns(DataWarning, match="1 pictures in formats that are not read .* a/2.HEIC"):
        assert len(read_image_folder(put(tmp_path, "a/1.png", "a/2.HEIC", "b/1.png"))["train"]) == 2


def test_a_split_folder_without_images_is_reported(tmp_path):
    with pytest.warns(DataWarning, match='no images in "val"'):
        assert list(read_image_folder(put(tmp_path, "train/a/1.png", "val/a/"))) == ["train"]


def test_files_beside_the_split_folders_are_counted(tmp_path):
    root = write(tmp_path, ["train/a/1.png", "README.md", "docs/notes.txt"], {"sizes.csv": "a,b\n"})
    text = str(ImageFolderDataModule(root, val_split=0).info())
    assert "other files in no split's folder: 3" in text
    assert 'unless passed as labels_file=: "sizes.csv"' in text


@pytest.mark.parametrize("name", ["dev", "eval"])
def test_a_class_may_be_called_as_some_hubs_call_a_split(tmp_path, name):
    assert read_image_folder(put(tmp_path, f"{name}/1.png", "ops/1.png"))["train"].classes == [name, "ops"]


def test_info_and_audit_account_for_training_images_that_lack_only_their_table(tmp_path):
    root = write(tmp_path, ["train/x1.png", "train/x2.png", "test/x3.png"], {"train.csv": TABLE})
    (root / "train/x2.png").write_text("damaged")
    data = ImageFolderDataModule(root)
    with pytest.warns(DataWarning, match='labels_file="train.csv"'):
        assert data.info().notes["train"]["rows left out for want of labels"] == 2
    assert "want of labels: 2" in str(data.info())
    report = data.audit()
    assert report.sizes == {"train": 2, "predict": 1}
    assert [finding.items[0].name for finding in report.unreadable] == ["train/x2.png"]
    for text in str(report), report.to_html(), report.to_json():
        assert "train.csv lists the images" in text
    assert report.show("layout").get_size_inches().all()
