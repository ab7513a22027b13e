import colorsys
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torchvision.transforms.v2 import functional as F

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.sampling.keyed import Draws
from lightning_data.transforms.base import PixelOp
from lightning_data.transforms.rasters import Rasters
from lightning_data.transforms.stack import Stack
from tests.painted_regions import Painted, assert_on_their_regions, painted

EXACT = F.InterpolationMode.NEAREST_EXACT
sides = st.integers(1, 150)


def moved(ops, planes, images=None, ignore_index=-1):
    """The pixels and the masks that the worker's share of a stack gives."""
    images = images or [np.zeros((*plane.shape, 1), np.uint8) for plane in planes]
    draws = Draws.of(np.arange(len(planes), dtype=np.uint64))
    (view,) = Stack(ops, segmentation=True).start(images, draws, Rasters(planes, 2**20, ignore_index))
    return view.pixels, view.overlay.planes


def numbered(height, width):
    return np.arange(height * width, dtype=np.int32).reshape(height, width)


@settings(max_examples=300)
@given(sides, sides, sides, sides, st.booleans(), st.booleans())
@example(6, 6, 3, 3, True, False)
@example(2, 2, 41, 123, False, False)
@example(375, 500, 520, 693, False, False)
@example(1024, 2048, 520, 1040, True, True)
def test_a_resized_mask_equals_nearest_exact(height, width, new_height, new_width, flip_before, flip_after):
    plane = numbered(height, width)
    ops = [T.RandomHorizontalFlip(flip_before * 1), T.Resize((new_height, new_width))]
    ops.append(T.RandomVerticalFlip(flip_after * 1))
    # torch's two kernels can round a centre on a boundary differently. Four channels, last, always get the same one.
    expected = torch.from_numpy(np.stack([plane] * 4))
    expected = F.horizontal_flip(expected) if flip_before else expected
    expected = F.resize(expected[None].contiguous(memory_format=torch.channels_last), [new_height, new_width], EXACT)[0]
    expected = F.vertical_flip(expected) if flip_after else expected
    assert np.array_equal(moved(ops, [plane])[1][0], expected[0])


@settings(max_examples=150)
@given(sides, sides, sides, sides, sides, sides)
def test_crops_and_pads_around_a_resize_equal_torchvisions(height, width, first, least, resized, last):
    ops = [T.CenterCrop(first), T.PadToSize((least, 1)), T.Resize((resized, 40)), T.CenterCrop(last)]
    expected = F.center_crop(torch.from_numpy(numbered(height, width))[None] + 1, [first])
    expected = F.resize(F.pad(expected, [0, 0, 0, max(0, least - first)]), [resized, 40], EXACT)
    assert np.array_equal(moved(ops, [numbered(height, width)])[1][0], F.center_crop(expected, [last])[0] - 1)


@pytest.mark.parametrize(
    "ops",
    [
        [T.RandomCrop(9, 4, padding_mode="reflect"), T.RandomQuarterTurn()],
        [T.RandomCrop(9, (1, 2, 3, 4), padding_mode="symmetric")],
        [T.RandomCrop(9, 4, padding_mode="edge"), T.RandomCrop(16, pad_if_needed=True)],
        [T.RandomQuarterTurn(), T.RandomResizedCrop(6, interpolation="nearest"), T.RandomHorizontalFlip()],
        [T.RandomHorizontalFlip(), T.RandomQuarterTurn(), T.Resize((6, 7), "nearest")],
        [T.LargeScaleJitter(12, interpolation="nearest")],
        [T.RandomAffine(40, (0.2, 0.2), (0.7, 1.4), 15)],
        [T.CutMix()],
        [T.RandomApply([T.CutMix()]), T.RandomHorizontalFlip()],
    ],
)
def test_where_pixels_are_not_blended_each_keeps_its_own_label(ops):
    rng = np.random.default_rng(0)
    planes = [rng.integers(1, 256, (12, 14), np.uint8) for _ in range(24)]
    pixels, masks = moved(ops, planes, [plane[..., None].copy() for plane in planes], ignore_index=0)
    assert all(np.array_equal(image[0], mask) for image, mask in zip(pixels, masks, strict=True))
    assert not all(np.array_equal(mask, plane) for mask, plane in zip(masks, planes, strict=True))


