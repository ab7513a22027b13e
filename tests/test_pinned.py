"""Splits, orders and draws are a stored format: checkpoints and published results refer to them.

The values here were recorded from this package. If one moves, after a change or an upgrade, the change is at fault.
"""

import zlib

import numpy as np
import pytest

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.sources.arrays import ArraySource

IMAGES = (np.arange(40 * 24 * 30 * 3) ** 2 % 251).astype(np.uint8).reshape(40, 24, 30, 3)


def module(named=False, **options):
    columns = {"label": np.arange(40) % 3} | (
        {"path": [f"é/{row // 2}_{row}.png" for row in range(40)]} if named else {}
    )
    return ld.DataModule(ArraySource(IMAGES, columns), **options)


def crc(ops):
    images, _ = module(val_split=0, seed=3, recipe=ld.Recipe(ops, [])).batch(epoch=2)
    return zlib.crc32(images.numpy().tobytes())


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({}, [24, 25, 32, 33]),
        ({"named": True}, [6, 7, 15, 29]),
        ({"named": True, "groups": "\\d+"}, [8, 9, 10, 11]),
        ({"num_folds": 8, "fold": 1}, [17, 18, 19, 31, 36]),
    ],
)
def test_validation_rows_have_not_moved(options, rows):
    assert module(**options).indices("val").tolist() == rows


@pytest.mark.parametrize(
    ("method", "rows"),
    [
        ("stratified", [29, 38, 18, 22, 9, 37]),
        ("nested", [8, 9, 12, 13, 28, 35]),
        ("per_class", [8, 9, 12, 13, 28, 35]),
    ],
)
def test_subsets_have_not_moved(method, rows):
    assert module(subset_method=method, train_subset=2 if method == "per_class" else 6).indices().tolist() == rows


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({}, [32, 17, 11, 13]),
        ({"balance_classes": True}, [12, 15, 30, 37]),
        ({"substeps": 3}, [[25, 15, 26, 37], [4, 14, 9, 21], [36, 30, 5, 2]]),
    ],
)
def test_the_order_of_an_epoch_has_not_moved(options, rows):
    data = module(val_split=0, batch_size=4, seed=3, returns=["index"], **options)
    assert data.batch(epoch=2, step=1)[0].tolist() == rows


@pytest.mark.parametrize(
    ("ops", "checksum"),
    [
        ([T.RandomCrop(24, 4), T.RandomHorizontalFlip(), T.RandomVerticalFlip()], 1271576374),
        ([T.CenterCrop(20), T.RandomQuarterTurn(), T.RandomChannelPermutation(0.5)], 2955622305),
        ([T.RandomResizedCrop(18)], 1325921436),
        ([T.RandomResizedCrop(18, interpolation="bicubic"), T.Normalize(0.4, 0.2)], 1924508341),
        ([T.LargeScaleJitter(20)], 3487041225),
        ([T.RandomChoice([T.RandomShortestSize([20, 28]), T.RandomSizeCrop(9, 20)]), T.CenterCrop(16)], 1663830456),
        ([T.RandomBrightness(0.2), T.RandomAffine(30, (0.1, 0.1), zoom=0.2)], 4084569527),
    ],
)
def test_draws_and_pixels_have_not_moved(ops, checksum):
    assert crc(ops) == checksum
