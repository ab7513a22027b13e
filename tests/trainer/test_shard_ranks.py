"""Two processes over tar shards that are uneven or few, against one."""

import warnings

import numpy as np
import pytest

import lightning_data as ld
from tests.layouts.webdataset import png, write_shard
from tests.trainer.test_ranks import joined
from tests.trainer.test_resume import Saver
from tests.trainers import AUGMENTING, fitted, in_ranks

UNEVEN, VALIDATION = [1, 23, 2, 9, 5], [6, 1, 4]
CASES = {
    "one shard": ([40], {}),
    "uneven": (UNEVEN, {}),
    "workers": (UNEVEN, {"num_workers": 2}),
    "evaluation in lanes": (UNEVEN, {"eval_lanes": 2}),
}


def write(folder, split, lengths):
    numbers = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
    for shard, own in enumerate(numbers):
        samples = [{"__key__": str(number), "png": png(5 * number, 4), "cls": number % 2} for number in own.tolist()]
        write_shard(folder / f"{split}-{shard}.tar", samples)


def shards(folder, name):
    options = {"global_batch_size": 8, "num_workers": 0, "seed": 0, "returns": ("image", "label", "index")}
    options |= {"train_transforms": AUGMENTING, "eval_transforms": AUGMENTING[-1:]}
    return ld.WebDatasetDataModule(folder / name, **options | CASES[name][1])


def fits(folder, checkpoint):
    warnings.filterwarnings("ignore", ".*does not have many workers")
    models = {name: fitted(shards(folder, name), max_epochs=2) for name in CASES}
    models["resumed"] = fitted(shards(folder, "uneven"), ckpt_path=checkpoint, max_epochs=2)
    return {name: (model.seen, model.validated[-1], model.weights()) for name, model in models.items()}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """What one process found, and what each of two found. They resume one process's checkpoint in mid-epoch."""
    folder = tmp_path_factory.mktemp("shards")
    for name, (lengths, _) in CASES.items():
        write(folder / name, "train", lengths)
        write(folder / name, "val", VALIDATION)
    saver = Saver(folder / "run", ["on_train_batch_end"])
    fitted(shards(folder, "uneven"), callbacks=saver, max_epochs=2)
    checkpoint = saver.saved[6][0]
    return fits(folder, checkpoint), in_ranks(2, fits, folder, checkpoint)


@pytest.mark.parametrize("name", [*CASES, "resumed"])
def test_two_ranks_train_as_one_does_and_validate_each_row_once(runs, name):
    alone, ranks = runs
    seen, _, weights = alone[name]
    seen_by_ranks, validated_by_ranks, weights_of_ranks = zip(*(rank[name] for rank in ranks), strict=True)
    assert joined(seen_by_ranks) == seen
    np.testing.assert_allclose(weights_of_ranks, [weights, weights], atol=1e-5)
    steps = zip(*validated_by_ranks, strict=True)
    assert sorted(row for step in steps for batch in step for row in batch) == list(range(sum(VALIDATION)))


def test_an_epoch_has_each_row_once_and_workers_or_a_resume_change_no_batch(runs):
    seen = {name: found[0] for name, found in runs[0].items()}
    for name in "one shard", "uneven":
        assert sorted(row for epoch, _, batch in seen[name] if epoch == 1 for row, _ in batch) == list(range(40))
    assert seen["workers"] == seen["uneven"]
    assert seen["resumed"] == seen["uneven"][7:]
