"""Masks and keypoints in pictures, statistics and the audit."""

import json

import numpy as np
import pytest
from pycocotools.coco import COCO

import lightning_data as ld
from lightning_data import transforms as T
from tests.painted_objects import NAMES, Painted, served


def test_show_paints_masks_and_joins_keypoints_on_the_original_and_its_mirror():
    source = Painted(count=1, skeleton=[(0, 1), (0, 2)])
    image, points = source.images[0], source.keypoints[0]
    original, mirrored = served([T.RandomHorizontalFlip(1)], source).show(index=0, count=1).axes
    flipped = (points * [-1, 1] + [image.shape[1], 0])[:, [0, 2, 1]]
    for axes, pixels, xy in (original, image, points), (mirrored, image[:, ::-1], flipped):
        np.testing.assert_array_equal((axes.images[0].get_array() != pixels).any(2), pixels.any(2))
        bones, joints = axes.collections
        np.testing.assert_allclose(joints.get_offsets(), xy.reshape(-1, 2))
        np.testing.assert_allclose(bones.get_segments(), xy[:, [0, 1, 0, 2]].reshape(-1, 2, 2))


def test_cocos_person_gets_a_skeleton_where_the_files_state_none():
    mirror = [0, *(point + (1 if point % 2 else -1) for point in range(1, 17))]
    source = Painted(count=1, keypoints=[np.full((3, 17, 2), 20)], keypoint_names=None, mirror=mirror)
    bones, _ = served([], source).show().axes[0].collections
    assert len(bones.get_segments()) == 3 * 16


def test_the_masks_of_a_large_picture_shrink_with_it():
    (axes,) = served([T.Resize((1280, 1920))], Painted(count=1), keypoints=False).show().axes
    (plain,) = served([T.Resize((1280, 1920))], Painted(count=1), keypoints=False, masks=False).show().axes
    tinted, painted = axes.images[0].get_array(), plain.images[0].get_array()
    assert ((tinted != painted).any(2) == (painted.max(2) > 35)).mean() > 0.99


def test_statistics_have_pycocotools_areas_and_count_the_keypoints(samples):
    folder = samples / "coco_keypoints"
    statistics = ld.CocoDataModule(folder, masks=True, keypoints=True, num_workers=0).statistics()
    file = COCO(folder / "annotations/person_keypoints_train2017.json")
    assert sorted(statistics.mask_areas) == sorted(file.annToMask(one).sum() for one in file.anns.values())
    flags = np.array([one["keypoints"][2::3] for one in file.anns.values()])
    assert statistics.keypoint_counts.tolist() == [np.bincount(column, minlength=3).tolist() for column in flags.T]
    assert "17 on each object: 20% visible, 5% hidden, 75% unlabelled" in str(statistics)
    assert [axes.get_title() for axes in statistics.show().axes][3:] == ["Mask areas in train", "Keypoints in train"]


def audited(**parts):
    """The audit of four images of 100 x 100 pixels, each with one box from 10 to 30."""
    source = Painted()
    source.images = list(np.random.default_rng(0).integers(256, size=(4, 100, 100, 3), dtype=np.uint8))
    source.box_annotations = ld.Objects.of([[[10, 10, 30, 30]]] * 4, [[0]] * 4, [[100, 100]] * 4, ["thing"], **parts)
    options = {"masks": "masks" in parts, "keypoints": "keypoints" in parts}
    return ld.DataModule(source, val_split=0, num_workers=0, **options).audit()


def summary(findings):
    return [(finding.reason, [item.row for item in finding.items]) for finding in findings]


@pytest.mark.filterwarnings("ignore:.*have a box but no mask")
def test_the_audit_finds_missing_empty_and_stray_masks():
    report = audited(masks=[[[[9, 9, 31, 9, 31, 31]]], [None], [np.zeros((100, 100))], [[[10, 10, 80, 10, 80, 30]]]])
    assert summary(report.masks) == [
        ("objects dropped for having no mask: 1", [1]),
        ("masks that cover no pixel: 1", [2]),
        ("masks that reach far outside their box: 1", [3]),
    ]
    assert list(report.findings) == ["masks"]
    assert len(json.loads(report.to_json())["masks"]) == 3


def test_the_audit_finds_missing_and_stray_keypoints_and_draws_them():
    poses = [[[[x, 20, v]] * 3] for x, v in [(35, 1), (0, 0), (70, 2), (150, 2)]]
    report = audited(keypoints=poses, keypoint_names=NAMES)
    assert summary(report.keypoints) == [
        ("2 object(s) in train have no labelled keypoint", [1, 3]),
        ("keypoints far outside their box: 3", [2]),
        ("keypoints unlabelled for lying outside their image: 3", [3]),
    ]
    assert len(report.show().axes) == 4
    assert report.to_html().count('d="M70.0 20.0L70.0 20.0"') == 3


@pytest.mark.parametrize(
    ("stated", "reasons"),
    [
        ({"keypoint_names": NAMES}, []),
        ({"mirror": [0, 2, 1]}, []),
        ({}, ["is unknown"]),
        ({"mirror": [0, 1, 2]}, ["swap no keypoints"]),
        ({"keypoint_names": NAMES, "mirror": [0, 1, 2]}, ["names suggest [0, 2, 1]"]),
    ],
)
def test_the_audit_doubts_mirror_pairs_that_are_unknown_or_swap_nothing(stated, reasons):
    report = audited(keypoints=[[[[20, 20, 2]] * 3]] * 4, **stated)
    assert all(reason in finding.reason for reason, finding in zip(reasons, report.keypoints, strict=True))
    assert report.ok == (not reasons)