@pytest.mark.parametrize("policy", [T.RandAugment(1, 20), T.TrivialAugmentWide()])
def test_a_policy_moves_the_mask_exactly_where_it_moves_the_image(policy):
    plane = np.random.default_rng(0).integers(1, 256, (20, 24), np.uint8)
    pixels, masks = moved([policy], [plane] * 60, [plane[..., None]] * 60, ignore_index=0)
    warped = [place for place, mask in enumerate(masks) if not np.array_equal(mask, plane)]
    assert 10 < len(warped) < 35  # 5 of the 14 edits move pixels
    assert all(np.array_equal(pixels[place, 0], masks[place]) for place in warped)


MOVING = [
    T.RandomHorizontalFlip(),
    T.RandomVerticalFlip(),
    T.RandomQuarterTurn(),
    T.Resize(50),
    T.RandomResize(40, 90, "bicubic"),
    T.RandomRescale(50, 80, (0.8, 1.5)),
    T.RandomShortestSize([44, 60], 80),
    T.RandomResizedCrop(48, (0.3, 1)),
    T.LargeScaleJitter(56, (0.8, 2)),
    T.RandomScaleShift(56, (0.9, 1.5), fill=0),
    T.CenterCrop(44),
    T.RandomCrop(40, 5, pad_if_needed=True),
    T.RandomCrop(30, 6, padding_mode="reflect"),
    T.RandomSizeCrop(30, 60),
    T.RandomMixedCrop(32, 0.4),
    T.PadToSquare(),
    T.PadToSize((60, 50)),
    T.RandomAffine(30, (0.1, 0.1), (0.9, 1.3), 10, "bilinear"),
]
stacks = st.recursive(
    st.sampled_from(MOVING),
    lambda ops: (
        st.lists(ops, min_size=1, max_size=2).map(T.RandomApply)
        | st.lists(ops, min_size=2, max_size=2).map(T.RandomChoice)
        | st.tuples(ops, ops).map(lambda pair: T.ByEpoch({0: [pair[0]], 1: [pair[1]]}))
    ),
    max_leaves=3,
)


@settings(max_examples=120)
@given(st.lists(stacks, min_size=1, max_size=4), st.sampled_from([255, -100, 1000]), st.integers(0, 1))
def test_masks_stay_on_painted_regions_through_any_stack(ops, ignore_index, epoch):
    images, masks = painted(ops, [], ignore_index=ignore_index).batch(epoch=epoch)
    assert_on_their_regions(images, masks, ignore_index)


def test_the_check_of_painted_regions_notices_a_shift():
    images, masks = painted([T.CenterCrop(36)]).batch()
    with pytest.raises(AssertionError):
        assert_on_their_regions(images, masks.roll(2, 2))


def test_cutmix_after_scaling_swaps_the_same_rectangle_of_masks():
    images, masks = painted([T.CenterCrop(36), T.ToRange(0, 255), T.CutMix()], []).batch()
    assert_on_their_regions(images, masks)
    assert not torch.equal(masks, painted([T.CenterCrop(36)]).batch()[1])


def test_cutmix_refuses_images_of_different_sizes():
    with pytest.raises(ValueError, match="need images of one size"):
        painted([T.CutMix()], []).batch()


def test_a_mixed_crop_avoids_a_dominant_class_as_often_as_its_redraws_allow():
    plane = np.zeros((10, 49), np.int16)
    plane[:, 24:], plane[:5] = 1, -1  # of the 40 places of a crop, 5 have under 0.75 of one class

    def mixed_share(op):
        shares = np.array([mask[5:].mean() for mask in moved([op], [plane] * 600)[1]])
        return ((shares > 0.25) & (shares < 0.75)).mean()

    assert mixed_share(T.RandomMixedCrop(10)) == pytest.approx(1 - (35 / 40) ** 11, abs=0.05)
    assert mixed_share(T.RandomMixedCrop(10, redraws=0)) == pytest.approx(5 / 40, abs=0.05)


