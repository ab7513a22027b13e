"""Splits, orders and draws are a stored format: checkpoints and published results refer to them.

The values here and in `pinned.json` were recorded from a release. If one moves, after a change or an upgrade, the
change is at fault. After adding a case, run `python -m tests.test_pinned`, which records only the new ones.
"""

import contextlib
import json
import tempfile
import warnings
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.sources.arrays import ArraySource
from tests import painted_regions
from tests.layouts import coco as painted
from tests.numbered_shards import NumberedShards, numbered, rows_in
from tests.released import data as generated
from tests.released.summary import close_to, summary

PINNED = Path(__file__).with_name("pinned.json")
IMAGES = (np.arange(40 * 24 * 30 * 3) ** 2 % 251).astype(np.uint8).reshape(40, 24, 30, 3)


def module(named=False, **options):
    columns = {"label": np.arange(40) % 3} | (
        {"path": [f"é/{row // 2}_{row}.png" for row in range(40)]} if named else {}
    )
    return ld.DataModule(ArraySource(IMAGES, columns), **options)


def crc(ops):
    images, _ = module(val_split=0, seed=3, recipe=ld.Recipe(ops, [])).batch(epoch=2)
    return zlib.crc32(images.numpy().tobytes())


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({}, [24, 25, 32, 33]),
        ({"named": True}, [6, 7, 15, 29]),
        ({"named": True, "groups": "\\d+"}, [8, 9, 10, 11]),
        ({"num_folds": 8, "fold": 1}, [17, 18, 19, 31, 36]),
    ],
)
def test_validation_rows_have_not_moved(options, rows):
    assert module(**options).indices("val").tolist() == rows


@pytest.mark.parametrize(
    ("labels", "options", "rows"),
    [
        (np.arange(40)[:, None] % [2, 5, 13] == 0, {"task": "multilabel", "val_split": 6}, [11, 15, 16, 32, 38, 39]),
        (
            np.arange(40)[:, None] % [2, 5, 13] == 0,
            {"task": "multilabel", "num_folds": 8, "fold": 1},
            [2, 22, 33, 35, 39],
        ),
        (np.arange(40) ** 2 % 17, {"task": "regression", "val_split": 6}, [11, 24, 26, 32, 33, 39]),
        (np.arange(40) % 3, {"test_split": 6}, [7, 11, 39]),
    ],
)
def test_validation_rows_of_other_tasks_have_not_moved(labels, options, rows):
    assert ld.ArrayDataModule((IMAGES, labels), **options).indices("val").tolist() == rows


@pytest.mark.parametrize(
    ("method", "rows"),
    [
        ("stratified", [29, 38, 18, 22, 9, 37]),
        ("nested", [8, 9, 12, 13, 28, 35]),
        ("per_class", [8, 9, 12, 13, 28, 35]),
    ],
)
def test_subsets_have_not_moved(method, rows):
    assert module(subset_method=method, train_subset=2 if method == "per_class" else 6).indices().tolist() == rows


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({}, [32, 17, 11, 13]),
        ({"balance_classes": True}, [12, 15, 30, 37]),
        ({"sample_weights": np.arange(40)}, [36, 27, 21, 23]),
        ({"repeats": 3}, [1, 1, 29, 29]),
        ({"substeps": 3}, [[25, 15, 26, 37], [4, 14, 9, 21], [36, 30, 5, 2]]),
    ],
)
def test_the_order_of_an_epoch_has_not_moved(options, rows):
    data = module(val_split=0, batch_size=4, seed=3, returns=["index"], **options)
    assert data.batch(epoch=2, step=1)[0].tolist() == rows


@pytest.mark.parametrize(
    ("layout", "options", "rows"),
    [
        ({}, {}, [152, 132, 282, 50, 55, 215, 208, 104, 106, 249]),
        ({"lanes": 3, "mixed_shards": 2}, {}, [38, 131, 129, 135, 270, 260, 276, 11, 8, 7]),
        ({}, {"repeats": 3}, [153, 158, 281, 281, 294, 214, 217, 254, 254, 101]),
        ({"lanes": 2}, {"shuffle": False}, [15, 16, 17, 18, 19, 165, 166, 167, 168, 169]),
        ({}, {"val_split": 0.2}, [152, 132, 289, 291, 144, 63, 68, 101, 116, 100]),
        ({}, {"num_folds": 3, "fold": 1}, [158, 136, 284, 142, 262, 39, 48, 237, 125, 124]),
        ({}, {"train_subset": 50}, [150, 153, 275, 260, 271, 277, 15, 14, 120, 121]),
    ],
)
def test_the_lanes_and_splits_of_shards_have_not_moved(layout, options, rows):
    source = NumberedShards([7, 0, 12, 9, 10, 1, 11, 10, 20, 20] * 3, **layout)
    assert rows_in(numbered(source, batch_size=10, **options).batch(epoch=2, step=3)) == rows


