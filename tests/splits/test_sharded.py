"""Splits of rows that lie in shards."""

import numpy as np
import pytest

import lightning_data as ld
from tests.numbered_shards import NumberedShards, numbered

LENGTHS = [7, 0, 12, 9, 10, 1, 11, 10, 20, 20]
SHARD_OF = np.repeat(np.arange(len(LENGTHS)), LENGTHS)


def cut_shards(rows):
    counts = np.bincount(SHARD_OF[rows], minlength=len(LENGTHS))
    return np.count_nonzero((counts > 0) & (counts < LENGTHS))


@pytest.mark.parametrize("seed", range(3))
def test_holdouts_have_their_exact_size_and_are_whole_shards_but_for_the_ends(seed):
    data = numbered(NumberedShards(LENGTHS), val_split=25, test_split=0.2, split_seed=seed)
    train, val, test = (data.indices(split) for split in ("train", "val", "test"))
    assert (len(val), len(test)) == (25, 20)
    assert sorted([*train, *val, *test]) == list(range(100))
    assert cut_shards(test) <= 1
    assert cut_shards(val) <= 2
    assert "whole shards" in str(data.info())


def test_folds_hold_out_each_row_once():
    folds = [numbered(NumberedShards(LENGTHS), num_folds=3, fold=fold).indices("val") for fold in range(3)]
    assert sorted(np.concatenate(folds)) == list(range(100))
    assert [len(rows) for rows in folds] == [33, 33, 34]
    assert max(map(cut_shards, folds)) <= 2


def test_subsets_are_nested_or_the_first_rows():
    small, large = (numbered(NumberedShards(LENGTHS), train_subset=amount).indices() for amount in (15, 0.6))
    assert (len(small), len(large)) == (15, 60)
    assert set(small) < set(large)
    assert numbered(NumberedShards(LENGTHS), train_subset=9, subset_method="first").indices().tolist() == [*range(9)]


def test_excluded_and_unlabelled_rows_are_left_out_and_counted():
    source = NumberedShards([4, 4])
    source.columns = {"label": [0, -1, 1, 0, 1, 1, 0, 1], "path": list("abcdefgh")}
    data = numbered(source, returns=("image", "label"), exclude=[3, "e"])
    assert data.paths() == list("acfgh")
    assert data.indices().tolist() == [0, 2, 5, 6, 7]
    assert data.targets().tolist() == [0, 1, 1, 0, 1]
    assert data.info().notes["train"] == {"rows without a label": 1, "rows excluded": 2}


def test_labelled_shards_are_not_held_out_unasked_in_silence():
    source = NumberedShards([10] * 10)
    source.columns = {"label": np.arange(100) % 2}
    with pytest.warns(ld.DataWarning, match="10 training rows are held out, by whole shards"):
        numbered(source, returns=("image", "label"), val_split=None).setup()


@pytest.mark.parametrize(
    "option",
    [
        {"groups": np.arange(100)},
        {"subset_method": "per_class", "train_subset": 2},
        {"exclude": ["a.jpg"]},
        {"balance_classes": True},
        {"sample_weights": np.ones(100)},
    ],
)
def test_options_that_need_something_of_every_row_are_refused(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))}.*shards"):
        numbered(NumberedShards(LENGTHS), **option).batch()
