import shutil
from pathlib import Path

import fsspec
import numpy as np
import pytest
import torch
from PIL import Image

import lightning_data as ld
from lightning_data.cli import main
from tests.layouts import coco, voc, yolo

NAMES = "names: [cat, dog]\n"
BOX = "1 0.5 0.5 0.2 0.4"


def export(folder, label=BOX, text="train: images/train\n" + NAMES, **options):
    """One image, 100 wide and 50 high."""
    for name in "images/train", "labels/train":
        (folder / name).mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (100, 50)).save(folder / "images/train/a.b.jpg")
    (folder / "labels/train/a.b.txt").write_bytes(label.encode())
    (folder / "data.yaml").write_bytes(text.encode())
    return ld.YoloDataModule(folder, **{"val_split": 0, "batch_size": 1, "train_transforms": []} | options)


def boxes(data):
    records = data.coco_ground_truth("train")["annotations"]
    return [(record["category_id"], np.round(record["bbox"], 6).tolist()) for record in records]


def test_the_same_objects_as_coco_yolo_and_voc_give_the_same_batches(tmp_path):
    for layout in coco, yolo, voc:
        layout.write(tmp_path / layout.__name__, None)
    options = {"batch_size": 6, "classes": ["blue", "red", "green"]}
    expected_images, expected = ld.CocoDataModule(tmp_path / coco.__name__, **options).batch("val")
    for cls, layout in (ld.YoloDataModule, yolo), (ld.VOCDataModule, voc):
        images, targets = cls(tmp_path / layout.__name__, **options).batch("val")
        torch.testing.assert_close(images, expected_images)
        for key in "boxes", "labels", "image_id", "orig_size":
            torch.testing.assert_close([own[key] for own in targets], [own[key] for own in expected])


def test_a_folder_its_yaml_an_archive_and_a_url_are_read_alike_and_left_alone(tmp_path):
    yolo.write(folder := tmp_path / "export")
    before = sorted(folder.rglob("*"))
    fsspec.filesystem("memory").put(str(folder), url := f"memory://{tmp_path.name}", recursive=True)
    archive = shutil.make_archive(str(tmp_path / "packed"), "zip", tmp_path, "export")
    expected = ld.YoloDataModule(folder).coco_ground_truth("val")
    for location in folder / "data.yaml", archive, url, f"{url}/data.yaml":
        assert ld.YoloDataModule(location).coco_ground_truth("val") == expected
    assert (len(expected["images"]), sorted(folder.rglob("*"))) == (6, before)


@pytest.mark.parametrize(
    "paths",
    [
        "train: ../images/train",
        "path: ../datasets/gone\ntrain: images/train",
        "path:\ntrain: /content/drive/My Drive/pets/images/train/",
        "path: C:\\Users\\me\\pets\ntrain: images\\train",
        "train: [images/train]\ntest: ../test/images",
        "train: list.txt",
    ],
)
def test_stale_paths_lead_to_the_images_beside_the_yaml(tmp_path, paths):
    (tmp_path / "list.txt").write_text("D:\\old\\images\\train\\a.b.jpg\r\n\r\n")
    data = export(tmp_path, text=f"{paths}\n{NAMES}")
    assert (boxes(data), "test" in data.info().sizes) == ([(1, [40, 15, 20, 20])], False)


@pytest.mark.parametrize("paths", ["path: {}\ntrain: images/train", "train: ../pets/images/train", "train: list.txt"])
def test_a_yaml_may_lie_apart_from_its_data(tmp_path, paths):
    export(tmp_path / "pets")
    (tmp_path / "project").mkdir()
    (tmp_path / "project/list.txt").write_text(f"{tmp_path}/pets/images/train/a.b.jpg")
    (tmp_path / "project/pets.yaml").write_text(f"{paths.format(tmp_path / 'pets')}\n{NAMES}")
    data = ld.YoloDataModule(tmp_path / "project/pets.yaml", val_split=0)
    assert (boxes(data), list(data.paths("train"))) == ([(1, [40, 15, 20, 20])], ["images/train/a.b.jpg"])


