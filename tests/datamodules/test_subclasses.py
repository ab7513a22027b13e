"""Subclasses as Lightning users write them."""

import io
from dataclasses import dataclass, replace

import numpy as np
import pytest
from lightning.pytorch.cli import LightningCLI
from PIL import Image

import lightning_data as ld
from lightning_data.sources.arrays import ArraySource
from tests.layouts import imagefolder
from tests.trainers import Model, fitted, rows, tiny, trainer


class Own(ld.ArrayDataModule):
    def __init__(data, size=8, **options):
        super().__init__(rows(40), batch_size=size, val_split=0, returns=("image", "label", "index"), **options)

    def setup(self, stage):
        self.other = tiny(val=3)

    def val_dataloader(self):
        return self.other.val_dataloader()


def test_a_setup_that_does_not_call_ours_still_resumes(tmp_path):
    fitted(Own(size=4), max_steps=3).trainer.save_checkpoint(tmp_path / "third.ckpt")
    resumed = fitted(Own.load_from_checkpoint(tmp_path / "third.ckpt"), ckpt_path=tmp_path / "third.ckpt", max_steps=8)
    assert resumed.seen == fitted(Own(size=4), max_steps=8).seen[3:]


def test_a_validation_loader_of_its_own_is_used_where_no_rows_are_held_out():
    assert fitted(Own(), max_epochs=1).validated == [[[0, 1, 2]]]
    with pytest.raises(ld.DataError, match="no rows in a val split"):
        trainer().validate(Model(), tiny(val=0))


@pytest.mark.filterwarnings("ignore:LightningCLI's args parameter")
@pytest.mark.parametrize("subclass_mode", [False, True])
def test_any_lightning_cli_saves_no_credentials(tmp_path, samples, subclass_mode, monkeypatch):
    monkeypatch.chdir(tmp_path)
    imagefolder.write(tmp_path / "photos", samples)
    data = ["--data=lightning_data.ImageFolderDataModule"] * subclass_mode
    data += ["--data.data_dir=photos", '--data.storage_options={"secret": "hunter2"}', "--data.val_split=0"]
    cli = LightningCLI(
        Model,
        ld.ImageFolderDataModule,
        subclass_mode_data=subclass_mode,
        seed_everything_default=False,
        run=False,
        args=[*data, "--trainer.max_steps=0", "--trainer.limit_train_batches=0", "--trainer.logger=false"],
    )
    cli.trainer.fit(cli.model, cli.datamodule)
    saved = (tmp_path / "config.yaml").read_text()
    assert "photos" in saved
    assert "hunter2" not in saved
    assert cli.datamodule.storage_options == {"secret": "hunter2"}


def source(count):
    images, labels = rows(count)
    return ArraySource(images, {"label": labels})


BASES = [(ld.ArrayDataModule, rows(40)), (ld.DataModule, source(40))]


def test_fields_named_like_later_options_keep_their_places_and_change_no_batch(tmp_path):
    Image.new("RGB", (4, 4)).save(tmp_path / "0.png")

    @dataclass
    class Fields(ld.ImageFolderDataModule):
        task: str
        paths: list
        folds: int
        image_size: int = 64
        scale: float = 1.0

    @dataclass
    class More(Fields):
        test_split: str = "later"

    data = replace(More(tmp_path, "binary", ["a"], 5, 32, 2.0, "now", returns=("image",)), seed=1)
    assert (data.data_dir, data.task, data.paths, data.folds) == (tmp_path, "binary", ["a"], 5)
    assert (data.image_size, data.scale, data.test_split) == (32, 2.0, "now")
    assert data.hparams.image_size == 32
    assert data.preprocess(rows(1)[0][0]).shape == (3, 224, 224)


@pytest.mark.parametrize("name", ["samples", "decode", "ground_truth", "to_coco", "original_masks"])
def test_a_field_named_like_a_later_method_has_no_default(tmp_path, name):
    own = dataclass(type("Own", (ld.ImageFolderDataModule,), {"__annotations__": {name: int, "folds": int}}))
    assert getattr(own(tmp_path, 3, 5), name) == 3


@pytest.mark.parametrize(("base", "train"), BASES)
def test_class_attributes_properties_and_methods_named_like_later_options_stay(base, train):
    class Members(base):
        task = "binary"
        test_split = 0.5

        @property
        def image_size(self):
            return self.dims[-1]

        def sample_weights(self):
            return "mine"

    data = Members(train)
    assert (data.task, data.test_split, data.image_size, data.sample_weights()) == ("binary", 0.5, 4, "mine")
    assert len(data.indices()) == 36
    assert len(Members(train, test_split=10).indices("test")) == 10


@pytest.mark.parametrize(("base", "train"), BASES)
def test_attributes_that_are_set_before_our_constructor_stay(base, train):
    class Early(base):
        def __init__(self, task):
            self.task, self.image_size = task, (2, 2)
            super().__init__(train)

    data = Early("binary")
    assert (data.task, data.image_size, data.dims) == ("binary", (2, 2), (3, 4, 4))
    assert data.hparams.task == "binary"


def test_what_a_post_init_sets_before_ours_is_no_option_and_is_not_saved_as_one():
    @dataclass
    class Prepared(ld.ArrayDataModule):
        def __post_init__(self):
            self.task, self.image_size = "binary", 2
            super().__post_init__()

    data = Prepared(rows(40))
    assert (data.task, data.image_size, data.dims) == ("binary", 2, (3, 4, 4))
    assert not {"task", "image_size"} & data.hparams.keys()


def test_a_dataclass_over_own_sources_follows_its_decoding_fields_and_later_sources():
    class Files(ld.Source):
        def __len__(self):
            return 8

        def read(self, rows):
            file = io.BytesIO()
            Image.new("RGB", (4, 4)).save(file, "png")
            return [file.getvalue()] * len(rows)

    @dataclass
    class Grey(ld.DataModule):
        channels: int = 1

    data = Grey(returns=("image",), val_split=0, batch_size=2)
    data.train = Files()
    assert data.batch()[0].shape == (2, 1, 4, 4)
    data.train = source(20)
    assert np.array_equal(data.indices(), np.arange(20))


def test_own_attributes_are_not_checked_when_an_option_is_set_later():
    class Late(ld.ArrayDataModule):
        def __init__(self):
            super().__init__(rows(40))
            self.task, self.image_size = "binary", (2, 2)

    data = Late()
    data.batch_size = np.int64(5)
    assert (data.task, data.image_size, data.batch()[0].shape) == ("binary", (2, 2), (5, 3, 4, 4))


def test_the_help_of_a_subclass_describes_the_options_that_it_inherits():
    assert "batch_size: Rows in a training batch" in Own.__doc__
