"""The loader in a plain loop: its passes, its state and its devices."""

import itertools
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.sampling.schedule import Position
from tests.trainers import AUGMENTING, alone, fitted, summary, tiny

# As the first release wrote it, for tiny(seed=3) after 7 batches. Checkpoints like this one must go on loading.
VERSION_1 = {
    "version": 1,
    "epoch": 1,
    "step": 2,
    "seed": 3,
    "global_batch_size": 8,
    "world_size": 1,
    "settings": {
        "data": 3270570773,
        "val_split": None,
        "num_folds": None,
        "fold": None,
        "split_seed": 42,
        "train_subset": None,
        "subset_method": "stratified",
        "subset_seed": None,
        "shuffle": True,
        "drop_last": True,
        "balance_classes": False,
        "substeps": None,
        "rows": 2164637886,
        "transforms": 5922202968038630128,
    },
}
BATCH_AFTER_IT = [
    [28, 120046],
    [34, 100051],
    [23, 80879],
    [39, 92544],
    [29, 171356],
    [25, 93656],
    [36, 109379],
    [38, 79658],
]


def batches(loader, count=None):
    return [summary(batch) for batch in itertools.islice(loader, count)]


@pytest.fixture(scope="module")
def expected():
    data = tiny(seed=3)
    return [summary(data.batch(epoch=epoch, step=step)) for epoch in range(3) for step in range(5)]


def test_a_state_of_version_1_loads_without_a_warning_and_means_the_same_batch():
    loader = tiny().loader("train")
    loader.load_state_dict(VERSION_1)
    saved = loader.state_dict()
    saved["settings"] = {name: saved["settings"][name] for name in VERSION_1["settings"]}  # later ones are added
    assert saved == VERSION_1
    assert batches(loader, 1) == [BATCH_AFTER_IT]


def test_a_state_of_a_later_version_is_refused():
    for reader in tiny(), tiny().loader("train"):
        with pytest.raises(ld.DataError, match=r"version 2.*upgrade"):
            reader.load_state_dict(VERSION_1 | {"version": 2})


@pytest.mark.parametrize("workers", [0, 2])
def test_a_finished_pass_moves_on_and_an_abandoned_one_repeats(expected, workers):
    loader = tiny(seed=3, num_workers=workers).loader("train")
    assert batches(loader, 2) + batches(loader) + batches(loader) == expected[:2] + expected[:10]


@pytest.mark.parametrize("endless", [False, True])
@pytest.mark.parametrize("done", [0, 1, 4, 5, 9])
def test_a_state_resumes_after_any_batch(expected, done, endless):
    def stream(loader):
        return itertools.chain.from_iterable(itertools.repeat(loader))

    first, second = tiny(seed=3).loader("train", endless=endless), tiny().loader("train", endless=endless)
    head = batches(stream(first), done)
    second.load_state_dict(first.state_dict())
    assert head + batches(stream(second), 15 - done) == expected


def test_a_state_ignores_what_workers_have_loaded_ahead_and_suits_any_ranks(expected):
    loader = tiny(seed=3, num_workers=2).loader("train", rank=1, world_size=2)
    batches(loader, 2)
    parts = [tiny().loader("train", rank=rank, world_size=4) for rank in range(4)]
    for part in parts:
        part.load_state_dict(loader.state_dict())
    assert np.concatenate([batches(part) for part in parts], 1).tolist() == expected[2:5]


def test_two_passes_at_once_share_the_workers_and_miss_nothing(expected):
    loader = tiny(seed=3, num_workers=2).loader("train")
    pairs = [(summary(one), summary(other)) for one, other in zip(loader, loader, strict=True)]
    assert pairs == list(zip(expected[:5], expected[:5], strict=True))


def test_a_loader_whose_workers_are_running_can_be_pickled(expected):
    loader = tiny(seed=3, num_workers=2).loader("train")
    assert batches(loader) + batches(pickle.loads(pickle.dumps(loader))) == expected[:10]


def test_a_change_in_how_files_are_decoded_is_named(tmp_path):
    (tmp_path / "a").mkdir()
    Image.new("RGB", (4, 4)).save(tmp_path / "a" / "0.png")
    before, same, other = (
        ld.ImageFolderDataModule(tmp_path, batch_size=1, val_split=0, pixel_range=given).loader("train")
        for given in [(0, 4095), [0, 4095], None]
    )
    same.load_state_dict(before.state_dict())
    with pytest.warns(ld.DataWarning, match=r"pixel_range was \[0, 4095\] and is now None: the same rows"):
        other.load_state_dict(before.state_dict())


@pytest.mark.filterwarnings("ignore:.*no accelerator is found")
@pytest.mark.parametrize("workers", [0, 2])
def test_asking_for_pinned_memory_changes_no_batch(expected, workers):
    loader = tiny(seed=3, pin_memory=True, num_workers=workers).loader("train")
    assert batches(loader) + batches(loader) == expected[:10]


