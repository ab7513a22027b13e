"""A small DataModule for every task, batch layout, recipe and device op. Their files are drawn here.

The tests on fake CUDA tensors and those on a real GPU both go through `CASES`.
"""

import io
import tarfile
from functools import partial

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_structure

import lightning_data as ld
from lightning_data import transforms as T
from tests.layouts import coco, imagefolder, segmentation
from tests.released.data import noise, write_reviews

NORMALIZE = T.Normalize((0.5, 0.4, 0.3), (0.2, 0.25, 0.3))
MIXING = T.RandomChoice([T.MixUp(label_smoothing=0.1), T.CutMix()])
TARGET_FORMATS = "torchvision", "huggingface", "padded", "yolo"

_LABELS = {
    "multiclass": np.arange(24) % 3,
    "multilabel": np.arange(24)[:, None] % [2, 3, 5] == 0,
    "regression": np.linspace(-1, 1, 24),
}


def write_files(folder):
    imagefolder.write(folder / "photos", None)
    segmentation.write(folder / "regions")
    coco.write(folder / "coco", None)
    coco.add_masks(folder / "coco")
    coco.add_keypoints(folder / "coco")
    write_reviews(folder / "reviews")
    _write_shards(folder / "shards", sorted(folder.glob("photos/train/*/*.jpg")))
    return folder


def _write_shards(folder, photos):
    folder.mkdir()
    for shard, name in enumerate(["train-0", "train-1", "train-2", "val-0"]):
        with tarfile.open(folder / f"{name}.tar", "w") as archive:
            for number, photo in enumerate(photos[shard::9]):
                shape = photo.parent.name
                label, caption = imagefolder.CLASSES.index(shape), "a " + "big " * (number % 3) + shape
                parts = {"jpg": photo.read_bytes(), "cls": b"%d" % label, "txt": caption.encode()}
                for suffix, content in parts.items():
                    member = tarfile.TarInfo(f"{photo.stem}.{suffix}")
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))


def arrays(files, task="multiclass", channels=3, dtype=np.uint8, **options):
    images = noise(24, 32, 32, channels)
    if dtype != np.uint8:
        images = images.astype(dtype) / 255
    return ld.ArrayDataModule((images, _LABELS[task]), task=task, val_split=6, **options)


def with_ops(files, ops, **options):
    return arrays(files, recipe=ld.Recipe(ops, [NORMALIZE]), **options)


def photos(files, **options):
    return ld.ImageFolderDataModule(files / "photos", **options)


def shards(files, **options):
    return ld.WebDatasetDataModule(files / "shards", recipe=ld.recipes.imagenet(32), **options)


def objects(files, target_format="torchvision", **options):
    if target_format == "padded":
        options |= {"pad_to": 96, "max_boxes": 16}
    options.setdefault("recipe", ld.recipes.detr(96, input_range=(0, 1)))
    return ld.CocoDataModule(files / "coco", target_format=target_format, **options)


def regions(files, **options):
    options.setdefault("recipe", ld.Recipe([T.RandomResize(24, 48), NORMALIZE], [T.Resize(40), NORMALIZE]))
    options.setdefault("returns", ("image", "mask", "original_mask", "placement"))
    return ld.SegmentationDataModule(files / "regions", **options)


def reviews(files, **options):
    return ld.IMDBDataModule(files / "reviews", download=False, sequence_length=None, val_split=6, **options)


def mixture(files, member, **options):
    return ld.MixtureDataModule([member(files), member(files)], **options)


def combined(files, **options):
    members = {"photos": photos(files, recipe=ld.recipes.deit(32), **options), "arrays": arrays(files, **options)}
    return ld.CombinedDataModule(train=members, val=members)


_OPS = {
    "light": [NORMALIZE, T.RandomBrightness(0.3), T.RandomContrast(0.3, (-2, 2)), T.Clip(-1, 1)],
    "channels": [T.ToRange(-1, 1), T.RandomChannelPermutation(), T.Flatten()],
    "two scalings": [T.ToRange(0, 255), NORMALIZE],
    "warp": [NORMALIZE, T.RandomAffine(20, (0.1, 0.1), shear=5, fill=1)],
    "erasing": [NORMALIZE, T.RandomErasing(1, value=(1, 2, 3)), T.RandomErasing(1, mode="rand", count=2)],
    "branches": [NORMALIZE, T.RandomApply([T.RandomBrightness(0.3)]), T.RandomChoice([T.Clip(0, 1), T.Clip(-1, 0)])],
    "bytes": [T.MixUp(), T.CutMix(), T.RandomBrightness(0.3), T.RandomErasing(1, mode="pixel"), T.Clip(9, 300)],
    "by epoch": [NORMALIZE, T.ByEpoch({0: [MIXING], 1: []})],
    "ten crops": [T.TenCrop(20), NORMALIZE],
    "a callable": [T.ToRange(0, 1), torch.sqrt],
}

