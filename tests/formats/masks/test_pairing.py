import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_data import DataError, DataWarning, ImageFolderDataModule
from lightning_data.files.trees import open_tree
from lightning_data.formats.masks.reading import read_mask_folder
from lightning_data.formats.masks.recognising import holds_masks
from tests.copies import put

NAMES = ["1", "10", "a b.c"]
SPLITS = {"train": "train", "valid": "val", "test": "test"}


def found(folder, **options):
    """Each split's images, with the mask of each or the reason why it cannot be used."""
    splits = {}
    for split, source in read_mask_folder(folder, **options).items():
        masks = source.row_targets
        splits[split] = {
            path: masks.unusable_rows().get(row, masks.describe(row) if masks.labelled()[row] else "")
            for row, path in enumerate(source.paths)
        }
    return {split: {path: own[path].replace(f"{folder}/", "") for path in own} for split, own in splits.items()}


def laid_out(folder, image, mask, names=NAMES):
    """Write files by two templates, in which S is a split, C a city and N a name. Gives what `found` should."""
    expected = {}
    for word, split in SPLITS.items() if "{S}" in image else [("", "train")]:
        for city in ["bonn", "ulm"] if "{C}" in image else [""]:
            for name in names:
                paths = [template.format(S=word, C=city, N=name) for template in (image, mask)]
                put(folder, *paths)
                expected.setdefault(split, {})[paths[0]] = paths[1]
    return expected


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{N}.jpg", "masks/{N}.png"),
        ("data/Images/{N}.PNG", "data/Labels/{N}.png"),
        ("images/{S}/{N}.jpg", "annotations/{S}/{N}.png"),
        ("{S}/images/{N}.jpg", "{S}/masks/{N}.png"),
        ("{S}_images/{N}.jpg", "{S}_masks/{N}_mask.gif"),
        ("{S}/{N}.png", "{S}_labels/{N}_L.png"),
        ("img_dir/{S}/{C}/{N}.jpg", "ann_dir/{S}/{C}/{N}.png"),
        ("{C}/images/{N}.jpg", "{C}/masks/{N}.png"),
        ("{C}_images/{N}.jpg", "{C}_masks/{N}.png"),
        ("images/{S}/{S}{N}.jpg", "masks/{S}{N}.png"),
        ("images/{C}/{C}{N}.jpg", "masks/{C}{N}.png"),
        ("JPEGImages/{N}.jpg", "SegmentationClass/{N}.png"),
        ("ISIC_{S}_Input/{N}.jpg", "ISIC_{S}_GroundTruth/{N}_segmentation.png"),
        ("images/image_{N}.png", "masks/mask_{N}.png"),
        ("images/{N}.jpg", "masks/{N}.jpg.png"),
        ("images/{N}_with_mask.jpg", "masks/{N}_with_mask.png"),
        ("images/{N}é.jpg", "masks/{N}e\u0301.png"),
        ("{S}/{N}.jpg", "{S}/{N}_mask.png"),
        ("segmentation/{S}/{N}.jpg", "segmentation/{S}/{N}_mask.png"),
        ("{N}_sat.jpg", "{N}_mask.png"),
        ("{C}/{N}.jpg", "{C}/{N}.png"),
        ("{N}.tif", "{N}.png"),
        ("{N}/img.png", "{N}/label.png"),
    ],
)
def test_a_usual_layout_needs_no_option(tmp_path, image, mask):
    expected = laid_out(tmp_path, image, mask)
    assert found(tmp_path) == expected
    assert holds_masks(open_tree(tmp_path)) or "img.png" in image


def test_the_folders_of_segnets_camvid_are_splits(tmp_path):
    put(tmp_path, "train/a.png", "trainannot/a.png", "val/a.png", "valannot/a.png")
    assert found(tmp_path) == {"train": {"train/a.png": "trainannot/a.png"}, "val": {"val/a.png": "valannot/a.png"}}


@pytest.mark.parametrize(
    ("image", "mask", "options"),
    [
        ("{S}/rgb/{N}.jpg", "{S}/answers/{N}.png", {"images": "rgb", "masks": "answers"}),
        ("a/{S}/{C}/{N}.jpg", "b/c/{S}/{C}/{N}.png", {"images": "./a/", "masks": "b\\c"}),
        ("{N}_left.png", "{N}_ids.png", {"images": "*_left.png", "masks": "*_ids.png"}),
        ("{C}/{N}.png", "{C}/{N}_ids.PNG", {"masks": "*_ids.png"}),
        ("{N}/scan.tif", "{N}/liver.png", {"images": "*/scan.tif", "masks": "*/liver.*"}),
        ("images/{C}/{N}.jpg", "out/{C}/x[{N}].png", {"masks": "out/**/x[*].png"}),
        ("{N}.jpg", "{N}_ids.npy", {"masks": "*_ids.npy"}),
        ("{C}_a/{N}.jpg", "{C}_b/{N}.png", {"images": "*_a", "masks": "*_b"}),
    ],
)
def test_folders_and_patterns_say_where_the_files_are(tmp_path, image, mask, options):
    expected = laid_out(tmp_path, image, mask)
    assert found(tmp_path, **options) == expected


