"""Masks and keypoints among the objects of a Hugging Face data set."""

import numpy as np
import pytest
from datasets import Dataset
from PIL import Image
from pycocotools import mask as coco_masks

import lightning_data as ld

TRIANGLE = [2.0, 2, 30, 4, 10, 25]
(RLE,) = coco_masks.frPyObjects([TRIANGLE], 30, 40)


def first_sample(fields, **options):
    objects = {"bbox": [[2, 2, 30, 25]] * 2, "category": [0, 1], **fields}
    rows = Dataset.from_dict({"image": [Image.new("RGB", (40, 30))] * 2, "objects": [objects] * 2})
    options |= {"train_transforms": [], "eval_transforms": [], "batch_size": 2, "val_split": 0}
    data = ld.HuggingFaceDataModule(rows, box_format="xyxy", **options)
    return data.samples(data.batch())[0]


@pytest.mark.parametrize("mask", [[TRIANGLE], RLE | {"counts": RLE["counts"].decode()}], ids=["polygon", "rle"])
def test_masks_equal_those_of_pycocotools(mask):
    assert np.array_equal(first_sample({"segmentation": [mask] * 2}, masks=True).masks, [coco_masks.decode(RLE)] * 2)


@pytest.mark.parametrize("points", [[5, 6, 2, 7, 8, 2], [[5, 6, 2], [7, 8, 2]], [[5, 6], [7, 8]]])
def test_keypoints_may_be_flat_or_nested_and_an_object_may_have_none(points):
    sample = first_sample({"keypoints": [points, []]}, keypoints=True)
    assert sample.keypoints.tolist() == [[[5, 6, 2], [7, 8, 2]], [[0, 0, 0], [0, 0, 0]]]


@pytest.mark.parametrize(
    ("fields", "option", "message"),
    [
        ({}, "masks", 'no field "segmentation"'),
        ({}, "keypoints", 'no field "keypoints"'),
        ({"mask": ["a.png", "b.png"]}, "masks", "of the type string"),
        ({"segmentation": [[], []]}, "masks", "no object in the column"),
        ({"keypoints": [[1, 2, 2], [1, 2, 2, 3]]}, "keypoints", "4 numbers for its keypoints"),
    ],
)
def test_fields_that_are_missing_or_hold_something_else_are_refused(fields, option, message):
    with pytest.raises(ld.DataError, match=message):
        first_sample(fields, **{option: True})