RECIPES = {
    "ade20k": partial(regions, recipe=ld.recipes.ade20k(32)),
    "affine": partial(arrays, recipe=ld.recipes.affine(contrast=0.2)),
    "cifar10": partial(arrays, recipe="cifar10"),
    "cifar100": partial(arrays, recipe="cifar100"),
    "cold_posterior": partial(arrays, recipe="cold_posterior"),
    "copy_paste": partial(objects, masks=True, recipe=ld.recipes.copy_paste(64)),
    "deit": partial(photos, recipe=ld.recipes.deit(32, erase_prob=0.8)),
    "detr": partial(objects, target_format="huggingface", recipe=ld.recipes.detr(96)),
    "dino": partial(photos, recipe=ld.recipes.dino(32, local_crops=2)),
    "fashion_mnist": partial(arrays, channels=1, recipe="fashion_mnist"),
    "imagenet": partial(photos, recipe=ld.recipes.imagenet(32)),
    "mnist": partial(arrays, channels=1, recipe="mnist"),
    "plain": partial(arrays, recipe="plain"),
    "pretrained": partial(photos, recipe={"name": "pretrained", "weights": "ResNet18_Weights.IMAGENET1K_V1"}),
    "segmentation": partial(regions, recipe=ld.recipes.segmentation(32)),
    "simclr": partial(photos, recipe=ld.recipes.simclr(32)),
    "vdm": partial(arrays, recipe=ld.recipes.vdm(True, True), returns=("image", "augmented")),
    "vit": partial(photos, recipe=ld.recipes.vit(32, erase_prob=0.8)),
    "yolo": partial(objects, target_format="yolo", recipe=ld.recipes.yolo(64, mixup=0.5)),
}

_WITH_PARTS = {name: partial(objects, target_format=name, masks=True, keypoints=True) for name in TARGET_FORMATS}

CASES = {
    **{f"recipe: {name}": make for name, make in RECIPES.items()},
    **{f"ops: {name}": partial(with_ops, ops=ops) for name, ops in _OPS.items()},
    "tags": partial(with_ops, ops=[NORMALIZE, MIXING], task="multilabel"),
    "scores": partial(with_ops, ops=[NORMALIZE, T.MixUp()], task="regression"),
    "floats": partial(with_ops, ops=[NORMALIZE], dtype=np.float32),
    "columns": partial(photos, image_size=32, returns={"x": "image", "at": "index", "file": "path"}),
    "substeps": partial(with_ops, ops=[NORMALIZE, MIXING], substeps=2),
    "shards": partial(shards, returns=("image", "label", "txt")),
    "captions": partial(shards, text_column="txt"),
    "text": partial(reviews, returns=("tokens", "attention_mask", "label")),
    **{f"objects: {name}": make for name, make in _WITH_PARTS.items()},
    "objects: substeps": partial(objects, target_format="padded", substeps=2),
    "label masks": regions,
    "mixture: classes": partial(mixture, member=partial(with_ops, ops=[NORMALIZE, MIXING])),
    "mixture: views": partial(mixture, member=RECIPES["simclr"]),
    "mixture: text": partial(mixture, member=reviews),
    "mixture: label masks": partial(mixture, member=regions),
    **{f"mixture: {name}": partial(mixture, member=make) for name, make in _WITH_PARTS.items()},
    "combined": combined,
}


def make(name, files, **options):
    """The DataModule of a case."""
    return CASES[name](files, **{"batch_size": 4, "seed": 3, "num_workers": 0} | options)


def loaders(data, device):
    """The training and validation loaders of a DataModule, or of each of its members."""
    members = data.members().values() if isinstance(data, ld.CombinedDataModule) else [data]
    return [member.loader(split, device=device) for member in members for split in ("train", "val")]


def paired_tensors(batches, expected):
    """The tensors of two nests side by side. Their shapes, their types and everything else must be equal."""
    assert tree_structure(batches) == tree_structure(expected)
    pairs = []
    for own, other in zip(tree_leaves(batches), tree_leaves(expected), strict=True):
        if isinstance(other, torch.Tensor):
            assert (own.shape, own.dtype) == (other.shape, other.dtype)
            pairs.append((own, other))
        else:
            assert own == other
    assert pairs
    return pairs
