"""Repeated augmentation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from timm.data.distributed_sampler import RepeatAugSampler

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.sampling.schedule import BatchSize, Position, Schedule

IMAGES = np.random.default_rng(0).integers(0, 256, (48, 12, 12, 3), np.uint8)


def module(labels=None, **options):
    labels = np.arange(48) if labels is None else labels
    return ld.ArrayDataModule((IMAGES, labels), **{"val_split": 0, "batch_size": 48, "seed": 0} | options)


def epoch_of(schedule):
    """The rows and keys of an epoch, rank after rank within each step."""
    positions = [Position(1, step) for step in range(len(schedule))]
    steps = [schedule.step(at, rank) for at in positions for rank in range(schedule.world_size)]
    return np.concatenate([step.indices for step in steps]), np.concatenate([step.keys for step in steps])


@given(st.integers(12, 60), st.integers(2, 5), st.sampled_from([1, 2, 3, 6]), st.booleans(), st.booleans())
def test_an_epoch_is_the_usual_order_repeated_and_cut_to_its_length(rows, repeats, ranks, paired, drop_last):
    size, options = BatchSize(12, False), {"seed": 5, "shuffle": True, "drop_last": drop_last, "paired": paired}
    usual, _ = epoch_of(Schedule(np.arange(rows), size, **options))
    served, keys = epoch_of(Schedule(np.arange(rows), size, ranks, repeats=repeats, **options))
    units = usual[:-1][: (len(usual) - 1) // 2 * 2].reshape(-1, 2) if paired else usual
    assert served.tolist() == np.repeat(units, repeats, axis=0).ravel()[: len(usual)].tolist()
    assert len(set(keys.tolist())) == len(usual)


@pytest.mark.parametrize("repeats", [2, 3, 5])
def test_global_batches_are_timms_for_the_same_shuffle(repeats):
    size, options = BatchSize(12, False), {"seed": 5, "shuffle": True, "drop_last": True}
    usual, _ = epoch_of(Schedule(np.arange(48), size, **options))
    served, _ = epoch_of(Schedule(np.arange(48), size, 2, repeats=repeats, **options))
    samplers = [RepeatAugSampler(usual, 2, rank, False, repeats, selected_round=12) for rank in range(2)]
    assert served.tolist() == usual[np.column_stack([list(sampler) for sampler in samplers]).ravel()].tolist()


def test_copies_are_augmented_anew_and_later_epochs_bring_the_other_rows():
    data = module(repeats=3, train_transforms=[T.RandomResizedCrop(8), T.ColorJitter(0.5)])
    images, rows = data.batch()
    assert rows.tolist() == rows[::3].repeat_interleave(3).tolist()
    assert len(images.flatten(1).unique(dim=0)) == 48
    assert {row for epoch in range(30) for row in data.batch(epoch=epoch)[1].tolist()} == set(range(48))


def test_no_row_is_mixed_with_its_own_copy():
    _, labels = module(repeats=3, train_transforms=[T.ToRange(0, 1), T.MixUp(50.0)]).batch()
    assert (labels > 0).sum(1).tolist() == [2] * 48


def test_evaluation_has_each_row_once():
    assert module(np.arange(48) % 2, repeats=3, val_split=8, returns=["index"]).batch("val")[0].unique().numel() == 8


@pytest.mark.parametrize("option", [{"balance_classes": True}, {"sample_weights": np.where(np.arange(48) < 8, 5, 1)}])
def test_balance_and_weights_hold_on_average(option):
    data = module((np.arange(48) < 8) * 1, repeats=3, **option)
    assert np.mean([data.batch(epoch=epoch)[1] for epoch in range(60)]) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize(("before", "now"), [(1, 3), (3, 1), (3, 2)])
def test_a_resume_notices_a_change(before, now):
    state = module(repeats=before).loader("train").state_dict()
    with pytest.warns(ld.DataWarning, match=f"repeats was {before} and is now {now}"):
        module(repeats=now).loader("train").load_state_dict(state)


def test_a_state_from_before_the_option_repeated_no_rows():
    state = module().loader("train").state_dict()
    del state["settings"]["repeats"]
    with pytest.warns(ld.DataWarning, match="repeats was 1 and is now 3"):
        module(repeats=3).loader("train").load_state_dict(state)


@pytest.mark.parametrize("options", [{"repeats": 0}, {"repeats": 1.5}, {"repeats": 2, "shuffle": False}], ids=str)
def test_repeats_that_cannot_work_are_refused(options):
    with pytest.raises(ValueError, match="repeats="):
        module(**options)
