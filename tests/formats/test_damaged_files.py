"""A damaged file gives sound batches, or a `DataError` that says where to look.

For a longer run, set LIGHTNING_DATA_MUTATIONS to the number of damaged files for each format.
"""

import os
import random

import pytest
import torch

import lightning_data as ld
from tests.formats.small_data_sets import CASES
from tests.released.summary import summary

MUTATIONS = int(os.environ.get("LIGHTNING_DATA_MUTATIONS", "10"))


def served(case):
    data = case.open(recipe=ld.Recipe([], []), val_split=0, batch_size=4, num_workers=0, seed=0)
    batches = list(data.loader("train", mode="eval"))
    for images, targets, *_ in batches:
        if isinstance(targets, torch.Tensor):
            check_labels(targets, data)
        else:
            for image, target in zip(images, targets, strict=True):
                check_objects(target, image.shape[1:], data.num_classes)
    return summary(batches)


def check_labels(labels, data):
    if labels.is_floating_point():
        assert not labels.isinf().any()
    else:
        assert set(labels.unique().tolist()) <= {-1, 255, *range(data.num_classes)}


def check_objects(target, size, class_count):
    corner = torch.tensor(size[::-1])
    low, high = target["boxes"].split(2, dim=1)
    assert ((low >= 0) & (low < high) & (high <= corner)).all()
    assert set(target["labels"].tolist()) <= set(range(class_count))
    if "masks" in target:
        assert target["masks"].shape == (len(low), *size)
    if "keypoints" in target:
        points = target["keypoints"][..., :2]
        assert ((points >= 0) & (points <= corner)).all()


def check_damage(case, root, content, whole, seed):
    case.file.write_bytes(case.damage(content, random.Random(seed)) if seed else b"")
    try:
        batches = served(case)
    except ld.DataError as error:
        message = str(error)
    else:
        assert batches == whole or not case.is_checksummed, f"seed {seed}"
        return
    assert case.file.stem in message or (case.describes_others and str(root) in message), f"seed {seed}"


@pytest.mark.filterwarnings("ignore::lightning_data.DataWarning", "ignore:::PIL")
@pytest.mark.parametrize("name", CASES)
def test_a_damaged_file_gives_sound_batches_or_is_named(name, tmp_path):
    case = CASES[name](tmp_path)
    content, whole = case.file.read_bytes(), served(case)
    for seed in range(MUTATIONS):
        check_damage(case, tmp_path, content, whole, seed)
