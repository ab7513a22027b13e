"""A loop that makes a new loader for each epoch."""

import pytest

import lightning_data as ld
from tests.trainers import Model, tiny, trainer


def test_the_fifth_fresh_loader_of_one_epoch_warns_once():
    data = tiny()
    loaders = [data.loader("train") for _ in range(8)]
    for loader in loaders[:4]:
        list(loader)
    with pytest.warns(ld.DataWarning, match="5 new training loaders have each served epoch 0.*epoch="):
        list(loaders[4])
    assert [len(list(loader)) for loader in loaders] == [5] * 8


def test_loaders_that_move_on_or_evaluate_draw_no_warning():
    data = tiny()
    for number in range(5):
        kept, told = data.loader("train"), data.loader("train")
        told.set_epoch(number)
        passes = [kept, kept, told, data.loader("train", epoch=number + 1), data.loader("train", mode="eval")]
        assert [len(list(loader)) for loader in passes] == [5] * 5


def test_fits_of_one_epoch_draw_no_warning():
    data = tiny()
    for _ in range(5):
        trainer(max_epochs=1, limit_val_batches=0).fit(model := Model(), data.loader("train"))
        assert len(model.seen) == 5
