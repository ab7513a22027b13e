"""Loaders of rows that lie in shards."""

import tracemalloc
from collections import defaultdict
from types import SimpleNamespace

import pytest

import lightning_data as ld
from lightning_data.trainer.joining import warn_of_few_lanes
from tests.numbered_shards import NumberedShards, numbered, rows_in

LENGTHS = [7, 0, 12, 9, 10, 1, 11, 10, 20, 20]


def epoch_of(loader):
    return [rows_in(batch) for batch in loader]


def shards_in(log, kind):
    lines = map(str.split, log.read_text().splitlines())
    return {int(shard) for _, what, *shards in lines if what == kind for shard in shards}


@pytest.mark.parametrize("split", ["train", "val"])
@pytest.mark.parametrize("workers", [0, 2])
def test_each_process_is_told_of_a_shard_before_it_reads_it(tmp_path, split, workers):
    log = tmp_path / "log"
    data = numbered(NumberedShards(LENGTHS, log=log), val_split=0.4, batch_size=5, num_workers=workers)
    expected = epoch_of(numbered(NumberedShards(LENGTHS), val_split=0.4, batch_size=5).loader(split))
    loader = data.loader(split)
    log.write_text("")
    assert epoch_of(loader) == expected
    assert sorted(row for batch in expected for row in batch) == data.indices(split).tolist()
    announced = defaultdict(set)
    for process, what, *shards in map(str.split, log.read_text().splitlines()):
        if what == "expect":
            announced[process] |= set(shards)
        assert set(shards) <= announced[process]
    assert shards_in(log, "expect") == shards_in(log, "read")


def test_evaluation_is_in_order_on_any_number_of_ranks():
    data = numbered(val=NumberedShards(LENGTHS), global_batch_size=12)
    ranks = [epoch_of(data.loader("val", rank=rank, world_size=3)) for rank in range(3)]
    assert [row for step in zip(*ranks, strict=True) for part in step for row in part] == list(range(100))


def test_lanes_give_each_rank_its_own_validation_shards_but_predictions_stay_in_order():
    data = numbered(val=NumberedShards([10] * 12, eval_lanes=4), global_batch_size=16)
    for rank in range(4):
        batches = epoch_of(data.loader("val", rank=rank, world_size=4))
        assert [row for batch in batches for row in batch] == list(range(30 * rank, 30 * rank + 30))
    assert [row for batch in epoch_of(data.loader("predict")) for row in batch] == list(range(120))


@pytest.mark.filterwarnings("ignore:Skipping a row")
def test_an_unreadable_row_is_replaced_from_its_own_shard_and_left_out_of_evaluation():
    source = NumberedShards(LENGTHS, unreadable=[8, 38, 99])  # 38 is alone in its shard
    whole, skipping = (numbered(own, batch_size=100, on_error="skip") for own in (NumberedShards(LENGTHS), source))
    replaced = dict(zip(rows_in(whole.batch()), rows_in(skipping.batch()), strict=True))
    replaced = {row: other for row, other in replaced.items() if row != other}
    assert replaced.keys() == {8, 38, 99}
    assert 7 <= replaced[8] < 19
    assert 39 <= replaced[38] < 50
    assert 80 <= replaced[99] < 99
    assert epoch_of(skipping.loader("train", mode="eval")) == [[row for row in range(100) if row not in replaced]]


def test_a_billion_rows_are_split_described_and_resumed_in_a_few_megabytes():
    def module():
        return numbered(NumberedShards([100_000] * 10_000), val_split=0.01, exclude=[5], global_batch_size=4096)

    numbered(NumberedShards(LENGTHS)).batch()  # loads the kernels
    tracemalloc.start()
    try:
        data = module()
        assert sum(data.info().sizes.values()) == 10**9 - 1
        assert "the val split" in data._feed.description(["train", "val"], quietly=True)
        assert len(data.dataset()) == data.info().sizes["train"]
        state = data.loader("train").state_dict() | {"epoch": 3, "step": 200_000}
        loader = module().loader("train", rank=1000, world_size=1024)
        loader.load_state_dict(state)
        assert rows_in(next(iter(loader))) == rows_in(data.batch(epoch=3, step=200_000))[4000:4004]
        assert len(rows_in(data.batch("val", step=2000))) == 4096
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (NumberedShards(LENGTHS[::-1]), "the training data has changed"),
        (NumberedShards(LENGTHS, lanes=2), "lanes was 4 and is now 2"),
        (NumberedShards(LENGTHS, mixed_shards=2), "mixed_shards was 4 and is now 2"),
    ],
)
def test_a_resume_notices_other_shards_and_other_lanes(source, message):
    state = numbered(NumberedShards(LENGTHS)).loader("train").state_dict()
    with pytest.warns(ld.DataWarning, match=message):
        numbered(source).loader("train").load_state_dict(state)


def test_lanes_that_do_not_divide_among_the_nodes_give_a_warning():
    corpus = numbered(NumberedShards(LENGTHS))._corpus
    warn_of_few_lanes(SimpleNamespace(num_nodes=4), corpus, shuffle=True)
    with pytest.warns(ld.DataWarning, match="pass lanes=3"):
        warn_of_few_lanes(SimpleNamespace(num_nodes=3), corpus, shuffle=True)


def test_tar_shards_with_stated_lengths_are_split_without_opening_any(tmp_path):
    for shard in range(20):
        (tmp_path / f"{shard:02d}.tar").write_text("Not a tar file.")
    options = {"classes": 10, "val_split": 0.1, "test_split": 0.1, "train_subset": 0.5}
    data = ld.WebDatasetDataModule(train=f"{tmp_path}/*.tar", lengths=50_000_000, **options)
    tracemalloc.start()
    try:
        assert len(data.loader("train")) == 405_000_000 // 32
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