def test_the_usual_lanes_have_not_moved():
    assert [ld.ShardLayout([1] * shards).training_lanes(True) for shards in (255, 256, 1023, 1024)] == [4, 8, 8, 16]


@pytest.mark.parametrize(
    ("ops", "checksum"),
    [
        ([T.RandomCrop(24, 4), T.RandomHorizontalFlip(), T.RandomVerticalFlip()], 1271576374),
        ([T.CenterCrop(20), T.RandomQuarterTurn(), T.RandomChannelPermutation(0.5)], 2955622305),
        ([T.RandomResizedCrop(18)], 1325921436),
        ([T.RandomResizedCrop(18, interpolation="bicubic"), T.Normalize(0.4, 0.2)], 1924508341),
        ([T.LargeScaleJitter(20)], 3487041225),
        ([T.RandomChoice([T.RandomShortestSize([20, 28]), T.RandomSizeCrop(9, 20)]), T.CenterCrop(16)], 1663830456),
        ([T.RandomBrightness(0.2), T.RandomAffine(30, (0.1, 0.1), zoom=0.2)], 4084569527),
    ],
)
def test_draws_and_pixels_have_not_moved(ops, checksum):
    assert crc(ops) == checksum


FLIP = T.RandomHorizontalFlip()
FLOATS = T.ToRange(0, 1)

PIXEL_OPS = {
    "brightness": [T.ColorJitter(brightness=0.5)],
    "contrast": [T.ColorJitter(contrast=0.5)],
    "saturation": [T.ColorJitter(saturation=0.5)],
    "hue": [T.ColorJitter(hue=0.2)],
    "colour jitter": [T.ColorJitter(0.4, 0.4, 0.4, 0.1)],
    "colour jitter between crops": [T.RandomResizedCrop(20), T.ColorJitter(0.4, 0.4), T.RandomCrop(16), FLIP],
    "grayscale": [T.RandomGrayscale(0.5)],
    "blur": [T.GaussianBlur(5), FLOATS],
    "random brightness": [FLOATS, T.RandomBrightness(0.3)],
    "random contrast": [T.RandomContrast(0.4)],
    "random contrast of floats": [T.Normalize(0.4, 0.2), T.RandomContrast(0.4, value_range=(-1, 1))],
    "scaling": [T.ToRange(-1, 1), T.Clip(-0.5, 0.75), T.Flatten()],
    "AutoAugment imagenet": [T.AutoAugment()],
    "AutoAugment cifar10": [T.AutoAugment("cifar10", "bilinear", fill=128)],
    "AutoAugment svhn": [T.AutoAugment("svhn")],
    "RandAugment": [T.RandAugment()],
    "RandAugment strong": [T.RandAugment(3, 20, interpolation="bilinear", fill=90)],
    "TrivialAugmentWide": [T.TrivialAugmentWide()],
    "erasing": [T.RandomErasing(value=7)],
    "erasing with noise": [T.Normalize(0.4, 0.2), T.RandomErasing(mode="pixel")],
    "erasing with a colour": [T.Normalize(0.4, 0.2), T.RandomErasing(0.8, mode="rand")],
    "erasing in splits": [FLOATS, T.RandomErasing(1.0, splits=2)],
    "MixUp": [FLOATS, T.MixUp(0.8)],
    "CutMix": [FLOATS, T.CutMix(label_smoothing=0.1)],
    "MixUp or CutMix": [FLOATS, T.RandomChoice([T.MixUp(0.2, p=0.7), T.CutMix()])],
    "RandomApply": [T.RandomApply([T.ColorJitter(0.5), FLIP], 0.6), T.RandomVerticalFlip()],
    "RandomChoice": [T.RandomChoice([T.RandomGrayscale(1.0), [FLIP, T.ColorJitter(0.5)]], p=[0.3, 0.7])],
    "Views": [FLIP, T.Views([T.RandomResizedCrop(16)], [T.RandomResizedCrop(12), T.RandomGrayscale(0.5)])],
    "shear": [T.RandomAffine(20, scale=(0.8, 1.2), shear=10, interpolation="bilinear", fill=50)],
    "reflecting pad": [T.RandomCrop(24, 5, padding_mode="reflect")],
    "symmetric pad": [T.RandomCrop(24, 5, padding_mode="symmetric")],
    "edge pad": [T.RandomCrop(24, 5, padding_mode="edge")],
    "square": [T.PadToSquare(9), T.Resize(17)],
    "pad": [T.Pad((1, 2, 3, 4), 9), T.Pad(2, padding_mode="edge")],
    "one grey channel": [T.Grayscale()],
    "solarize": [T.RandomSolarize(100)],
    "TenCrop": [T.TenCrop(13)],
    "TimmRandAugment": [T.TimmRandAugment()],
    "rotation": [T.RandomRotation(40, "bilinear", center=(4, 9), fill=50)],
}

