import json
import shutil
from pathlib import Path

import datasets
import numpy as np
import pytest
import torch
from PIL import Image

import lightning_data as ld
from tests.layouts import coco, messy


@pytest.fixture
def folder(tmp_path):
    messy.write(tmp_path / "photos")
    return tmp_path / "photos"


@pytest.fixture
def doubled(arrays):
    """Row n + 60 repeats row n."""
    return tuple(np.concatenate([column[:60]] * 2) for column in arrays)


def sizes(data):
    return dict(data.info().sizes)


class Named(ld.Source):
    """Every row has the same path."""

    def __init__(self, images, labels):
        self.images, self.columns = images, {"label": labels, "path": ["image.png"] * len(labels)}

    def __len__(self):
        return len(self.images)

    def read(self, rows):
        return self.images[rows]


def as_hugging_face(images, labels, **options):
    features = datasets.Features({"image": datasets.Image(), "label": datasets.ClassLabel(4)})
    table = datasets.Dataset.from_dict({"image": list(map(Image.fromarray, images)), "label": labels}, features)
    return ld.HuggingFaceDataModule(table, **options)


KINDS = {
    "arrays": lambda images, labels, **options: ld.ArrayDataModule((images, labels), **options),
    "source": lambda images, labels, **options: ld.DataModule(Named(images, labels), groups=np.arange(120), **options),
    "torch": lambda images, labels, **options: ld.TorchDatasetDataModule(
        [(Image.fromarray(image), label) for image, label in zip(images, labels.tolist(), strict=True)], **options
    ),
    "hugging face": as_hugging_face,
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_holdout_keeps_its_copy_of_each_leaked_pair(doubled, kind):
    before = KINDS[kind](*doubled, val_split=0.25)
    report = before.audit()
    after = KINDS[kind](*doubled, val_split=0.25, exclude=report)
    train, val = after.indices("train") % 60, after.indices("val") % 60
    assert len(report.leaks) > 10
    assert sorted(val) == sorted(set(before.indices("val") % 60))
    assert sorted([*train, *val]) == list(range(60))
    assert after.audit().exclusions == {}


@pytest.mark.parametrize("packed", [None, "zip", "tar"])
def test_after_excluding_its_report_a_folder_loads_and_has_no_bad_rows(folder, packed):
    place = shutil.make_archive(str(folder), packed, folder) if packed else folder
    data = ld.ImageFolderDataModule(place, exclude=ld.ImageFolderDataModule(place).audit(), num_workers=0)
    assert sizes(data) == {"train": 39, "val": 9}
    assert data.info().notes["train"]["rows excluded"] == 8
    assert sum(len(labels) for _, labels in data.loader("train", mode="eval")) == 39
    assert data.audit().findings.keys() == {"missing_classes", "rare_classes"}


def test_a_detection_leak_loses_its_training_image(tmp_path):
    for split, count in ("train", 6), ("valid", 2):  # one seed, so the same names and the same first pictures
        coco.save(coco.painted(tmp_path / split, count), tmp_path / split / "_annotations.coco.json")
    data = ld.CocoDataModule(tmp_path, exclude=ld.CocoDataModule(tmp_path).audit())
    assert data.indices("train").tolist() == [1, 2, 3, 4]  # the last is blank
    assert data.indices("val").tolist() == [0]


def test_a_report_still_names_the_same_files_when_others_are_added(folder):
    report = ld.ImageFolderDataModule(folder).audit()
    messy.photo(999).save(folder / "train/cat/00_new.jpg")
    data = ld.ImageFolderDataModule(folder, exclude=report)
    assert (sizes(data)["train"], data.audit().exclusions) == (40, {})


def test_a_report_means_the_same_rows_under_another_split(doubled, arrays):
    report = ld.ArrayDataModule(doubled).audit()
    assert sorted(ld.ArrayDataModule(doubled, val_split=0, exclude=report).indices() % 60) == list(range(60))
    own = {"train": (arrays[0][60:], arrays[1][60:]), "val": doubled}
    data = ld.ArrayDataModule(**own, val_split=0.5, exclude=ld.ArrayDataModule(**own).audit())
    assert sizes(data) == {"train": 30, "val": 30}


def test_a_saved_report_and_saved_hyperparameters_exclude_the_same(folder, tmp_path):
    report = ld.ImageFolderDataModule(folder).audit()
    (tmp_path / "audit.json").write_text(report.to_json(), "utf-16")  # as PowerShell redirects it
    data = ld.ImageFolderDataModule(folder, exclude=tmp_path / "audit.json")
    torch.save(dict(data.hparams), tmp_path / "hparams.pt")
    again = ld.ImageFolderDataModule(**torch.load(tmp_path / "hparams.pt", weights_only=True))
    assert data.exclude == again.exclude == report.exclusions


@pytest.mark.parametrize("content", ["", "[1]", json.dumps({"version": 2, "exclusions": {}}), "[" * 100_000])
def test_a_file_that_is_no_report_is_named(arrays, tmp_path, content):
    (tmp_path / "odd.json").write_text(content)
    with pytest.raises(ld.DataError, match=r"odd\.json"):
        ld.ArrayDataModule(arrays, exclude=str(tmp_path / "odd.json"))


def test_paths_may_be_relative_to_the_data_or_lead_into_it(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    paths = ["train/cat/2.jpg", "./train/cat/3.jpg", Path("photos/val/cat/0.jpg"), folder / "val/dog/0.jpg"]
    assert sizes(ld.ImageFolderDataModule("photos", exclude=paths)) == {"train": 45, "val": 7}
    with pytest.warns(ld.DataWarning, match=r'not in the data: "gone\.jpg"\.'):
        ld.ImageFolderDataModule("photos", exclude=[*paths, "gone.jpg"]).setup()


@pytest.mark.parametrize("kind", [list, set, np.array, torch.tensor])
def test_numbers_are_training_source_rows_and_do_not_redraw_the_split(arrays, kind):
    before = ld.ArrayDataModule(arrays, test=arrays)
    data = ld.ArrayDataModule(arrays, test=arrays, exclude=kind([int(before.indices(s)[0]) for s in ("train", "val")]))
    for split, lost in ("train", 1), ("val", 1), ("test", 0):
        assert np.array_equal(data.indices(split), before.indices(split)[lost:])


@pytest.mark.parametrize("exclude", ["a.jpg", 3, [1.5], np.ones(120, bool), {"valid": [0]}, {"test": [0]}, [120], [-1]])
def test_what_names_no_rows_is_refused(arrays, exclude):
    with pytest.raises(ValueError, match="exclude"):
        ld.ArrayDataModule(arrays, exclude=exclude).setup()
