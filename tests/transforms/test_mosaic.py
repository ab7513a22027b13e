import colorsys

import numpy as np
import pytest
import torch
from PIL import Image

from lightning_data import transforms as T
from lightning_data.sampling.keyed import Draws, keyed
from lightning_data.targets.keypoints import Keypoints
from lightning_data.transforms.boxes import Boxes
from lightning_data.transforms.shapes import Shapes
from lightning_data.transforms.stack import Stack
from tests.transforms.colour_cases import applied


def draws(count):
    return Draws.of(keyed(np.arange(count), "mosaic"))


def whole_boxes(pictures, label):
    xyxy = np.array([[0, 0, picture.shape[1], picture.shape[0]] for picture in pictures], float)
    return Boxes(xyxy, np.arange(len(xyxy)), xyxy[:, 2:].prod(1), {"labels": np.full(len(xyxy), label)})


def started(ops, own, other, count=8):
    def supply(own_draws):
        return [other] * len(own_draws), whole_boxes([other] * len(own_draws), 2)

    return Stack(ops, detection=True).start([own] * count, draws(count), whole_boxes([own] * count, 1), supply)[0]


def test_a_mosaic_equals_pillows_resizes_pasted_around_its_centre():
    own, other = (np.random.default_rng(0).integers(0, 256, shape, np.uint8) for shape in [(30, 48, 3), (20, 10, 3)])
    result = started([T.Mosaic(32)], own, other)
    for place, ours in enumerate(result.pixels):
        x, y = result.boxes.xyxy[4 * place, 2:].round().astype(int).tolist()
        canvas = Image.new("RGB", (64, 64), (114,) * 3)
        canvas.paste(Image.fromarray(own).resize((32, 20), Image.Resampling.BILINEAR), (x - 32, y - 20))
        for corner in (x, y - 32), (x - 16, y), (x, y):
            canvas.paste(Image.fromarray(other).resize((16, 32), Image.Resampling.BILINEAR), corner)
        np.testing.assert_allclose(ours.permute(1, 2, 0).int(), np.array(canvas), atol=1)


@pytest.mark.parametrize("ops", [[T.RandomQuarterTurn(), T.RandomHorizontalFlip()], [T.RandomCrop(40, 9, fill=114)]])
def test_ops_that_are_folded_into_a_mosaic_give_what_a_second_pass_does(ops):
    own = np.random.default_rng(0).integers(0, 256, (30, 48, 3), np.uint8)
    folded = started([T.Mosaic(32), T.RandomVerticalFlip(0), *ops], own, own)
    apart = started([T.Mosaic(32), T.Clip(0, 255), *ops], own, own)
    torch.testing.assert_close(folded.pixels, apart.pixels, rtol=0, atol=1)
    np.testing.assert_allclose(folded.boxes.xyxy, apart.boxes.xyxy)


def test_centres_scales_and_shifts_have_the_ranges_of_yolo():
    tiny = np.zeros((4, 4, 1), np.uint8)
    centres = started([T.Mosaic(40), T.Resize(2)], tiny, tiny, 600).boxes.xyxy[::4, 2:] * 40
    assert np.quantile(centres, [0, 0.25, 0.5, 1]) == pytest.approx([20, 30, 40, 59], abs=1.5)
    xyxy = started([T.Resize(100), T.RandomScaleShift(400), T.Resize(2)], tiny, tiny, 600).boxes.xyxy * 200
    assert np.quantile(xyxy[:, 2] - xyxy[:, 0], [0, 0.5, 1]) == pytest.approx([50, 100, 150], abs=4)
    assert np.quantile((xyxy[:, :2] + xyxy[:, 2:]) / 2, [0, 0.5, 1]) == pytest.approx([160, 200, 240], abs=3)


def test_boxes_that_are_thin_or_mostly_cut_off_are_dropped():
    xyxy = np.array(
        [[300, 300, 302, 350], [300, 300, 303, 350], [200, 300, 600, 303], [0, 300, 220, 350], [0, 300, 225, 350.0]]
    )
    boxes = Boxes(xyxy, np.zeros(5, int), np.ones(5), {"labels": np.arange(5)})
    stack = Stack([T.RandomScaleShift(400, (1, 1), 0)], detection=True)
    (result,) = stack.start([np.zeros((800, 800, 1), np.uint8)], draws(1), boxes)
    assert result.boxes.fields["labels"].tolist() == [1, 4]


