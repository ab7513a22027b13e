import pytest
import torch
from torch.testing import assert_close
from torchvision.transforms import functional as F

from lightning_data import transforms as T
from lightning_data.transforms.images import Images

LEVELS = torch.arange(256, dtype=torch.uint8).repeat(2, 3, 1, 1)
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def apply(*ops, pixels=LEVELS):
    images = Images(pixels)
    for op in ops:
        images = op.apply(images, None)
    return images


@pytest.mark.parametrize("before", [[], [T.ToRange(0, 1)], [T.ToRange(-1, 1)]], ids=str)
def test_normalize_is_torchvisions_whatever_came_before(before):
    images = apply(*before, T.Normalize(MEAN, STD))
    assert_close(images.pixels, F.normalize(LEVELS / 255, MEAN, STD))
    assert_close(images.scaling.undo(images.pixels), LEVELS / 255)


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-1, 1), (0, 255)])
def test_to_range_reaches_both_ends_exactly(low, high):
    pixels = apply(T.ToRange(low, high)).pixels
    assert (pixels.min(), pixels.max()) == (low, high)
    assert_close(pixels[0, 0, 0], torch.linspace(low, high, 256))


def test_the_kernel_gives_the_bits_of_the_torch_calls_that_other_devices_use():
    gain = torch.tensor([1 / std / 255 for std in STD])[:, None, None]
    offset = torch.tensor([-mean / std for mean, std in zip(MEAN, STD, strict=True)])[:, None, None]
    assert torch.equal(apply(T.Normalize(MEAN, STD)).pixels, LEVELS * gain + offset)


def test_three_means_for_one_channel_is_an_error():
    with pytest.raises(ValueError, match="Normalize has 3 values, but the images have 1"):
        apply(T.Normalize(MEAN, STD), pixels=LEVELS[:, :1])


def test_flatten_goes_by_height_width_and_channel():
    image = torch.arange(24, dtype=torch.uint8).reshape(1, 2, 4, 3)
    assert apply(T.Flatten(), pixels=image.permute(0, 3, 1, 2)).pixels.tolist() == [list(range(24))]


def test_bytes_can_be_clipped_to_bounds_beyond_their_range():
    assert torch.equal(apply(T.Clip(-1, 999)).pixels, LEVELS)
