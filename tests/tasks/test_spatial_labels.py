"""A mask does not follow the pixels, so it must not be served beside an op that moves them."""

from functools import partial

import albumentations as A
import numpy as np
import pytest
import torch
from timm.data import create_transform
from torch.utils.data import TensorDataset
from torchvision import transforms as tv
from torchvision.transforms import v2

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.sources.arrays import ArraySource

IMAGES = np.random.default_rng(0).integers(0, 256, (8, 10, 12, 3), np.uint8)
MASKS = (IMAGES[..., 0] > 127).astype(np.int64)
FLIP = [T.RandomHorizontalFlip()]


def module(labels=MASKS, train=FLIP, evaluation=(), images=IMAGES, **options):
    recipe = ld.Recipe(train, evaluation)
    return ld.ArrayDataModule((images, labels), batch_size=2, val_split=2, recipe=recipe, **options)


@pytest.mark.parametrize(
    ("ops", "name"),
    [
        (FLIP, "RandomHorizontalFlip"),
        ([T.RandomCrop(8, 2, padding_mode="reflect")], "RandomCrop"),
        ([T.RandomAffine(9)], "RandomAffine"),
        ([T.TrivialAugmentWide()], "TrivialAugmentWide"),
        ([T.CutMix()], "CutMix"),
        ([T.RandomApply([T.RandomChoice([T.Resize(8)])])], "Resize"),
        ([T.Views([], FLIP)], "RandomHorizontalFlip"),
        ([v2.RandomApply([v2.RandomZoomOut()])], "RandomZoomOut"),
        (tv.Compose([tv.AugMix(), tv.ToTensor()]), "AugMix"),
        ([partial(tv.functional.rotate, angle=9)], "rotate"),
        (A.Compose([A.OneOf([A.Transpose()])]), "Transpose"),
        (A.RandomGridShuffle(), "RandomGridShuffle"),
        (create_transform(8, is_training=True, hflip=0), "RandomResizedCropAndInterpolation"),
    ],
)
def test_a_mask_is_refused_beside_any_op_that_moves_pixels(ops, name):
    with pytest.raises(ValueError, match=rf'"label" has the shape \(10, 12\).* train split, and {name} moves'):
        module(train=ops).setup("fit")


@pytest.mark.parametrize(
    "build",
    [
        lambda: module(IMAGES / 255),
        lambda: module(MASKS[:, None, ::2, ::2]),
        lambda: module(MASKS[:, :4, :4], images=IMAGES[:, :4, :4]),
        lambda: module(train=[], evaluation=[T.CenterCrop(8)]),
        lambda: ld.DataModule(ArraySource(IMAGES, {"depth": MASKS}), returns=["image", "depth"], train_transforms=FLIP),
        lambda: ld.TorchDatasetDataModule(
            TensorDataset(torch.tensor(IMAGES).permute(0, 3, 1, 2), torch.tensor(MASKS)), train_transforms=FLIP
        ),
    ],
)
def test_a_mask_is_refused_in_any_layout_field_and_stack(build):
    with pytest.raises(ValueError, match="moves the pixels"):
        build().batch()


def test_keypoints_get_a_warning():
    with pytest.warns(ld.DataWarning, match=r"shape \(17, 2\)"):
        module(np.zeros((8, 17, 2), np.float32)).setup("fit")


def test_a_mask_matches_its_image_under_ops_that_move_nothing():
    ops = [T.RandomErasing(0), T.RandomApply([T.Clip(0, 255)]), v2.RandomInvert(0), A.GaussianBlur(p=0)]
    images, masks = module(train=ops).batch()
    assert torch.equal(masks, (images[:, 0] > 127).long())


@pytest.mark.parametrize("shape", [(40,), (1, 40)])
def test_vectors_are_served_beside_a_flip(shape):
    assert module(np.zeros((8, *shape), np.float32)).batch()[1].shape == (2, *shape)


def test_a_mask_that_is_not_returned_does_no_harm():
    assert module(returns=["image"]).batch()[0].shape == (2, 3, 10, 12)