def test_mixup_blends_by_beta_and_keeps_the_boxes_of_both():
    result = started([T.MixUp(32)], np.full((4, 6, 1), 255, np.uint8), np.zeros((5, 3, 1), np.uint8), 300)
    shares = result.pixels[:, 0, 0, 0] / 255
    assert (shares.mean().item(), shares.std().item()) == pytest.approx((0.5, 260**-0.5), abs=0.01)
    assert result.pixels.shape == (300, 1, 5, 6)
    assert result.boxes.xyxy[:2].tolist() == [[0, 0, 6, 4], [0, 0, 3, 5]]


@pytest.mark.parametrize("white", [255, 1])
def test_hsv_jitter_equals_colorsys(white):
    levels = np.random.default_rng(0).integers(0, 256, (6, 3, 1, 70))
    levels[..., :2] = [0, 114]
    pixels = torch.tensor(levels, dtype=torch.uint8) if white == 255 else torch.tensor(levels / 255).float()
    op = T.RandomHSV(0.4)
    ((_, amounts),) = op.draw(draws(6).for_op(0), 1, 70)
    ours = applied(op, pixels, draws(6)).pixels.numpy() / white
    for image, result, (turn, saturation, value) in zip(levels / 255, ours, amounts, strict=True):
        hsv = [colorsys.rgb_to_hsv(*rgb) for rgb in image[:, 0].T]
        rgb = [colorsys.hsv_to_rgb((h + turn) % 1, min(1, s * saturation), min(1, v * value)) for h, s, v in hsv]
        np.testing.assert_allclose(result[:, 0].T, rgb, atol=0.501 / 255 if white == 255 else 1e-5)


def stripes(lefts, width, label):
    """Objects on 8 x 12 pixels that are as high as the image, each with a keypoint in its first and its last column."""
    masks = np.zeros((len(lefts), 8, 12), np.uint8)
    for mask, left in zip(masks, lefts, strict=True):
        mask[:, left : left + width] = 1
    xyxy = np.array([[left, 0, left + width, 8] for left in lefts], float)
    points = np.array([[[left + 0.5, 4, 2], [left + width - 0.5, 4, 2]] for left in lefts])
    fields = {"labels": np.full(len(lefts), label), "iscrowd": np.zeros(len(lefts), int)}
    keypoints = Keypoints(points=points, names=("first", "last"), skeleton=(), mirror=None)
    return Boxes(xyxy, np.zeros(len(lefts), int), np.ones(len(lefts)), fields, Shapes.of_bitmaps(masks), keypoints)


def pasted(own, theirs, count):
    def repeated(boxes, times):
        return Boxes.join([boxes] * times, list(np.arange(times)[:, None]))

    def supply(own_draws):
        return [np.full((8, 12, 1), 200, np.uint8)] * len(own_draws), repeated(theirs, len(own_draws))

    pictures = [np.zeros((8, 12, 1), np.uint8)] * count
    return Stack([T.CopyPaste()], detection=True).start(pictures, draws(count), repeated(own, count), supply)[0]


def test_copy_paste_takes_a_uniform_number_of_objects_and_any_of_them():
    boxes = pasted(stripes([0], 2, 1), stripes([3, 6, 9], 2, 2), 300).boxes
    assert np.bincount(np.bincount(boxes.image) - 1) == pytest.approx([75] * 4, abs=22)
    assert np.bincount(boxes.xyxy[:, 0].astype(int))[[3, 6, 9]] == pytest.approx([150] * 3, abs=26)


def test_what_is_pasted_hides_pixels_keypoints_and_whole_objects():
    result = pasted(stripes([0, 4], 4, 1), stripes([3], 6, 2), 8)
    place = int(result.pixels.flatten(1).amax(1).argmax())
    boxes = result.boxes.on(np.array([place]))
    assert result.pixels[place, 0, 0].tolist() == [0] * 3 + [200] * 6 + [0] * 3
    assert boxes.xyxy.tolist() == [[0, 0, 3, 8], [3, 0, 9, 8]]
    assert boxes.masks.bitmaps(8, 12).sum((1, 2)).tolist() == [24, 48]
    assert boxes.keypoints.points[..., 2].tolist() == [[2, 0], [2, 2]]
