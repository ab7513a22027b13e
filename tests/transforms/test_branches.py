import numpy as np
import pytest
import torch

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.transforms.boxes import Boxes
from lightning_data.transforms.stack import Stack
from tests.transforms.colour_cases import applied, draws, pictures

MIRROR, UPEND, GREY = T.RandomHorizontalFlip(1), T.RandomVerticalFlip(1), T.RandomGrayscale(1)


class CountingPicture:
    def __init__(self, pixels):
        self.pixels, self.shape, self.decodings = pixels, pixels.shape, 0

    def decode(self, window, shrink):
        self.decodings += 1
        return self.pixels, None


@pytest.mark.parametrize("ops", [[MIRROR], [GREY, MIRROR], [T.Clip(0, 50)], [lambda image: image // 2]])
def test_random_apply_gives_its_stack_to_the_flagged_share(ops):
    images, given = pictures(1000, 3, 4, 4), draws(1000)
    ours = applied(T.RandomApply(ops, 0.3), images, given).pixels
    assert given.augmented.mean() == pytest.approx(0.3, abs=0.045)
    assert torch.equal(
        ours, applied(ops, images).pixels.where(torch.tensor(given.augmented)[:, None, None, None], images)
    )


@pytest.mark.parametrize("last", [[MIRROR, UPEND], [GREY]])
def test_random_choice_follows_its_weights(last):
    images, choices = pictures(2000, 3, 4, 4), [MIRROR, UPEND, [], last]
    ours = applied(T.RandomChoice(choices, [1, 0, 2, 5]), images).pixels
    shares = [(ours == applied(ops, images).pixels).flatten(1).all(1).float().mean().item() for ops in choices]
    assert shares == pytest.approx([1 / 8, 0, 2 / 8, 5 / 8], abs=0.03)
    assert sum(shares) == pytest.approx(1)


def test_coins_inside_a_branch_are_independent_of_the_branchs_own():
    images = pictures(2000, 1, 2, 4)
    ours = applied(T.RandomApply([T.RandomHorizontalFlip()]), images).pixels
    assert (ours != images).flatten(1).any(1).float().mean() == pytest.approx(0.25, abs=0.03)


def test_boxes_follow_their_images_through_a_branch():
    boxes, given = Boxes(np.tile([1.0, 2, 5, 6], (20, 1)), np.arange(20), np.ones(20), {}), draws(20)
    ours = applied(T.RandomApply([GREY, MIRROR]), pictures(20), given, overlay=boxes).boxes
    assert ours.xyxy.tolist() == [[39, 2, 43, 6] if flag else [1, 2, 5, 6] for flag in given.augmented]


def test_a_branch_of_device_ops_lets_pixels_travel_as_bytes(arrays):
    stack = Stack([T.ToRange(), T.RandomApply([T.RandomErasing(1)])])
    views = stack.start(arrays[0], draws(120))
    assert views[0].pixels.dtype == torch.uint8
    assert 30 < (stack.finish(views, draws(120))[0].pixels == 0).flatten(1).sum(1).gt(20).sum() < 90


def test_views_decode_each_picture_once(arrays):
    files = [CountingPicture(pixels) for pixels in arrays[0][:4]]
    views = Stack([T.Views([T.RandomResizedCrop(8)], [T.Resize(12)], [])]).start(files, draws(4))
    assert [file.decodings for file in files] == [1] * 4
    assert [view.pixels.shape[-1] for view in views] == [8, 12, 20]


def test_views_share_the_draws_before_them_and_no_others(arrays):
    flip = T.RandomHorizontalFlip()

    def share_of_equal_views(ops):
        (first, second), _ = ld.ArrayDataModule(arrays, batch_size=100, train_transforms=ops).batch()
        return (first == second).flatten(1).all(1).float().mean()

    assert share_of_equal_views([T.RandomCrop(9), T.ColorJitter(0.5), T.Views([], [])]) == 1
    assert 0.35 < share_of_equal_views([T.Views([flip], [flip])]) < 0.65
    assert 0.35 < share_of_equal_views([T.Views([], []), flip]) < 0.65


def test_one_view_does_not_write_into_another_or_into_the_data(arrays):
    before = arrays[0].copy()
    ops = [T.Views([GREY, T.RandomErasing(1)], [])]
    (_, plain), rows = ld.ArrayDataModule(arrays, train_transforms=ops, returns=("image", "source_index")).batch()
    np.testing.assert_array_equal(plain.permute(0, 2, 3, 1), before[rows])
    np.testing.assert_array_equal(arrays[0], before)


def test_a_row_is_augmented_if_any_of_its_views_is(arrays):
    ops = [T.Views([T.RandomHorizontalFlip(0.3)], [T.ToRange(0, 255), T.RandomErasing(0.3)])]
    data = ld.ArrayDataModule(arrays, batch_size=100, train_transforms=ops, returns=("image", "augmented"))
    (first, second), flags = data.batch()
    assert flags.bool().tolist() == (first != second).flatten(1).any(1).tolist()
    assert 30 < flags.sum() < 70


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: T.RandomApply([T.ToRange()]), "ToRange must treat a whole batch alike"),
        (lambda: T.RandomApply([T.RandomHorizontalFlip]), "is a class"),
        (lambda: T.RandomApply(GREY), r"RandomApply takes a list of ops"),
        (lambda: T.RandomChoice(GREY), r"RandomChoice takes a list of ops"),
        (lambda: T.RandomChoice([MIRROR], [0]), "a weight above 0"),
        (lambda: T.RandomChoice([MIRROR], [1, 2]), "p="),
        (lambda: T.Views(MIRROR, UPEND), "one list of ops for each view"),
        (lambda: Stack([T.Views([T.Views([])])]), "cannot be nested"),
    ],
)
def test_a_bad_stack_is_refused_at_construction(build, message):
    with pytest.raises(ValueError, match=message):
        build()
