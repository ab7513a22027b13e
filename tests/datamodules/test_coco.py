"""COCO's layouts, and its files as they really are."""

import json
import os
import shutil
import unicodedata

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torch.utils._pytree import tree_leaves

import lightning_data as ld
from tests.layouts.coco import CATEGORIES, COLOURS, painted, save, write


def opened(folder, **options):
    return ld.CocoDataModule(folder, **{"batch_size": 64, "num_workers": 0, "drop_last": False} | options)


def exported(folder, change=lambda file: None, count=5, **options):
    """A single export whose file has been changed, with all its images in the training split."""
    file = painted(folder / "images", count)
    change(file)
    save(file, folder / "result.json")
    return opened(folder, val_split=0, **options)


def everything(data, split="train"):
    return next(iter(data.loader(split, mode="eval")))


def assert_paint_matches(data, split):
    for sample in data.samples(everything(data, split)):
        expected = torch.zeros_like(sample.pixels)
        for (x0, y0, x1, y1), label in zip(sample.xyxy.astype(int), sample.labels, strict=True):
            expected[:, y0:y1, x0:x1] = torch.tensor(COLOURS[data.classes[label]])[:, None, None] / 255
        assert torch.allclose(sample.pixels, expected)


LAYOUTS = {
    "official 2014": {
        "train": ("annotations/instances_train2014.json", "train2014"),
        "val": ("annotations/instances_val2014.json", "val2014"),
    },
    "official under images": {"val": ("annotations/instances_val2017.json", "images/val2017")},
    "roboflow": {
        split: (f"{name}/_annotations.coco.json", name)
        for split, name in [("train", "train"), ("val", "valid"), ("test", "test")]
    },
    "cvat": {"train": ("annotations/instances_default.json", "images/default")},
    "older cvat": {"train": ("annotations/instances_default.json", "images")},
    "cvat project": {
        "train": ("annotations/instances_Train.json", "images/Train"),
        "val": ("annotations/instances_Validation.json", "images/Validation"),
    },
    "label studio": {"train": ("result.json", "images")},
    "by hand": {"train": ("train.json", "train"), "val": ("val.json", "val")},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_found(tmp_path, layout):
    counts = dict(zip(LAYOUTS[layout], (10, 4, 3), strict=False))
    for split, (annotations, images) in LAYOUTS[layout].items():
        save(painted(tmp_path / images, counts[split], first_id=counts[split]), tmp_path / annotations)
    save({"images": []}, tmp_path / "annotations/person_keypoints_train2014.json")
    data = opened(tmp_path)
    assert data.info().sizes == (counts if "val" in counts else {"train": 9, "val": 1})
    for split in data.info().sizes:
        assert_paint_matches(data, split)


def test_official_annotations_without_their_images_and_older_years_are_passed_over(tmp_path):
    write(tmp_path, None)
    shutil.rmtree(tmp_path / "train2017")
    save(painted(tmp_path / "val2014", 2), tmp_path / "annotations/instances_val2014.json")
    assert opened(tmp_path).info().sizes == {"val": 6}
    assert opened(tmp_path, val_split=2).info().sizes == {"train": 4, "val": 2}


def test_explicit_paths_may_be_inside_data_dir_or_anywhere(tmp_path, monkeypatch):
    save(painted(tmp_path / "a/pictures", 6), tmp_path / "a/one.json")
    save(painted(tmp_path / "b/more", 3, 50), tmp_path / "two.json")
    monkeypatch.chdir(tmp_path)
    val = {"val_annotations": "two.json", "val_images": tmp_path / "b/more"}
    for data in (
        opened(tmp_path / "a", train_annotations="one.json", train_images="pictures", **val),
        opened(tmp_path / "a", train_annotations=tmp_path / "a/one.json", train_images="./pictures/", **val),
        opened(None, train_annotations="a/one.json", train_images="a/pictures", **val),
    ):
        assert data.info().sizes == {"train": 6, "val": 3}
        assert_paint_matches(data, "val")
    with pytest.raises(ld.DataError, match=r"a/none\.json is missing"):
        opened(tmp_path / "a", train_annotations="none.json").setup()
    with pytest.raises(ValueError, match="val_images needs val_annotations"):
        opened(tmp_path / "a", val_images="pictures").setup()


def test_no_annotation_file_or_several_are_named(tmp_path):
    with pytest.raises(ld.DataError, match="no COCO annotation file"):
        opened(tmp_path).setup()
    for name in "a.json", "b.json":
        save({}, tmp_path / name)
    with pytest.raises(ld.DataError, match=r'"a\.json", "b\.json".*train_annotations='):
        opened(tmp_path).setup()


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_an_archive_gives_the_folders_batches(tmp_path, kind):
    write(tmp_path / "coco", None)
    archive = shutil.make_archive(tmp_path / "coco", kind, tmp_path, "coco")
    assert all(map(torch.equal, tree_leaves(opened(archive).batch()), tree_leaves(opened(tmp_path / "coco").batch())))


def edit(section, function):
    return lambda file: [function(record) for record in file[section]]


def renamed(pattern):
    return edit("images", lambda image: image.update(file_name=pattern.format(image["file_name"])))


def as_strings(file):
    for record in file["images"] + file["annotations"] + file["categories"]:
        record.update({key: str(value) for key, value in record.items() if key != "bbox"})


HARMLESS = {
    "numbers as strings": as_strings,
    "ids as strings on one side": edit("annotations", lambda box: box.update(image_id=str(box["image_id"]))),
    "whole numbers as floats": edit("images", lambda image: image.update(width=float(image["width"]))),
    "iscrowd as a float": edit("annotations", lambda box: box.update(iscrowd=float(box["iscrowd"]))),
    "no sizes": edit("images", lambda image: (image.pop("width"), image.pop("height"))),
    "null sizes": edit("images", lambda image: image.update(width=None, height=0)),
    "no annotation ids": edit("annotations", lambda box: box.pop("id")),
    "categories in another order": lambda file: file["categories"].reverse(),
    "annotations in another order": lambda file: file["annotations"].sort(key=lambda box: -box["image_id"]),
    "categories repeated, as VIA does": lambda file: file["categories"].extend(file["categories"] * 2),
    "an image listed twice": lambda file: file["images"].insert(1, file["images"][0] | {"id": "1"}),
    "CVAT's upright boxes": edit("annotations", lambda box: box.update(attributes={"rotation": 0.0})),
    "another tool's attributes": edit("annotations", lambda box: box.update(attributes=[3, "rotation"])),
    "backslashes": renamed("images\\{}"),
    "another machine's folders": renamed("..\\..\\label-studio\\media\\upload\\4\\{}"),
    "an absolute path": renamed("/home/someone/images/{}"),
}


@pytest.mark.parametrize("form", HARMLESS)
def test_a_harmless_difference_changes_no_batch(tmp_path, form):
    clean, odd = everything(exported(tmp_path / "a")), everything(exported(tmp_path / "b", HARMLESS[form]))
    assert all(torch.equal(*pair) for pair in zip(tree_leaves(clean), tree_leaves(odd), strict=True))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_and_accents_are_read(tmp_path, encoding):
    file = painted(tmp_path / "images", 3)
    (tmp_path / "images/000001.png").rename(tmp_path / "images" / unicodedata.normalize("NFD", "café.png"))
    file["images"][0]["file_name"], file["categories"][0]["name"] = "café.png", "rød"
    (tmp_path / "result.json").write_text(json.dumps(file, ensure_ascii=False), encoding)
    assert opened(tmp_path, val_split=0).classes[1] == "rød"


def test_a_box_that_cvat_has_rotated_draws_a_warning(tmp_path):
    with pytest.warns(ld.DataWarning, match='1 boxes with a "rotation"'):
        exported(tmp_path, changed("annotations", 1, attributes={"occluded": False, "rotation": 30.0})).setup()


@pytest.mark.parametrize("other", ["dev.json", "predict.json"])
def test_a_file_for_another_split_is_noted_and_leaves_the_holdout_as_it_is(tmp_path, other):
    save(painted(tmp_path / "train", 10), tmp_path / "train.json")
    save(painted(tmp_path / "images", 3, 50), tmp_path / other)
    info = opened(tmp_path).info()
    assert info.sizes == {"train": 9, "val": 1}
    assert info.notes["train"]["JSON files not used, unless named as annotations"] == f'"{other}"'


def test_a_missing_area_is_the_boxs_and_a_missing_iscrowd_is_none(tmp_path):
    _, targets = everything(exported(tmp_path, edit("annotations", lambda box: (box.pop("area"), box.pop("iscrowd")))))
    assert torch.equal(targets[1]["area"], (targets[1]["boxes"][:, 2:] - targets[1]["boxes"][:, :2]).prod(1))
    assert not targets[1]["iscrowd"].any()


def test_ids_of_any_kind_come_back_as_the_file_has_them(tmp_path):
    names = {1: "frame-a", 2: "007", 3: -3, 4: 2**70, 5: 5}

    def rename(file):
        edit("images", lambda image: image.update(id=names[image["id"]]))(file)
        edit("categories", lambda kind: kind.update(id=kind["name"]))(file)
        for box in file["annotations"]:
            box.update(image_id=names[box["image_id"]], category_id=CATEGORIES[box["category_id"]], id=f"b{box['id']}")

    data = exported(tmp_path, rename)
    assert_paint_matches(data, "train")
    ids = [target["image_id"] for target in everything(data)[1]]
    records = data.to_coco(ids, [[[1, 2, 3, 4]]] * 5, [[1]] * 5, [[1]] * 5)
    assert [(record["image_id"], record["category_id"]) for record in records] == [(n, "blue") for n in names.values()]
    with pytest.raises(ld.DataError, match="'blue', which is not a number"):
        exported(tmp_path, rename, category_ids="original").setup()


def roboflow(folder, train, valid):
    for name, count, categories in ("train", 6, train), ("valid", 4, valid):
        save(painted(folder / name, count, 0, categories), folder / name / "_annotations.coco.json")


def test_splits_that_number_their_categories_differently_share_one_map(tmp_path):
    roboflow(tmp_path, {0: "red", 5: "green", 9: "blue"}, {5: "blue", 0: "green", 2: "red"})
    data = opened(tmp_path)
    assert data.classes == ["background", "red", "green", "blue"]
    for split, own_ids in ("train", [0, 5, 9]), ("val", [2, 0, 5]):
        assert_paint_matches(data, split)
        records = data.to_coco([0], [[[1, 1, 5, 5]] * 3], [[1, 1, 1]], [[1, 2, 3]], split=split)
        assert [record["category_id"] for record in records] == own_ids
    with pytest.warns(ld.DataWarning, match="val and train splits both have these image ids"):
        data.ground_truth([0])
    with pytest.raises(ld.DataError, match=r'"red" has the ids \[0, 2\]'):
        opened(tmp_path, category_ids="original").setup()


@pytest.mark.parametrize(
    "spelling", ["café\N{NO-BREAK SPACE}noir", "cafe\N{COMBINING ACUTE ACCENT} noir", "café  noir "]
)
def test_a_name_is_the_same_class_however_an_editor_spells_its_accents_and_spaces(tmp_path, spelling):
    for name, category in ("train", {"id": 1, "name": "café noir"}), ("valid", {"id": 2, "name": spelling}):
        file = painted(tmp_path / name, 3, categories={category["id"]: "red"})
        save(file | {"categories": [category]}, tmp_path / name / "_annotations.coco.json")
    data = opened(tmp_path)
    assert data.classes == ["background", "café noir"]
    assert everything(data, "val")[1][0]["labels"].tolist() == [1]


def test_an_empty_file_is_called_so(tmp_path):
    (tmp_path / "result.json").touch()
    with pytest.raises(ld.DataError, match=r"result\.json is empty"):
        opened(tmp_path).setup()


def test_a_category_under_two_names_is_refused(tmp_path):
    roboflow(tmp_path, {1: "red", 2: "green"}, {1: "red", 2: "blue"})
    with pytest.raises(ld.DataError, match=r'category 2 is "green" in .*train.* but "blue" in .*valid'):
        opened(tmp_path).setup()


def test_category_zero_is_an_object_and_cannot_be_kept_where_zero_is_the_background(tmp_path):
    categories = {0: "red", 1: "red", 2: "green"}
    roboflow(tmp_path, categories, categories)
    assert opened(tmp_path).classes == ["background", "red", "red", "green"]
    assert opened(tmp_path, category_ids="original", target_format="huggingface").classes == ["red", "red", "green"]
    with pytest.raises(ld.DataError, match="id 0, which is the label of the background"):
        opened(tmp_path, category_ids="original").setup()


def test_what_is_clipped_or_dropped_is_counted(tmp_path):
    def spoil(file):
        width, last = file["images"][-1]["width"], {"image_id": 5, "category_id": 3}
        boxes = [[-5, 2, 15, 8], [3, 3, 10, 0], [width + 1, 0, 5, 5], [9, 9, -2, 4], [], [width - 4, 1, 9, 2]]
        file["annotations"] += [last | {"bbox": box} for box in boxes]

    data = exported(tmp_path, spoil)
    image, target = (part[-1] for part in everything(data))
    assert target["boxes"].tolist() == [[0, 2, 10, 10], [image.shape[2] - 4, 1, image.shape[2], 3]]
    assert target["area"].tolist() == [80, 8]
    notes = data.info().notes["train"]
    assert notes["boxes clipped to their image"] == 2
    assert notes["boxes dropped for having no width or height in their image"] == 3
    assert notes["annotations dropped for having no box"] == 1
    assert notes["category ids renumbered"] == 2  # 3 and 7


def test_a_test_file_without_annotations_is_predicted_on(tmp_path):
    write(tmp_path, None)
    save(
        {"images": painted(tmp_path / "test2017", 3, 900)["images"]}, tmp_path / "annotations/image_info_test2017.json"
    )
    data = opened(tmp_path)
    _, targets = data.batch("predict")
    assert [(int(one["image_id"]), one["boxes"].shape) for one in targets] == [(n, (0, 4)) for n in (900, 901, 902)]
    assert data.to_coco([901], [[[1, 2, 3, 4]]], [[1]], [[3]])[0]["category_id"] == 7


@pytest.mark.parametrize(
    ("shape", "stated", "apply_exif", "turned"),
    [
        ((20, 30), (30, 20), False, True),
        ((20, 30), (20, 30), True, False),
        ((20, 20), (20, 20), True, True),
        ((20, 20), (20, 20), False, False),
        ((20, 30), (None, None), True, True),
        ((20, 30), (None, None), False, False),
    ],
)
def test_the_stated_size_tells_the_frame_of_a_rotated_photograph(tmp_path, shape, stated, apply_exif, turned):
    stored, exif = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(stored).save(tmp_path / "a.png", exif=exif)
    save({"images": [{"id": 1, "file_name": "a.png", "height": stated[0], "width": stated[1]}]}, tmp_path / "a.json")
    (image,), _ = everything(opened(tmp_path, val_split=0, apply_exif=apply_exif))
    assert np.array_equal((image * 255).round().permute(1, 2, 0), np.rot90(stored, -turned))


def changed(section, place, **values):
    return lambda file: file[section][place].update(values)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (changed("images", 2, file_name="gone.png"), r"images\[2\] \(id 3\): 'gone.png' is not in .*1 of 5"),
        (changed("images", 2, file_name="../../secret.png"), "is not in"),
        (changed("images", 2, width=7), r"images\[2\] \(id 3\): .*000003.png is \d+ wide.* say 7"),
        (changed("images", 2, width=10**12), r"<= 16777216 - at `\$.images\[2\].width"),
        (changed("images", 2, id="1"), "two images have the id '1'"),
        (changed("images", 2, file_name="other/000001.png"), "both '000001.png' and 'other/000001.png' lead to"),
        (changed("categories", 1, id=1), "two categories have the id 1"),
        (
            changed("annotations", 1, image_id=99),
            r'annotations\[1\] \(id 11\) has the image_id 99, which "images" lacks',
        ),
        (changed("annotations", 1, category_id=2), r"annotations\[1\] \(id 11\) has the category_id 2"),
        (changed("annotations", 1, bbox=[1, 2, 3]), r"annotations\[1\] .* but a box is"),
        (changed("annotations", 1, bbox=[1, 2, 3, "nan"]), r"annotations\[1\] has the corners"),
        (changed("annotations", 1, bbox=[1, 2, 3, float("nan")]), "not valid JSON.*line 1, near.*NaN.*or null"),
        (edit("annotations", lambda box: box.pop("bbox")), "no other has a box"),
        (edit("annotations", lambda box: box.update(bbox=[0.1, 0.2, 0.5, 0.5])), "look like shares"),
        (lambda file: file.pop("images"), "missing required field `images`"),
        (lambda file: file.update(images=[], annotations=[]), 'empty list of "images"'),
        (renamed("{}.jpg"), "5 of 5 images .* train_images="),
    ],
)
def test_a_fault_is_found_at_set_up_and_its_record_is_named(tmp_path, change, message):
    with pytest.raises(ld.DataError, match=rf"result\.json.*{message}"):
        exported(tmp_path, change).setup()