def test_a_mixed_crop_is_refused_without_masks(arrays):
    with pytest.raises(ValueError, match="RandomMixedCrop looks at label masks"):
        ld.ArrayDataModule(arrays, train_transforms=[T.RandomMixedCrop(8)]).batch()


@pytest.mark.parametrize(
    ("size", "resized"),
    [((256, 341), (512, 682)), ((683, 512), (683, 512)), ((375, 500), (512, 683)), ((90, 700), (263, 2048))],
)
def test_rescaling_rounds_to_the_nearest_and_caps_the_long_side(size, resized):
    assert moved([T.RandomRescale(512, 2048, (1, 1))], [np.zeros(size, np.int16)])[1][0].shape == resized


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_photometric_distortion_equals_its_steps_done_with_colorsys(dtype):
    op, count = T.PhotoMetricDistortion(), 200
    colours = np.random.default_rng(0).integers(0, 256, (1, 4, 3), np.uint8)
    image = colours if dtype == np.uint8 else colours.astype(np.float32) / 255
    pixels, _ = moved([op], [np.zeros((1, 4), np.int16)] * count, [image] * count)
    ((_, amounts),) = op.draw(Draws.of(np.arange(count, dtype=np.uint64)).for_op(0), 1, 4)
    for result, (offset, before, hue, saturation, after) in zip(pixels, amounts, strict=True):
        lit = ((colours[0] + offset).clip(0, 255) * before).clip(0, 255)
        hsv = [colorsys.rgb_to_hsv(*colour) for colour in lit]
        expected = np.array([colorsys.hsv_to_rgb((h + hue) % 1, min(1, s * saturation), v) for h, s, v in hsv])
        levels = result[:, 0].T.numpy() * (1 if dtype == np.uint8 else 255)
        assert np.abs(levels - (expected * after).clip(0, 255)).max() < (7 if dtype == np.uint8 else 0.01)
    assert (amounts != [0, 1, 0, 1, 1]).mean(0) == pytest.approx([0.5, 0.25, 0.5, 0.5, 0.25], abs=0.1)
    assert np.abs(amounts - [0, 1, 0, 1, 1]).max(0) == pytest.approx([32, 0.5, 0.1, 0.5, 0.5], rel=0.12)


@dataclass(frozen=True)
class Undeclared(T.Transform):
    def apply(self, images, draws):
        return images._replace(pixels=images.pixels.flip(-1))


@dataclass(frozen=True)
class Halving(PixelOp):
    def change(self, pixels, images, draws):
        return pixels[..., ::2, ::2].contiguous()


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (T.MixUp(), "MixUp cannot be used with masks"),
        (T.RandomChoice([T.MixUp(), T.CutMix()]), "MixUp cannot be used with masks"),
        (T.ByEpoch({0: [], 5: [T.Mosaic(16)]}), "Mosaic cannot be used with masks"),
        (T.CopyPaste(), "CopyPaste cannot be used with masks"),
        (T.CutMix(label_smoothing=0.1), "give label_smoothing to the loss"),
        (T.RandomScaleShift(16, min_side=5), "choose among boxes"),
        (T.Flatten(), "Flatten cannot be used with masks"),
        (T.Views([], []), "Views cannot .* masks"),
        (Undeclared(), "Undeclared .* does not say whether it moves pixels"),
    ],
)
def test_an_op_that_masks_cannot_follow_is_refused_at_construction(op, message):
    with pytest.raises(ValueError, match=message):
        painted([op], [])


def test_an_op_that_resizes_only_the_image_is_named_even_if_a_resize_follows():
    with pytest.raises(ValueError, match="Halving has left the masks behind"):
        painted([Halving(), T.Resize((20, 20))], source=Painted([(30, 30)] * 2)).batch()
