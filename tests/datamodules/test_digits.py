import numpy as np
from sklearn.datasets import load_digits

import lightning_data as ld


def test_the_splits_are_scikit_learns_digits_each_once():
    data = ld.DigitsDataModule(batch_size=2000, drop_last=False)
    batches = [data.batch(split) for split in ("train", "val", "test")]
    rows = np.concatenate([np.c_[(16 * images.flatten(1)).round(), labels] for images, labels in batches])
    assert sorted(rows.tolist()) == sorted(np.column_stack(load_digits(return_X_y=True)).tolist())
    assert (data.dims, data.num_classes) == ((1, 8, 8), 10)


def test_the_test_split_is_a_stratified_fifth_under_any_seed():
    first, second = (ld.DigitsDataModule(seed=seed, split_seed=seed, batch_size=400).batch("test") for seed in (1, 2))
    assert first[0].equal(second[0])
    np.testing.assert_allclose(np.bincount(first[1]), np.bincount(load_digits().target) / 5, atol=1)
