"""Mosaic, MixUp and CopyPaste through a DataModule, on painted rectangles."""

import json

import lightning as L
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.loading.batcher import Destination
from lightning_data.sampling.schedule import Position
from tests.layouts import coco
from tests.painted_objects import DOTS, Painted
from tests.trainers import fitted

FLOATS = T.ToRange(0, 1)
STACKS = {
    "mosaic": [T.Mosaic(96), T.RandomScaleShift(96), T.RandomHorizontalFlip()],
    "some mosaics": [T.RandomQuarterTurn(), T.Mosaic(64, p=0.5), T.RandomResizedCrop(96)],
    "branch": [T.RandomSizeCrop(50, 90), T.RandomApply([T.RandomVerticalFlip(), T.Mosaic(64)])],
    "paste": [T.RandomHorizontalFlip(), T.CopyPaste()],
    "paste mosaics": [T.Mosaic(96), T.RandomScaleShift(96), T.CopyPaste(0.7), T.RandomHorizontalFlip()],
}
BLENDS = {"mixup": [T.Mosaic(48), T.RandomApply([T.MixUp(8)])], "yolo": ld.recipes.yolo(64, mixup=0.5).train[:-1]}


@pytest.fixture
def folder(tmp_path):
    coco.write(tmp_path, None)
    coco.add_masks(tmp_path)
    return tmp_path


def module(folder, ops, **options):
    recipe = ld.Recipe([*ops, FLOATS], [T.Resize((64, 64)), FLOATS])
    return ld.CocoDataModule(folder, **{"recipe": recipe, "batch_size": 8, "seed": 3, **options})


def assert_equal(ours, expected):
    torch.testing.assert_close(ours, expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", STACKS)
def test_masks_and_boxes_stay_on_their_paint(folder, name):
    data = module(folder, STACKS[name], masks=True)
    for epoch in range(3):
        for image, target in zip(*data.batch(epoch=epoch), strict=True):
            for mask, label, box in zip(target["masks"].bool(), target["labels"], target["boxes"], strict=True):
                colour = image[:, mask].mean(1)
                rows, columns = mask.nonzero().T
                assert colour.argmax() == label - 1 or mask.sum() < 20
                assert [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] == pytest.approx(box, abs=1)
            painted = (image.amax(0) > 0.9) & (image.amin(0) < 0.1)
            assert target["masks"].sum(0).max() <= 1
            assert (painted & ~target["masks"].any(0).bool()).float().mean() < 0.12  # crowds and filtered boxes


@pytest.mark.parametrize("name", STACKS | BLENDS)
def test_a_sample_is_the_same_on_any_number_of_devices(folder, name):
    data = module(folder, (STACKS | BLENDS)[name], masks=True, batch_size=None, global_batch_size=8)
    images, targets = data.batch(epoch=1, step=1)
    dataset, schedule = data._feed.dataset("train", True), data._feed.schedule("train", True, 3, 8)
    for rank in range(8):
        own = dataset.finish(dataset.assemble(schedule.step(Position(1, 1), rank)), Destination())
        assert_equal(own, ([images[rank]], [targets[rank]]))


class Watcher(L.LightningModule):
    """Keeps its batches, and learns nothing."""

    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.zeros(())), []

    def training_step(self, batch):
        self.seen.append(batch)
        return self.weight**2

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


@pytest.mark.parametrize(
    "recipe",
    [ld.recipes.yolo(64, epochs=3, close_mosaic=1, mixup=0.5), ld.recipes.copy_paste(64)],
    ids=["yolo", "paste"],
)
def test_a_fit_resumes_within_an_epoch_on_another_number_of_workers(folder, tmp_path_factory, recipe):
    saved = tmp_path_factory.mktemp("saved")
    saver = ModelCheckpoint(saved, "{step}", every_n_train_steps=6, save_top_k=-1)
    options = {"recipe": recipe, "masks": True, "batch_size": 4}
    data = module(folder, [], num_workers=0, **options)
    whole = fitted(data, Watcher(), callbacks=saver, enable_checkpointing=True, limit_val_batches=0)
    resumed = fitted(
        module(folder, [], num_workers=2, **options), Watcher(), saved / "step=6.ckpt", limit_val_batches=0
    )
    assert len(resumed.seen) == 6
    assert_equal(resumed.seen, whole.seen[6:])
    assert_equal(resumed.seen[0], data.batch(epoch=1, step=2))


