import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest
from timm.data.random_erasing import RandomErasing as TimmErasing
from torchvision.transforms import v2

import lightning_data as ld
from lightning_data import transforms as T
from tests.transforms.colour_cases import alike, applied, draws, pictures, uniform

TIMM = {"scale": (0.02, 1 / 3), "ratio": (0.3, 1 / 0.3)}
BLANK = 9.0


def blank(count, channels=1, height=24, width=40):
    return torch.full((count, channels, height, width), BLANK)


def measures(images):
    """For each image: the erased area, the rows and columns that it touches, and the first of each."""
    erased = images[:, 0] != BLANK
    rows, columns = erased.any(2).int(), erased.any(1).int()
    return erased.sum((1, 2)), rows.sum(1), columns.sum(1), rows.argmax(1), columns.argmax(1)


@pytest.mark.parametrize(("p", "count"), [(1, 1), (0.25, 1), (0.9, 3), (0.25, 3)])
def test_rectangles_have_timms_distribution(p, count):
    random.seed(0)
    theirs = TimmErasing(p, max_count=count, device="cpu")(blank(3000))
    ours = applied(T.RandomErasing(p, count=count, **TIMM), blank(3000)).pixels
    assert all(map(alike, measures(ours), measures(theirs)))


def test_the_number_of_rectangles_is_even_whatever_the_coin():
    op = T.RandomErasing(0.25, scale=(0.004, 0.005), ratio=(1, 1), mode="rand", count=3)
    images = applied(op, blank(1200, 1, 50, 50)).pixels
    counts = np.bincount([len(image.unique()) - 1 for image in images])  # each rectangle has its own colour
    assert counts / 1200 == pytest.approx([0.75, 1 / 12, 1 / 12, 1 / 12], abs=0.025)


def test_the_defaults_are_torchvisions_even_where_few_attempts_fit():
    torch.manual_seed(0)
    op = v2.RandomErasing()
    theirs = torch.stack([op(image) for image in blank(1500, 1, 6, 90)])
    assert all(map(alike, measures(applied(T.RandomErasing(), blank(1500, 1, 6, 90)).pixels), measures(theirs)))


def test_const_writes_its_value_in_each_channel():
    ours = applied(T.RandomErasing(1, value=(1, 2, 3)), blank(20, 3)).pixels
    assert [set(ours[:, channel].unique().tolist()) for channel in range(3)] == [{1, BLANK}, {2, BLANK}, {3, BLANK}]


def test_rand_writes_one_normal_value_in_each_channel():
    planes = applied(T.RandomErasing(1, mode="rand"), blank(700, 3)).pixels.flatten(2)
    colours = planes.amin(2)
    assert ((planes == BLANK) | (planes == colours[..., None])).all()
    assert kstest(colours.flatten(), "norm").pvalue > 1e-3
    assert abs(np.corrcoef(colours.T)[0, 1]) < 0.1


@pytest.mark.parametrize("op", [T.RandomErasing(1, mode="pixel"), T.RandomErasing(1, value="random")])
def test_pixel_writes_independent_normal_noise(op):
    ours = applied(op, blank(100, 3)).pixels
    noise = ours[ours != BLANK].numpy()
    assert kstest(noise, "norm").pvalue > 1e-3
    assert all(abs(np.corrcoef(noise[lag:], noise[:-lag])[0, 1]) < 0.02 for lag in range(1, 9))


def test_noise_in_bytes_is_uniform():
    ours = applied(T.RandomErasing(1, mode="pixel"), torch.zeros(50, 3, 24, 40, dtype=torch.uint8)).pixels
    assert uniform(ours[ours > 0], 1, 255)


@given(st.integers(1, 12), st.integers(1, 12), st.integers(1, 4), st.sampled_from(["const", "rand", "pixel"]))
def test_one_rectangle_never_spans_a_side(height, width, channels, mode):
    _, rows, columns, *_ = measures(
        applied(T.RandomErasing(1, (0, 1), mode=mode), blank(8, channels, height, width)).pixels
    )
    assert (rows < height).all()
    assert (columns < width).all()


def test_splits_keep_the_start_of_the_global_batch_clean_on_any_rank():
    images = np.full((24, 16, 16), 255, np.uint8)
    ops = [T.ToRange(), T.RandomErasing(1, splits=3)]
    data = ld.ArrayDataModule(
        images, val_split=0, global_batch_size=12, train_transforms=ops, returns=("image", "augmented")
    )
    ranks = [next(iter(data.loader("train", rank=rank, world_size=4))) for rank in range(4)]
    erased, flags = (torch.cat(field) for field in zip(*ranks, strict=True))
    assert (erased == 0).flatten(1).any(1).tolist() == flags.bool().tolist() == [False] * 4 + [True] * 8


def test_a_value_that_is_no_byte_is_refused_for_bytes():
    with pytest.raises(ValueError, match=r"value=0\.5 is not a byte.* after the scaling op"):
        applied(T.RandomErasing(value=0.5), pictures(1), draws(1))


@pytest.mark.parametrize(
    "argument", [{"p": 2}, {"scale": (0.1, 2)}, {"ratio": (3, 1)}, {"value": "noise"}, {"mode": "pixels"}, {"count": 0}]
)
def test_a_bad_argument_is_named_at_construction(argument):
    with pytest.raises(ValueError, match=f"RandomErasing: {next(iter(argument))}="):
        T.RandomErasing(**argument)
