from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

from lightning_data import transforms as T
from lightning_data.kernels.codes import Edit
from tests.transforms.colour_cases import applied, draws, gap, on_pillow, pictures, uniform

JITTERS = [Edit.BRIGHTNESS, Edit.CONTRAST, Edit.COLOR, Edit.HUE]  # in torchvision's order


@pytest.mark.parametrize("arguments", [(0.4, 1.5, (0.5, 0.7), 0.1), (None, 0, 0.2, (-0.1, 0.3)), ((1, 1), 0.3)])
def test_jitter_draws_from_torchvisions_ranges(arguments):
    edits, amounts = map(np.array, zip(*T.ColorJitter(*arguments).draw(draws(3000), 8, 8), strict=True))
    theirs = v2.ColorJitter(*arguments)
    for edit, bounds in zip(JITTERS, (theirs.brightness, theirs.contrast, theirs.saturation, theirs.hue), strict=True):
        assert ((edits == edit).sum(0) == (bounds is not None)).all()
        assert bounds is None or uniform(amounts[edits == edit], *bounds)


def test_jitter_takes_every_order_equally_often():
    steps = T.ColorJitter(0.4, 0.4, 0.4, 0.1).draw(draws(24_000), 8, 8)
    orders = Counter(zip(*(edits.tolist() for edits, _ in steps), strict=True))
    assert len(orders) == 24
    assert all(abs(count - 1000) < 120 for count in orders.values())


@pytest.mark.parametrize("channels", [1, 3])
def test_jitter_equals_torchvisions_for_the_same_draws(channels):
    op, images = T.ColorJitter(0.4, 0.4, 0.4, 0.1), pictures(12, channels) / 255
    steps = op.draw(draws(12).for_op(0), 36, 44)
    for n, ours in enumerate(applied(op, images).pixels):
        amounts = {edits[n]: amounts[n] for edits, amounts in steps}
        names = ["brightness_factor", "contrast_factor", "saturation_factor", "hue_factor"]
        drawn = {name: amounts[edit] for name, edit in zip(names, JITTERS, strict=True)}
        theirs = v2.ColorJitter().transform(images[n], drawn | {"fn_idx": [JITTERS.index(edit) for edit in amounts]})
        assert gap(ours, theirs).max() < 3e-4


def test_jitter_without_ranges_changes_and_flags_nothing():
    images, given = pictures(2), draws(2)
    assert torch.equal(applied(T.ColorJitter(), images, given).pixels, images)
    assert not given.augmented.any()


@pytest.mark.parametrize("channels", [1, 3])
def test_grayscale_equals_torchvisions_on_the_flagged_share(channels):
    images, given = pictures(400, channels, 4, 4), draws(400)
    ours = applied(T.RandomGrayscale(0.2), images, given).pixels
    assert given.augmented.mean() == pytest.approx(0.2, abs=0.05)
    for n, grey in enumerate(given.augmented):
        assert torch.equal(ours[n], on_pillow(v2.RandomGrayscale(float(grey)), images[n]))


@given(
    st.integers(0, 11),
    st.integers(0, 11),
    st.floats(0.1, 5),
    st.integers(12, 70),
    st.integers(12, 70),
    st.integers(1, 3),
)
def test_blur_equals_torchvisions(across, down, sigma, height, width, channels):
    images, size = pictures(2, channels, height, width), [2 * across + 1, 2 * down + 1]
    exact = F.gaussian_blur(images.double(), size, [sigma])
    assert gap(applied(T.GaussianBlur(size, sigma), images).pixels, exact).max() < 0.501
    assert gap(applied(T.GaussianBlur(size, sigma), images / 255).pixels, exact / 255).max() < 1e-5


@given(st.integers(1, 6), st.integers(1, 6))
def test_blur_reflects_again_where_the_filter_is_wider_than_the_image(height, width):
    from scipy.ndimage import gaussian_filter

    images = pictures(1, 3, height, width) / 255
    theirs = gaussian_filter(images.numpy(), 3.0, mode="mirror", radius=7, axes=(2, 3))
    np.testing.assert_allclose(applied(T.GaussianBlur(15, 3.0), images).pixels, theirs, atol=1e-5)


def test_blur_draws_a_uniform_deviation_for_each_image():
    dots = torch.zeros(2000, 1, 1, 9)
    dots[..., 4] = 1
    blurred = applied(T.GaussianBlur(3, (0.5, 2.0)), dots).pixels[:, 0, 0]
    assert uniform((2 * (blurred[:, 4] / blurred[:, 3]).log()) ** -0.5, 0.5, 2.0)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: T.ColorJitter(-0.1), "brightness=-0.1"),
        (lambda: T.ColorJitter(contrast=(1.2, 0.8)), "contrast=.* a range"),
        (lambda: T.ColorJitter(hue=0.6), "hue=0.6"),
        (lambda: T.ColorJitter(hue=-0.1), "hue=-0.1"),
        (lambda: T.RandomGrayscale(2), "p=2"),
        (lambda: T.GaussianBlur(4), "kernel_size=4 must be odd"),
        (lambda: T.GaussianBlur(3, 0), "sigma=0"),
        (lambda: T.GaussianBlur(3, (2, 1)), "sigma=.* a range"),
    ],
)
def test_a_bad_argument_is_named_at_construction(build, message):
    with pytest.raises(ValueError, match=message):
        build()
