"""A data set of four images in each format, with the one file of it that a test damages."""

import io
import json
import tarfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

import lightning_data as ld
from lightning_data.cli import main
from tests import mutation
from tests.layouts import ade20k, cityscapes, voc, vocsegmentation
from tests.layouts.segmentation import COLOURS, labels_of, save, write_pair
from tests.layouts.webdataset import sample, write_shard, write_shards

NAMES = ["im0", "im1", "im2", "im3"]


class Case(NamedTuple):
    """`open` takes further options.

    If the file `is_checksummed`, no damage may change a batch. If it `describes_others`, an error may name those.
    """

    file: Path
    open: Callable
    damage: Callable = mutation.of_text
    is_checksummed: bool = False
    describes_others: bool = False


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def images(folder):
    for number, name in enumerate(NAMES):
        save(folder / f"{name}.png", COLOURS[labels_of(number, (12, 16))])
    return folder


def table(root, name, **options):
    frame = pd.DataFrame({"id": NAMES, "kind": ["cat", "dog"] * 2, "tags": ["a b", "b", "", "c a"]})
    frame = frame.assign(score=[0.5, 1, -2, 3e3], vector=[[0, 1], [1, 1], [1, 0], [0, 0]], site=[1, 2, 2, 3])
    file, damage = root / name, mutation.of_text
    if name.endswith(".csv"):
        frame.to_csv(file, index=False)
    elif name.endswith(".jsonl"):
        frame.to_json(file, orient="records", lines=True)
    elif name.endswith(".parquet"):
        frame.to_parquet(file, compression=None)
        damage = mutation.of_bytes
    else:
        frame.to_excel(file, index=False)
        damage = partial(mutation.of_zip, ending=("sheet1.xml", "Strings.xml"), damage=mutation.of_text)
    options = {"labels_file": file, "groups": "site"} | options
    return Case(file, partial(ld.ImageFolderDataModule, images(root / "images"), **options), damage)


def yolo(root, damaged, line="1 0.5 0.5 0.25 0.5", more="", **options):
    images(root / "images/train")
    for name in NAMES:
        put(root / f"labels/train/{name}.txt", f"{line}\n0{line[1:]}\n")
    put(root / "list.txt", "".join(f"./images/train/{name}.png\n" for name in NAMES))
    put(root / "data.yaml", f"path: .\ntrain: list.txt\nnames:\n  0: cat\n  1: 'dog'\n{more}")
    module = partial(ld.YoloDataModule, root / "data.yaml", **options)
    return Case(root / damaged, module, mutation.of_paths, describes_others=damaged == "list.txt")


def pascal(root, damaged, damage=mutation.of_text, **options):
    images(root / "JPEGImages")
    objects = [voc.element("cat", 1, 2, 8, 9), voc.element("dog", 9, 1, 16, 6, "<difficult>0</difficult>")]
    numbers = np.zeros((12, 16), np.uint8)
    numbers[1:9, :8], numbers[:6, 8:] = 1, 2
    for name in NAMES:
        put(root / f"Annotations/{name}.xml", voc.annotation(objects, 16, 12, f"<filename>{name}.png</filename>"))
        save(root / f"SegmentationObject/{name}.png", numbers)
    put(root / "ImageSets/Main/train.txt", "\n".join(NAMES))
    return Case(root / damaged, partial(ld.VOCDataModule, root, **options), damage, damage is mutation.of_bytes)


def coco(root, keys, **options):
    masks = [[[2, 2, 9, 2, 9, 8.5]], {"size": [12, 16], "counts": [30, 4, 158]}, {"size": [12, 16], "counts": "n04n4"}]
    common = {"category_id": 1, "bbox": [2, 2, 7, 8], "keypoints": [3, 3, 2, 4, 5, 1, 0, 0, 0]}
    pose = {"keypoints": ["nose", "left_eye", "right_eye"], "skeleton": [[1, 2], [1, 3]], "flip_idx": [0, 2, 1]}
    content = {
        "images": [{"id": n, "file_name": f"{name}.png", "height": 12, "width": 16} for n, name in enumerate(NAMES)],
        "annotations": [{"id": n, "image_id": n, "segmentation": mask} | common for n, mask in enumerate(masks)],
        "categories": [{"id": 1, "name": "cat"} | pose],
    }
    file = put(images(root / "train") / "_annotations.coco.json", json.dumps(content))
    return Case(file, partial(ld.CocoDataModule, root, **options), partial(mutation.of_json, keys=keys))


def masks(root, name, text, stored=None, damage=mutation.of_text):
    for number, image in enumerate(NAMES):
        write_pair(root / f"images/{image}.png", root / f"masks/{image}.png", number, stored)
    return Case(put(root / name, text), partial(ld.SegmentationDataModule, root), damage, describes_others=True)


def mask_file(root, extension):
    case = masks(root, "classes.txt", "sky\nroad\ncar\ntree\n")
    (root / "masks/im1.png").unlink()
    file, labels = root / f"masks/im1.{extension}", labels_of(1)
    if extension == "npy":
        np.save(file, labels)
    else:
        Image.fromarray(labels).save(file)
    return Case(
        file, case.open, lambda content, rng: mutation.of_bytes(content[:200], rng) + content[200:], extension == "png"
    )


def benchmark(root, layout, module, damaged, damage=mutation.of_text):
    layout.write(root)
    return Case(
        next(root.rglob(damaged)), partial(module, root), damage, damage is mutation.of_bytes, damaged == "train.txt"
    )