def test_loading_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    batches(tiny(num_workers=2).loader("train"))
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("workers", [0, 2])
def test_batches_travel_as_bytes_and_are_finished_on_the_device(workers):
    class Arrival(T.ToRange):
        def apply(self, images, draws):
            arrived.add((images.pixels.dtype, images.pixels.device.type))
            return super().apply(images, draws)

    arrived, ops = set(), [*AUGMENTING[:-1], Arrival(), T.RandomErasing(1.0), T.MixUp()]
    data = tiny(train_transforms=ops, eval_transforms=[], num_workers=workers)
    images, labels, index = next(iter(data.loader("train", device="meta")))
    assert arrived == {(torch.uint8, "meta")}
    assert (images.shape, images.dtype, labels.shape) == ((8, 3, 4, 4), torch.float32, (8, 2))
    assert {tensor.device.type for tensor in (images, labels, index)} == {"meta"}


@pytest.mark.parametrize("workers", [0, 2])
def test_a_pass_that_starts_in_a_later_cycle_runs_to_the_end_of_that_cycle(workers, expected):
    loader = tiny(seed=3, num_workers=workers).loader("train")
    starts = iter([0, 5, 7])
    loader.config = replace(loader.config, start=lambda schedule: (Position(1, next(starts)), schedule.seed))
    first, second, resumed = (batches(loader) for _ in range(3))
    assert first == expected[5:10]
    assert len(second) == 5
    assert not any(batch in expected for batch in second)
    assert resumed == second[2:]


@pytest.mark.parametrize("workers", [0, 2])
def test_training_passes_that_are_broken_off_again_and_again_get_one_warning(expected, workers):
    loader = tiny(seed=3, num_workers=workers).loader("train")
    with pytest.warns(ld.DataWarning, match=r"after 2 of 5 batches.*endless=True.*epoch=.*set_epoch") as caught:
        passes = [batches(loader, 2) for _ in range(6)]
    assert passes == [expected[:2]] * 6
    assert sum(warning.category is ld.DataWarning for warning in caught) == 1


def test_the_longer_loader_of_a_zip_gets_the_warning():
    short, long = tiny(train=16).loader("train"), tiny().loader("train")
    with pytest.warns(ld.DataWarning, match="after 2 of 5 batches"):
        [list(zip(short, long, strict=False)) for _ in range(4)]


def test_looks_evaluation_and_passes_that_move_on_get_no_warning(expected):
    data = tiny(seed=3, val=40)
    looked_at, moved, evaluating = data.loader("train"), data.loader("train"), data.loader("val")
    endless = data.loader("train", endless=True)
    for epoch in range(3):
        assert batches(looked_at, 1) == batches(looked_at, 1) == [expected[5 * epoch]]
        assert batches(looked_at) == expected[5 * epoch : 5 * epoch + 5]
    for number in range(6):
        moved.sampler.set_epoch(number % 2)
        assert batches(moved, 1) == [expected[5 * (number % 2)]]
        assert batches(endless, 1) == [expected[number]]
        assert len(batches(evaluating, 1)) == 1


@pytest.mark.parametrize("as_loader", [False, True])
def test_a_trainer_that_limits_its_batches_gets_no_warning(as_loader):
    data = tiny(seed=3, val=0)
    model = fitted(data.loader("train") if as_loader else data, max_epochs=5, limit_train_batches=1)
    assert [seen for _, _, seen in model.seen] == [summary(data.batch(epoch=epoch)) for epoch in range(5)]


def in_two_threads(workers):
    loader, begun = tiny(seed=3, num_workers=workers).loader("train"), threading.Barrier(2)

    def one_pass(_thread):
        iterator = iter(loader)
        first = summary(next(iterator))
        begun.wait()
        return [first, *batches(iterator)]

    with ThreadPoolExecutor(2) as pool:
        return [list(pool.map(one_pass, range(2))) for _ in range(3)]


@pytest.mark.parametrize("workers", [0, 2])
def test_two_threads_on_one_loader_each_get_the_whole_epoch(expected, workers):
    assert alone(in_two_threads, workers) == [[expected[start : start + 5]] * 2 for start in (0, 5, 10)]


@pytest.mark.filterwarnings("ignore:.*no accelerator is found")
@pytest.mark.parametrize("pinned", [False, True])
def test_without_workers_the_source_hears_of_each_batch_a_step_ahead(pinned):
    class Remote(ld.Source):
        def __len__(self):
            return 6

        def prefetch(self, rows):
            calls.append(("prefetch", rows.tolist()))

        def read(self, rows):
            calls.append(("read", rows.tolist()))
            return np.zeros((len(rows), 4, 4, 3), np.uint8)

    calls, options = [], {"shuffle": False, "train_transforms": [], "eval_transforms": [], "returns": ("image",)}
    data = ld.DataModule(Remote(), batch_size=3, val_split=0, num_workers=0, pin_memory=pinned, **options)
    loader = data.loader("train")
    calls.clear()
    assert len(list(loader)) == 2
    assert calls == [("prefetch", [0, 1, 2]), ("prefetch", [3, 4, 5]), ("read", [0, 1, 2]), ("read", [3, 4, 5])]


def test_a_pass_that_is_left_open_ends_quietly_when_python_has_cleared_the_modules(arrays, monkeypatch):
    batches = ld.ArrayDataModule(arrays, num_workers=0).loader("train")
    assembled = batches._assembled(batches.sampler.position)
    next(assembled)
    monkeypatch.setattr("lightning_data.loading.loader.WorkerStartError", None)
    assembled.close()
    assert next(assembled, None) is None
