import random

import lightning as L
import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close
from torch.utils.data import DataLoader, DistributedSampler
from torchvision import transforms as v1
from torchvision.transforms import v2

import lightning_data as ld
from lightning_data import transforms as T


def noisy(image):
    return image + torch.rand(()) + np.random.rand() + random.random()


STACKS = {
    "ours": [T.RandomResizedCrop(16), T.RandomQuarterTurn(), T.ToRange(), T.RandomContrast(0.5), T.RandomAffine(30)],
    "among ours": [T.RandomCrop(20, 2), v2.ColorJitter(0.5), T.ToRange(), noisy],
    "alone": v1.Compose([v1.RandomRotation(30), v1.ToTensor(), noisy]),
}


def module(arrays, stack="ours", **options):
    recipe = ld.Recipe(STACKS[stack], [T.ToRange()])
    options = {"global_batch_size": 12, "num_workers": 0, "returns": ("image", "label", "index")} | options
    return ld.ArrayDataModule(arrays, recipe=recipe, **options)


def assert_same(actual, expected):
    assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("stack", STACKS)
def test_batches_are_the_same_for_any_number_of_workers(arrays, stack):
    def two_epochs(workers):
        loader = module(arrays, stack, num_workers=workers).loader("train")
        return [*loader, *loader]

    expected = two_epochs(0)
    assert not torch.equal(expected[0][2], expected[9][2])
    assert_same(two_epochs(1), expected)
    assert_same(two_epochs(2), expected)


@pytest.mark.parametrize("stack", STACKS)
@pytest.mark.parametrize("options", [{}, {"balance_classes": True}, {"substeps": 4}], ids=str)
def test_ranks_joined_in_order_give_the_one_process_batch(arrays, stack, options):
    data = module(arrays, stack, **options)
    ranks = [data.loader("train", epoch=2, rank=rank, world_size=3) for rank in range(3)]
    axis = int("substeps" in options)
    joined = [[torch.cat(field, axis) for field in zip(*parts, strict=True)] for parts in zip(*ranks, strict=True)]
    assert_same(joined, list(data.loader("train", epoch=2)))
    assert_same(joined[1], data.batch(epoch=2, step=1))


def test_global_generators_neither_change_batches_nor_are_changed(arrays):
    def after_seeding(seed, look):
        L.seed_everything(seed, verbose=False)
        batches = list(module(arrays, "alone", seed=1).loader("train")) if look else None
        return batches, noisy(0)

    (first, drawn), (second, _) = after_seeding(1, True), after_seeding(2, True)
    assert_same(first, second)
    assert drawn == after_seeding(1, False)[1]


def test_the_seed_follows_seed_everything_else_is_0(arrays):
    data = module(arrays)
    assert_same(data.batch(), module(arrays, seed=0).batch())
    L.seed_everything(7, verbose=False)
    assert_same(data.batch(), module(arrays, seed=7).batch())
    assert not torch.equal(data.batch()[0], module(arrays, seed=0).batch()[0])


@pytest.mark.parametrize("split", ["train", "val"])
def test_evaluation_gives_every_row_in_order_and_unaugmented(arrays, split):
    data = module(
        arrays, eval_batch_size=7, train_subset=0.5, returns=("image", "label", "index", "source_index", "augmented")
    )
    images, labels, index, rows, augmented = map(torch.cat, zip(*data.loader(split, mode="eval"), strict=True))
    assert index.tolist() == list(range(len(data.indices(split))))
    assert np.array_equal(rows, data.indices(split))
    assert np.array_equal(labels, arrays[1][rows])
    assert_close(images, torch.stack([v1.ToTensor()(arrays[0][row]) for row in rows]))
    assert (augmented.dtype, augmented.any()) == (torch.uint8, False)


def test_an_unfinished_pass_repeats_and_an_endless_one_runs_on(arrays):
    data = module(arrays)
    loader, endless = data.loader("train"), iter(data.loader("train", endless=True))
    assert_same(next(iter(loader)), next(iter(loader)))
    assert_same([next(endless) for _ in range(18)], [*loader, *loader])


def test_a_batch_that_is_kept_is_never_overwritten(arrays):
    data = ld.ArrayDataModule(arrays, batch_size=8, train_transforms=[T.Resize(64), T.ToRange()], num_workers=0)
    kept = [(images[3:].numpy(), images[3:].clone()) for images, _ in data.loader("train")]
    assert all(np.array_equal(view, copy) for view, copy in kept)


def test_a_mapping_in_returns_gives_a_dict(arrays):
    batch = module(arrays, returns={"x": "image", "y": "label"}, substeps=2).batch()
    assert {key: value.shape for key, value in batch.items()} == {"x": (2, 12, 3, 16, 16), "y": (2, 12)}


def test_a_callable_alone_gets_a_pil_image_and_is_collated_as_it_is(arrays):
    def twice(image):
        assert isinstance(image, Image.Image)
        return {"views": [v1.ToTensor()(image)] * 2, "mode": image.mode}

    data = ld.ArrayDataModule(arrays, recipe=ld.Recipe(twice, twice), batch_size=3, num_workers=0)
    image, _ = data.batch("val")
    assert image["mode"] == ["RGB"] * 3
    assert_same(image["views"][1][0], v1.ToTensor()(arrays[0][data.indices("val")[0]]))


def test_loaders_are_ordinary_pytorch(arrays):
    data = module(arrays)
    loader = data.val_dataloader()
    assert isinstance(loader, DataLoader)
    assert isinstance(loader.sampler, DistributedSampler)
    assert (len(loader.dataset), loader.batch_size, list(loader.sampler)) == (12, 12, list(range(12)))
    assert_same(loader.dataset[-1], [field[-1] for field in data.batch("val")])


def test_a_step_past_the_epoch_is_refused(arrays):
    with pytest.raises(ValueError, match="steps 0 to 8"):
        module(arrays).batch(step=9)


def test_a_source_may_use_the_obvious_attribute_names_for_itself(arrays):
    class Own(ld.Source):
        def __init__(self):
            self.labels = self.table = self.annotations = self.class_counts = self.strata = "the user's own"
            self.columns = {"label": arrays[1]}

        def __len__(self):
            return 120

        def read(self, rows):
            return arrays[0][rows]

    assert_same(ld.DataModule(Own(), train_subset=0.5).batch(), ld.ArrayDataModule(arrays, train_subset=0.5).batch())
