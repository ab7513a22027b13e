"""What holds for any number of rows, batch size and number of ranks."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from lightning_data.sampling.sampler import Sampler
from lightning_data.sampling.schedule import BatchSize, Position, Schedule

ROWS, EACH, RANKS = st.integers(1, 60), st.integers(1, 6), st.integers(1, 6)


def by_step(schedule, epoch=0):
    """The indices of each rank in each step."""
    steps = [Position(epoch, step) for step in range(len(schedule))]
    return [[schedule.step(at, rank).indices.tolist() for rank in range(schedule.world_size)] for at in steps]


@settings(max_examples=300)
@given(ROWS, EACH, RANKS)
def test_evaluation_gives_each_row_once_in_order_and_no_rank_an_empty_step(rows, each, ranks):
    steps = by_step(Schedule(np.arange(rows), BatchSize(each, True), ranks))
    if rows < ranks:
        assert steps == [[list(range(rows))] * ranks]
    else:
        assert [index for step in steps for batch in step for index in batch] == list(range(rows))
        assert all(1 <= len(batch) <= each + 1 for step in steps for batch in step)


@settings(max_examples=200)
@given(ROWS, EACH, RANKS, st.booleans(), st.sampled_from([None, 1, 3]), st.integers(0, 3))
def test_the_ranks_batches_join_to_those_of_one_process(rows, each, ranks, balance, substeps, epoch):
    assume(rows >= each * ranks)
    options = {"seed": 1, "shuffle": True, "drop_last": True, "substeps": substeps}
    options["balance"] = np.arange(rows) % 5 // 4 if balance else None
    one, many = (Schedule(np.arange(rows), BatchSize(each * ranks, False), count, **options) for count in (1, ranks))
    assert len(one) == len(many)
    for position in (Position(epoch, step) for step in range(len(one))):
        for name in "indices", "keys", "slots":
            parts = [getattr(many.step(position, rank), name).reshape(-1, each) for rank in range(ranks)]
            assert np.hstack(parts).ravel().tolist() == getattr(one.step(position, 0), name).tolist()


@settings(max_examples=200)
@given(ROWS, EACH, RANKS, st.booleans())
def test_without_drop_last_an_epoch_has_each_row_once_and_pairs_stay_together(rows, each, ranks, paired):
    assume(rows >= 2 * ranks)
    schedule = Schedule(np.arange(rows), BatchSize(each * (1 + paired), True), ranks, 0, True, paired=paired)
    batches = [batch for step in by_step(schedule, 2) for batch in step]
    assert sorted(index for batch in batches for index in batch) == list(range(rows))
    assert all(0 < len(batch) <= schedule.largest_step for batch in batches)
    assert not paired or all(len(batch) % 2 == 0 for batch in batches[:-1])


@given(ROWS, EACH, RANKS, st.sampled_from([(False, None), (True, None), (True, 3)]))
def test_a_samplers_length_is_the_number_of_its_rows(rows, each, ranks, ending):
    assume(rows >= each * ranks or not ending[0])
    schedule = Schedule(np.arange(rows), BatchSize(each, True), ranks, 0, drop_last=ending[0], substeps=ending[1])
    assert all(len(Sampler(schedule, rank)) == sum(1 for _ in Sampler(schedule, rank)) for rank in range(ranks))


def test_a_global_batch_that_does_not_divide_names_the_nearest_that_do():
    with pytest.raises(ValueError, match=r"global_batch_size=100 does not divide among 8 devices\. Use 96 or 104"):
        Schedule(np.arange(999), BatchSize(100, False, "global_batch_size"), 8)


@pytest.mark.parametrize("options", [{}, {"substeps": 3}, {"balance": np.arange(48) % 4}, {"shuffle": False}])
def test_each_cycle_of_an_epoch_serves_all_rows_with_an_order_and_draws_of_its_own(options):
    options = {"seed": 1, "shuffle": True, "drop_last": True} | options
    schedule, again = (Schedule(np.arange(48), BatchSize(8, True), **options) for _ in range(2))
    length = len(schedule)
    orders, keys = set(), set()
    for epoch, cycle in np.ndindex(3, 3):
        steps = [schedule.step(Position(epoch, cycle * length + step)) for step in range(length)]
        order = np.concatenate([step.indices for step in steps]).tolist()
        assert sorted(order) == list(range(48))
        assert {step.epoch for step in steps} == {epoch}
        assert again.step(Position(epoch, cycle * length + 1)).keys.tolist() == steps[1].keys.tolist()
        orders.add(tuple(order))
        keys.update(key for step in steps for key in step.keys.tolist())
    assert len(orders) == (9 if options["shuffle"] else 1)
    assert len(keys) == 9 * 48


def test_a_frozen_schedule_repeats_its_first_cycle():
    schedule = Schedule(np.arange(16), BatchSize(8, True), seed=1, shuffle=True, frozen=True)
    first, later = schedule.step(Position(0, 1)), schedule.step(Position(4, 7))
    assert (later.indices.tolist(), later.keys.tolist(), later.epoch) == (
        first.indices.tolist(),
        first.keys.tolist(),
        0,
    )


def test_a_step_keeps_its_epoch_when_samples_are_selected_and_evaluation_has_none():
    training = Schedule(np.arange(16), BatchSize(8, True), seed=1)
    assert training.step(Position(5, 1)).select(np.array([2])).epoch == 5
    assert Schedule(np.arange(16), BatchSize(8, True)).step(Position(5, 1)).epoch == 0
