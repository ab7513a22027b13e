import os
import tempfile
import unicodedata
from pathlib import Path

import lightning as L
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from timm.data.readers.reader_image_folder import ReaderImageFolder
from torchvision.datasets import ImageFolder

from lightning_data import DataError, DataWarning, ImageFolderDataModule
from tests.copies import NAMED, labels_by_path, put


def folder(root, **options):
    return ImageFolderDataModule(root, **NAMED | options)


names = st.text("abB-_ 012é猫", min_size=1, max_size=3)
paths = st.tuples(st.lists(names, min_size=1, max_size=3), names, st.sampled_from([".jpg", ".PNG", ".jpeg"]))
trees = st.lists(paths.map(lambda path: "/".join([*path[0], path[1] + path[2]])), min_size=1, max_size=12)


@pytest.mark.filterwarnings("ignore:.* has only one class")
@given(trees)
def test_rows_and_labels_are_those_of_torchvisions_image_folder(files):
    with tempfile.TemporaryDirectory() as root:
        data, peer = folder(put(Path(root), *files), val_split=0), ImageFolder(root)
        assert data.classes == peer.classes
        expected = [(os.path.relpath(path, root), peer.classes[label]) for path, label in peer.samples]
        assert list(labels_by_path(data).items()) == expected


@pytest.mark.filterwarnings("ignore:.* has only one class")
@given(trees)
def test_rows_and_labels_are_those_of_timms_reader(files):
    from timm.utils.misc import natural_key

    with tempfile.TemporaryDirectory() as root:
        data, peer = folder(put(Path(root), *files), val_split=0, folder_rule="timm"), ReaderImageFolder(root)
        classes, ours = list(peer.class_to_idx), labels_by_path(data)
        assert ours == {os.path.relpath(path, root): classes[label] for path, label in peer.samples}
        # timm leaves the order of "B" and "b", or of "1" and "01", to chance.
        assert list(map(natural_key, data.classes)) == list(map(natural_key, classes))
        assert list(map(natural_key, ours)) == [natural_key(os.path.relpath(path, root)) for path, _ in peer.samples]


@pytest.mark.parametrize("val", ["val", "Valid", "VALIDATION"])
def test_a_class_missing_from_val_shifts_nothing(tmp_path, val):
    data = folder(put(tmp_path, "Train/a/1.png", "Train/b/1.png", "Train/c/1.png", f"{val}/c/1.png", "TEST/b/1.png"))
    assert (data.classes, data.targets("val").tolist(), data.targets("test").tolist()) == (["a", "b", "c"], [2], [1])


def test_what_systems_and_people_leave_behind_is_ignored(tmp_path):
    junk = ["a/.1.png", "a/._1.png", "a/Thumbs.db", "a/.ipynb_checkpoints/1.png", "__MACOSX/a/1.png", ".git/1.png"]
    data = folder(put(tmp_path, "a/1.png", "b/1.JPG", "a/notes.txt", "README.md", *junk), val_split=0)
    assert labels_by_path(data) == {"a/1.png": "a", "b/1.JPG": "b"}
    assert "files that are not images: 2" in str(data.info())


@pytest.mark.parametrize(("rule", "classes"), [("torchvision", ["a", "b", "c"]), ("timm", ["a", "c"])])
def test_an_empty_class_folder_is_reported(tmp_path, rule, classes):
    data = folder(put(tmp_path, "a/1.png", "b/", "c/1.png"), val_split=0, folder_rule=rule)
    with pytest.warns(DataWarning, match='without images: "b"'):
        assert data.classes == classes
    assert 'class folders without images: "b"' in str(data.info())


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            ["train/cats/1.png", "val/Cats/1.png"],
            r'val has a class that .*train lacks: "Cats" \(1 images\). Did you mean "cats"',
        ),
        (["train/a/1.png", "val/a/1.png", "valid/a/1.png"], "both the val split"),
        (["cats/1.png", "dogs/1.png", "test/1.png"], "could be splits or classes"),
        (["cats/1.png", "dogs/1.png", "val/cats/1.png"], "could be splits or classes"),
        (["pets/train/a/1.png", "pets/val/a/1.png"], 'pets would be a class, but it holds the splits "train", "val"'),
        (["cats/train/1.png", "cats/test/1.png", "dogs/train/1.png"], "cats would be a class"),
        (["a/notes.txt"], r"holds no images.*\.jpg, \.jpeg"),
    ],
)
def test_a_layout_that_would_give_wrong_labels_is_refused(tmp_path, files, message):
    with pytest.raises(DataError, match=message):
        folder(put(tmp_path, *files)).setup()


def test_a_folder_that_does_not_exist_is_named(tmp_path):
    with pytest.raises(DataError, match="nowhere does not exist"):
        folder(tmp_path / "nowhere").setup()


def test_train_can_be_a_class_and_so_can_any_split_that_classes_names(tmp_path):
    assert folder(put(tmp_path, "bus/1.png", "train/1.png")).classes == ["bus", "train"]
    data = folder(put(tmp_path, "test/1.png"), classes=["test", "train", "bus"], val_split=0)
    assert data.targets().tolist() == [2, 0, 1]


@pytest.mark.parametrize("stray", ["cover.png", "samples/1.png", "train/cover.png"])
def test_images_outside_the_class_folders_are_left_out_aloud(tmp_path, stray):
    with pytest.warns(DataWarning, match="Leaving out 1 images"):
        assert labels_by_path(folder(put(tmp_path, "train/a/1.png", stray), val_split=0)) == {"train/a/1.png": "a"}