BOX_OPS = {
    "flips": [FLIP, T.RandomVerticalFlip(), T.RandomQuarterTurn()],
    "crop": [T.RandomCrop(18, 3), T.CenterCrop(14)],
    "reflecting pad": [T.RandomCrop(24, 8, padding_mode="reflect")],
    "resizes": [T.RandomResize(16, 30), T.PadToSquare(), T.Resize(25)],
    "resized crop": [T.RandomResizedCrop(16, scale=(0.3, 1.0))],
    "choice": [
        T.RandomChoice([T.RandomShortestSize([20, 28], 36), [T.RandomSizeCrop(9, 18), T.Resize(20, max_size=36)]])
    ],
    "jitter": [T.LargeScaleJitter(24), T.ColorJitter(0.3)],
    "warp": [T.RandomAffine(25, (0.1, 0.1), (0.8, 1.2), 10), FLIP],
    "policy": [T.RandAugment(2, 15)],
    "rotation": [T.Pad(2), T.RandomRotation(50, expand=True), T.Resize((24, 24))],
}

COMPANION_OPS = {
    "mosaic": [T.Mosaic(20, p=0.7), T.RandomScaleShift(24), FLIP, T.RandomHSV()],
    "mixup": [FLIP, T.MixUp(4, p=0.7)],
    "by epoch": [T.ByEpoch({0: [T.RandomApply([T.Mosaic(12)])], 2: [T.Resize(20)]}), FLIP],
}

INDEXED = {"batch_size": 6, "seed": 3, "returns": ["index", "label"]}
TAGS = {"label_column": "tags", "label_separator": " "}
SCORES = {"label_column": "score", "task": "regression"}

RECIPES = {
    "affine": {},
    "cifar10": {},
    "cold_posterior": {},
    "deit": {"image_size": 16},
    "dino": {"image_size": 16, "local_crops": 2},
    "imagenet": {"image_size": 16},
    "simclr": {"image_size": 16, "blur": False},
    "vdm": {"augment": True, "permute_channels": True},
    "vit": {"image_size": 16},
}


def augmented(ops, dtype=np.uint8):
    images = np.stack([generated.picture(number)[:20, :20] for number in range(40)])
    if dtype != np.uint8:
        images = images.astype(dtype) / 255
    data = ld.ArrayDataModule((images, np.arange(40) % 3), val_split=0, seed=3, recipe=ld.Recipe(ops, []))
    return [data.batch(epoch=epoch) for epoch in range(4)]


def by_recipe(name):
    arrays = generated.noise(20, 32, 32, 3), np.arange(20) % 2
    data = ld.ArrayDataModule(arrays, batch_size=8, seed=3, recipe={"name": name, **RECIPES[name]})
    return data.batch(epoch=1), data.batch("val")


def with_boxes(ops, target_format, **options):
    if target_format == "padded":
        options |= {"pad_to": 48, "max_boxes": 30}
    if ops is not None:
        options["recipe"] = ld.Recipe([*ops, FLOATS], [T.Resize(18, max_size=30), FLOATS])
    coco = generated.write_coco()
    data = ld.CocoDataModule(coco, target_format=target_format, batch_size=12, val_split=4, seed=3, **options)
    return data.batch(epoch=1), data.batch(epoch=2), data.batch("val"), data.classes


def with_shapes(ops):
    folder = generated.write_shapes()
    recipe = ld.Recipe([*ops, FLOATS], [])
    data = ld.CocoDataModule(folder, masks=True, keypoints=True, recipe=recipe, batch_size=12, val_split=4, seed=3)
    return data.batch(epoch=1), data.batch("val")


