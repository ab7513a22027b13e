"""The way back from transformed images, checked against images whose pixels hold their own coordinates."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_data import transforms as T
from lightning_data.sampling.schedule import Step
from lightning_data.tasks.detection.predictions import Frame
from lightning_data.transforms.stack import Stack

HEIGHT, WIDTH = 40, 56
OPS = [
    T.RandomHorizontalFlip(),
    T.RandomVerticalFlip(),
    T.RandomQuarterTurn(0.8),
    T.Resize((44, 60)),
    T.RandomCrop(36, 2, pad_if_needed=True),
    T.RandomCrop(36, (1, 3), padding_mode="reflect"),
    T.RandomAffine(0, (0.03, 0.03), zoom=0.1, interpolation="bilinear"),
    T.RandomChoice([T.PadToSquare(), [T.Clip(0, 999), T.RandomHorizontalFlip(1)]]),
]


def frame_after(ops, shape=(HEIGHT, WIDTH, 3), row=0):
    return Frame.after(Stack(ops, detection=True), shape, Step.of(np.array([row])))


@given(st.lists(st.sampled_from(OPS), max_size=3), st.integers(0, 99))
def test_a_point_goes_back_to_where_its_pixel_came_from(ops, row):
    coordinates = np.dstack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT))).astype(np.float32) + 0.5
    (view,) = Stack(ops, detection=True).start([coordinates], Step.of(np.array([row])).draws())
    frame = frame_after(ops, row=row)
    assert frame.size.tolist() == list(view.pixels[0].shape[1:])
    y, x = frame.size // 2 + [2, -3]
    point = frame.original(np.array([[x, y, x, y]]) + 0.5)[0, :2]
    assert point == pytest.approx(view.pixels[0][:, y, x].numpy(), abs=0.15)


def test_a_crop_that_no_marker_would_survive_is_undone():
    frame = frame_after([T.CenterCrop(4)], (600, 800, 3))
    assert frame.original(np.array([[1.0, 0, 3, 4]])).tolist() == [[399, 298, 401, 302]]


@dataclass(frozen=True)
class Mirror(T.Transform):
    """A user's op that moves boxes by itself."""

    def apply(self, images, draws):
        xyxy = images.boxes.xyxy[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [WIDTH, 0, WIDTH, 0]
        return images._replace(pixels=images.pixels.flip(3), boxes=replace(images.boxes, xyxy=xyxy))


def test_a_users_op_that_moves_boxes_by_itself_is_undone():
    frame = frame_after([T.RandomApply([Mirror()], 1)])
    assert frame.original(np.array([[1.0, 2, 6, 9]]))[0] == pytest.approx([WIDTH - 6, 2, WIDTH - 1, 9])
