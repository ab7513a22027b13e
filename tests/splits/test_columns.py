"""Splits, folds and weights that columns decide, and a test split that is held out."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import lightning_data as ld
from lightning_data.sources.arrays import ArraySource

ROWS = np.arange(60)


def module(columns=None, **options):
    columns = {"label": ROWS % 3, "patient": ROWS // 4, "path": [f"{row}.png" for row in ROWS]} | (columns or {})
    return ld.DataModule(ArraySource(np.zeros((60, 4, 4, 1), np.uint8), columns), **options)


def test_a_split_column_is_followed_in_any_spelling():
    data = module({"part": ["Train", "training", "valid", "TEST ", "dev", "train"] * 10}, split_column="part")
    assert data.indices("val").tolist() == [row for row in ROWS if row % 6 in (2, 4)]
    assert data.paths("test") == data.paths("predict") == [f"{row}.png" for row in ROWS[3::6]]
    assert data.info().sizes == {"train": 30, "val": 20, "test": 10}
    assert module({"is_valid": ROWS < 9}, split_column="is_valid").indices("val").tolist() == list(range(9))


def test_unlabelled_test_rows_of_a_split_column_are_predicted_on_and_validation_is_held_out():
    columns = {"part": ["train"] * 50 + ["test"] * 10, "label": np.where(ROWS < 50, ROWS % 3, -1)}
    data = module(columns, split_column="part")
    assert data.info().sizes == {"train": 45, "val": 5, "predict": 10}
    assert data.indices("predict").tolist() == list(range(50, 60))


@pytest.mark.parametrize("folds", [ROWS % 5, (ROWS % 5).astype(np.float32), [str(row % 5) for row in ROWS]])
def test_a_fold_column_is_followed(folds):
    data = module({"kfold": folds}, fold_column="kfold", fold=0)
    data.fold = 3
    assert data.indices("val").tolist() == ROWS[3::5].tolist()
    assert len(data.indices()) == 48


def test_folds_and_splits_that_divide_a_group_draw_a_warning():
    with pytest.warns(ld.DataWarning, match="divides groups: 12 validation rows"):
        module({"kfold": ROWS % 5}, fold_column="kfold", fold=0, groups="patient").setup()
    with pytest.warns(ld.DataWarning, match="2 rows of the data set's own val split"):
        module({"part": ["train"] * 50 + ["val"] * 10}, split_column="part", groups="patient").setup()


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {"split_column": "patients"}, 'Did you mean "patient"'),
        ({}, {"split_column": "patient"}, "For numbered folds, use fold_column"),
        ({"part": ["train"] * 59 + [""]}, {"split_column": "part"}, "empty for 1 labelled rows, such as 59.png"),
        ({}, {"fold_column": "patient", "fold": 15}, "no rows to validate on"),
        ({}, {"fold_column": "path", "fold": 0}, "must hold whole numbers"),
        ({}, {"fold_column": "patient"}, "needs fold"),
        ({}, {"fold_column": "patient", "fold": 0, "val_split": 0.1}, "both choose"),
        ({"part": ["train", "test"] * 30}, {"split_column": "part", "test_split": 5}, "the data has a test split"),
        ({}, {"sample_weights": np.ones(54)}, "each of the 60 training rows"),
        ({}, {"sample_weights": -np.ones(60)}, "A weight is at least 0"),
        ({}, {"sample_weights": "path"}, "must be numbers"),
        ({}, {"sample_weights": "patient", "balance_classes": True}, "Leave one out"),
    ],
)
def test_a_column_that_cannot_serve_is_refused(columns, options, message):
    with pytest.raises((ValueError, ld.DataError), match=message):
        module(columns, **options).train_dataloader()


def test_a_test_split_is_stratified_keeps_groups_and_is_the_same_for_every_fold():
    assert np.bincount(module(test_split=0.2).targets("test")).tolist() == [4, 4, 4]
    tests = []
    for fold in range(3):
        data = module(test_split=12, num_folds=3, fold=fold, groups="patient")
        patients = [set(data.indices(split) // 4) for split in ("train", "val", "test")]
        assert sum(map(len, patients)) == len(set.union(*patients)) == 15
        tests.append(data.indices("test").tolist())
    assert tests[0] == tests[1] == tests[2]


@given(st.lists(st.integers(0, 9), min_size=60, max_size=60).filter(any), st.integers(0, 99))
def test_a_row_is_served_as_often_as_its_weight_says(weights, epoch):
    data = module({"w": weights}, sample_weights="w", val_split=0, batch_size=60, returns=("source_index",))
    counts = np.bincount(data.batch(epoch=epoch)[0], minlength=60)
    assert (np.abs(counts - np.divide(weights, sum(weights)) * 60) < 1).all()


@pytest.mark.parametrize(
    "weights",
    [(ROWS >= 30) * 1e308, (ROWS >= 30) * 5e-324, torch.tensor(ROWS >= 30).bfloat16().requires_grad_()],
    ids=["huge", "tiny", "losses"],
)
def test_weights_of_any_size_and_type_count_alike_and_info_counts_the_zeros(weights):
    data = module(sample_weights=weights, val_split=0, batch_size=60, returns=("source_index",))
    assert np.bincount(data.batch()[0]).tolist() == [0] * 30 + [2] * 30
    assert data.info().notes["train"]["rows never served, as their weight is 0"] == 30


def test_weights_follow_their_rows_through_a_holdout_and_a_change_is_noticed():
    data = module(sample_weights=(ROWS >= 30) * 1.0, returns=("source_index",))
    assert data.batch()[0].min() >= 30
    state = data.loader("train").state_dict()
    data.sample_weights = ROWS
    with pytest.warns(ld.DataWarning, match="sample_weights has changed"):
        data.loader("train").load_state_dict(state)


@pytest.mark.parametrize("options", [{"num_folds": 3, "fold": 0}, {"val_split": 0.3}])
@pytest.mark.parametrize("patients", [np.where(ROWS < 9, np.nan, ROWS), ["" if row < 9 else f"p{row}" for row in ROWS]])
def test_rows_without_a_group_stay_together_and_draw_a_warning(patients, options):
    with pytest.warns(ld.DataWarning, match="groups has no value for 9 rows"):
        held = module({"patient": patients}, groups="patient", **options).indices("val")
    assert (held < 9).sum() in (0, 9)