def pasted():
    folder = Path("painted")
    painted.write(folder, None)
    painted.add_masks(folder)
    return ld.CocoDataModule(folder, masks=True, recipe=ld.recipes.copy_paste(48), batch_size=8, seed=3).batch(epoch=1)


def with_masks(recipe):
    data = painted_regions.painted(recipe=recipe, seed=3, returns=("image", "mask", "original_mask"))
    return data.batch(epoch=1)[:2], data.batch(epoch=2)[:2], data.batch("val")


def mixed(ops=(), **options):
    recipe = ld.Recipe([FLIP, *ops], [])
    members = [module(train_subset=count, recipe=recipe) for count in (30, 7)]
    data = ld.MixtureDataModule(members, batch_size=8, seed=3, returns=["image", "label", "index"], **options)
    return data.batch(epoch=0), data.batch(epoch=5, step=3)


def mixed_boxes():
    recipe = ld.Recipe([T.Mosaic(12, p=0.5), FLIP], [])
    members = [ld.CocoDataModule(generated.write_coco(), recipe=recipe, val_split=count) for count in (4, 10)]
    return ld.MixtureDataModule(members, weights=[1, 2], batch_size=6, seed=3).batch(epoch=1)


def side_by_side(**options):
    members = {f"of {count}": module(train_subset=count, batch_size=4, train_transforms=[FLIP]) for count in (30, 9)}
    data = ld.CombinedDataModule(members, **options)
    return data.batch(epoch=0), data.batch(epoch=3, step=1)


def rows_of(data):
    """Those of each split, and the first batch of an epoch."""
    return [data.indices(split).tolist() for split in ("train", "val")], data.batch(epoch=2)


def from_table(**options):
    table = generated.write_table()
    return rows_of(ld.ImageFolderDataModule("scans", labels_file=table, **INDEXED, **options))


def from_shards(**options):
    return rows_of(ld.WebDatasetDataModule(generated.write_shards(), **INDEXED, **options))


def evaluated_in_lanes():
    source = NumberedShards([7, 0, 12, 9, 10, 1, 11], eval_lanes=3)
    return [rows_in(batch) for batch in numbered(source, source, batch_size=10).loader("val")]


def with_stand_ins():
    source = NumberedShards([30, 20, 40, 30] * 3, unreadable=[3, 100])
    data = numbered(source, batch_size=360, on_error="skip")
    with warnings.catch_warnings(action="ignore", category=ld.DataWarning):
        return rows_in(data.batch(epoch=1))


def one_by_one(ops):
    samples = module(val_split=0, seed=3, recipe=ld.Recipe(ops, [])).dataset("train")
    torch.manual_seed(0)
    return [samples[index] for index in (0, 7, 7)]


def reviews(**options):
    data = ld.IMDBDataModule(generated.write_reviews(), download=False, batch_size=8, seed=3, **options)
    return data.batch(epoch=1), data.batch("val"), data.batch("test")


def photos(**options):
    """A batch twice over: with a cache, as it is filled and as it is read."""
    recipe = ld.Recipe([T.RandomResizedCrop(12), FLIP], [T.Resize(14), T.CenterCrop(12)])
    make = partial(ld.ImageFolderDataModule, generated.write_photos(), batch_size=16, seed=3, recipe=recipe, **options)
    return [(data.batch(epoch=1), data.batch("val")) for data in (make(), make())]


