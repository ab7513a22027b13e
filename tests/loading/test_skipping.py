import json
import subprocess
import sys
import warnings

import numpy as np
import pytest
from PIL import Image

import lightning_data as ld
from lightning_data.errors import DataWarning

FIELDS = ("image", "label", "path")


def name(number):
    return f"{number % 2}/{number:02}.png"


def folder(root, count=24, bad=(5, 6)):
    """Each image is filled with its number."""
    for number in range(count):
        (root / name(number)).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), number).save(root / name(number))
    for number in bad:
        (root / name(number)).write_bytes(b"damaged")
    return root


def module(root, **options):
    usual = {"on_error": "skip", "val_split": 0, "global_batch_size": 4, "num_workers": 0, "returns": FIELDS}
    return ld.ImageFolderDataModule(root, recipe=ld.Recipe([], []), **usual | options)


def numbers(batches):
    """The number of each image, which must come with its own label and path."""
    found = []
    for images, labels, paths in batches:
        found.append(images[..., 0, 0, 0].flatten().tolist())
        assert labels.flatten().tolist() == [number % 2 for number in found[-1]]
        assert np.ravel(paths).tolist() == [name(number) for number in found[-1]]
    return found


@pytest.fixture
def told():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield lambda: [str(warning.message) for warning in caught if warning.category is DataWarning]


@pytest.mark.parametrize("workers", [0, 2])
def test_an_unreadable_image_is_an_error_with_its_path(tmp_path, workers):
    with pytest.raises(ld.DataError) as caught:
        list(module(folder(tmp_path, bad=[5]), on_error="raise", num_workers=workers).loader("train"))
    assert str(caught.value).startswith(str(tmp_path / name(5)))


@pytest.mark.parametrize("substeps", [None, 3])
def test_training_fills_only_the_bad_places_alike_for_any_workers_and_ranks(tmp_path, told, substeps):
    clean = np.ravel(numbers(module(folder(tmp_path / "a", bad=()), substeps=substeps).loader("train")))
    root = folder(tmp_path / "b")
    alone = np.array(numbers(module(root, substeps=substeps).loader("train")))
    assert sorted(clean[alone.ravel() != clean]) == [5, 6]
    assert not {5, 6} & set(alone.ravel())
    assert numbers(module(root, substeps=substeps, num_workers=2).loader("train")) == alone.tolist()
    ranks = [numbers(module(root, substeps=substeps).loader("train", rank=rank, world_size=2)) for rank in (0, 1)]
    np.testing.assert_array_equal(np.hstack([np.reshape(rank, (-1, 2)) for rank in ranks]).ravel(), alone.ravel())
    assert numbers([module(root, substeps=substeps).batch(step=1)]) == alone[1:2].tolist()


def test_each_is_named_once_and_counted(tmp_path, told):
    data = module(folder(tmp_path), num_workers=2)
    loader = data.loader("train")
    for _ in range(3):
        list(loader)
    assert sorted(name(5) in message for message in told()) == [False, True]
    assert sum(name(6) in message for message in told()) == 1
    assert data.info().notes["train"]["unreadable rows skipped so far"] == 2


@pytest.mark.parametrize("world_size", [1, 2, 4])
def test_evaluation_leaves_it_out_and_ranks_stay_in_step(tmp_path, told, world_size):
    root = folder(tmp_path, bad=(0, 2, 4, 6, 23))
    loaders = [module(root).loader("train", mode="eval", rank=n, world_size=world_size) for n in range(world_size)]
    ranks = [numbers(loader) for loader in loaders]
    assert {len(rank) for rank in ranks} == {len(loaders[0])}
    served = [number for step in zip(*ranks, strict=True) for batch in step for number in batch]
    assert served == [*range(8, 24, 2), *range(1, 23, 2)]


@pytest.mark.parametrize("mode", ["train", "eval"])
def test_a_file_deleted_during_an_epoch_is_skipped(tmp_path, told, mode):
    batches = iter(module(folder(tmp_path, bad=()), shuffle=False).loader("train", mode=mode))
    next(batches)
    (tmp_path / name(23)).unlink()
    rest = [number for batch in numbers(batches) for number in batch]
    assert 23 not in rest
    assert len(rest) == (20 if mode == "train" else 19)
    assert [name(23) in message for message in told()] == [True]


@pytest.mark.parametrize("mode", ["train", "eval"])
@pytest.mark.parametrize(("count", "bad"), [(40, range(11)), (4, range(4))])
def test_too_many_failures_stop_the_run(tmp_path, told, mode, count, bad):
    with pytest.raises(ld.DataError, match="unreadable, too many to skip"):
        list(module(folder(tmp_path, count, bad)).loader("train", mode=mode))


@pytest.mark.parametrize("bad", [0, 1])
def test_a_tiny_split_with_one_bad_image_works(tmp_path, told, bad):
    data = module(folder(tmp_path, 2, [bad]), global_batch_size=2)
    assert data.dims == data.info().dims == (3, 8, 8)
    assert numbers([data.batch()]) == [[1 - bad] * 2]
    assert numbers(data.loader("train", mode="eval")) == [[1 - bad]]


_TWO_RANKS = """
import json, sys, lightning as L, torch, lightning_data as ld

class Model(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []
    def training_step(self, batch):
        return self.weight * batch[0].float().mean()
    def validation_step(self, batch):
        self.all_gather(self.weight)  # hangs if a rank is a step short
        self.seen += batch[0][:, 0, 0, 0].tolist()
    def on_fit_end(self):
        open(f"seen{self.global_rank}.json", "w").write(json.dumps(self.seen))
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

data = ld.ImageFolderDataModule("data", recipe=ld.Recipe([], []), on_error="skip", batch_size=2, num_workers=0)
trainer = L.Trainer(accelerator="cpu", devices=2, strategy="ddp_fork", max_epochs=1, barebones=True)
trainer.fit(Model(), data)
"""


def test_two_real_ranks_train_and_validate_around_bad_images(tmp_path):
    folder(tmp_path / "data" / "train", 12, [3])
    folder(tmp_path / "data" / "val", 9, [5, 7])
    run = subprocess.run([sys.executable, "-c", _TWO_RANKS], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    seen = [number for rank in (0, 1) for number in json.loads((tmp_path / f"seen{rank}.json").read_text())]
    assert sorted(seen) == [0, 1, 2, 3, 4, 6, 8]
    assert run.stderr.count(f"val/{name(5)}") == 1
