"""Masks and keypoints in COCO files."""

import json

import numpy as np
import pytest
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

import lightning_data as ld
from lightning_data.errors import DataError, DataWarning
from tests.layouts import coco

AS_THEY_ARE = {"train_transforms": [], "eval_transforms": [], "num_workers": 0}
TRIANGLE = [2, 2, 30, 4, 10, 25]


def test_masks_equal_those_of_pycocotools(samples):
    truth = COCO(samples / "coco/annotations/instances_val2017.json")
    data = ld.CocoDataModule(samples / "coco", masks=True, batch_size=5, **AS_THEY_ARE)
    served = [sample for batch in data.loader("val") for sample in data.samples(batch)]
    assert sum(len(sample.masks) for sample in served) == 199
    for sample in served:
        for mask, record in zip(sample.masks, truth.imgToAnns[sample.image_id], strict=True):
            assert np.array_equal(mask, truth.annToMask(record))


def test_the_official_keypoints_are_found_and_read(samples):
    truth = COCO(samples / "coco_keypoints/annotations/person_keypoints_val2017.json")
    data = ld.CocoDataModule(samples / "coco_keypoints", keypoints=True, masks=True, batch_size=10, **AS_THEY_ARE)
    for sample in data.samples(data.batch("val")):
        expected = [record["keypoints"] for record in truth.imgToAnns[sample.image_id]]
        assert np.array_equal(sample.keypoints, np.reshape(expected, (-1, 17, 3)))
    keypoints = data._corpus.sources["val"].box_annotations.keypoints
    assert keypoints.mirror == (0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15)
    assert keypoints.skeleton[0] == (15, 13)
    with pytest.raises(DataError, match="Pass keypoints=True"):
        ld.CocoDataModule(samples / "coco_keypoints").setup()


@pytest.fixture
def edited(tmp_path):
    """Makes a DataModule of four images whose objects are triangles with two points, after changing the first."""
    file = coco.painted(tmp_path / "images", 4)
    for record in file["annotations"]:
        record |= {"segmentation": [TRIANGLE], "keypoints": [5, 6, 2, 9, 7, 1]}
    for category in file["categories"]:
        category["keypoints"] = ["left", "right"]

    def make(first=None, category=None, every=None, **options):
        for record in file["annotations"]:
            record |= every or {}
        file["annotations"][0] |= first or {}
        file["categories"][0] |= category or {}
        path = coco.save(file, tmp_path / "instances.json")
        options = {"masks": True, "keypoints": True, "batch_size": 4, **AS_THEY_ARE} | options
        data = ld.CocoDataModule(tmp_path, train_annotations=path, val_annotations=path, **options)
        data.setup()
        return data

    make.size = [file["images"][0]["height"], file["images"][0]["width"]]
    make.folder = tmp_path
    return make


def first_sample(data):
    return data.samples(data.batch("val"))[0]


def test_each_spelling_of_a_mask_gives_the_same_pixels(edited):
    (rle,) = coco_masks.frPyObjects([TRIANGLE], *edited.size)
    spellings = [TRIANGLE, np.reshape(TRIANGLE, (3, 2)).tolist(), rle | {"counts": rle["counts"].decode()}]
    for spelling in spellings:
        assert np.array_equal(first_sample(edited({"segmentation": spelling})).masks[0], coco_masks.decode(rle))


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"segmentation": [[1, 2, 3, 4, 5, 6, 7]]}, "a polygon has 7 numbers"),
        ({"segmentation": [[1, 2, 3, None, 5, 6]]}, "a list of polygons"),
        ({"segmentation": [[1, 2, 3, 1e30, 5, 6]]}, "a polygon with the point"),
        ({"segmentation": "mask.png"}, "a list of polygons"),
        ({"segmentation": {"size": [4, 5], "counts": [3, 17]}}, r"height and width are \[4, 5\]"),
        ({"segmentation": {"size": [4, 5], "counts": [3, 16]}}, "add up to 19 pixels"),
        ({"segmentation": {"size": [4, 5], "counts": [-3, 23]}}, "whole numbers from 0"),
        ({"segmentation": {"size": [4, 5], "counts": "b'3'"}}, "not a string that pycocotools has written"),
        ({"segmentation": {"counts": [3, 17]}}, 'needs "counts", and a "size"'),
        ({"keypoints": [1, 2, 2]}, "2 points need 6"),
        ({"keypoints": [1, 2, 0.9, 3, 4, 2]}, r"then 0 \(not labelled\)"),
        ({"keypoints": {"left": [1, 2]}}, "not in COCO's format"),
    ],
)
def test_a_bad_record_is_named_but_only_if_it_is_asked_for(edited, record, message):
    with pytest.raises(DataError, match=rf"instances.json: annotations\[0\].*{message}"):
        edited(record)
    assert first_sample(edited(masks=False, keypoints=False)).masks is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"every": {"segmentation": []}}, 'no annotation of .* has a "segmentation"'),
        ({"every": {"keypoints": None}}, 'no annotation of .* has "keypoints"'),
        ({"every": {"segmentation": [[0.1, 0.1, 0.5, 0.1, 0.3, 0.9]]}}, "shares of the image's sides"),
        ({"every": {"keypoints": [0.1, 0.2, 2, 0.5, 0.5, 2]}}, "shares of the image's sides"),
        ({"category": {"keypoints": ["head", "tail"]}}, "have different keypoints"),
        ({"category": {"skeleton": [[1, 3]]}}, "skeleton that is not pairs"),
        ({"category": {"flip_idx": [1, 1]}}, "mirror pairs"),
    ],
)
def test_a_file_that_cannot_serve_them_is_refused(edited, changes, message):
    with pytest.raises(DataError, match=message):
        edited(**changes)


@pytest.mark.parametrize("segmentation", [[], None, [[1, 2, 30, 40]]])
def test_an_object_without_a_mask_is_left_out_and_counted(edited, segmentation):
    whole = first_sample(edited())
    with pytest.warns(DataWarning, match="have a box but no mask"):
        data = edited({"segmentation": segmentation})
    assert np.array_equal(first_sample(data).xyxy, whole.xyxy[1:])
    assert "objects dropped for having no mask" in str(data.info())


def test_a_point_outside_its_image_is_unlabelled_and_counted(edited):
    data = edited({"keypoints": [500, 6, 2, 9, 7, 1]})
    assert first_sample(data).keypoints[0].tolist() == [[0, 0, 0], [9, 7, 1]]
    assert "keypoints unlabelled for lying outside their image" in str(data.info())


def test_a_test_file_without_annotations_gives_batches_with_the_same_keys(edited):
    edited()
    file = json.loads((edited.folder / "instances.json").read_text())
    path = coco.save({"images": file["images"]}, edited.folder / "bare.json")
    target = edited(test_annotations=path).batch("test")[1][0]
    assert target["masks"].shape == (0, *edited.size)
    assert target["keypoints"].shape == (0, 2, 3)
