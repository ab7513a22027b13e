"""Crops, pads, flips, turns, resizes and warps, against torchvision and Pillow."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage, stats
from torchvision import transforms as v1
from torchvision.transforms import functional as F

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.sampling.keyed import Draws, keyed
from lightning_data.transforms.plan import START, Plan
from lightning_data.transforms.stack import Stack

sides = st.integers(1, 70)


def noise(height, width, channels=3):
    return np.random.default_rng(height * 100 + width).integers(0, 256, (height, width, channels), np.uint8)


def smooth(height, width):
    return (
        ndimage.gaussian_filter(noise(height, width).astype(float) * 8 - 896, (4, 4, 0)).clip(0, 255).astype(np.uint8)
    )


def planar(image):
    return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)


def apply(ops, image, count=1):
    stack, draws = Stack(ops), Draws.of(keyed(np.arange(count), 0))
    return stack.finish(stack.start(np.stack([image] * count), draws), draws)[0].pixels


def distance(actual, expected):
    assert actual.shape == expected.shape
    return (actual.float() - expected.float()).abs()


def assert_uniform_over(results, candidates):
    """Every result is one of the candidates, and they come equally often."""
    numbers = {candidate.contiguous().numpy().tobytes(): n for n, candidate in enumerate(candidates)}
    counts = np.bincount([numbers[result.contiguous().numpy().tobytes()] for result in results], minlength=len(numbers))
    assert len(numbers) == len(candidates)
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize(("padding", "channels"), [(2, 3), ((1, 2), 1), ((1, 0, 3, 2), 2)])
def test_a_random_crop_is_a_uniform_window_of_torchvisions_padding(mode, padding, channels):
    image = noise(20, 22, channels)
    padded = F.pad(planar(image), list(np.ravel(padding).tolist()), 9, mode)
    windows = padded.unfold(1, 19, 1).unfold(2, 21, 1).flatten(1, 2).unbind(1)
    crop = T.RandomCrop((19, 21), padding, fill=9 if mode == "constant" else 0, padding_mode=mode)
    assert_uniform_over(apply([crop], image, 1000), windows)


def test_a_crop_larger_than_the_image_is_an_error_or_is_padded():
    with pytest.raises(ld.DataError, match=r"5 x 8 pixels.*pad_if_needed"):
        apply([T.RandomCrop(8)], noise(5, 8))
    expected = [F.pad(planar(noise(5, 8)), [0, top, 0, 3 - top]) for top in range(4)]
    assert_uniform_over(apply([T.RandomCrop(8, pad_if_needed=True)], noise(5, 8), 200), expected)


@pytest.mark.parametrize("shape", [(3, 5), (17, 33), (32, 32, 1)])
def test_flips_and_turns_are_torchvisions(shape):
    image = noise(*shape)
    assert_uniform_over(apply([T.RandomHorizontalFlip()], image, 200), [planar(image), F.hflip(planar(image))])
    assert_uniform_over(apply([T.RandomVerticalFlip()], image, 200), [planar(image), F.vflip(planar(image))])
    assert_uniform_over(
        apply([T.RandomQuarterTurn(1)], image, 200), [planar(image).rot90(k, (1, 2)) for k in (1, 2, 3)]
    )


@given(sides, sides, sides, sides)
def test_a_centre_crop_is_torchvisions(height, width, rows, columns):
    image = noise(height, width)
    assert torch.equal(apply([T.CenterCrop((rows, columns))], image)[0], F.center_crop(planar(image), [rows, columns]))


@settings(max_examples=150)
@given(sides, sides, sides, sides, st.sampled_from([1, 3]))
def test_a_bilinear_resize_is_pillows_within_rounding(height, width, rows, columns, channels):
    image = noise(height, width, channels)
    expected = F.resize(Image.fromarray(image[..., 0] if channels == 1 else image), [rows, columns])
    assert distance(apply([T.Resize((rows, columns))], image)[0], planar(expected)).max() <= 1


@given(sides, sides, sides, sides, st.sampled_from(["bilinear", "bicubic"]), st.integers(1, 5))
def test_a_resize_of_floats_is_torchs(height, width, rows, columns, mode, channels):
    image = noise(height, width, channels).astype(np.float32) / 255
    expected = torch.nn.functional.interpolate(
        planar(image)[None].contiguous().double(), (rows + 1, columns + 1), mode=mode, antialias=True
    )
    assert distance(apply([T.Resize((rows + 1, columns + 1), mode)], image), expected).max() < 1e-5


@pytest.mark.parametrize("mode", [v1.InterpolationMode.BICUBIC, v1.InterpolationMode.NEAREST])
@pytest.mark.parametrize("size", [(23, 37), (201, 151)])
def test_the_other_filters_are_pillows(mode, size):
    image = smooth(91, 77)
    difference = distance(apply([T.Resize(size, mode)], image)[0], planar(F.resize(Image.fromarray(image), size, mode)))
    assert difference.max() <= 2
    assert difference.mean() < 0.3


@given(st.integers(20, 300), st.integers(20, 300), st.integers(16, 60), st.none() | st.integers(61, 90))
def test_resizing_the_short_side_rounds_as_torchvision_does(height, width, size, max_size):
    image = noise(height, width)
    assert (
        apply([T.Resize(size, max_size=max_size)], image)[0].shape
        == v1.Resize(size, max_size=max_size)(planar(image)).shape
    )


EXACT_OPS = st.one_of(
    st.builds(T.CenterCrop, st.tuples(sides, sides)),
    st.builds(T.PadToSquare, st.sampled_from([0, 77])),
    st.builds(T.RandomCrop, sides, st.integers(0, 9), st.just(True), st.sampled_from([0, 77])),
    st.sampled_from([T.RandomHorizontalFlip(), T.RandomVerticalFlip(), T.RandomQuarterTurn(), T.RandomSizeCrop(5, 40)]),
)


def one_by_one(ops, image):
    """The stack with each op rendered before the next is planned."""
    draws, pixels = Draws.of(keyed(np.arange(1), 0)), image
    for place, op in enumerate(ops):
        result = Stack([*[T.RandomHorizontalFlip(0)] * place, op]).start(pixels[None], draws)[0].pixels
        pixels = np.ascontiguousarray(result[0].permute(1, 2, 0))
    return planar(pixels)


@settings(max_examples=200)
@given(
    sides, sides, st.lists(EXACT_OPS, max_size=3), st.none() | st.tuples(sides, sides), st.lists(EXACT_OPS, max_size=3)
)
def test_a_plan_means_its_ops_in_order(height, width, before, size, after):
    ops, image = [*before, *([T.Resize(size)] if size else []), *after], noise(height, width)
    assert distance(apply(ops, image)[0], one_by_one(ops, image)).max() <= (1 if size else 0)


def test_two_resizes_around_a_crop_are_one_resampling_of_that_part():
    image = smooth(120, 160)
    ops = [T.Resize((180, 240)), T.CenterCrop((90, 120)), T.Resize((130, 170))]
    expected = planar(Image.fromarray(image).resize((170, 130), Image.Resampling.BILINEAR, box=(40, 30, 120, 90)))
    assert distance(apply(ops, image)[0], expected)[:, 1:-1, 1:-1].max() <= 1


def test_padding_to_a_square_and_resizing_blends_the_edge_as_pillow_does():
    image = noise(30, 51)
    expected = F.resize(F.pad(Image.fromarray(image), [0, 10, 0, 11], (200, 100, 0)), [20, 20])
    assert distance(apply([T.PadToSquare((200, 100, 0)), T.Resize(20)], image)[0], planar(expected)).max() <= 1


@pytest.mark.parametrize("shape", [(375, 500), (40, 400)], ids=["usual", "mostly the fallback"])
def test_random_resized_crops_have_torchvisions_distribution(shape):
    torch.manual_seed(0)
    expected = np.array(
        [v1.RandomResizedCrop.get_params(torch.empty(1, *shape), [0.08, 1], [3 / 4, 4 / 3]) for _ in range(2000)]
    )
    plan = Plan.of(np.full((2000, 2), shape, float).T)
    T.RandomResizedCrop(8).plan(plan, Draws.of(keyed(np.arange(2000), 0)))
    low, high = plan.visible()
    assert np.allclose(low, plan.axes[START])
    for ours, theirs in zip(np.round([*low, *(high - low)]), expected.T, strict=True):
        assert stats.ks_2samp(ours, theirs, method="asymp").pvalue > 0.001


@pytest.mark.parametrize(("angle", "scale", "shear"), [(30, 1, (0, 0)), (-100, 0.7, (0, 0)), (10, 1.3, (20, -10))])
@pytest.mark.parametrize("mode", [v1.InterpolationMode.NEAREST, v1.InterpolationMode.BILINEAR])
def test_an_affine_warp_is_torchvisions(angle, scale, shear, mode):
    image = smooth(31, 44)
    op = T.RandomAffine((angle, angle), None, (scale, scale), np.repeat(shear, 2).tolist(), mode)
    expected = F.affine(planar(image), angle, [0, 0], scale, list(shear), mode)
    assert (distance(apply([op], image)[0], expected) > 1).float().mean() < 0.005  # ties between two nearest pixels


def test_shift_and_zoom_are_uniform_on_each_axis_by_itself():
    image = np.zeros((60, 100, 1), np.float32)
    image[20:40, 40:60] = 1
    warped = apply([T.RandomAffine(0, (0.2, 0.1), zoom=(0.3, 0.1), interpolation="bilinear")], image, 500)[:, 0].numpy()
    for profile, side, shift, zoom in (warped.max(2), 60, 6, 0.3), (warped.max(1), 100, 20, 0.1):
        centres = profile @ (np.arange(side) + 0.5) / profile.sum(1)
        assert stats.kstest(centres, "uniform", (side / 2 - shift, 2 * shift)).pvalue > 0.001
        assert stats.kstest(profile.sum(1) / 20, "uniform", (1 - zoom, 2 * zoom)).pvalue > 0.001


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: T.RandomCrop(0), "RandomCrop: size=0"),
        (lambda: T.RandomCrop(8, padding=(1, 2, 3)), "padding"),
        (lambda: T.RandomHorizontalFlip(2), "between 0 and 1"),
        (lambda: T.Resize(2.5), "whole pixels"),
        (lambda: T.Resize(8, "cubic"), 'Did you mean "bicubic"'),
        (lambda: T.RandomResizedCrop(8, scale=(1, 0.5)), "low, high"),
        (lambda: T.RandomAffine("ten"), "degrees"),
        (lambda: T.Normalize(0.5, 0), "std"),
    ],
)
def test_a_wrong_argument_names_its_op(make, message):
    with pytest.raises(ValueError, match=message):
        make()