def shard_fields(root):
    def damage(content, rng):
        """Of one field, in a tar that is sound."""
        with tarfile.open(fileobj=io.BytesIO(content)) as old, tarfile.open(None, "w", file := io.BytesIO()) as new:
            chosen = rng.choice(old.getmembers())
            for member in old.getmembers():
                field = old.extractfile(member).read()
                if member is chosen:
                    field = (mutation.of_json if member.name.endswith("json") else mutation.of_text)(field, rng)
                member.size = len(field)
                new.addfile(member, io.BytesIO(field))
        return file.getvalue()

    file = write_shard(root / "0.tar", [sample(number) | {"npy": np.arange(3)} for number in range(4)])
    returns = ["image", "label", "txt", "npy", "json.number", "json.of.patient"]
    return Case(file, partial(ld.WebDatasetDataModule, root, returns=returns), damage)


def compressed_shard(root):
    file = write_shard(root / "0.tar.gz", map(sample, range(4)))
    return Case(file, partial(ld.WebDatasetDataModule, root, lengths=4, classes=3), mutation.of_bytes, True)


def shard_lengths(root, name, content):
    write_shards(root, [4], "{}.tar")
    file = put(root / name, json.dumps(content))
    return Case(file, partial(ld.WebDatasetDataModule, root, classes=3), mutation.of_json, True, True)


def shard_index(root):
    write_shards(root / "shards", [2, 2])
    file = root / "shards.index"
    assert main(["index", str(root / "shards"), "--output", str(file), "--field", "json.of.patient"]) == 0
    module = partial(ld.WebDatasetDataModule, root / "shards", index=file, groups="json.of.patient")
    return Case(file, module, partial(mutation.of_zip, ending=".json", damage=mutation.of_json))


POSE = {"line": "1 0.5 0.5 0.5 0.5 0.4 0.4 2 0.6 0.5 1", "more": "kpt_shape: [2, 3]\nflip_idx: [1, 0]\n"}
COLOURED = [(0, 0, 0), (128, 0, 0), (0, 128, 0), (0, 0, 64)]

CASES = {
    "csv of classes": partial(table, name="labels.csv", label_column="kind"),
    "csv of tags": partial(table, name="labels.csv", label_column="tags", label_separator=" "),
    "csv of scores": partial(table, name="labels.csv", label_column="score", task="regression"),
    "csv of vectors": partial(table, name="labels.csv", label_column="vector", task="regression"),
    "json lines": partial(table, name="labels.jsonl", label_column="vector"),
    "parquet": partial(table, name="labels.parquet", label_column="kind"),
    "excel": partial(table, name="labels.xlsx", label_column="kind"),
    "yolo yaml": partial(yolo, damaged="data.yaml", keypoints=True, **POSE),
    "yolo list": partial(yolo, damaged="list.txt"),
    "yolo boxes": partial(yolo, damaged="labels/train/im1.txt"),
    "yolo polygons": partial(yolo, damaged="labels/train/im1.txt", line="1 0.1 0.1 0.9 0.2 0.5 0.8", masks=True),
    "yolo poses": partial(yolo, damaged="labels/train/im1.txt", keypoints=True, **POSE),
    "voc xml": partial(pascal, damaged="Annotations/im1.xml"),
    "voc list": partial(pascal, damaged="ImageSets/Main/train.txt"),
    "voc object mask": partial(pascal, damaged="SegmentationObject/im1.png", damage=mutation.of_bytes, masks=True),
    "coco masks": partial(coco, keys=["segmentation"], masks=True),
    "coco keypoints": partial(coco, keys=["keypoints", "skeleton", "flip_idx"], keypoints=True),
    "class lines": partial(masks, name="classes.txt", text="0 sky\n1 road\n2 car\n3 tree\n"),
    "class colours": partial(
        masks, name="class_dict.csv", text="name,r,g,b\na,0,0,0\nb,128,0,0\nc,0,128,0\nd,0,0,64\n", stored=COLOURED
    ),
    "class json": partial(
        masks, name="id2label.json", text=json.dumps(dict(enumerate("abcd"))), damage=mutation.of_json
    ),
    "mask list": partial(masks, name="splits/train.txt", text="im0\nim1.png\nimages/im2.png masks/im2.png\nim3\n"),
    "png mask": partial(mask_file, extension="png"),
    "tiff mask": partial(mask_file, extension="tif"),
    "npy mask": partial(mask_file, extension="npy"),
    "ade20k names": partial(benchmark, layout=ade20k, module=ld.ADE20KDataModule, damaged="objectInfo150.txt"),
    "cityscapes mask": partial(
        benchmark,
        layout=cityscapes,
        module=ld.CityscapesDataModule,
        damaged="ulm_000004_*labelIds.png",
        damage=mutation.of_bytes,
    ),
    "voc class list": partial(
        benchmark, layout=vocsegmentation, module=ld.VOCSegmentationDataModule, damaged="train.txt"
    ),
    "shard fields": shard_fields,
    "compressed shard": compressed_shard,
    "shard info": partial(
        shard_lengths, name="_info.json", content={"splits": {"train": {"filenames": ["0.tar"], "shard_lengths": [4]}}}
    ),
    "shard stats": partial(shard_lengths, name="0_stats.json", content={"count": 5, "successes": 4}),
    "shard index": shard_index,
}