def test_links_are_followed_and_loops_end(tmp_path):
    root = put(tmp_path / "data", "a/1.png", "b/1.png")
    (root / "c").symlink_to(put(tmp_path / "elsewhere", "1.png"))
    for link, target in {
        "a/self": "a",
        "a/root": ".",
        "a/above": "..",
        "a/to_b": "b",
        "b/to_a": "a",
        "a/x": "a/x",
    }.items():
        (root / link).symlink_to(root / target)
    expected = ["a/1.png", "a/to_b/1.png", "b/1.png", "b/to_a/1.png", "c/1.png"]
    assert list(labels_by_path(folder(root, val_split=0))) == expected


def test_names_in_any_script_and_either_normal_form_are_one_class(tmp_path):
    apart = unicodedata.normalize("NFD", "été")
    latin = os.fsdecode(b"caf\xe9.png")
    data = folder(put(tmp_path, f"train/{apart}/1.png", "train/猫/一.png", f"train/z/{latin}", "val/été/1.png"))
    assert data.classes == ["z", "été", "猫"]
    assert labels_by_path(data) == {f"train/z/{latin}": "z", f"train/{apart}/1.png": "été", "train/猫/一.png": "猫"}
    assert data.targets("val").tolist() == [1]


def test_classes_from_a_file_fix_the_labels(tmp_path):
    (tmp_path / "classes.txt").write_bytes(b"\xef\xbb\xbfc\r\nunseen\r\na\r\n")
    data = folder(put(tmp_path, "a/1.png", "b/1.png", "c/1.png"), classes=tmp_path / "classes.txt", val_split=0)
    assert data.num_classes == 3
    with pytest.warns(DataWarning, match='Leaving out 1 images .* not in classes=: "b"'):
        assert data.targets().tolist() == [2, 0]
    with pytest.raises(ValueError, match='"a" more than once'):
        folder(tmp_path, classes=["a", "b", "c", "a"]).setup()
    with pytest.raises(DataError, match="Nothing is left"):
        folder(tmp_path, classes=["x"]).setup()


class Namer(L.LightningModule):
    def predict_step(self, batch):
        return batch[1]


def test_a_flat_folder_is_trained_on_and_predicted_whole(tmp_path):
    files = [f"{number:02d}.png" for number in range(20)]
    data = folder(put(tmp_path, *files), returns=("image", "path"), batch_size=6)
    trainer = L.Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    assert [path for batch in trainer.predict(Namer(), data) for path in batch] == files
    assert (data.num_classes, len(data.indices("train")), data.batch()[0].shape) == (0, 18, (6, 3, 4, 4))
    with pytest.raises(DataError, match=r'no labels.*returns=\("image",\)'):
        folder(tmp_path).batch()


@pytest.mark.parametrize("test", ["test", "test/test"])
def test_kaggles_unlabelled_test_folder_is_for_prediction(tmp_path, test):
    data = folder(put(tmp_path, "train/a/1.png", "val/a/1.png", f"{test}/1.png", f"{test}/2.png"))
    assert labels_by_path(data, "predict") == {f"{test}/1.png": None, f"{test}/2.png": None}
    with pytest.raises(DataError, match="test split has no labels"):
        data.loader("test")


def test_a_val_folder_without_labels_is_reported(tmp_path):
    with pytest.warns(DataWarning, match="val has no labels"):
        folder(put(tmp_path, "train/a/1.png", "val/1.png"), val_split=0).setup()


def test_adding_a_file_does_not_redraw_the_holdout(tmp_path):
    before = set(labels_by_path(folder(put(tmp_path, *(f"a/{n}.png" for n in range(100)))), "val"))
    assert len(before - set(labels_by_path(folder(put(tmp_path, "a/0a.png")), "val"))) <= 1


@pytest.mark.parametrize(("channels", "mean", "std"), [(3, 0.485, 0.229), (1, 0.459, 0.226)])
def test_the_usual_recipe_is_imagenets_in_colour_and_in_grey(tmp_path, channels, mean, std):
    (tmp_path / "a").mkdir()
    Image.new("RGB", (30, 20), (51, 51, 51)).save(tmp_path / "a" / "1.png")
    data = ImageFolderDataModule(tmp_path, channels=channels, val_split=0, batch_size=1)
    assert data.dims == (channels, 224, 224)
    torch.testing.assert_close(data.batch()[0][0, 0], torch.full((224, 224), (0.2 - mean) / std))


def test_a_file_deleted_after_the_scan_is_named_from_inside_a_worker(tmp_path):
    loader = folder(put(tmp_path, "a/1.png", "a/2.png"), val_split=0, batch_size=1, num_workers=1).loader("train")
    (tmp_path / "a" / "2.png").unlink()
    with pytest.raises(DataError, match=f"^{tmp_path}/a/2.png is missing"):
        list(loader)


def test_an_unknown_rule_is_refused_at_construction():
    with pytest.raises(ValueError, match=r'folder_rule.*Did you mean "timm"'):
        ImageFolderDataModule("photos", folder_rule="tim")


def test_a_folder_that_is_one_level_too_high_draws_a_warning(tmp_path):
    with pytest.warns(DataWarning, match='only one class, "photos"'):
        assert folder(put(tmp_path, "photos/cat/1.png", "photos/dog/1.png")).classes == ["photos"]