def test_a_copy_whose_yaml_leads_to_the_original_draws_a_warning(tmp_path):
    export(tmp_path / "original")
    with pytest.warns(ld.DataWarning, match="original/images/train, which is read"):
        export(tmp_path / "copy", text=f"path: {tmp_path}/original\ntrain: images/train\n{NAMES}").setup()


def test_a_missing_validation_folder_is_not_taken_for_another(tmp_path):
    with pytest.warns(ld.DataWarning, match="val split .* is not found"):
        export(tmp_path, text=f"train: images\nval: ../valid/images\n{NAMES}").setup()


def test_an_export_without_a_yaml_is_read_by_its_folders(tmp_path):
    yolo.write(tmp_path)
    (tmp_path / "data.yaml").unlink()
    (tmp_path / "classes.txt").write_text("red\ngreen\nblue\n")
    info = ld.YoloDataModule(tmp_path).info()
    assert (info.sizes, info.classes) == ({"train": 16, "val": 6}, ["background", "red", "green", "blue"])


def test_missing_empty_and_stray_label_files_are_counted(tmp_path):
    yolo.write(tmp_path)
    (tmp_path / "train/labels/000100.txt").rename(tmp_path / "train/labels/stray.txt")
    notes = ld.YoloDataModule(tmp_path).info().notes["train"]
    assert notes["images without a label file"] == notes["label files without an image"] == 1
    assert notes["images without boxes"] == 2


def test_polygons_among_boxes_give_their_extent_and_repeats_count_once(tmp_path):
    data = export(tmp_path, f"\ufeff{BOX}\r\n\r\n0.0\t0.1 0.2 0.3 0.2 0.2 0.6 \r\n{BOX}")
    assert boxes(data) == [(1, [40, 15, 20, 20]), (0, [10, 10, 20, 20])]
    assert data.info().notes["train"]["repeated label lines dropped"] == 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2 0.5 0.5 0.1 0.1", "class is 2"),
        ("0.5 0.5 0.5 0.1 0.1", "whole number"),
        ("0 50 25 10 10", "not pixels"),
        ("0 0.5 nan 0.1 0.1", "nan"),
        ("0 0.1 0.1 0.2 nan 0.3 0.3", "nan"),
        ("0 0,5 0,5 0,1 0,1", "decimals with a point"),
        ("cat 0.5 0.5 0.1 0.1", "number of a class"),
        ("0 0.5 0.5 0.1 0.1 0.9", "confidence"),
        ("0 0.5 0.5", "3 numbers"),
    ],
)
def test_a_bad_line_is_named_or_skipped_and_counted(tmp_path, line, cause):
    with pytest.raises(ld.DataError, match=rf"a\.b\.txt, line 3: .*{cause}"):
        export(tmp_path, f"{BOX}\n\n{line}").setup()
    data = export(tmp_path, f"{BOX}\n\n{line}", on_error="skip")
    with pytest.warns(ld.DataWarning, match="line 3"):
        assert data.info().notes["train"]["faulty label lines skipped"] == 1
    assert boxes(data) == [(1, [40, 15, 20, 20])]


def test_nothing_in_the_yaml_is_run_or_expanded_and_names_stay_text(tmp_path):
    anchors = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    code = f"download: touch {tmp_path}/ran\nother: !!python/object/apply:os.mkdir [{tmp_path}/ran]\n"
    data = export(tmp_path, text=f"{anchors}{code}train: images\nnames: {{1: 007, 0: no}}")
    assert (data.classes, (tmp_path / "ran").exists()) == (["background", "no", "007"], False)
    for names, cause in ("*a60", "one value"), ("!!python/object/apply:os.getcwd []", "tag"), ("[a]\nnc: 2", "nc is 2"):
        with pytest.raises(ld.DataError, match=rf"data\.yaml, line \d+: .*{cause}"):
            export(tmp_path, text=f"{anchors}train: images\nnames: {names}").setup()


