import shutil

import pytest
from PIL import Image
from torchvision.datasets import VOCDetection

import lightning_data as ld
from tests.layouts import voc
from tests.layouts.voc import annotation, element

CAT = element("cat", 11, 21, 30, 40)


def export(folder, text, **options):
    """One image, 100 wide and 50 high, with its XML file beside it."""
    Image.new("RGB", (100, 50)).save(folder / "a.jpg")
    (folder / "a.xml").write_text(text)
    return ld.VOCDataModule(folder, val_split=0, **options)


def records(data, key="bbox"):
    return [record[key] for record in data.coco_ground_truth("train")["annotations"]]


def test_the_challenges_files_equal_torchvisions_with_one_taken_from_the_minima(samples):
    data = ld.VOCDataModule(samples / "voc")
    expected = []
    for _, target in VOCDetection(samples / "voc", image_set="train"):
        for own in target["annotation"]["object"]:
            left, top, right, bottom = (int(own["bndbox"][key]) for key in ("xmin", "ymin", "xmax", "ymax"))
            expected.append(
                (own["name"], [left - 1, top - 1, right - left + 1, bottom - top + 1], int(own["difficult"]))
            )
    names = [data.classes[number] for number in records(data, "category_id")]
    assert list(zip(names, records(data), records(data, "iscrowd"), strict=True)) == expected
    assert (data.num_classes, data.classes[15], data.info().sizes) == (21, "person", {"train": 14, "val": 13})


@pytest.mark.parametrize(
    ("other", "options", "box"),
    [
        (1, {}, [10, 20, 20, 20]),
        (0, {}, [11, 21, 19, 19]),
        (1.5, {}, [11, 21, 19, 19]),
        (1, {"one_based": False}, [11, 21, 19, 19]),
        (0, {"one_based": True}, [10, 20, 20, 20]),
    ],
)
def test_pixels_count_from_one_unless_a_corner_is_zero_or_a_fraction(tmp_path, other, options, box):
    assert records(export(tmp_path, annotation([CAT, element("dog", other, 5, 9, 9)]), **options))[0] == box


@pytest.mark.parametrize(("difficult", "crowds"), [("ignore", [0, 1]), ("keep", [0, 0]), ("drop", [0])])
def test_difficult_objects_are_crowds_kept_or_dropped_and_parts_are_no_objects(tmp_path, difficult, crowds):
    part = element("head", 2, 2, 4, 4).replace("object>", "part>")
    hard = element("dog", 1, 1, 9, 9, f"{part}<difficult>1</difficult>")
    data = export(tmp_path, annotation([CAT, hard]), difficult=difficult)
    assert (records(data, "iscrowd"), data.classes) == (crowds, ["background", "cat", "dog"])


@pytest.mark.parametrize(
    "bad", [element("", 1, 1, 5, 5), element("cat", "1,5", 1, 5, 5), element("cat", 9, 1, 5, 5), "<object/>"]
)
def test_a_bad_object_is_named_or_skipped_and_counted(tmp_path, bad):
    with pytest.raises(ld.DataError, match=r"a\.xml, line 4: the object"):
        export(tmp_path, annotation([CAT, bad])).setup()
    data = export(tmp_path, annotation([CAT, bad]), on_error="skip")
    with pytest.warns(ld.DataWarning, match="line 4"):
        assert data.info().notes["train"]["faulty objects skipped"] == 1
    assert records(data) == [[10, 20, 20, 20]]


@pytest.mark.parametrize("declaration", ['[<!ENTITY e SYSTEM "name.txt">]', '[<!ENTITY e "cat">]', 'SYSTEM "name.txt"'])
def test_entities_are_never_read(tmp_path, declaration):
    (tmp_path / "name.txt").write_text("cat")
    with pytest.raises(ld.DataError, match=r"a\.xml cannot be read: line 1 has a DOCTYPE"):
        export(tmp_path, f"<!DOCTYPE annotation {declaration}>" + annotation([element("&e;", 1, 1, 5, 5)])).setup()


def test_a_damaged_or_missing_file_is_named_or_its_image_skipped(tmp_path):
    voc.write(tmp_path)
    (tmp_path / "Annotations/000100.xml").write_text("<annotation>\n<object>")
    (tmp_path / "Annotations/000101.xml").unlink()
    with pytest.raises(ld.DataError, match=r"000100\.xml, line 2: .* 2 of 16 images"):
        ld.VOCDataModule(tmp_path).setup()
    with pytest.warns(ld.DataWarning, match="Skipping"):
        assert ld.VOCDataModule(tmp_path, on_error="skip").info().sizes["train"] == 14


def test_splits_come_from_lists_else_from_folders_else_from_a_holdout(tmp_path):
    voc.write(root := tmp_path / "VOCdevkit/VOC2007")
    archive = shutil.make_archive(str(tmp_path / "voc"), "tar", tmp_path, "VOCdevkit")
    assert ld.VOCDataModule(archive, year=2007).info().sizes == {"train": 16, "val": 6}
    assert ld.VOCDataModule(root, image_sets={"train": "val", "val": "train"}).info().sizes == {"train": 6, "val": 16}
    shutil.rmtree(root / "ImageSets")
    assert ld.VOCDataModule(root, val_split=11).info().sizes == {"train": 11, "val": 11}
    (root / "valid").mkdir()
    for path in [*root.glob("Annotations/0005*"), *root.glob("JPEGImages/0005*")]:
        path.rename(root / "valid" / path.name)
    assert ld.VOCDataModule(root).info().sizes == {"train": 16, "val": 6}


def test_masks_lie_on_the_painted_objects_and_images_without_one_are_counted(tmp_path):
    voc.write(tmp_path)
    (tmp_path / "SegmentationObject/000100.png").unlink()
    data = ld.VOCDataModule(tmp_path, masks=True, classes=["red", "green"], batch_size=8)
    for image, target in zip(*data.batch(), strict=True):
        assert target["masks"].bool().equal(image[target["labels"] - 1] > 0.5)
    assert data.info().notes["train"]["images left out for having no mask"] == 1


def test_trainval_stands_in_for_train_without_the_validation_images(tmp_path):
    voc.write(tmp_path)
    lists = tmp_path / "ImageSets/Main"
    (lists / "trainval.txt").write_text((lists / "train.txt").read_text() + (lists / "val.txt").read_text())
    (lists / "train.txt").unlink()
    assert ld.VOCDataModule(tmp_path).info().sizes == {"train": 16, "val": 6}
