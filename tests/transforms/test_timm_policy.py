import random

import numpy as np
import pytest
import torch
from PIL import Image
from timm.data.auto_augment import rand_augment_transform

from lightning_data import transforms as T
from tests.transforms.colour_cases import alike, applied, gap, on_pillow, pictures

PICTURE = pictures(1, 3, 20, 24)


def timms(config, count):
    random.seed(0)
    np.random.seed(0)
    policy = rand_augment_transform(config, {"img_mean": (128, 128, 128), "interpolation": Image.BILINEAR})
    return torch.stack([on_pillow(policy, PICTURE[0]) for _ in range(count)])


@pytest.mark.parametrize("magnitude", [3, 9, 10])
def test_the_outcomes_of_one_edit_are_timms(magnitude):
    op = T.TimmRandAugment(1, magnitude, magnitude_std=0, p=1)
    ours = applied(op, PICTURE.repeat(400, 1, 1, 1)).pixels.unique(dim=0)
    theirs = timms(f"rand-n1-m{magnitude}-p1-inc1", 400).unique(dim=0)
    distances = gap(ours[:, None], theirs).mean((2, 3, 4))
    assert len(ours) == len(theirs) >= 23  # 9 of the 15 edits have two directions; at 10, solarising inverts
    assert max(distances.min(0).values.max(), distances.min(1).values.max()) < 0.6


def test_edits_and_their_strengths_are_drawn_as_in_timm():
    ours = applied(T.TimmRandAugment(magnitude=6, magnitude_std=3), PICTURE.repeat(2000, 1, 1, 1)).pixels
    changes = [gap(images, PICTURE).mean((1, 2, 3)).round() for images in (ours, timms("rand-m6-mstd3-inc1", 2000))]
    assert alike(*changes)


def test_floats_get_the_same_edits_as_bytes():
    op, pixels = T.TimmRandAugment(1, p=1), PICTURE.repeat(200, 1, 1, 1)
    assert gap(applied(op, pixels / 255).pixels * 255, applied(op, pixels).pixels).mean((1, 2, 3)).max() < 1


def test_a_magnitude_on_torchvisions_scale_is_refused():
    with pytest.raises(ValueError, match="from 0 to 10"):
        T.TimmRandAugment(magnitude=15)
