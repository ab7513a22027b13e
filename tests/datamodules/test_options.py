import copy
import inspect

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

import lightning_data as ld
from lightning_data import transforms as T


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size=0 must be a whole number of at least 1"),
        ({"batch_size": 8.0}, "batch_size=8.0"),
        ({"batch_size": 32, "global_batch_size": 64}, "exclude each other"),
        ({"num_workers": -1}, "num_workers=-1"),
        ({"seed": "1"}, "seed='1'"),
        ({"split_seed": 2**32}, "split_seed"),
        ({"shuffle": "no"}, "shuffle='no' must be True or False"),
        ({"val_split": 1.0}, "val_split=1.0 must be a fraction"),
        ({"val_split": "val"}, 'or "test"'),
        ({"train_subset": 0}, "train_subset=0"),
        ({"eval_subset": 1.5}, "eval_subset=1.5"),
        ({"subset_method": "nestd"}, 'Did you mean "nested"'),
        ({"fold": 1}, "needs num_folds"),
        ({"num_folds": 3, "fold": 3}, "fold from 0 to 2"),
        ({"num_folds": 3, "fold": 0, "val_split": 0.2}, "both choose"),
        ({"groups": "("}, "not a valid regular expression"),
        ({"substeps": 2, "drop_last": False}, "needs drop_last=True"),
        ({"returns": "image"}, "must list fields"),
        ({"returns": ("image", "labl")}, 'Did you mean "label"'),
        ({"recipe": "cifar"}, 'Did you mean "cifar10"'),
        ({"recipe": ld.recipes.vdm}, r"Call it: recipe=vdm\(\)"),
        ({"recipe": {"name": "vdm", "augmented": True}}, 'Did you mean "augment"'),
        ({"train_transforms": [T.RandomHorizontalFlip]}, "is a class. Call it"),
        ({"train_transforms": [T.Flatten(), T.ToRange()]}, "Flatten must be the last"),
        ({"train_transforms": "flip"}, "train_transforms"),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_a_wrong_option_fails_at_construction_and_names_the_fix(arrays, options, message):
    with pytest.raises(ValueError, match=message):
        ld.ArrayDataModule(arrays, **options)


def test_numpy_numbers_are_as_good_as_pythons(arrays):
    data = ld.ArrayDataModule(arrays, batch_size=np.int64(4), train_subset=np.float64(0.5), seed=np.int32(1))
    assert len(data.train_dataloader()) == 54 // 4
    assert type(data.hparams["train_subset"]) is float


def test_a_training_split_smaller_than_a_batch_is_an_error(arrays):
    with pytest.raises(ValueError, match=r"108 rows, fewer than one batch of 128.*drop_last=False"):
        ld.ArrayDataModule(arrays, batch_size=128).train_dataloader()
    assert len(ld.ArrayDataModule(arrays, batch_size=128, drop_last=False).train_dataloader()) == 1


def test_one_given_side_lends_its_scaling_to_the_other(arrays):
    data = ld.ArrayDataModule(
        arrays, recipe=ld.recipes.imagenet(14), train_transforms=[T.Resize(14), T.ToRange(-1, 1), T.Flatten()]
    )
    bytes_only = ld.ArrayDataModule(arrays, recipe=ld.recipes.imagenet(14), train_transforms=[T.Resize(14)])
    pixels = bytes_only.batch("val")[0]
    assert (pixels.dtype, pixels.shape[1:]) == (torch.uint8, (3, 14, 14))
    torch.testing.assert_close(data.batch("val")[0], pixels.permute(0, 2, 3, 1).flatten(1) / 127.5 - 1)


def test_a_callable_that_hides_its_scaling_draws_a_warning(arrays):
    with pytest.warns(ld.DataWarning, match="Pass eval_transforms too"):
        ld.ArrayDataModule(arrays, train_transforms=v2.PILToTensor())


@pytest.mark.parametrize("name", [name for name in ld.__all__ if name.endswith("DataModule")])
def test_every_argument_is_documented_and_options_are_keyword_only(name):
    cls = getattr(ld, name)
    positional = "train", "val", "test", "data_dir", "dataset", "members", "weights"
    for parameter in inspect.signature(cls).parameters.values():
        assert f"\n    {parameter.name}: " in inspect.getdoc(cls)
        assert parameter.kind is parameter.KEYWORD_ONLY or parameter.name in positional


def test_an_option_that_is_set_later_counts_and_is_checked(arrays):
    data = ld.ArrayDataModule(arrays, val_split=0)
    data.batch()
    data.val_split, data.train_transforms = 20, [T.RandomCrop(20, 2)]
    expected = ld.ArrayDataModule(arrays, val_split=20, train_transforms=[T.RandomCrop(20, 2)])
    torch.testing.assert_close(next(iter(data.val_dataloader())), expected.batch("val"))
    torch.testing.assert_close(data.batch(), expected.batch())
    assert data.hparams == expected.hparams
    with pytest.raises(ValueError, match="batch_size=0"):
        data.batch_size = 0
    assert (data.batch_size, data.hparams) == (32, expected.hparams)


def test_a_global_batch_size_that_is_set_later_replaces_the_one_for_each_device(arrays):
    data = ld.ArrayDataModule(arrays, batch_size=4)
    data.global_batch_size = 8
    assert len(data.batch(world_size=2)[0]) == 8
    assert data.hparams == ld.ArrayDataModule(arrays, global_batch_size=8).hparams


@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy])
def test_a_copy_has_options_of_its_own(arrays, copied):
    data = ld.ArrayDataModule(arrays)
    other = copied(data)
    other.train_subset = other.hparams.seed = 50
    assert (len(data.indices()), len(other.indices())) == (108, 50)
    assert data.hparams == ld.ArrayDataModule(arrays).hparams


def test_a_batch_can_be_named_by_the_scalars_of_numpy_and_torch(arrays):
    data = ld.ArrayDataModule(arrays, batch_size=4)
    found = data.batch(epoch=np.int64(1), step=torch.tensor([0, 0, 9]).argmax(), world_size=np.int32(2))
    torch.testing.assert_close(found, data.batch(epoch=1, step=2, world_size=2))
