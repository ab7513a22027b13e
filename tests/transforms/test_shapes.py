"""Masks and keypoints under our own ops and those of other libraries."""

import os

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks the network for its latest version

import albumentations as A
import numpy as np
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pycocotools import mask as coco_masks
from scipy.ndimage import binary_dilation, binary_erosion
from torch.nn.functional import interpolate
from torchvision.transforms import v2

from lightning_data import transforms as T
from lightning_data.errors import DataWarning
from lightning_data.targets.instance_masks import InstanceMasks
from lightning_data.transforms.shapes import Shapes
from lightning_data.transforms.spans import Spans
from tests.painted_objects import BODY, DOTS, Painted, served

EXACT = [
    T.RandomHorizontalFlip(),
    T.RandomVerticalFlip(),
    T.RandomQuarterTurn(),
    T.PadToSquare(),
    T.Pad((3, 0, 8, 5)),
    T.RandomCrop(56, padding=(3, 9), pad_if_needed=True),
    T.RandomCrop((50, 70), pad_if_needed=True),
    T.CenterCrop((95, 51)),
    v2.RandomHorizontalFlip(),
    v2.Compose([v2.CenterCrop(40), v2.SanitizeBoundingBoxes(), v2.Pad(12)]),
    A.Compose([A.CenterCrop(40, 40), A.PadIfNeeded(64, 64), A.VerticalFlip()]),
]
RESAMPLING = [
    T.Resize((75, 87), "nearest"),
    T.RandomShortestSize([64, 80], 110),
    T.RandomResizedCrop(64, scale=(0.5, 1)),
    T.LargeScaleJitter(80, (0.8, 1.4)),
    T.RandomAffine(180, (0.2, 0.2), (0.9, 1.2), shear=10, interpolation="bilinear"),
    T.RandomAffine(0, (0.3, 0.3)),
    T.RandomRotation(180, expand=True),
    T.RandomRotation(30, center=(20, 50)),
    v2.RandomRotation(90),
    v2.Resize((80, 90)),
    A.Compose([A.Affine(rotate=(-60, 60), p=1), A.Transpose()]),
]


def stacks(choices, longest):
    op = st.sampled_from(choices)
    return st.lists(op | st.builds(T.RandomApply, st.lists(op, min_size=1, max_size=1)), max_size=longest)


def samples_after(ops, source=None, **options):
    """The samples of a validation batch. Each label is the channel that its object is painted in."""
    data = served(ops, source, target_format="huggingface", **options)
    return data.samples(data.batch("val"))


def assert_points_on_their_dots(sample):
    """Each labelled point is on its own dot, or with the eyes swapped if the object has been turned over."""
    for label, points in zip(sample.labels, sample.keypoints, strict=True):
        plane = sample.pixels[label].numpy()
        assert (points[points[:, 2] == 0] == 0).all()
        found = {}
        for number, (x, y, _) in enumerate(points):
            if points[number, 2]:
                assert 0 <= x <= plane.shape[1]
                assert 0 <= y <= plane.shape[0]
                near = plane[max(int(y) - 2, 0) : int(y) + 3, max(int(x) - 2, 0) : int(x) + 3]
                found[number] = near.max()
        (nose, left, right), dots = points[:, :2], [DOTS, [DOTS[0], DOTS[2], DOTS[1]]]
        if len(found) == 3:
            (a, b), (c, d) = left - nose, right - nose
            assert a * d - b * c > 0  # the left eye is on the side that it was on, as seen from the nose
        assert any(all(abs(int(level) - own[number]) < 25 for number, level in found.items()) for own in dots)


@settings(max_examples=30, deadline=None, derandomize=True, phases=[Phase.generate])
@given(stacks(EXACT, 4), st.integers(0, 99))
def test_masks_are_the_painted_pixels_after_any_crops_pads_and_flips(ops, seed):
    for sample in samples_after(ops, Painted(seed)):
        painted = sample.pixels.numpy() > 0
        assert np.array_equal(sample.masks, painted[sample.labels])
        assert not np.delete(painted, sample.labels, axis=0).any()
        assert_points_on_their_dots(sample)


@settings(max_examples=50, deadline=None, derandomize=True, phases=[Phase.generate])
@given(stacks(EXACT + RESAMPLING * 2, 3), st.integers(0, 99))
def test_masks_and_keypoints_stay_on_painted_objects_after_any_stack(ops, seed):
    for sample in samples_after(ops, Painted(seed)):
        for label, mask in zip(sample.labels, sample.masks, strict=True):
            painted, square = sample.pixels[label].numpy() > BODY / 2, np.ones((5, 5))
            assert mask[binary_erosion(painted, square)].all()
            assert not binary_erosion(mask, square)[~binary_dilation(painted)].any()
        assert_points_on_their_dots(sample)


@pytest.mark.parametrize("op", [T.RandAugment(3, 12), T.TrivialAugmentWide()], ids=["rand", "trivial"])
def test_masks_follow_the_warps_of_a_policy(op):
    source, moved = Painted(count=24), 0
    for sample, before in zip(samples_after([op], source), source.masks, strict=True):
        for label, mask in zip(sample.labels, sample.masks, strict=True):
            if not np.array_equal(mask, before[label]) and mask.sum() > 300:
                moved += 1
                plane, rim = sample.pixels[label].numpy(), np.ones((3, 3))
                background = np.unique(plane[~binary_dilation(mask, rim, 2)])
                assert len(background) <= 2  # the image's own, and the fill
    assert moved > 5


