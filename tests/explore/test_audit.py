import gzip
import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import lightning_data as ld
from tests.layouts import coco
from tests.layouts.messy import encoded, photo


def names(findings):
    return {frozenset(item.name for item in finding.items) for finding in findings}


def groups(*members):
    return {frozenset(group.split()) for group in members}


def unlabelled(rows, **images):
    sources = {split: rows(own) for split, own in images.items()}
    return ld.DataModule(**sources, returns=("image",), val_split=None if "val" in images else 0)


def test_each_planted_fault_is_found_and_nothing_else(report):
    assert names(report.unreadable) == groups("train/cat/cut.jpg")
    assert names(report.leaks) == groups("train/dog/0.jpg val/dog/leak.jpg")
    assert names(report.conflicts) == groups("train/dog/1.jpg train/cat/dog.jpg")
    assert {group: found.exact for found in report.duplicates for group in names([found])} == {
        frozenset({"train/cat/0.jpg", "train/cat/again.jpg"}): True,
        frozenset({"train/cat/1.jpg", "train/cat/0_half.jpg"}): False,
    }
    assert names(report.blank) == groups("train/dog/white.png")
    assert names(report.tiny) == groups("train/dog/icon.png")
    assert [(found.name, found.split) for found in report.missing_classes] == [("yak", "val")]
    assert [(found.name, found.count) for found in report.rare_classes] == [("yak", 1)]
    assert not report.boxes
    assert not report.ok


def test_it_excludes_the_smaller_copy_the_training_copy_and_both_of_a_conflict(report):
    cats, dogs = "cut.jpg again.jpg 0_half.jpg dog.jpg", "0.jpg 1.jpg white.png icon.png"
    expected = [f"train/{kind}/{name}" for kind, own in (("cat", cats), ("dog", dogs)) for name in own.split()]
    assert {split: sorted(paths) for split, paths in report.exclusions.items()} == {"train": sorted(expected)}


def test_an_audit_changes_no_file_and_does_not_depend_on_threads(messy_folder, report):
    def state():
        return {path: path.stat().st_mtime_ns for path in messy_folder.rglob("*")}

    before = state()
    assert ld.ImageFolderDataModule(messy_folder, num_workers=0).audit() == report
    assert ld.ImageFolderDataModule(messy_folder, num_workers=5, cache=True, cache_max_side=32).audit() == report
    assert state() == before


