"""No argument is ignored in silence, none is unbounded, and torchvision's habits get advice."""

import numpy as np
import pytest
import torch
from torchvision import transforms as tv
from torchvision.transforms import v2

from lightning_data import ArrayDataModule, DataWarning, recipes
from lightning_data import transforms as T
from lightning_data.transforms.specs import from_spec
from lightning_data.transforms.stack import Stack
from tests.transforms.colour_cases import applied, draws, pictures


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: T.Normalize((123.7, 116.3, 103.5), (58.4, 57.1, 57.4)), "divide them by 255"),
        (lambda: T.Normalize(0, 255), "divide them by 255"),
        (lambda: recipes.imagenet(mean=[127.5], std=[1]), "divide them by 255"),
        (lambda: T.RandomErasing(value=1, mode="pixel"), "value=1 has no effect"),
        (lambda: T.RandomErasing(value="random", mode="rand"), "mode='rand' has no effect"),
        (lambda: T.RandomCrop(8, 2, fill=9, padding_mode="edge"), "fill=9 has no effect"),
        (lambda: T.RandomCrop(8, fill=9), "fill=9 has no effect"),
        (lambda: T.RandomCrop(8, padding_mode="reflect"), "no effect without padding"),
        (lambda: T.RandomCrop(8, 2, True, padding_mode="reflect"), "no effect on what pad_if_needed adds"),
        (lambda: T.RandomResizedCrop(8, scale=(8, 100)), "shares between 0 and 1"),
        (lambda: recipes.vit(color_jitter=0.2), "auto_augment=False"),
        (lambda: applied(T.PadToSquare(0.375), pictures(1)), "fill=0.375 is not a grey level"),
        (lambda: applied(T.RandomAffine(9, fill=-7), pictures(1)), "fill=-7 is not a grey level"),
        (lambda: Stack([v2.ToTensor()]), r"Bytes stay bytes\. Write ToRange"),
    ],
)
@pytest.mark.filterwarnings("ignore:The transform `ToTensor")
def test_an_argument_that_would_not_do_what_it_says_gets_one_warning(build, message):
    with pytest.warns(DataWarning, match=message) as caught:
        build()
    assert sum(warning.category is DataWarning for warning in caught) == 1


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: recipes.affine(translate=(0.1, 0.2, 0.3)), "translate=.* one share, or a pair"),
        (lambda: recipes.affine(value_range=(1,)), "value_range=.* a pair"),
        (lambda: recipes.detr(input_range=(-1,)), "input_range=.* a pair"),
        (lambda: from_spec({"class_path": "RandomHorizontalFlip", "p": 1}), '"p" beside its class_path'),
        (lambda: from_spec({"class_path": "lightning_data.transforms.ToTensor"}), "Write ToRange"),
        (lambda: Stack([T.Resize(8), tv.ToTensor()]), r"Write ToRange\(0, 1\)"),
        (lambda: T.RandomApply([tv.PILToTensor()]), "Leave it out"),
    ],
)
def test_what_cannot_be_followed_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    "build",
    [
        lambda: T.CenterCrop(10**9),
        lambda: T.Resize(100_000),
        lambda: T.Resize((20_000, 20_000)),
        lambda: T.RandomResize(8, 10**9),
        lambda: T.RandomShortestSize([8, 10**9]),
        lambda: T.RandomCrop(8, padding=10**9),
        lambda: T.LargeScaleJitter(8, (1, 1e9)),
        lambda: T.GaussianBlur(10**4 + 1),
        lambda: T.RandomErasing(count=100_000),
        lambda: T.RandAugment(num_ops=100_000),
        lambda: T.TrivialAugmentWide(10**30),
        lambda: T.MixUp(num_classes=10**9),
        lambda: T.Views(*[[]] * 101),
        lambda: Stack([T.RandomHorizontalFlip()] * 1001),
        lambda: applied(T.Resize(2000), pictures(1, 1, 1, 5000)),
        lambda: applied(T.Resize((16_000, 16_000)), pictures(64, 3, 2, 2)),
        lambda: applied(T.RandomCrop(8, 60_000, padding_mode="edge"), pictures(1)),
    ],
)
def test_sizes_and_counts_past_their_limits_are_refused(build):
    with pytest.raises(ValueError, match="the limit"):
        build()


def test_a_cap_may_be_any_number():
    assert applied(T.Resize(9, max_size=10**9), pictures(1)).pixels.shape == (1, 3, 9, 11)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("ToTensor", r"ToRange\(0, 1\)"),
        ("Compose", "plain list"),
        ("RandomPerspective", r"torchvision\.transforms\.v2\.RandomPerspective"),
        ("RandomCorp", 'Did you mean "RandomCrop"'),
    ],
)
def test_a_name_that_we_lack_says_what_to_write(name, advice):
    with pytest.raises(AttributeError, match=advice):
        getattr(T, name)


@pytest.mark.parametrize("function", [tv.Compose([tv.ToTensor()]), tv.Normalize(0.5, 0.5)])
def test_a_callable_that_cannot_take_a_tensor_of_bytes_gets_advice(function):
    with pytest.raises(TypeError, match=r"ToRange\(0, 1\) before it.* pass it alone"):
        applied(function, pictures(1))


def test_to_tensor_alone_gets_its_pil_image():
    (view,) = Stack(tv.ToTensor()).start(np.full((1, 2, 2, 3), 255, np.uint8), draws(1))
    assert torch.equal(view.pixels, torch.ones(1, 3, 2, 2))


def test_a_foreign_normalize_on_one_side_alone_gets_a_warning():
    with pytest.warns(DataWarning, match="another library's Normalize.* pass eval_transforms too"):
        ArrayDataModule(np.zeros((8, 4, 4), np.uint8), train_transforms=[T.ToRange(), tv.Normalize(0.5, 0.5)]).setup()
