import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, StratifiedShuffleSplit

import lightning_data as ld
from lightning_data.sources.arrays import ArraySource


def module(labels, paths=None, test=None, **options):
    def source(labels, **columns):
        return ArraySource(np.zeros((len(labels), 2, 2), np.uint8), {"label": np.asarray(labels), **columns})

    train = source(labels, **({} if paths is None else {"path": paths}))
    return ld.DataModule(train, test=None if test is None else source(test), **options)


@pytest.fixture
def labels(arrays):
    return arrays[1]


def test_the_usual_holdout_is_a_tenth_of_each_class(labels):
    assert np.bincount(module(labels).targets("val")).tolist() == [6, 3, 2, 1]


@given(st.lists(st.integers(1, 40), min_size=1, max_size=8), st.floats(0.05, 0.5), st.integers(0, 9))
def test_a_holdout_divides_the_rows_and_leaves_every_class_in_training(sizes, fraction, seed):
    sizes = [*sizes, 40]
    labels = np.repeat(range(len(sizes)), sizes)
    data = module(labels, val_split=fraction, split_seed=seed)
    assert sorted([*data.indices("train"), *data.indices("val")]) == list(range(len(labels)))
    assert len(data.indices("val")) == round(fraction * len(labels))
    assert set(data.targets("train")) == set(labels)
    held = np.bincount(data.targets("val"), minlength=len(sizes))
    assert (np.abs(held - fraction * np.array(sizes)) <= 1 + len(sizes) / 2).all()


def test_adding_a_file_does_not_redraw_the_holdout():
    def held(paths):
        data = module([int(path[0]) for path in paths], paths, val_split=0.2)
        return {paths[row] for row in data.indices("val")}

    paths = [f"{number % 3}/{number}.jpg" for number in range(300)]
    assert len(held(paths) ^ held(["1/new.jpg", *reversed(paths)])) <= 2


def test_validation_rows_depend_on_the_split_seed_alone(labels):
    usual = module(labels).indices("val")
    assert np.array_equal(module(labels, seed=5, train_subset=0.3, subset_seed=1).indices("val"), usual)
    assert not np.array_equal(module(labels, split_seed=1).indices("val"), usual)


def test_val_split_takes_a_count_none_or_the_test_set(labels):
    assert len(module(labels, val_split=7).indices("val")) == 7
    assert module(labels, val_split=0).info().sizes == {"train": 120}
    assert module(labels, test=[3, 1], val_split="test").info().sizes == {"train": 120, "val": 2, "test": 2}


def test_folds_are_scikit_learns(labels):
    for fold, (train, val) in enumerate(StratifiedKFold(3, shuffle=True, random_state=42).split(labels, labels)):
        data = module(labels, num_folds=3, fold=fold)
        assert np.array_equal(data.indices("train"), train)
        assert np.array_equal(data.indices("val"), val)


def test_folds_of_groups_are_scikit_learns(labels):
    groups = np.arange(120) // 4
    splitter = StratifiedGroupKFold(3, shuffle=True, random_state=42)
    for fold, (_, val) in enumerate(splitter.split(labels, labels, groups)):
        assert np.array_equal(module(labels, num_folds=3, fold=fold, groups=groups).indices("val"), val)


