from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightning_data.sampling.schedule import BatchSize, Position, Schedule


def epoch_of(schedule, epoch=0, rank=None):
    return [schedule.step(Position(epoch, step), rank) for step in range(len(schedule))]


def rows_of(schedule, epoch=0):
    return np.concatenate([step.indices for step in epoch_of(schedule, epoch)])


def training(rows, batch, **options):
    return Schedule(np.arange(rows), BatchSize(batch, False), **{"seed": 0, "shuffle": True} | options)


@settings(max_examples=200)
@given(st.integers(0, 60), st.integers(1, 5), st.integers(1, 4), st.booleans())
def test_ranks_serve_every_row_once_in_equally_many_steps(extra, world, each, paired):
    unit = 1 + paired
    rows = world * unit + extra
    schedule = training(rows, each * unit * world, world_size=world, paired=paired)
    by_rank = [epoch_of(schedule, 1, rank) for rank in range(world)]
    steps = [step for parts in zip(*by_rank, strict=True) for step in parts]
    alone = training(rows, each * unit * world)
    assert np.array_equal(np.concatenate([step.indices for step in steps]), rows_of(alone, 1))
    assert np.array_equal(np.concatenate([s.keys for s in steps]), np.concatenate([s.keys for s in epoch_of(alone, 1)]))
    assert sorted(rows_of(alone, 1)) == list(range(rows))
    assert all(0 < len(step) <= schedule.largest_step and step.slots[0] % unit == 0 for step in steps)


def test_a_last_batch_without_a_row_for_each_rank_joins_the_one_before():
    schedule = Schedule(np.arange(5), BatchSize(1, True), world_size=2)
    assert [[step.indices.tolist() for step in epoch_of(schedule, rank=rank)] for rank in (0, 1)] == [
        [[0], [2, 3]],
        [[1], [4]],
    ]


def test_with_fewer_rows_than_ranks_each_rank_gets_all():
    schedule = Schedule(np.arange(2), BatchSize(4, True), world_size=3)
    assert [epoch_of(schedule, rank=rank)[0].indices.tolist() for rank in range(3)] == [[0, 1]] * 3


def test_neighbouring_seeds_share_no_epoch():
    orders = {tuple(rows_of(training(50, 10, seed=seed), epoch)) for seed in range(4) for epoch in range(4)}
    assert len(orders) == 16


def test_stacks_of_substeps_run_on_across_epochs():
    single = training(23, 4, drop_last=True)
    stream = np.concatenate([rows_of(single, epoch) for epoch in range(9)])
    for substeps in 2, 12:
        stacked = np.concatenate([rows_of(replace(single, substeps=substeps), epoch) for epoch in range(3)])
        assert np.array_equal(stacked, stream[: len(stacked)])


def test_balancing_serves_classes_equally_and_repeats_no_row_needlessly():
    classes = np.repeat([0, 1, 2], [80, 15, 5])
    schedule = training(100, 10, balance=classes)
    served = rows_of(schedule)
    assert sorted(np.bincount(classes[served])) == [33, 33, 34]
    repeats = np.bincount(served, minlength=100)
    assert all(np.ptp(repeats[classes == label]) <= 1 for label in range(3))
    assert len(set(np.concatenate([step.keys for step in epoch_of(schedule)]))) == 100
    assert len(set(np.concatenate([rows_of(schedule, epoch) for epoch in range(30)]))) == 100


def test_a_global_batch_that_does_not_divide_names_the_sizes_that_do():
    with pytest.raises(ValueError, match=r"global_batch_size=100 does not divide among 8 devices\. Use 96 or 104"):
        Schedule(np.arange(500), BatchSize(100, False, "global_batch_size"), world_size=8)
