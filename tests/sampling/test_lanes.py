"""What holds of the order of lanes, for any shards, batch size and number of ranks."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from lightning_data.sampling.keyed import keyed
from lightning_data.sampling.lanes import Lanes
from lightning_data.sampling.permutation import permuted
from lightning_data.sampling.ranges import RowRanges
from lightning_data.sampling.schedule import BatchSize, Position, Schedule
from lightning_data.sampling.shard_layout import ShardLayout

LAYOUTS = st.builds(
    ShardLayout,
    st.lists(st.integers(0, 12), min_size=1, max_size=10).filter(sum),
    lanes=st.integers(1, 9),
    mixed_shards=st.integers(1, 4),
)
EACH, RANKS = st.integers(1, 6), st.integers(1, 4)
quick = settings(max_examples=50, deadline=None)


def schedule_of(layout, size, ranks=1, shuffle=True, **options):
    lanes = Lanes(layout.lengths, layout.training_lanes(shuffle), layout.mixed_shards, shuffle)
    return Schedule(RowRanges([0], [layout.row_count]), BatchSize(size, False), ranks, 5, order=lanes, **options)


def steps_of(schedule, rank=None, epoch=0):
    return [schedule.step(Position(epoch, step), rank) for step in range(len(schedule))]


def rows_of(schedule, rank=None, epoch=0):
    return np.concatenate([step.indices for step in steps_of(schedule, rank, epoch)])


@pytest.mark.parametrize("size", [1, 2, 3, 10, 16, 17, 1000])
def test_a_permutation_has_each_number_once(size):
    numbers = np.arange(size)
    assert sorted(permuted(numbers, np.full(size, size), np.full(size, 7, np.uint64))) == numbers.tolist()


@pytest.mark.parametrize("size", [10, 16, 40])
def test_neighbours_go_to_any_two_places_alike(size):
    keys = keyed(np.arange(30_000), "test")
    first, second = (permuted(np.full(len(keys), number), np.full(len(keys), size), keys) for number in (0, 1))
    pairs = np.bincount(first * size + second, minlength=size**2).reshape(size, size)
    assert chisquare(pairs[~np.eye(size, dtype=bool)]).pvalue > 1e-3


@quick
@given(LAYOUTS, EACH, RANKS, st.booleans(), st.booleans())
def test_an_epoch_has_each_row_once(layout, each, ranks, shuffle, drop_last):
    size = each * ranks
    drop_last &= size <= layout.row_count
    rows = rows_of(schedule_of(layout, size, ranks, shuffle, drop_last=drop_last), epoch=2).tolist()
    assert len(rows) == len(set(rows)) == layout.row_count - drop_last * (layout.row_count % size)
    assert set(rows) <= set(range(layout.row_count))


@quick
@given(LAYOUTS, EACH, RANKS, st.booleans(), st.sampled_from([None, 3]), st.integers(1, 3), st.integers(0, 40))
def test_ranks_divide_the_batch_of_one_device_and_know_its_shards(layout, each, ranks, paired, substeps, repeats, step):
    size = each * ranks * (1 + paired)
    layout = ShardLayout([*layout.lengths, size], layout.lanes, layout.mixed_shards)
    options = {"drop_last": True, "paired": paired, "substeps": substeps, "repeats": repeats}
    whole = schedule_of(layout, size, **options).step(Position(1, step))
    parts = [schedule_of(layout, size, ranks, **options).step(Position(1, step), rank) for rank in range(ranks)]
    for name in ("indices", "keys", "slots"):
        joined = np.hstack([getattr(part, name).reshape(substeps or 1, -1) for part in parts])
        assert joined.ravel().tolist() == getattr(whole, name).tolist()
    for part in parts:
        assert set(layout.locate(part.indices)[0]) <= set(part.shards)


@settings(quick, max_examples=20)
@given(LAYOUTS, st.integers(2, 7))
def test_the_order_and_the_draws_do_not_depend_on_the_batch_size(layout, size):
    singles = [(step.indices[0], step.keys[0]) for step in steps_of(schedule_of(layout, 1))]
    for number, step in enumerate(steps_of(schedule_of(layout, size))):
        assert set(zip(step.indices, step.keys, strict=True)) == set(singles[number * size : (number + 1) * size])


def test_without_shuffling_rows_come_as_they_are_stored():
    assert rows_of(schedule_of(ShardLayout([3, 0, 9, 1]), 4, shuffle=False), epoch=3).tolist() == list(range(13))


def test_epochs_and_cycles_have_orders_of_their_own():
    schedule = schedule_of(ShardLayout([20] * 10), 50)
    batches = {tuple(schedule.step(at).indices) for at in (Position(0, 0), Position(1, 0), Position(0, len(schedule)))}
    assert len(batches) == 3


@pytest.mark.parametrize(("nodes", "devices", "size", "lanes"), [(4, 1, 100, None), (4, 2, 64, 16), (3, 1, 96, 6)])
def test_each_node_needs_about_its_share_of_uneven_shards(nodes, devices, size, lanes):
    layout = ShardLayout(np.random.default_rng(0).integers(0, 80, 64), lanes)
    schedule = schedule_of(layout, size, nodes * devices, drop_last=True)
    for node in range(nodes):
        steps = [step for device in range(devices) for step in steps_of(schedule, node * devices + device)]
        fetched = list({shard for step in steps for shard in step.shards})
        assert layout.lengths[fetched].sum() <= 1.3 * layout.row_count / nodes


def test_few_shards_are_needed_at_once_and_each_is_announced_steps_ahead():
    layout = ShardLayout([40] * 64, lanes=4, mixed_shards=4)
    steps = steps_of(schedule_of(layout, 32))
    used = [set(layout.locate(step.indices)[0].tolist()) for step in steps]
    assert max(len(step.shards) for step in steps) == 2 * 4 * 4
    assert min(map(len, used)) > 8
    for number in range(5, len(steps)):
        assert used[number] <= set(steps[number - 5].shards)


def test_lanes_that_share_one_shard_get_rows_from_all_over_it():
    rows = rows_of(schedule_of(ShardLayout([1000]), 100, ranks=4), rank=0)
    assert np.bincount(rows // 250).min() > 40


@pytest.mark.parametrize("paired", [False, True])
def test_repeats_serve_a_part_of_the_rows_several_times_and_never_in_one_pair(paired):
    rows = rows_of(schedule_of(ShardLayout([30] * 16), 24, repeats=3, paired=paired))
    assert set(Counter(rows.tolist()).values()) == {3}
    assert (rows[::2] != rows[1::2]).all() == paired


@pytest.mark.parametrize(
    "wrong", [{"lengths": [1, -1]}, {"lengths": [1.5]}, {"lanes": 0}, {"lanes": 10**6}, {"eval_lanes": None}]
)
def test_a_wrong_layout_is_refused(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        ShardLayout(**{"lengths": [1]} | wrong)
