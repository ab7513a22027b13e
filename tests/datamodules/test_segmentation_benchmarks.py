import shutil

import numpy as np
import pytest
from PIL import Image
from torchvision.datasets import Cityscapes, VOCSegmentation
from torchvision.models.segmentation import FCN_ResNet50_Weights

from lightning_data import ADE20KDataModule, CityscapesDataModule, DataError, DataWarning, VOCSegmentationDataModule
from lightning_data.files.trees import open_tree
from lightning_data.formats.masks.ade20k import holds_ade20k
from lightning_data.formats.masks.cityscapes import holds_cityscapes
from tests.copies import packed
from tests.layouts import ade20k, cityscapes, vocsegmentation
from tests.layouts.segmentation import labels_of, save
from tests.layouts.vocsegmentation import STORED, STORED_BY_SBD, name_of
from tests.masks_as_served import AS_STORED, masks_by_path

TRAIN_IDS = np.array([own.train_id for own in Cityscapes.classes if own.id >= 0], np.uint8)


def test_cityscapes_has_torchvisions_files_and_train_ids(tmp_path):
    cityscapes.write(tmp_path)
    every_id = np.arange(48 * 64).reshape(48, 64) % 34
    save(tmp_path / "gtFine/val/lindau/lindau_000008_000019_gtFine_labelIds.png", every_id.astype(np.uint8))
    data = CityscapesDataModule(tmp_path, **AS_STORED)
    assert data.classes == [own.name for own in Cityscapes.classes if not own.ignore_in_eval]
    for split in "train", "val":
        theirs = Cityscapes(tmp_path, split, target_type="semantic")
        paths = [path.removeprefix(f"{tmp_path}/") for path in theirs.images]
        expected = {path: TRAIN_IDS[np.array(mask)] for path, (_, mask) in zip(paths, theirs, strict=True)}
        np.testing.assert_equal(masks_by_path(data, split), expected)
    assert [path.split("/")[1] for path in masks_by_path(data, "predict")] == ["test"] * 2
    with pytest.raises(DataError, match="test split has no labels"):
        data.batch("test")
    assert (holds_cityscapes(open_tree(tmp_path)), holds_ade20k(open_tree(tmp_path))) == (True, False)


def test_cityscapes_loads_from_the_folders_of_its_archives_and_from_converted_masks(tmp_path):
    cityscapes.write(tmp_path)
    expected = masks_by_path(CityscapesDataModule(tmp_path, **AS_STORED), "val")
    for path in list(tmp_path.rglob("*_labelIds.png")):
        save(path.with_name(path.name.replace("labelIds", "labelTrainIds")), TRAIN_IDS[np.array(Image.open(path))])
        path.unlink()
    for name in "gtFine", "leftImg8bit":
        shutil.move(tmp_path / name, tmp_path / f"{name}_trainvaltest" / name)
    served = masks_by_path(CityscapesDataModule(tmp_path, **AS_STORED), "val")
    np.testing.assert_equal(list(served.values()), list(expected.values()))
    shutil.rmtree(tmp_path / "gtFine_trainvaltest")
    with pytest.raises(DataError, match="has no gtFine/train"):
        CityscapesDataModule(tmp_path).setup("fit")


def test_some_classes_of_cityscapes_can_be_kept_and_the_rest_ignored(tmp_path):
    cityscapes.write(tmp_path)
    data = CityscapesDataModule(tmp_path, classes=["car", "road"], ignore_index=-100, **AS_STORED)
    first = next(iter(masks_by_path(data).values()))
    np.testing.assert_equal(first, np.array([1, 0, -100, -100])[labels_of(0)])


def test_ade20k_has_the_labels_of_transformers_reduce_labels(samples):
    from transformers import SegformerImageProcessor

    data = ADE20KDataModule(folder := samples / "masks_ade20k", val_split=0, **AS_STORED)
    assert (data.classes[:4], len(set(data.classes))) == (["wall", "building", "sky", "floor"], 150)
    processor = SegformerImageProcessor(do_resize=False, do_reduce_labels=True)
    served = masks_by_path(data)
    assert len(served) == 3
    for path, mask in served.items():
        stored = Image.open(folder / path.replace("images", "annotations").replace(".jpg", ".png"))
        np.testing.assert_array_equal(mask, processor(Image.open(folder / path), stored)["labels"][0])


