"""Nothing that a user passes is accepted and then ignored."""

import numpy as np
import pytest

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.sources.arrays import ArraySource


@pytest.mark.parametrize("cls", [ld.DataModule, ld.CIFAR10DataModule, ld.DigitsDataModule])
@pytest.mark.parametrize(
    ("name", "hint"),
    [("batchsize", 'Did you mean "batch_size"'), ("transform", "train_transforms"), ("val_transforms", "eval_transf")],
)
def test_an_argument_that_is_no_option_gets_a_hint(cls, name, hint):
    with pytest.raises(TypeError, match=f"^{cls.__name__} has no option {name}=.*{hint}"):
        cls(**{name: 1})


@pytest.mark.parametrize("name", ["val_split", "train_subset", "fold", "batch_size", "shuffle"])
def test_an_array_is_no_number(arrays, name):
    with pytest.raises(ValueError, match=rf"{name} must be one value, not an array of shape \(3,\)"):
        ld.ArrayDataModule(arrays, **{name: np.arange(3)})


@pytest.mark.parametrize("name", ["channels", "batchsize", "transform", "max_boxes", "classes", "cache"])
def test_setting_what_is_no_option_of_this_data_draws_a_warning(name):
    data = ld.DigitsDataModule()
    with pytest.warns(ld.DataWarning, match=f"DigitsDataModule has no option {name}"):
        setattr(data, name, 3)


def test_other_attributes_and_those_of_a_subclass_are_the_users_own():
    class Own(ld.DigitsDataModule):
        pass

    data, own = ld.DigitsDataModule(), Own()
    data.experiment = own.channels = own.vocab_size = 3
    assert data.experiment == own.channels == own.vocab_size == 3


@pytest.mark.parametrize(
    ("options", "shapes"),
    [
        ({"recipe": "imagenet", "train_transforms": [T.RandomResizedCrop(64)]}, r"\(3, 64, 64\).*\(3, 224, 224\)"),
        ({"train_transforms": [T.Resize(32)]}, r"\(3, 32, 32\).*\(3, 20, 20\)"),
        ({"recipe": "imagenet", "eval_transforms": [T.Resize(32)]}, r"\(3, 224, 224\).*\(3, 32, 32\)"),
    ],
)
def test_one_side_that_gives_another_size_draws_a_warning(arrays, options, shapes):
    with pytest.warns(ld.DataWarning, match=shapes):
        ld.ArrayDataModule(arrays, **options).val_dataloader()


def test_balancing_needs_classes(arrays):
    source = ArraySource(arrays[0], {"label": np.random.default_rng(0).normal(size=(120, 4))})
    with pytest.warns(ld.DataWarning, match="balance_classes has no effect"):
        ld.DataModule(source, balance_classes=True).train_dataloader()


@pytest.mark.parametrize("options", [{"target_format": "padded"}, {"max_boxes": 3}, {"num_words": 50}])
def test_an_option_of_another_task_draws_a_warning(arrays, options):
    with pytest.warns(ld.DataWarning, match=f"{next(iter(options))} has no effect on this data"):
        ld.DataModule(ArraySource(arrays[0]), **options)


def test_options_that_divide_nothing_draw_a_warning(arrays):
    with pytest.warns(ld.DataWarning, match="groups has no effect, since no training rows are held out"):
        ld.ArrayDataModule(arrays, arrays, groups=np.arange(120) // 2).setup()
    with pytest.warns(ld.DataWarning, match='val_split has no effect.*only "test"'):
        ld.ArrayDataModule(test=arrays, val_split=0.2).setup()


def test_only_what_an_option_affects_is_worked_out_again(arrays):
    class Counting(ld.ArrayDataModule):
        reads = 0

        def _read_sources(self):
            type(self).reads += 1
            return super()._read_sources()

    data = Counting(arrays)
    data.batch_size, data.shuffle, data.recipe = 4, False, ld.recipes.imagenet(8)
    assert (data.batch()[0].shape, data.reads) == ((4, 3, 8, 8), 1)
    data.val_split = 20
    assert (len(data.indices("val")), data.reads) == (20, 2)
