"""What holds for every random op that changes pixels."""

import numpy as np
import pytest
import torch

from lightning_data import transforms as T
from lightning_data.transforms.specs import from_spec, to_spec
from tests.transforms.colour_cases import applied, draws, pictures

# With each op, what it gave when it was written. Runs are reproduced from these draws: they must never change.
PINNED = {
    "brightness": (T.RandomBrightness(0.3), [7266.3, 2767.5, 3307.1, 4081.5, 3991.7, 4112.2]),
    "contrast": (T.RandomContrast(0.5), [4752.0, 2315.3, 1557.6, 938.8, 1162.9, 4602.2]),
    "channels": (T.RandomChannelPermutation(), [4634.7, 2284.4, 1534.0, 901.3, 1136.1, 4614.4]),
    "jitter": (T.ColorJitter(0.4, 0.4, 0.4, 0.1), [5961.0, 2496.7, 1833.6, 1233.3, 1513.7, 4339.9]),
    "grey": (T.RandomGrayscale(0.5), [4620.7, 2310.2, 1531.6, 900.9, 1126.9, 4594.8]),
    "blur": (T.GaussianBlur(5), [4612.6, 2284.4, 1528.2, 900.0, 1129.2, 4648.9]),
    "auto": (T.AutoAugment(), [8416.2, 2157.0, 5660.2, 8144.3, 969.2, 1599.4]),
    "rand": (T.RandAugment(interpolation="bilinear"), [4126.0, 8458.7, 1441.7, 757.2, 899.6, 3667.8]),
    "trivial": (T.TrivialAugmentWide(), [0.0, 566.8, 884.9, 981.5, 1179.4, 2626.0]),
    "erasing": (T.RandomErasing(0.8, mode="pixel", count=2), [4620.7, 2247.4, 1520.7, 900.9, 1126.9, 4035.0]),
    "mixup": (T.MixUp(), [4228.3, 2702.6, 1148.3, 1284.2, 3490.7, 2235.2]),
    "cutmix": (T.CutMix(), [4378.0, 2553.0, 1425.4, 1007.1, 2341.9, 3384.0]),
    "apply": (T.RandomApply([T.RandomBrightness(0.3)]), [4620.7, 2310.2, 1531.6, 900.9, 1126.9, 2728.9]),
    "choice": (T.RandomChoice([T.MixUp(), T.CutMix()]), [3710.3, 3220.7, 1317.5, 1115.0, 1721.5, 4004.4]),
}
each_op = pytest.mark.parametrize("op", [op for op, _ in PINNED.values()], ids=PINNED)


def fingerprints(op):
    images = (
        torch.arange(6 * 3 * 20 * 24) ** 2 % 211 // torch.tensor([1, 2, 3, 5, 4, 1]).repeat_interleave(1440)
    ) / 255
    weights = (torch.arange(1440.0) ** 2 % 17).double()
    return (applied(op, images.reshape(6, 3, 20, 24)).pixels.flatten(1).double() @ weights).tolist()


@pytest.mark.parametrize(("op", "expected"), PINNED.values(), ids=PINNED)
def test_draws_stay_as_they_were(op, expected):
    assert fingerprints(op) == pytest.approx(expected, abs=0.06)


@each_op
@pytest.mark.parametrize("floats", [False, True])
@pytest.mark.parametrize("channels", [1, 3])
def test_a_pair_of_samples_gets_the_same_bits_alone_as_in_any_batch(op, channels, floats):
    images = pictures(14, channels, 19, 23)
    ops = [T.Normalize(0.4, 0.3), op] if floats else [op]
    pairs = [applied(ops, images[pair], draws(14).select(pair)).pixels for pair in np.arange(14).reshape(7, 2)]
    assert torch.equal(applied(ops, images).pixels, torch.cat(pairs))
    assert pairs[0].dtype == (torch.float32 if floats else torch.uint8)


@each_op
def test_the_number_of_threads_changes_no_bit(op):
    images = pictures(2, 3, 200, 210) / 255
    alone = applied(op, images).pixels
    torch.set_num_threads(3)
    try:
        assert torch.equal(applied(op, images).pixels, alone)
    finally:
        torch.set_num_threads(1)


@each_op
def test_floats_are_not_quantised(op):
    images = torch.rand(9, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    assert np.median([len(image.unique()) for image in applied(op, images).pixels]) > 1000


@each_op
def test_an_op_does_the_same_after_a_trip_through_plain_data(op):
    assert fingerprints(from_spec(to_spec(op))) == fingerprints(op)