def test_ade20k_loads_from_its_folder_the_one_above_and_its_archive(tmp_path):
    ade20k.write(tmp_path)
    root = tmp_path / "ADEChallengeData2016"
    expected = [np.array([255, 0, 2, 149])[labels_of(number)] for number in range(16, 22)]
    for place in root, tmp_path, packed(root, "zip"):
        data = ADE20KDataModule(place, **AS_STORED)
        np.testing.assert_equal(list(masks_by_path(data, "val").values()), expected)
        assert (len(data.indices("train")), holds_ade20k(open_tree(place))) == (16, True)
    (root / "objectInfo150.txt").unlink()
    with pytest.warns(DataWarning, match="objectInfo150.txt is missing"):
        assert ADE20KDataModule(root).num_classes == 150
    with pytest.raises(DataError, match="has no folder images"):
        ADE20KDataModule(root / "images").setup("fit")


@pytest.mark.parametrize("split", ["train", "val"])
def test_voc_has_torchvisions_files_labels_and_classes(samples, split):
    data = VOCSegmentationDataModule(samples / "voc", **AS_STORED)
    theirs = VOCSegmentation(samples / "voc", image_set=split)
    paths = [path.removeprefix(f"{samples}/voc/") for path in theirs.images]
    expected = {path: np.array(mask) for path, (_, mask) in zip(paths, theirs, strict=True)}
    np.testing.assert_equal(list(masks_by_path(data, split).items()), list(expected.items()))
    assert data.classes == ["background", *FCN_ResNet50_Weights.DEFAULT.meta["categories"][1:]]


def by_number(data, split):
    return {int(path[-10:-4]): mask for path, mask in masks_by_path(data, split).items()}


def test_augmented_voc_adds_masks_to_training_but_never_a_validation_image(tmp_path):
    vocsegmentation.write(tmp_path)
    plain = VOCSegmentationDataModule(tmp_path, **AS_STORED)
    assert list(by_number(plain, "train")) == list(range(6))
    assert "not used without augmented=True: 10" in str(plain.info())
    data = VOCSegmentationDataModule(tmp_path, augmented=True, **AS_STORED)
    own = {number: STORED[labels_of(number)] for number in range(10)}
    added = {number: STORED_BY_SBD[labels_of(number)] for number in range(10, 14)}
    np.testing.assert_equal(by_number(data, "train"), {number: own[number] for number in range(6)} | added)
    np.testing.assert_equal(by_number(data, "val"), {number: own[number] for number in range(6, 10)})
    assert "kept out of training: 4" in str(data.info())


def test_a_voc_list_that_overlaps_validation_loses_those_images(tmp_path):
    vocsegmentation.write(tmp_path)
    lists = tmp_path / "VOCdevkit/VOC2012/ImageSets/Segmentation"
    (lists / "aug.txt").write_text("\n".join(map(name_of, [0, 7, 12])))
    (lists / "test.txt").write_text("2099_000001\n")  # whose images come in another archive
    data = VOCSegmentationDataModule(tmp_path, image_sets={"train": "aug", "val": "val"}, augmented=True, **AS_STORED)
    assert list(by_number(data, "train")) == [0, 12]
    assert "listed, but not here: 1" in str(VOCSegmentationDataModule(tmp_path).info())
    with pytest.raises(DataError, match=f"{name_of(12)}.jpg has no mask"):
        VOCSegmentationDataModule(tmp_path, image_sets={"train": "aug", "val": "val"}).setup("fit")
    (tmp_path / f"VOCdevkit/VOC2012/JPEGImages/{name_of(1)}.jpg").unlink()
    with pytest.raises(DataError, match=f"{name_of(1)}.jpg is missing"):
        VOCSegmentationDataModule(tmp_path).setup("fit")
    shutil.rmtree(tmp_path / "VOCdevkit/VOC2012/SegmentationClassAug")
    with pytest.raises(DataError, match="augmented=True needs"):
        VOCSegmentationDataModule(tmp_path, augmented=True).setup("fit")