def folds(rows, num_groups, num_classes, num_folds):
    values = generated.noise(2, rows).astype(np.int64)
    groups = (values[0] + np.arange(rows) // 3) % num_groups
    arrays = np.zeros((rows, 1, 1, 1), np.uint8), (values[1] + groups) // 2 % num_classes
    return [
        ld.ArrayDataModule(arrays, groups=groups, num_folds=num_folds, fold=fold).indices("val").tolist()
        for fold in range(num_folds)
    ]


CASES = {
    **{f"pixels: {name}": partial(augmented, ops) for name, ops in PIXEL_OPS.items()},
    "floats: geometry": partial(augmented, [T.RandomResizedCrop(14), FLIP], np.float32),
    "floats: colour": partial(augmented, [T.ColorJitter(0.4, 0.4, 0.4, 0.1), T.RandomGrayscale(0.3)], np.float32),
    **{f"recipe: {name}": partial(by_recipe, name) for name in RECIPES},
    **{
        f"boxes: {name}, {target_format}": partial(with_boxes, ops, target_format)
        for name, ops in BOX_OPS.items()
        for target_format in ("torchvision", "huggingface", "padded")
    },
    **{f"companions: {name}": partial(with_boxes, ops, "torchvision") for name, ops in COMPANION_OPS.items()},
    "companions: yolo": partial(with_boxes, None, "huggingface", recipe=ld.recipes.yolo(32, 3, 1, mixup=0.5)),
    "companions: copy-paste": pasted,
    **{f"shapes: {name}": partial(with_shapes, ops) for name, ops in BOX_OPS.items() if "pad" not in name},
    "shapes: mosaic": partial(with_shapes, COMPANION_OPS["mosaic"]),
    "boxes: original ids": partial(with_boxes, None, "torchvision", category_ids="original"),
    "boxes: cached": partial(with_boxes, BOX_OPS["jitter"], "padded", cache="cache", cache_max_side=16),
    "boxes: detr": partial(with_boxes, None, "huggingface", recipe=ld.recipes.detr(max_size=40)),
    **{f"masks: {name}": partial(with_masks, ld.Recipe(ops, [])) for name, ops in BOX_OPS.items()},
    "masks: CutMix": partial(with_masks, ld.Recipe([T.RandomCrop(30), T.CutMix()], [])),
    "masks: segmentation": partial(with_masks, ld.recipes.segmentation(24)),
    "masks: ade20k": partial(with_masks, ld.recipes.ade20k(24)),
    "mixture: by weights": partial(mixed, weights=[1, 4]),
    "mixture: in order": partial(mixed, weights=[3, 1], shuffle=False),
    "mixture: MixUp": partial(mixed, [FLOATS, T.MixUp()]),
    "mixture: repeats": partial(mixed, weights=[2, 1], repeats=2),
    "mixture: companions": mixed_boxes,
    "combined: longest member": side_by_side,
    "combined: shortest member": partial(side_by_side, epoch_of="of 9"),
    "tags: groups": partial(from_table, **TAGS, groups="patient", val_split=0.25),
    "tags: group folds": partial(from_table, **TAGS, groups="patient", num_folds=3, fold=1),
    "tags: subset": partial(from_table, **TAGS, train_subset=10),
    "tags: test split": partial(from_table, **TAGS, test_split=6),
    "scores: folds": partial(from_table, **SCORES, num_folds=4, fold=2),
    "scores: group folds": partial(from_table, **SCORES, groups="patient", num_folds=3, fold=1),
    "scores: subset": partial(from_table, **SCORES, train_subset=10),
    "scores: weights and repeats": partial(from_table, **SCORES, sample_weights="patient", repeats=2),
    "shards: holdouts": partial(from_shards, val_split=0.2, test_split=0.2),
    "shards: nested subset": partial(from_shards, val_split=0.1, train_subset=12, subset_method="nested"),
    "shards: groups": partial(from_shards, groups="json.patient", val_split=0.25),
    "shards: evaluation in lanes": evaluated_in_lanes,
    "shards: stand-ins": with_stand_ins,
    "samples: crops": partial(one_by_one, [T.RandomResizedCrop(12), FLIP]),
    "samples: MixUp": partial(one_by_one, [FLOATS, T.MixUp()]),
    "text: cut": partial(reviews, num_words=10, sequence_length=6),
    "text: whole": partial(reviews, sequence_length=None, returns=["tokens", "attention_mask", "label", "index"]),
    "text: folds": partial(reviews, num_folds=3, fold=1),
    "files: plain": photos,
    "files: grey": partial(photos, channels=1),
    "files: cached": partial(photos, cache="cache"),
    "files: cached and shrunk": partial(photos, cache="cache", cache_max_side=16),
    "files: group folds": partial(photos, groups=r"/(\d+)_", num_folds=3, fold=2),
    "group folds: few groups": partial(folds, 60, 12, 3, 4),
    "group folds: many groups": partial(folds, 900, 200, 7, 5),
    "group folds: one class": partial(folds, 50, 11, 1, 3),
}
BLURRED = "pixels: blur", "recipe: dino"  # the last bit of a weight can move a few pixels by a level


@pytest.mark.parametrize("name", CASES)
def test_batches_have_not_moved(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recorded = json.loads(PINNED.read_text("utf-8"))[name]
    tolerance = 0.03 if name in BLURRED else 1e-3
    assert summary(CASES[name]()) == close_to(recorded, tolerance)


def record_new_cases():
    pinned = json.loads(PINNED.read_text("utf-8"))
    for name in CASES:
        if name not in pinned:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                pinned[name] = summary(CASES[name]())
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in pinned.items()]
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


if __name__ == "__main__":
    record_new_cases()