def test_a_folder_may_be_absolute_but_not_outside_the_data(tmp_path):
    expected = laid_out(tmp_path, "a/{N}.jpg", "b/{N}.png")
    assert found(tmp_path, images=tmp_path / "a", masks=tmp_path / "b") == expected
    for outside in "../b", tmp_path / "b":
        with pytest.raises(DataError, match="masks must lie within"):
            found(tmp_path / "a", masks=outside)
    with pytest.raises(DataError, match=r'masks=.c. matches no picture .* in "a", "b"'):
        found(tmp_path, masks="c")


@pytest.mark.parametrize(
    ("image", "one", "other"),
    [
        ("images/a.jpg", "annotations/a.png", "masks/a.png"),
        ("images/a.jpg", "masks/a_gt.png", "masks/a_mask.png"),
        ("images/a.jpg", "masks/a.png", "masks/a_mask.png"),
        ("images/a.jpg", "masks/a.gif", "masks/a.png"),
        ("a.jpg", "a_gt.png", "a_mask.png"),
        ("a.jpg", "a.png", "a_mask.png"),
        ("masks/a.png", "images/a.jpg", "raw/a.jpg"),
    ],
)
def test_two_candidates_are_a_question_whose_answers_work(tmp_path, image, one, other):
    put(tmp_path, image, one, other)
    with pytest.raises(DataError, match=f'Both "{one}" and "{other}" could be the') as error:
        found(tmp_path)
    answers = re.findall(r'(images|masks)="(.*?)"', str(error.value))
    for (option, value), chosen in zip(answers, [one, other], strict=True):
        pair = {image: chosen} if option == "masks" else {chosen: image}
        assert found(tmp_path, **{option: value}) == {"train": pair}


@given(st.sets(st.tuples(st.sampled_from(["images", "masks"]), st.sampled_from("ab"), st.sampled_from("123"))))
def test_files_are_paired_only_within_their_folders_and_all_others_are_named(tmp_path_factory, files):
    files |= {("images", "a", "0"), ("masks", "a", "0")}
    folder = put(tmp_path_factory.mktemp("pairs"), *(f"{role}/{city}/{name}.png" for role, city, name in files))
    expected = {}
    for role, city, name in files:
        image, mask = f"images/{city}/{name}.png", f"masks/{city}/{name}.png"
        if role == "images":
            expected[image] = mask if ("masks", city, name) in files else f"{image} has no mask."
        elif ("images", city, name) not in files:
            expected[mask] = f"The mask {mask} has no image."
    assert found(folder) == {"train": expected}


def test_images_whose_names_end_alike_keep_their_own_masks(tmp_path):
    expected = laid_out(tmp_path, "images/{N}.jpg", "masks/{N}.png", ["eye", "eye_L", "eye_R", "eye_img"])
    assert found(tmp_path) == expected


def test_a_test_split_without_masks_has_no_labels_but_one_with_some_has_faults(tmp_path):
    put(tmp_path, "images/a.jpg", "masks/a.png", "test/a.jpg", "test/b.jpg")
    assert found(tmp_path) == {"train": {"images/a.jpg": "masks/a.png"}, "test": {"test/a.jpg": "", "test/b.jpg": ""}}
    put(tmp_path, "test/a_mask.png")
    assert found(tmp_path)["test"] == {"test/a.jpg": "test/a_mask.png", "test/b.jpg": "test/b.jpg has no mask."}


def test_previews_and_instance_masks_are_left_out_and_counted(tmp_path):
    put(tmp_path, "JPEGImages/a.jpg", "SegmentationClass/a.png", "SegmentationObject/a.png", "b.png", "viz/a.jpg")
    with pytest.warns(DataWarning, match=r"Leaving out 2 pictures .* such as b.png"):
        source = read_mask_folder(tmp_path)["train"]
    assert (list(source.paths), source.row_targets.unusable_rows()) == (["JPEGImages/a.jpg"], {})
    assert source.notes == {"instance masks, not served": 1, "pictures outside the folders of images": 2}