def test_keypoints_stay_on_their_paint_in_a_mirrored_mosaic():
    source = Painted()
    ops = [T.RandomHorizontalFlip(1), T.Mosaic(96), FLOATS]
    data = ld.DataModule(source, val=source, train_transforms=ops, keypoints=True, batch_size=4, seed=0)
    found, expected = [], []
    for image, target in zip(*data.batch(), strict=True):
        for points, label in zip(target["keypoints"], target["labels"], strict=True):
            for (x, y, is_labelled), level in zip(points.tolist(), [DOTS[0], DOTS[2], DOTS[1]], strict=True):
                if is_labelled:
                    found.append(255 * image[label - 1, int(y), int(x)].item())
                    expected.append(level)
    assert len(found) > 36  # more than the four images have themselves
    assert found == pytest.approx(expected, abs=2)


def test_companions_are_all_the_training_rows_and_no_others(folder):
    data = module(folder, [T.Mosaic(32)], target_format="padded", val_split=4, train_subset=8, batch_size=4)
    batches = [data.batch(epoch=epoch)["label"] for epoch in range(12)]
    companions = set()
    for label in batches:
        for ids, labels, own in zip(label["objects/id"], label["labels"], label["image/id"], strict=True):
            companions |= set((ids[labels > 0] // 10).tolist()) - {int(own)}
    assert companions == set((100 + data.indices("train")).tolist()) - {115}  # which has no box


@pytest.mark.parametrize("keep", [0, 100])
def test_an_unreadable_companion_is_named_and_costs_no_readable_row(folder, keep):
    path = folder / "train2017" / "000107.png"
    data, strict = module(folder, STACKS["mosaic"], on_error="skip"), module(folder, STACKS["mosaic"])
    data.setup()
    strict.setup()
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.warns(ld.DataWarning, match="000107.png") as caught:
        served = [int(target["image_id"]) for step in (0, 1) for target in data.batch(step=step)[1]]
    assert len(caught) == 1
    assert set(served) == set(range(100, 116)) - {107}
    with pytest.raises(ld.DataError, match=r"000107\.png"):
        [strict.batch(step=step) for step in (0, 1)]


def test_the_yolo_recipe_closes_its_mosaic_and_workers_follow(folder):
    recipe = ld.recipes.yolo(64, epochs=3, close_mosaic=1)
    data = module(folder, [], recipe=recipe, target_format="padded", num_workers=1)
    for epoch in 1, 2:
        batch = next(iter(data.loader("train", epoch=epoch)))
        assert_equal(batch, data.batch(epoch=epoch))
        label = batch["label"]
        is_own = (label["objects/id"] // 10 == label["image/id"][:, None])[label["labels"] > 0]
        assert is_own.all() == (epoch == 2)
    assert data.dims == (3, 64, 64)


def test_the_letterbox_of_the_yolo_recipe_is_undone(folder):
    data = module(folder, [], recipe=ld.recipes.yolo(64))
    _, targets = data.batch("val")
    ids, boxes, labels = ([target[name] for target in targets] for name in ("image_id", "boxes", "labels"))
    records = data.to_coco(ids, boxes, [torch.ones(len(own)) for own in boxes], labels)
    stored = json.loads((folder / "annotations" / "instances_val2017.json").read_text())["annotations"]
    np.testing.assert_allclose([record["bbox"] for record in records], [own["bbox"] for own in stored], atol=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eval_transforms": [T.Mosaic(32)]}, "Mosaic draws other rows .* evaluation"),
        ({"eval_transforms": [T.RandomApply([T.MixUp()])]}, "MixUp draws other rows .* evaluation"),
        ({"recipe": "copy_paste"}, "Pass masks=True"),
        ({"train_transforms": [T.MixUp(label_smoothing=0.1)]}, "Leave out label_smoothing"),
        ({"train_transforms": [T.Mosaic(8)] * 4}, "256 images into each sample, and the limit"),
        ({"recipe": "yolo", "target_format": "padded", "max_boxes": 11}, "Pass max_boxes=12"),
    ],
)
def test_what_cannot_be_combined_is_refused(folder, options, message):
    with pytest.raises((ValueError, ld.DataError), match=message):
        ld.CocoDataModule(folder, **options).setup()