def test_on_error_skip_leaves_out_missing_damaged_and_misfitting_images(tmp_path):
    data = exported(tmp_path, changed("images", 4, width=7), count=9, on_error="skip")
    (tmp_path / "images/000002.png").unlink()
    (tmp_path / "images/000003.png").write_bytes(b"nothing")
    with pytest.warns(ld.DataWarning) as caught:
        assert_paint_matches(data, "train")
    assert len(caught) == 3
    assert [int(target["image_id"]) for target in everything(data)[1]] == [1, 4, 6, 7, 8, 9]
    assert data.info().notes["train"]["images skipped as missing or unreadable"] == 1


def test_a_rare_class_survives_the_holdout_and_a_subset(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    for number in range(200):
        shutil.copy(tmp_path / "a.png", tmp_path / f"{number}.png")
    boxes = [(number, 1) for number in range(200)] + [(number, 2) for number in range(0, 200, 20)] + [(7, 3)]
    file = {
        "images": [{"id": number, "file_name": f"{number}.png", "width": 8, "height": 8} for number in range(200)],
        "annotations": [{"image_id": image, "category_id": kind, "bbox": [1, 1, 2, 2]} for image, kind in boxes],
        "categories": [{"id": kind} for kind in (1, 2, 3)],
    }
    save(file, tmp_path / "all.json")
    for seed in range(5):
        data = opened(tmp_path, val_split=0.2, train_subset=8, split_seed=seed)
        assert 7 in data.indices("train")
        assert (data.indices("train") % 20 == 0).any()
        assert (data.indices("val") % 20 == 0).sum() == 2


def test_deep_nesting_and_an_absurd_size_are_refused(tmp_path):
    (tmp_path / "a.json").write_text('{"images": [], "info": ' + "[" * 10**6)
    with pytest.raises(ld.DataError, match="nests"):
        opened(tmp_path).setup()
    os.truncate(tmp_path / "a.json", 2**31 + 1)
    with pytest.raises(ld.DataError, match=r"a\.json.*larger than the limit"):
        opened(tmp_path).setup()


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    return folder, json.dumps(painted(folder / "images", 3))


def loads_or_raises_a_data_error(folder, content):
    (folder / "result.json").write_bytes(content)
    try:
        images, targets = everything(opened(folder, val_split=0))
    except ld.DataError:
        return
    for image, target in zip(images, targets, strict=True):
        low, high = target["boxes"].split(2, dim=1)
        assert ((low >= 0) & (low < high) & (high <= torch.tensor(image.shape[:0:-1]))).all()
        assert target["area"].isfinite().all()


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | st.sampled_from(["inf", "²"])


@settings(max_examples=120)
@given(st.data(), scalars | st.lists(st.floats(allow_nan=False) | scalars, min_size=4, max_size=4))
def test_any_value_in_any_field_gives_batches_or_a_data_error(export, data, value):
    file = json.loads(export[1])
    record = data.draw(st.sampled_from([file, file["images"][0], file["annotations"][0], file["categories"][0]]))
    record[data.draw(st.sampled_from(list(record)))] = value
    loads_or_raises_a_data_error(export[0], json.dumps(file).encode())


@settings(max_examples=100)
@given(st.integers(0, 900), st.integers(0, 6), st.binary(max_size=4))
def test_any_damage_to_the_bytes_gives_batches_or_a_data_error(export, at, cut, inserted):
    content = export[1].encode()
    loads_or_raises_a_data_error(export[0], content[:at] + inserted + content[at + cut :])