def test_planted_copies_of_real_photographs_are_found_and_no_two_photographs_are_paired(samples, rows):
    originals = [path.read_bytes() for path in sorted((samples / "imagenet").glob("*/*.JPEG"))]
    images = [Image.open(io.BytesIO(content)) for content in originals]
    halves = [image.resize((image.width // 2, image.height // 2)) for image in images]
    copies = [encoded(half, exif=image.getexif()) for half, image in zip(halves, images, strict=True)]
    copies += [encoded(image, quality=60, exif=image.getexif()) for image in images]
    report = unlabelled(rows, train=originals, val=copies).audit()
    assert all(len({item.row % len(images) for item in found.items}) == 1 for found in report.leaks + report.duplicates)
    assert sum(len(found.items) - 1 for found in report.leaks) == len(copies)


def test_handwritten_digits_are_not_paired_but_recompressed_ones_are(samples):
    (path,) = (samples / "mnist").glob("t10k-images*")
    digits = np.frombuffer(gzip.decompress(path.read_bytes())[16:], np.uint8).reshape(-1, 28, 28)
    copies = np.stack([Image.open(io.BytesIO(encoded(Image.fromarray(digit), quality=60))) for digit in digits[:200]])
    report = ld.ArrayDataModule(train=digits, val=copies, returns=("image",)).audit()
    assert not report.duplicates
    assert all([item.row for item in found.items] == [found.items[0].row] * 2 for found in report.leaks)
    assert len(report.leaks) >= 0.95 * len(copies)


def test_clean_data_has_no_findings(arrays):
    digits = load_digits()
    for data in arrays, (digits.images / 16, digits.target):
        report = ld.ArrayDataModule(train=data).audit()
        assert report.ok
        assert report.exclusions == {}
        assert str(report).startswith("Nothing found")


def test_the_same_shape_in_another_colour_or_with_another_detail_is_no_copy(rows):
    images = np.full((3, 128, 128, 3), 255, np.uint8)
    images[:, 20:100, 30:90] = np.array([(200, 60, 60), (60, 125, 60), (200, 60, 60)])[:, None, None]  # equally bright
    images[2, 40:46, 40:46] = 255
    assert unlabelled(rows, train=images).audit().ok


def test_thousands_of_equal_or_blank_images_are_one_group_and_no_pairs():
    images = np.zeros((2000, 16, 16, 3), np.uint8)
    images[:1500] = photo(0, (16, 16))
    report = ld.ArrayDataModule(train=images, returns=("image",), val_split=0).audit()
    assert [len(found.items) for found in report.duplicates] == [1500]
    assert len(report.blank) == 500
    assert report.exclusions == {"train": list(range(1, 2000))}
    assert len(str(report).splitlines()) < 30


def test_the_test_copy_outranks_the_validation_copy_and_every_prediction_row_stays(rows):
    one, other = np.asarray(photo(0)), np.asarray(photo(1))
    report = unlabelled(rows, train=[other, one], val=[one], test=[one], predict=[other, other]).audit()
    assert report.exclusions == {"train": [0, 1], "val": [0]}


def test_validating_on_the_test_split_is_no_leak_but_testing_on_the_training_source_is(arrays, rows):
    images, labels = arrays
    train, test = rows(images[:80], label=labels[:80]), rows(images[80:], label=labels[80:])
    assert not ld.DataModule(train=train, test=test, val_split="test").audit().leaks
    assert len(ld.DataModule(train=train, test=train, val_split=0).audit().leaks) == 80


def test_texts_that_differ_only_in_case_and_spacing_are_copies(tmp_path):
    texts = {
        "train/pos": ["A fine film", "Loved it", " "],
        "train/neg": ["Dull", "Loved it", "Too long"],
        "test/pos": ["a  FINE film"],
        "test/neg": ["Too long by far"],
    }
    for folder, own in texts.items():
        (tmp_path / "aclImdb" / folder).mkdir(parents=True)
        for number, text in enumerate(own):
            (tmp_path / "aclImdb" / folder / f"{number}_1.txt").write_text(text)
    report = ld.IMDBDataModule(tmp_path, val_split=0).audit()
    assert [(found.exact, [item.split for item in found.items]) for found in report.leaks] == [
        (False, ["test", "train"])
    ]
    assert [(found.exact, {item.label for item in found.items}) for found in report.conflicts] == [
        (True, {"neg", "pos"})
    ]
    assert len(report.blank) == 1
    assert "a FINE film" in report.to_html()
    kept = ld.IMDBDataModule(tmp_path, val_split=0, exclude=report, returns=("text",))
    assert sorted(next(iter(kept.loader("train", mode="eval")))[0]) == ["Dull", "Too long"]


def test_faulty_boxes_are_named_by_image_and_their_images_are_kept(tmp_path):
    coco.write(tmp_path, None)
    path = tmp_path / "annotations/instances_train2017.json"
    file = json.loads(path.read_text())
    boxes = {100: [[60, 60, 500, 5]], 102: [[5, 5, 9, 0]], 103: [[5, 5, 9, 9]] * 2, 104: [[0.1, 0.2, 0.3, 0.4]]}
    for image, own in boxes.items():
        file["annotations"] += [{"image_id": image, "category_id": 1, "bbox": box} for box in own]
    coco.save(file, path)
    shutil.copy(tmp_path / "train2017/000100.png", tmp_path / "train2017/000105.png")  # of another size
    report = ld.CocoDataModule(tmp_path, on_error="skip").audit()
    reasons = {found.items[0].name[-7:-4]: found.reason for found in report.boxes}
    assert reasons.keys() == {"100", "102", "103", "104"}
    assert "clipped" in reasons["100"]
    assert "repeat" in reasons["103"]
    assert "under a pixel" in reasons["104"]
    assert not any(found.items[0].excluded for found in report.boxes)
    assert [found.items[0].name[-7:-4] for found in report.unreadable] == ["105"]


@pytest.mark.parametrize("parent", ["colours", "red"])
def test_a_roboflow_export_passes_and_keeps_its_labels(tmp_path, parent):
    for folder, first_id in ("train", 0), ("valid", 50):
        file = coco.painted(tmp_path / folder, 8, first_id)
        last = file["images"][-1]
        photo(first_id, (last["width"], last["height"])).save(tmp_path / folder / last["file_name"])
        file["annotations"].append({"image_id": last["id"], "category_id": 1, "bbox": [9, 9, last["width"] - 8.5, 9]})
        children = [category | {"supercategory": parent} for category in file["categories"]]
        file["categories"] = [{"id": 0, "name": parent, "supercategory": "none"}, *children]
        coco.save(file, tmp_path / folder / "_annotations.coco.json")
    data = ld.CocoDataModule(tmp_path)
    assert data.audit().findings == {}
    assert data.classes == ["background", parent, "red", "green", "blue"]
    assert data.info().notes["val"]["boxes clipped to their image"] == 1

    file["annotations"] = [box for box in file["annotations"] if box["category_id"] != 1]
    coco.save(file, tmp_path / "valid/_annotations.coco.json")
    assert [found.reason for found in ld.CocoDataModule(tmp_path).audit().missing_classes] == ['val has no "red"']


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_images_that_stop_set_up_are_reported_and_can_be_excluded(tmp_path, on_error):
    file = coco.painted(tmp_path / "images", 12)
    file["images"][2]["width"] = 7
    del file["images"][3]["width"], file["images"][4]["width"]
    coco.save(file, tmp_path / "data/result.json")
    shutil.move(tmp_path / "images", folder := tmp_path / "data")
    (folder / "images/000002.png").unlink()
    (folder / "images/000004.png").unlink()
    (folder / "images/000005.png").write_bytes(b"nothing")
    options = {"on_error": on_error, "val_split": 0, "batch_size": 1, "num_workers": 0, "cache": tmp_path / "cache"}
    report = ld.CocoDataModule(folder, max_boxes=1, **options).audit()
    assert names(report.unreadable) == groups(*(f"images/00000{number}.png" for number in (2, 3, 4, 5)))
    assert report.unreadable[0].reason == "images/000002.png is missing."
    (folder / "audit.json").write_text(report.to_json())  # which is not taken for annotations
    loader = ld.CocoDataModule(folder, exclude=folder / "audit.json", **options).loader("train", mode="eval")
    assert [int(targets[0]["image_id"]) for _, targets in loader] == [1, 6, 7, 8, 9, 10, 11]  # the last is blank


def test_a_class_that_only_val_has_is_reported_and_still_stops_set_up(tmp_path):
    for seed, path in enumerate(["train/cat", "val/cat", "val/Cats"]):
        (tmp_path / path).mkdir(parents=True)
        photo(seed).save(tmp_path / path / "0.jpg")
    data = ld.ImageFolderDataModule(tmp_path)
    assert [found.reason for found in data.audit().missing_classes] == ['train has no "Cats"']
    with pytest.raises(ld.DataError, match="Cats"):
        data.setup()


@pytest.mark.parametrize("channels", [1, 2, 5])
def test_floats_with_any_number_of_channels_are_audited(channels):
    images = np.random.default_rng(0).random((6, 12, 12, channels), np.float32)
    images[5] = images[2]
    assert ld.ArrayDataModule(train=images, returns=("image",), val_split=0).audit().exclusions == {"train": [5]}