@pytest.mark.parametrize("groups", [np.arange(120) // 5, r"patient(\d+)_"])
def test_a_holdout_never_divides_a_group(labels, groups):
    data = module(labels, [f"scans/patient{row // 5}_{row}.png" for row in range(120)], groups=groups, val_split=0.25)
    assert not set(data.indices("train") // 5) & set(data.indices("val") // 5)
    assert len(data.indices("val")) == 30


def test_a_path_that_the_groups_pattern_misses_is_named():
    with pytest.raises(ld.DataError, match=r"does not match stray\.png"):
        module([0, 1], ["p1.png", "stray.png"], groups=r"p\d").indices()


@pytest.mark.parametrize("amount", [0.1, 0.55, 17])
def test_stratified_subsets_are_scikit_learns_rows_in_its_order(labels, amount):
    _, expected = next(StratifiedShuffleSplit(n_splits=1, test_size=amount, random_state=7).split(labels, labels))
    data = module(labels, test=labels, val_split=0, train_subset=amount, eval_subset=amount, subset_seed=7)
    assert np.array_equal(data.indices("train"), expected)
    assert np.array_equal(data.indices("test"), expected)


def test_nested_subsets_are_stratified_and_lie_inside_each_other(labels):
    subsets = [module(labels, val_split=0, train_subset=n, subset_method="nested") for n in (4, 12, 0.5, 1.0)]
    assert [np.bincount(data.targets()).tolist() for data in subsets] == [
        [1, 1, 1, 1],
        [6, 3, 2, 1],
        [30, 15, 10, 5],
        [60, 30, 20, 10],
    ]
    assert set(subsets[0].indices()) < set(subsets[1].indices()) < set(subsets[2].indices())


def test_per_class_and_first_subsets(labels):
    assert np.bincount(module(labels, val_split=0, train_subset=15, subset_method="per_class").targets()).tolist() == [
        15,
        15,
        15,
        10,
    ]
    assert module(labels, val_split=0, train_subset=50, subset_method="first").indices().tolist() == list(range(50))
    assert len(module(labels, val_split=0, train_subset=500, subset_method="first").indices()) == 120


def test_a_subset_smaller_than_the_classes_names_those_it_lost(labels):
    data = module(labels, val_split=0, train_subset=2, classes=["ant", "bee", "cat", "dog"])
    with pytest.warns(ld.DataWarning, match='lost 2 of its 4 classes: "cat", "dog"'):
        info = data.info()
    assert (info.sizes["train"], info.full_sizes["train"]) == (2, 120)
    assert "dog" in info.notes["train"]["classes lost"]


def test_a_class_with_one_member_stays_in_training():
    assert 2 in module([0] * 20 + [1] * 20 + [2], train_subset=0.5).targets("train")


def test_a_fold_that_holds_the_only_member_of_a_class_says_so():
    def all_folds():
        return [module([0] * 9 + [1], num_folds=3, fold=fold).indices() for fold in range(3)]

    with pytest.warns(ld.DataWarning, match='lost 1 of its 2 classes: "1"') as caught:
        all_folds()
    assert len(caught) == 1


def test_unlabelled_rows_are_counted_and_kept_for_prediction():
    data = module([0, 1, -1, 0, 1, -1], test=[-1, -1, -1], val_split=0)
    assert data.indices("train").tolist() == [0, 1, 3, 4]
    assert data.info().notes["train"] == {"rows without a label": 2}
    assert data.batch("predict")[1].tolist() == [-1, -1, -1]
    with pytest.raises(ld.DataError, match="test split has no labels"):
        data.test_dataloader()


def test_groups_that_miss_a_path_only_draw_a_warning_where_nothing_is_held_out():
    with pytest.warns(ld.DataWarning, match=r"cannot be checked for shared groups.*stray\.png"):
        assert len(module([0, 1], ["p1.png", "stray.png"], groups=r"p\d", val_split=0).indices()) == 2


@pytest.mark.parametrize("split", ["val", "test"])
def test_all_training_rows_can_be_evaluated_on(split):
    images, labels = np.zeros((7, 4, 4, 3), np.uint8), np.array([2, 0, 1, 1, 0, 0, 1])
    whole = {f"{split}_split": "all"}
    data = ld.ArrayDataModule((images, labels), **whole)
    assert data.batch(split)[1].tolist() == data.batch("predict")[1].tolist() == labels.tolist()
    assert "train" not in data.info().sizes
    with pytest.raises(ld.DataError, match="but the data has a"):
        ld.ArrayDataModule((images, labels), **{split: (images, labels)}, **whole).batch(split)
    with pytest.raises(ValueError, match="leaves no training rows for train_subset"):
        ld.ArrayDataModule((images, labels), train_subset=2, **whole)
