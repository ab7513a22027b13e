"""Small batches that are assembled together are those that would be assembled one by one."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
import pytest
import torch

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.loading.batcher import Destination
from lightning_data.transforms.base import Geometric

IMAGES = np.random.default_rng(0).integers(0, 256, (83, 6, 6, 3), np.uint8)
JITTER = [T.RandomCrop(6, padding=2), T.RandomHorizontalFlip()]
RETURNS = "image", "label", "index", "augmented"


@dataclass(frozen=True)
class MirrorByPlace(Geometric):
    def plan(self, plan, draws):
        plan.flip(1, (draws.slots + draws.batch_size + draws.epoch) % 2 == 0)


def module(ops, images=IMAGES, **options):
    rows = images, np.arange(len(images)) % 3
    options = {"batch_size": 4, "returns": RETURNS, "num_workers": 0} | options
    return ld.ArrayDataModule(rows, val=rows, train_transforms=ops, **options)


def one_by_one(loader, count):
    steps = islice(loader.batch_sampler, count)
    return [loader.dataset.finish(loader.dataset.assemble(step), Destination()) for step in steps]


@pytest.mark.parametrize(
    ("ops", "options"),
    [
        ([T.RandomHorizontalFlip(), T.ToRange(0, 1), T.MixUp()], {}),
        ([*JITTER, MirrorByPlace()], {"drop_last": False}),
        ([T.Views(JITTER, [T.RandomCrop(3)])], {}),
        ([T.ByEpoch({0: JITTER, 1: [T.CenterCrop(4)]})], {}),
        (JITTER, {"substeps": 3}),
    ],
)
def test_training_batches_are_the_same_across_the_end_of_an_epoch(ops, options):
    loader = module(ops, **options).loader("train", endless=True)
    assert loader.dataset.batcher.divisible
    expected = one_by_one(loader, 45)
    torch.testing.assert_close(list(islice(loader, 45)), expected, rtol=0, atol=0)


def test_evaluation_batches_are_the_same_up_to_the_short_last_one():
    loader = module(JITTER, eval_transforms=[MirrorByPlace()]).loader("val")
    expected = one_by_one(loader, len(loader))
    torch.testing.assert_close(list(loader), expected, rtol=0, atol=0)


def test_a_batch_that_is_saved_takes_no_other_along():
    for images, *_ in module(JITTER).loader("train"):
        assert images.untyped_storage().nbytes() == images.nbytes


def test_batches_of_one_image_may_differ_in_size():
    loader = module([T.RandomQuarterTurn()], IMAGES[:, :4].copy(), batch_size=1).loader("train")
    assert {images.shape for images, *_ in loader} == {(1, 3, 4, 6), (1, 3, 6, 4)}
