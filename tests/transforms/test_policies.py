import pickle
from collections import Counter

import numpy as np
import pytest
import torch
from scipy.stats import chi2_contingency
from torchvision.transforms import AutoAugmentPolicy, InterpolationMode, autoaugment

from lightning_data import transforms as T
from lightning_data.kernels.codes import Edit
from lightning_data.transforms.specs import from_spec, to_spec
from tests.transforms.colour_cases import applied, draws, gap, on_pillow, pictures

FACTORS = Edit.BRIGHTNESS, Edit.COLOR, Edit.CONTRAST, Edit.SHARPNESS
NAMES = {name.upper(): name for name in ["Identity", *autoaugment.AutoAugment()._augmentation_space(10, (8, 8))]}
CASES = [
    *((T.AutoAugment(policy), autoaugment.AutoAugment(policy)) for policy in AutoAugmentPolicy),
    (T.RandAugment(), autoaugment.RandAugment()),
    (T.RandAugment(1, 7, 11), autoaugment.RandAugment(1, 7, 11)),
    (T.TrivialAugmentWide(), autoaugment.TrivialAugmentWide()),
]


def programs(op, given, height, width):
    """For each sample, its edits as torchvision's policies name and measure them."""
    steps = [zip(edits.tolist(), amounts.tolist(), strict=True) for edits, amounts in op.draw(given, height, width)]
    return [
        [(NAMES[Edit(edit).name], amount - (edit in FACTORS)) for edit, amount in program if edit != Edit.IDENTITY]
        for program in zip(*steps, strict=True)
    ]


def rounded(name, magnitude):
    """In float32, torchvision's shift of 16 pixels comes out as 15.999999."""
    return name, int(round(magnitude, 3)) if "Translate" in name else round(magnitude + 1e-4, 2)


@pytest.mark.parametrize(("ours", "theirs"), CASES, ids=lambda op: getattr(op, "policy", type(op).__name__))
def test_edits_and_amounts_have_torchvisions_distribution(ours, theirs, monkeypatch):
    """torchvision's policy runs on a stand-in image that only lists what is done to it."""
    spaces, space = {}, theirs._augmentation_space
    monkeypatch.setattr(
        theirs, "_augmentation_space", lambda *key: spaces.get(key) or spaces.setdefault(key, space(*key))
    )
    monkeypatch.setattr(autoaugment.F, "get_dimensions", lambda _: (3, 180, 224))
    monkeypatch.setattr(autoaugment, "_apply_op", lambda done, name, amount, **_: [*done, (name, amount)])
    torch.manual_seed(0)
    expected = Counter(rounded(*step) for _ in range(4000) for step in theirs([]) if step[0] != "Identity")
    drawn = Counter(rounded(*step) for program in programs(ours, draws(12_000), 180, 224) for step in program)
    assert expected.keys() <= drawn.keys()
    assert drawn.total() / 12_000 == pytest.approx(expected.total() / 4000, abs=0.04)
    assert chi2_contingency([(count, expected[step]) for step, count in drawn.items()]).pvalue > 1e-3


def test_autoaugment_keeps_the_pairs_of_its_policy_together_and_in_order():
    pairs = {(first[0], second[0]) for first, second in autoaugment.AutoAugment().policies if first[1] and second[1]}
    drawn = programs(T.AutoAugment(), draws(5000), 32, 32)
    assert {(program[0][0], program[1][0]) for program in drawn if len(program) == 2} == pairs


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("op", [T.AutoAugment(fill=128), T.RandAugment(fill=128), T.TrivialAugmentWide(fill=128)])
def test_pixels_equal_torchvisions_for_the_same_draws(op, channels):
    def theirs(picture):
        for name, magnitude in program:
            picture = autoaugment._apply_op(picture, name, magnitude, InterpolationMode.NEAREST, [128] * channels)
        return picture

    images, wrong = pictures(80, channels), []
    results = applied(op, images).pixels
    for ours, image, program in zip(results, images, programs(op, draws(80).for_op(0), 36, 44), strict=True):  # noqa: B007
        wrong.append((gap(ours, on_pillow(theirs, image)) > 2).float().mean())
    assert np.median(wrong) == 0
    assert np.mean(wrong) < 0.005  # where a warp's point lies on the boundary between two pixels


def test_autoaugment_flags_only_the_samples_that_get_an_edit():
    given = draws(500)
    edited = [bool(program) for program in programs(T.AutoAugment(), given, 32, 32)]
    assert given.augmented.tolist() == edited
    assert not all(edited)


def test_torchvisions_enums_and_defaults_become_plain_data():
    op = T.AutoAugment(AutoAugmentPolicy.SVHN, InterpolationMode.BILINEAR, None)
    assert from_spec(to_spec(op)) == pickle.loads(pickle.dumps(op)) == T.AutoAugment("svhn", "bilinear", 0)
    assert from_spec({"class_path": "TrivialAugmentWide", "init_args": {"fill": 3}}) == T.TrivialAugmentWide(fill=3)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: T.AutoAugment("cifar"), 'Did you mean "cifar10"'),
        (lambda: T.AutoAugment(interpolation="bicubic"), "interpolation='bicubic'"),
        (lambda: T.AutoAugment(fill=0.5), "fill=0.5 must be in whole grey levels"),
        (lambda: T.RandAugment(magnitude=31), "num_magnitude_bins=31 .* at least 32"),
        (lambda: T.RandAugment(-1), "num_ops=-1"),
        (lambda: T.TrivialAugmentWide(1), "num_magnitude_bins=1"),
    ],
)
def test_a_bad_argument_is_named_at_construction(build, message):
    with pytest.raises(ValueError, match=message):
        build()
