"""Each box is painted into a channel of its own, so that the pixels tell where it should be."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torchvision import tv_tensors
from torchvision.transforms import v2

from lightning_data import recipes
from lightning_data import transforms as T
from lightning_data.sampling.keyed import Draws, keyed
from lightning_data.transforms.boxes import Boxes
from lightning_data.transforms.resizes import RandomResize
from lightning_data.transforms.stack import Stack

KEEPS_SIZE = [T.RandomHorizontalFlip(), T.RandomVerticalFlip(), T.RandomQuarterTurn(), T.PadToSquare()]
CROPS = [
    T.RandomCrop(56, padding=(3, 9), pad_if_needed=True),
    T.RandomCrop((50, 70), pad_if_needed=True),
    T.CenterCrop((75, 51)),
    T.RandomSizeCrop(45, 70),
]
RESIZES = [
    T.Resize(60, max_size=80),
    T.Resize((55, 77), "nearest"),
    T.RandomShortestSize([56, 72], 90, "bicubic"),
    RandomResize(55, 80),
    T.RandomResizedCrop(64, scale=(0.5, 1)),
    T.LargeScaleJitter(64, (0.8, 1.4)),
]
SHIFTS = [T.RandomAffine(0, (0.3, 0.3), (0.8, 1.25), interpolation="bilinear", zoom=0.1)]
simple = st.sampled_from(KEEPS_SIZE + CROPS + RESIZES + SHIFTS)
ops = simple | st.builds(T.RandomChoice, st.lists(st.lists(simple, max_size=2), min_size=1, max_size=2))


def painted(seed, count=4):
    rng, pictures, xyxy = np.random.default_rng(seed), [], []
    for _ in range(count):
        height, width = rng.integers(56, 80, 2)
        pictures.append(np.zeros((height, width, 3), np.uint8))
        for channel in range(3):
            x, y = rng.integers([width - 16, height - 16])
            xyxy.append([x, y, *rng.integers([x + 16, y + 16], [width + 1, height + 1])])
            pictures[-1][y : xyxy[-1][3], x : xyxy[-1][2], channel] = 255
    numbers = np.arange(3 * count)
    return pictures, Boxes(np.array(xyxy, float), numbers // 3, np.full(3 * count, 100.0), {"id": numbers})


def run(stack, seed, pictures, boxes):
    draws = Draws.of(keyed(np.arange(len(pictures)), seed))
    return Stack(stack, detection=True).start(pictures, draws, boxes)[0]


def assert_boxes_frame_their_paint(result, tolerance):
    boxes = dict(zip(result.boxes.fields["id"].tolist(), result.boxes.xyxy, strict=True))
    assert np.array_equal(result.boxes.image, result.boxes.fields["id"] // 3)
    for number in range(3 * len(result.pixels)):
        plane = result.pixels[number // 3][number % 3].numpy()
        ys, xs = np.nonzero(plane > 127)
        box = boxes.get(number)
        if box is not None:
            assert (box[:2] >= 0).all() and (box[:2] < box[2:]).all() and (box[2:] <= plane.shape[::-1]).all()  # noqa: PT018
        if box is None:
            assert not len(xs) or min(np.ptp(xs), np.ptp(ys)) < 1  # blur from a box just outside
        elif len(xs) and (box[2:] - box[:2]).min() > 2 * tolerance:
            assert np.abs(box - [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]).max() <= tolerance
        else:
            assert (box[2:] - box[:2]).min() <= 2 * tolerance


@settings(max_examples=120)
@given(st.lists(ops, min_size=1, max_size=4), st.integers(0, 1000))
def test_after_any_stack_each_box_frames_its_paint(stack, seed):
    assert_boxes_frame_their_paint(run(stack, seed, *painted(seed)), tolerance=2)


@given(st.lists(st.sampled_from(KEEPS_SIZE + CROPS), min_size=1, max_size=5), st.integers(0, 1000))
def test_without_resampling_boxes_are_exact(stack, seed):
    assert_boxes_frame_their_paint(run(stack, seed, *painted(seed)), tolerance=0)


@given(st.lists(st.sampled_from(KEEPS_SIZE + CROPS), max_size=2), st.integers(0, 1000))
def test_a_rotated_box_is_the_tightest_around_what_is_left(before, seed):
    stack = [*before, T.Resize(200, "nearest"), T.RandomAffine(180, (0.3, 0.3), shear=10)]
    result = run(stack, seed, *painted(seed, 2))
    for image, number, box in zip(result.boxes.image, result.boxes.fields["id"], result.boxes.xyxy, strict=True):
        ys, xs = np.nonzero(result.pixels[image][number % 3].numpy())
        if len(xs) > 400:  # the thin end of a wedge can miss every pixel's centre
            paint = np.array([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])
            assert ((paint - box) * [1, 1, -1, -1] > -1.5).all()
            assert np.median(np.abs(paint - box)) < 2


def test_edge_padding_shifts_boxes():
    picture = np.zeros((40, 40, 3), np.uint8)
    picture[10:20, 15:30] = 255
    boxes = Boxes(np.tile([15.0, 10, 30, 20], (3, 1)), np.zeros(3, int), np.ones(3), {"id": np.arange(3)})
    result = run([T.RandomCrop(40, (1, 2, 7, 5), padding_mode="edge")], 3, [picture], boxes)
    assert_boxes_frame_their_paint(result, tolerance=0)


def test_the_detr_chain_resamples_once_and_keeps_its_boxes():
    stack = recipes.detr(200).train[:-1]
    assert not Stack(stack, detection=True).at(0).views[0].in_worker
    assert_boxes_frame_their_paint(run(stack, 0, *painted(0, 24)), tolerance=1.5)


@pytest.mark.parametrize(
    ("stack", "area"),
    [
        ([T.Resize((80, 120))], 100 * 2 * 3),
        ([T.RandomHorizontalFlip(1), T.PadToSquare()], 100),
        ([T.CenterCrop(20)], 10 * 15),
        ([T.CenterCrop(20), T.Resize(40)], 10 * 15 * 4),
    ],
)
def test_area_is_scaled_by_a_resize_and_is_the_boxs_after_a_crop(stack, area):
    boxes = Boxes(np.array([[0.0, 0, 20, 25]]), np.zeros(1, int), np.array([100.0]), {})
    assert run(stack, 0, [np.zeros((40, 40, 3), np.uint8)], boxes).boxes.area.tolist() == pytest.approx([area])


def test_random_resize_gives_torchvisions_sizes():
    torch.manual_seed(0)
    theirs = {v2.RandomResize(10, 14)(tv_tensors.Image(torch.zeros(3, 30, 47))).shape for _ in range(60)}
    ours = run([RandomResize(10, 14)], 0, [np.zeros((30, 47, 3), np.uint8)] * 60, None)
    assert {image.shape for image in ours.pixels} == theirs
