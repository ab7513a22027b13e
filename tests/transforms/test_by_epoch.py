import json

import lightning.pytorch as pl
import pytest
import torch

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.cli.configs import build_data
from lightning_data.models import Classifier
from lightning_data.transforms.specs import from_spec, to_spec

FLOATS = T.ToRange(0, 1)
SMALL, LARGE = T.RandomResizedCrop(8), T.RandomResizedCrop(20)
GROWING = [T.ByEpoch({0: [SMALL], 2: [LARGE]}), T.RandomHorizontalFlip(), FLOATS]


def module(arrays, ops, **options):
    return ld.ArrayDataModule(arrays, train_transforms=ops, batch_size=16, seed=3, **options)


def assert_equal(ours, expected):
    torch.testing.assert_close(ours, expected, rtol=0, atol=0)


@pytest.mark.parametrize(("epoch", "crop"), [(0, SMALL), (1, SMALL), (2, LARGE), (500, LARGE)])
def test_an_epoch_is_that_of_the_stack_with_its_ops_in_place(arrays, epoch, crop):
    plain = module(arrays, [crop, *GROWING[1:]], eval_transforms=[FLOATS])
    assert_equal(module(arrays, GROWING).batch(epoch=epoch, step=1), plain.batch(epoch=epoch, step=1))


def test_it_works_within_branches_and_itself(arrays):
    inner = T.ByEpoch({0: [], 1: T.ByEpoch({0: [T.RandomVerticalFlip()], 3: [T.RandomGrayscale(1)]})})
    data = module(arrays, [T.RandomApply([inner]), FLOATS])
    for epoch, ops in (0, []), (2, [T.RandomVerticalFlip()]), (3, [T.RandomGrayscale(1)]):
        assert_equal(data.batch(epoch=epoch), module(arrays, [T.RandomApply(ops), FLOATS]).batch(epoch=epoch))


def test_labels_are_mixed_only_in_the_epochs_that_mix(arrays):
    data = module(arrays, [FLOATS, T.ByEpoch({0: [T.MixUp()], 1: []})])
    assert data.batch(epoch=0)[1].shape == (16, 4)
    assert_equal(data.batch(epoch=1), module(arrays, [FLOATS]).batch(epoch=1))
    data.show(epoch=1)


def test_dims_and_the_check_of_one_side_go_by_the_last_ops(arrays):
    data = module(arrays, GROWING)
    assert data.dims == data.batch("val")[0].shape[1:] == (3, 20, 20)
    assert "ByEpoch(stacks={0: [RandomResizedCrop(size=8)], 2: [RandomResizedCrop(size=20)]})" in repr(data.info())
    with pytest.warns(ld.DataWarning, match=r"trains on inputs of shape \(3, 8, 8\)"):
        module(arrays, [T.ByEpoch({0: [LARGE], 2: [SMALL]}), FLOATS]).batch("val")


@pytest.mark.filterwarnings("ignore")
def test_persistent_workers_change_size_and_a_checkpoint_keeps_the_schedule(tmp_path):
    seen = []

    class Model(pl.LightningModule):
        def training_step(self, batch):
            seen.append(batch[0])

        def configure_optimizers(self):
            return None

    data = ld.DigitsDataModule(train_transforms=GROWING, eval_transforms=[FLOATS], num_workers=1, seed=3)
    trainer = pl.Trainer(max_epochs=3, limit_train_batches=1, barebones=True, accelerator="cpu")
    trainer.fit(Model(), data)
    trainer.save_checkpoint(tmp_path / "last.ckpt")
    restored = ld.DigitsDataModule.load_from_checkpoint(tmp_path / "last.ckpt")
    assert [images.shape[-1] for images in seen] == [8, 8, 20]
    assert_equal(seen, [restored.batch(epoch=epoch)[0] for epoch in range(3)])


@pytest.mark.filterwarnings("ignore")
def test_the_reference_classifier_trains_on_growing_images(arrays):
    data = module(arrays, GROWING, num_workers=0)
    trainer = pl.Trainer(max_epochs=3, limit_train_batches=1, barebones=True, accelerator="cpu")
    model = Classifier(data.num_classes, data.dims)
    trainer.fit(model, data)
    assert trainer.global_step == 3
    assert model(data.batch(epoch=0)[0]).shape == (16, 4)


def test_a_plain_data_set_says_that_it_knows_no_epoch(arrays):
    with pytest.warns(ld.DataWarning, match="ByEpoch always runs its first ops"):
        samples = module(arrays, GROWING).dataset("train")
    assert samples[0][0].shape == (3, 8, 8)


def test_it_can_be_written_as_plain_data_and_in_a_config(tmp_path):
    assert to_spec(from_spec(json.loads(json.dumps(to_spec(GROWING))))) == to_spec(GROWING)
    (tmp_path / "config.yaml").write_text("""
data:
  class_path: DigitsDataModule
  init_args:
    train_transforms:
      - class_path: lightning_data.transforms.ByEpoch
        init_args:
          stacks:
            0: [{class_path: lightning_data.transforms.CenterCrop, init_args: {size: 4}}]
            2: []
""")
    data = build_data(tmp_path / "config.yaml")
    assert [data.batch(epoch=epoch)[0].shape[-1] for epoch in (1, 2)] == [4, 8]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"train_transforms": T.ByEpoch({1: []})}, "first epoch, which is 0"),
        (lambda: {"train_transforms": T.ByEpoch({0: [], -1: []})}, "epoch=-1"),
        (lambda: {"train_transforms": T.ByEpoch([SMALL])}, "takes a dict"),
        (lambda: {"train_transforms": T.ByEpoch({0: [], 9: [T.Flatten(), SMALL]})}, "must be the last op"),
        (lambda: {"train_transforms": T.ByEpoch({0: [], 9: [T.Views([], [])]})}, "every epoch or in none"),
        (lambda: {"eval_transforms": GROWING}, "ByEpoch is for training"),
        (lambda: {"train_transforms": [T.Mosaic(8)]}, "Mosaic puts .* this data has no boxes"),
    ],
)
def test_what_cannot_run_in_some_epoch_is_refused_at_once(arrays, options, message):
    with pytest.raises(ValueError, match=message):
        ld.ArrayDataModule(arrays, **options()).setup()
