from collections import Counter

import pytest
import torch

from lightning_data import transforms as T
from tests.transforms.colour_cases import applied, draws, gap, pictures, uniform


@pytest.mark.parametrize(("scaling", "width"), [([], 255), ([T.ToRange(-1, 1)], 2), ([T.Normalize(0.5, 0.25)], 4)])
def test_brightness_adds_one_uniform_share_of_the_value_range(scaling, width):
    images = pictures(2000, 3, 2, 2).clamp(60, 190)
    offsets = applied([*scaling, T.RandomBrightness(0.2)], images).pixels.float() - applied(scaling, images).pixels
    assert offsets.flatten(1).std(1).max() < 1e-5
    assert uniform(offsets[:, 0, 0, 0] / width, -0.2, 0.2)


@pytest.mark.parametrize("op", [T.RandomBrightness, T.RandomContrast])
def test_values_are_clipped_to_black_and_white_or_to_a_given_range(op):
    images = pictures(200, 1, 4, 4) // 100 * 127
    assert applied([T.ToRange(-1, 1), op(0.9)], images).pixels.aminmax() == (-1, 1)
    assert applied([T.ToRange(-1, 1), op(0.9, (-0.5, 0.25))], images).pixels.aminmax() == (-0.5, 0.25)


def test_contrast_stretches_each_channel_about_its_mean_by_one_uniform_factor():
    images = pictures(2000, 3, 4, 4) / 1000 + 0.3
    ours = applied(T.RandomContrast(0.3), images).pixels
    factors = ours.std((2, 3)) / images.std((2, 3))
    assert gap(ours.mean((2, 3)), images.mean((2, 3))).max() < 1e-6
    assert factors.std(1).max() < 1e-4
    assert uniform(factors[:, 0], 0.7, 1.3)


def test_flagged_images_get_each_order_of_channels_equally_often():
    given = draws(6000)
    orders = applied(T.RandomChannelPermutation(0.5), torch.arange(3.0).repeat(6000, 1)[..., None, None], given).pixels
    counts = Counter(map(tuple, orders[given.augmented].flatten(1).tolist()))
    assert len(counts) == 6
    assert all(abs(count - 500) < 80 for count in counts.values())
    assert (orders[~given.augmented].flatten(1) == torch.arange(3)).all()