@pytest.mark.parametrize("comment", [0, 20_000])
def test_labels_are_for_the_upright_image_however_long_its_header(tmp_path, comment):
    data, exif = export(tmp_path), Image.Exif()
    exif[0x0112], exif[0x010E] = 6, "x" * comment
    Image.new("RGB", (50, 100)).save(tmp_path / "images/train/a.b.jpg", exif=exif)
    assert boxes(data) == [(1, [40, 15, 20, 20])]


def test_masks_lie_on_the_painted_objects(tmp_path):
    yolo.write(tmp_path, polygons=True)
    images, targets = ld.YoloDataModule(tmp_path, masks=True, batch_size=4).batch()
    for image, target in zip(images, targets, strict=True):
        assert target["masks"].bool().equal(image[target["labels"] - 1] > 0.5)


def test_a_box_among_polygons_is_named_if_masks_are_asked_for(tmp_path):
    with pytest.raises(ld.DataError, match="line 2: this is a box"):
        export(tmp_path, f"0 0.1 0.2 0.3 0.2 0.2 0.6\n{BOX}", masks=True).setup()


@pytest.mark.parametrize(("width", "points"), [(3, "0.45 0.4 2 0 0 0"), (2, "0.45 0.4 -1 -1")])
def test_a_mirror_swaps_the_points_of_a_pose_by_flip_idx(tmp_path, width, points):
    text = f"train: images\nkpt_shape: [2, {width}]\nflip_idx: [1, 0]\n{NAMES}"
    mirror = [ld.transforms.RandomHorizontalFlip(1.0)]
    _, (target,) = export(tmp_path, f"{BOX} {points}", text, keypoints=True, train_transforms=mirror).batch()
    assert target["keypoints"].tolist() == [[[0, 0, 0], [55, 20, 2]]]


def test_the_commands_recognise_yolo_and_voc(tmp_path, capsys):
    yolo.write(tmp_path / "y")
    voc.write(tmp_path / "v/VOCdevkit/VOC2007")
    for target, name in ("y", "YoloDataModule"), ("y/data.yaml", "YoloDataModule"), ("v", "VOCDataModule"):
        assert main(["info", str(tmp_path / target)]) == 0
        assert name in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("yolo_detect/colony", [16, 6, 3]),
        ("yolo_detect/kayisi", [12, 1, 1]),
        ("yolo_segment/pothole", [12, 6]),
        ("yolo_segment/coco8-seg", [4, 4]),
        ("yolo_pose/coco8-pose", [4, 4]),
    ],
)
def test_real_exports_have_an_object_for_each_line(samples, name, sizes):
    data = ld.YoloDataModule(samples / name)
    lines = [line for path in Path(samples, name).glob("**/labels/**/*.txt") for line in path.read_text().splitlines()]
    assert list(data.info().sizes.values()) == sizes
    assert sum(len(data.coco_ground_truth(split)["annotations"]) for split in data.info().sizes) == len(lines)


def test_a_flip_idx_that_swaps_none_of_a_persons_points_draws_a_warning(tmp_path):
    text = f"train: images\nkpt_shape: [17, 3]\nflip_idx: {list(range(17))}\n{NAMES}"
    with pytest.warns(ld.DataWarning, match="flip_idx swaps no points"):
        export(tmp_path, text=text, keypoints=True).setup()


def test_sizes_from_the_starts_of_files_behind_a_url_are_pillows(samples, tmp_path):
    folder = samples / "yolo_segment/coco8-seg"
    fsspec.filesystem("memory").put(str(folder), url := f"memory://{tmp_path.name}", recursive=True)
    for image in ld.YoloDataModule(url).coco_ground_truth("val")["images"]:
        with Image.open(folder / image["file_name"]) as opened:
            assert (image["width"], image["height"]) == opened.size


def test_paths_to_exclude_and_the_cache_are_measured_from_the_yamls_folder(tmp_path):
    yolo.write(tmp_path)
    data = ld.YoloDataModule(tmp_path / "data.yaml", exclude=[tmp_path / "train/images/000100.png"])
    assert data.info().sizes["train"] == 15
    with pytest.raises(ValueError, match="inside the data folder"):
        ld.YoloDataModule(tmp_path / "data.yaml", cache=tmp_path / "pixels")
