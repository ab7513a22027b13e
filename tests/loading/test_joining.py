"""Small batches that are assembled together are those that would be assembled one by one."""

import tracemalloc
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pytest
import torch

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.loading.batcher import Destination
from lightning_data.sources.arrays import ArraySource
from lightning_data.transforms.base import Geometric

IMAGES = np.random.default_rng(0).integers(0, 256, (83, 6, 6, 3), np.uint8)
JITTER = [T.RandomCrop(6, padding=2), T.RandomHorizontalFlip()]
RETURNS = "image", "label", "index", "augmented"


@dataclass(frozen=True)
class MirrorFirstHalf(Geometric):
    def plan(self, plan, draws):
        plan.flip(1, np.arange(len(draws)) < len(draws) // 2)


class Darkened(ArraySource):
    def read(self, rows):
        return self.images[rows] // len(rows)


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
        (JITTER, {"drop_last": False}),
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
    loader = module(JITTER, eval_transforms=JITTER).loader("val")
    assert loader.dataset.batcher.divisible
    expected = one_by_one(loader, len(loader))
    torch.testing.assert_close(list(loader), expected, rtol=0, atol=0)


def test_a_batch_that_is_saved_takes_no_other_along():
    for images, *_ in module(JITTER).loader("train"):
        assert images.untyped_storage().nbytes() == images.nbytes


def test_batches_of_one_image_may_differ_in_size():
    loader = module([T.RandomQuarterTurn()], IMAGES[:, :4].copy(), batch_size=1).loader("train")
    assert {images.shape for images, *_ in loader} == {(1, 3, 4, 6), (1, 3, 6, 4)}


@pytest.mark.parametrize("op", [MirrorFirstHalf(), T.RandomApply([MirrorFirstHalf()], p=1.0)])
def test_a_users_op_is_given_one_batch_at_a_time(op):
    for images, _, index, _ in module([op]).loader("train"):
        expected = IMAGES[index]
        expected[:2] = expected[:2, :, ::-1]
        np.testing.assert_array_equal(images.permute(0, 2, 3, 1), expected)


def test_a_users_source_is_asked_for_one_batch_at_a_time():
    data = ld.DataModule(Darkened(IMAGES), train_transforms=[], returns=("image", "index"), batch_size=4, val_split=0)
    for images, index in data.loader("train"):
        np.testing.assert_array_equal(images.permute(0, 2, 3, 1), IMAGES[index] // 4)


def peak_memory(batches):
    """The most bytes that NumPy holds while 17 batches are loaded, after a first one."""
    next(batches)
    tracemalloc.start()
    try:
        assert sum(1 for _ in islice(batches, 17)) == 17
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("large", [np.zeros((80, 256, 256), np.float32), np.zeros((80, 512, 1024), np.uint8)[..., ::2]])
def test_large_images_that_are_copied_before_a_small_crop_are_read_one_batch_at_a_time(large):
    assert peak_memory(iter(module([T.RandomCrop(8)], large).loader("train"))) < 3 * large[:4].nbytes


def test_fewer_batches_are_joined_when_their_images_grow():
    ops = [T.ByEpoch({0: [], 1: [T.Pad(509)]})]
    loader = module(ops, IMAGES[:80, ..., :1].copy(), batch_size=8).loader("train", endless=True)
    batch_bytes = 8 * 1024 * 1024
    assert peak_memory(iter(loader)) < 5 * batch_bytes
