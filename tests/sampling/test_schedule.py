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