def test_pairs_in_no_split_draw_a_warning(tmp_path):
    expected = laid_out(tmp_path, "{S}/{N}.jpg", "{S}/{N}_mask.png")
    put(tmp_path, "old/a.jpg", "old/a_mask.png")
    with pytest.warns(DataWarning, match="in no split, such as old/a.jpg"):
        assert found(tmp_path) == expected


def test_a_folder_of_trains_is_no_split(tmp_path):
    expected = laid_out(tmp_path, "images/val/{N}/a.jpg", "masks/val/{N}/a.png", ["bus", "train"])
    assert found(tmp_path) == {"val": expected["train"]}


@pytest.mark.parametrize("line", ["{}", "{}.jpg", ".\\images\\{}.jpg", "/images/{0}.jpg /masks/{0}.png"])
def test_lists_give_the_splits(tmp_path, line):
    laid_out(tmp_path, "images/{N}.jpg", "masks/{N}.png", "abcd")
    (tmp_path / "splits").mkdir()
    for split, names in ("train", "ab"), ("val", "c"):
        (tmp_path / f"splits/{split}.txt").write_text("\r\n".join(map(line.format, names)), "utf-8-sig")
    splits = {split: list(own) for split, own in found(tmp_path).items()}
    assert splits == {"train": ["images/a.jpg", "images/b.jpg"], "val": ["images/c.jpg"]}
    assert read_mask_folder(tmp_path)["train"].notes == {"pictures in no split's list": 1}


def test_lists_divide_a_folder_for_training_below_a_wrapping_folder(tmp_path):
    put(tmp_path, *(f"set/train/{folder}/{name}.png" for folder in ("images", "masks") for name in "ab"))
    (tmp_path / "set/train.txt").write_text("b")
    (tmp_path / "set/val.txt").write_text("a")
    splits = {split: list(own) for split, own in found(tmp_path).items()}
    assert splits == {"train": ["set/train/images/b.png"], "val": ["set/train/images/a.png"]}


def test_a_name_in_two_lists_or_in_no_folder_is_named(tmp_path):
    laid_out(tmp_path, "images/{N}.jpg", "masks/{N}.png", "ab")
    (tmp_path / "train.txt").write_text("a\nb\nc\n")
    assert found(tmp_path)["train"]["c"] == 'train.txt lists "c", which is missing.'
    (tmp_path / "val.txt").write_text("b\n")
    with pytest.raises(DataError, match='both list "b"'):
        found(tmp_path)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["images/a.jpg", "other/a.png"], 'has the images "images/a.jpg".*, but no masks. Say where'),
        (["masks/a.png"], 'has the masks "masks/a.png", but no images'),
        (["images/a.jpg", "masks/a_x.png"], 'images such as "images/a.jpg", and masks such as "masks/a_x.png"'),
        (["notes.txt"], "holds no images"),
    ],
)
def test_a_folder_without_pairs_is_told_what_it_has(tmp_path, files, message):
    with pytest.raises(DataError, match=message):
        found(put(tmp_path, *files))


@pytest.mark.parametrize(
    "files",
    [
        ["mask/1.png", "normal/1.png"],
        ["train/with_mask/1.jpg", "train/without_mask/1.jpg"],
        ["images/1.jpg", "labels/1.txt"],
    ],
)
def test_classes_and_boxes_are_not_taken_for_masks(tmp_path, files):
    assert not holds_masks(open_tree(put(tmp_path, *files)))


@pytest.mark.parametrize(
    ("files", "name"),
    [
        (["images/a.jpg", "masks/a.png"], "Segmentation"),
        (["leftImg8bit/a.png", "gtFine/a.png"], "Cityscapes"),
        (["images/a.jpg", "annotations/a.png", "objectInfo150.txt"], "ADE20K"),
        (["JPEGImages/a.jpg", "SegmentationClass/a.png"], "VOCSegmentation"),
        (["JPEGImages/a.jpg", "SegmentationClass/a.png", "labelmap.txt"], "Segmentation"),
    ],
)
def test_an_image_folder_points_to_the_class_that_reads_its_masks(tmp_path, files, name):
    with pytest.warns(DataWarning, match=f" {name}DataModule"):
        assert ImageFolderDataModule(put(tmp_path, *files), val_split=0).classes


def test_patterns_of_names_alone_find_masks_in_a_folder_beside_the_images(tmp_path):
    expected = laid_out(tmp_path, "{S}/images/{N}_eye.tif", "{S}/1st_manual/{N}_manual1.gif")
    assert found(tmp_path, images="*_eye.tif", masks="*_manual1.gif") == expected
