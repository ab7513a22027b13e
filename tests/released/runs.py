"""One small run for each task, and the other things that a release stores. Paths are relative to the working folder."""

import fsspec
import lightning as L
import numpy as np
import torch

import lightning_data as ld
from lightning_data import transforms as T
from tests.released import data
from tests.released.summary import summary

AUGMENTING = [T.RandomResizedCrop(12), T.RandomHorizontalFlip(), T.ColorJitter(0.3, 0.3), T.Normalize(0.4, 0.2)]
COMMON = {"batch_size": 4, "num_workers": 0, "seed": 5}


def classification():
    return ld.ImageFolderDataModule(data.write_photos(), recipe=ld.Recipe(AUGMENTING, [T.CenterCrop(12)]), **COMMON)


def named_recipe():
    recipe = {"name": "vit", "image_size": 16}
    return ld.ImageFolderDataModule(data.write_photos(), recipe=recipe, groups=r"/(\d+)_", val_split=0.2, **COMMON)


def float_labels():
    labels = np.arange(48, dtype=np.float32).reshape(24, 2) / 8
    return ld.ArrayDataModule((data.noise(24, 14, 14, 3), labels), recipe=ld.Recipe(AUGMENTING, []), **COMMON)


def detection():
    return ld.CocoDataModule(data.write_coco(), val_split=0, **COMMON)


def text():
    return ld.IMDBDataModule(data.write_reviews(), download=False, num_words=12, sequence_length=8, **COMMON)


def tags():
    options = {"label_column": "tags", "label_separator": " ", "groups": "patient", "sample_weights": "score"}
    table = data.write_table()
    return ld.ImageFolderDataModule("scans", labels_file=table, recipe=ld.Recipe(AUGMENTING, []), **options, **COMMON)


def shapes():
    recipe = ld.Recipe([T.ByEpoch({0: [T.Mosaic(16)], 2: [T.Resize(20)]}), T.RandomHorizontalFlip()], [])
    return ld.CocoDataModule(data.write_shapes(), masks=True, keypoints=True, recipe=recipe, val_split=0, **COMMON)


def label_masks():
    recipe = {"name": "segmentation", "image_size": 16}
    return ld.SegmentationDataModule(data.write_masks(), recipe=recipe, val_split=0, **COMMON)


def shards(**options):
    recipe = ld.Recipe(AUGMENTING, [])
    return ld.WebDatasetDataModule(data.write_shards(), recipe=recipe, val_split=0.25, **options, **COMMON)


def mixture():
    recipe = ld.Recipe(AUGMENTING, [T.CenterCrop(12)])
    members = [ld.ImageFolderDataModule(data.write_photos(), recipe=recipe, train_subset=count) for count in (15, 6)]
    return ld.MixtureDataModule(members, weights=[1, 2], **COMMON)


def combined():
    return ld.CombinedDataModule({"photos": classification(), "shards": shards()}, epoch_of="photos")


RUNS = {make.__name__: make for make in (classification, named_recipe, float_labels, detection, text)}
RUNS |= {make.__name__: make for make in (tags, shapes, label_masks, shards, mixture, combined)}

FIT_ARGUMENTS = [
    "--config=digits",
    "--data=ImageFolderDataModule",
    "--data.data_dir=photos",
    "--data.batch_size=4",
    "--data.num_workers=0",
    "--data.val_split=0.2",
    "--data.classes=[cat, ant, bee]",
    "--data.recipe={name: imagenet, image_size: 16}",
    "--model.width=2",
    "--trainer.max_steps=1",
    "--trainer.accelerator=cpu",
    "--seed_everything=7",
]


class Recorder(L.LightningModule):
    """Keeps the epoch, the step and a summary of each batch. It saves a checkpoint after 2 steps of epoch 1."""

    def __init__(self, checkpoint=None):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.checkpoint = checkpoint
        self.seen = []

    def training_step(self, batch, batch_idx):
        self.seen.append([self.current_epoch, batch_idx, summary(batch)])
        return self.weight * 1

    def on_train_batch_end(self, outputs, batch, batch_idx):
        if self.checkpoint and (self.current_epoch, batch_idx) == (1, 1):
            self.trainer.save_checkpoint(self.checkpoint)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1.0)


def fit(model, module, ckpt_path=None):
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    L.Trainer(accelerator="cpu", max_epochs=3, limit_val_batches=0, **quiet).fit(model, module, ckpt_path=ckpt_path)
    return model


def cached_zip(folder):
    """A cache is known by the data's location, and this one is the same on every machine."""
    location = "memory://released/photos.zip"
    with fsspec.open(location, "wb") as file:
        file.write(data.photos_zip())
    return ld.ImageFolderDataModule(location, cache=folder, val_split=0, recipe=ld.Recipe([], []), batch_size=6, seed=0)


class Frames(ld.Source):
    """A source of one's own with `stamps`, which counts the rows that are read."""

    location = "released frames"

    def __init__(self):
        self.columns = {"path": [f"{row}.png" for row in range(4)], "label": [0, 1, 0, 1]}
        self.rows_read = 0

    def __len__(self):
        return 4

    def read(self, rows):
        self.rows_read += len(rows)
        return [data.png(data.picture(row)[:8, :8]) for row in rows.tolist()]

    def stamps(self, rows):
        return rows.astype(np.uint64) + 1


def cached_frames(frames, folder):
    return ld.DataModule(frames, cache=folder, val_split=0, recipe=ld.Recipe([], []), batch_size=4, seed=0)