def test_a_reflecting_pad_shifts_targets_and_shows_no_objects_of_its_own():
    source = Painted(count=1)
    height, width = source.images[0].shape[:2]
    (sample,) = samples_after([T.RandomCrop((height + 16, width + 10), padding=(5, 8), padding_mode="reflect")], source)
    assert np.array_equal(sample.masks, np.pad(source.masks[0], ((0, 0), (8, 8), (5, 5))))
    assert np.allclose(sample.keypoints[..., :2], source.keypoints[0] + [5, 8])


@pytest.mark.parametrize("size", [(32, 32), (200, 131), (41, 257)])
def test_a_mask_of_pixels_is_resized_as_by_nearest_exact(size):
    source = Painted()
    for sample, masks in zip(samples_after([T.Resize(size)], source), source.masks, strict=True):
        expected = interpolate(torch.tensor(masks)[None].double(), size, mode="nearest-exact")[0]
        assert np.array_equal(sample.masks[1:], expected[1:])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(0, 2))
def test_any_polygons_give_the_pixels_of_pycocotools(seed, decimals):
    rng = np.random.default_rng(seed)
    polygons = [rng.uniform(-10, 40, 2 * rng.integers(3, 9)).round(decimals).tolist() for _ in range(1 + seed % 3)]
    expected = coco_masks.decode(coco_masks.merge(coco_masks.frPyObjects(polygons, 27, 31)))
    assert np.array_equal(Shapes.of(InstanceMasks.of([polygons]), np.array([[27, 31]])).bitmaps(27, 31)[0], expected)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([0, 0.02, 0.5, 0.99, 1]))
def test_any_pixels_survive_each_encoding(seed, share):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 50, 2)
    bitmap = (rng.random(size) < share).astype(np.uint8)
    masks = InstanceMasks.of([bitmap, coco_masks.encode(np.asfortranarray(bitmap))])
    assert (Shapes.of(masks, np.array([size, size])).bitmaps(*size) == bitmap).all()
    spans, small = Spans.of_bitmaps(bitmap[None]), bitmap[2::4, 2::4]
    assert spans.areas() == bitmap.sum()
    assert np.array_equal(spans.subsampled(4).bitmaps(*small.shape)[0], small)


def test_a_mirror_swaps_left_and_right_and_two_do_not():
    source = Painted(count=1)
    height, width = source.images[0].shape[:2]
    (once,) = samples_after([T.RandomHorizontalFlip(1)], source)
    assert np.allclose(once.keypoints[..., :2], (source.keypoints[0] * [-1, 1] + [width, 0])[:, [0, 2, 1]])
    (twice,) = samples_after([T.RandomHorizontalFlip(1), T.RandomVerticalFlip(1)], source)
    assert np.allclose(twice.keypoints[..., :2], [width, height] - source.keypoints[0])


@pytest.mark.parametrize("mirror", [T.RandomHorizontalFlip(1), v2.RandomHorizontalFlip(1)])
def test_a_mirror_says_when_the_pairs_are_unknown(mirror):
    with pytest.warns(DataWarning, match="which keypoints are left and right"):
        samples_after([mirror], Painted(keypoint_names=None))
    (sample,) = samples_after([mirror], Painted(count=1, keypoint_names=None, mirror=[0, 2, 1]))
    assert np.allclose(sample.keypoints[..., 1], Painted(count=1).keypoints[0][:, [0, 2, 1], 1])


@pytest.mark.parametrize(
    "ops",
    [
        [T.CenterCrop(30), T.CenterCrop(100)],
        [v2.Compose([v2.CenterCrop(30), v2.Pad(35, fill=114)])],
        [A.Compose([A.CenterCrop(30, 30), A.PadIfNeeded(100, 100)], keypoint_params=A.KeypointParams("yx", ["kind"]))],
    ],
    ids=["ours", "torchvision", "albumentations"],
)
def test_what_a_crop_cut_off_does_not_come_back_in_padding(ops):
    samples = samples_after(ops)
    points = np.concatenate([sample.keypoints for sample in samples]).reshape(-1, 3)
    assert 0 < (points[:, 2] > 0).sum() < len(points)
    assert (np.abs(points[points[:, 2] > 0, :2] - 50) <= 15).all()
    for sample in samples:
        assert sample.masks.sum() == sample.masks[:, 35:65, 35:65].sum() > 0


def test_training_drops_an_object_of_which_only_the_box_is_left():
    data = served([T.RandomCrop(12)], Painted(count=16))
    assert all(mask.any() for sample in data.samples(data.batch("train")) for mask in sample.masks)
    assert not all(mask.any() for sample in data.samples(data.batch("val")) for mask in sample.masks)


@pytest.mark.parametrize("part", ["masks", "keypoints"])
def test_a_function_that_moves_only_the_boxes_is_refused(part):
    def flip(image, target):
        return v2.functional.hflip(image), target | {"boxes": v2.functional.hflip(target["boxes"])}

    with pytest.raises(ValueError, match=f'does not move the "{part}"'):
        samples_after([flip], **{"masks": False, "keypoints": False, part: True})


@pytest.mark.parametrize("op", EXACT[-3:] + RESAMPLING[-3:])
def test_an_image_without_objects_goes_through_a_foreign_transform(op):
    source = Painted(count=1, masks=[[[[0, 0, 5, 0, 5, 5]]] * 3])
    ops = [T.CenterCrop(300), T.RandomCrop(64), op]
    for seed in range(3):
        (sample,) = samples_after(ops, source, seed=seed)
        assert sample.masks.shape == (len(sample.xyxy), *sample.pixels.shape[1:])
        assert sample.keypoints.shape == (len(sample.xyxy), 3, 3)
