"""The files that the workloads read, made from the sample data."""

import os
import pickle
from pathlib import Path

import numpy as np
from PIL import Image

SAMPLES = Path(os.environ.get("LIGHTNING_DATA_SAMPLES", Path(__file__).resolve().parents[2] / "shared" / "data"))


def cifar(folder: Path) -> Path:
    """50,000 CIFAR-10 images, by repeating the samples."""
    with np.load(SAMPLES / "cifar" / "cifar10.npz") as sample:
        rows = np.arange(50_000) % len(sample["labels"])
        np.savez(folder / "cifar.npz", images=sample["images"][rows], labels=sample["labels"][rows])
    return folder / "cifar.npz"


def cifar_layout(folder: Path) -> None:
    """CIFAR-10's unpacked files at their real size."""
    with np.load(cifar(folder)) as arrays:
        planar, labels = arrays["images"][:10_000].transpose(0, 3, 1, 2), arrays["labels"][:10_000]
    content = pickle.dumps({"data": planar.reshape(10_000, -1), "labels": labels.tolist()})
    (folder / "cifar-10-batches-py").mkdir()
    for name in [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]:
        (folder / "cifar-10-batches-py" / name).write_bytes(content)


def imagenet(folder: Path, count: int = 576) -> Path:
    """A folder of `count` ImageNet JPEGs as they are, by repeating the samples."""
    files = sorted((SAMPLES / "imagenet").glob("*/*.JPEG"))
    return _linked(files, folder / f"imagenet{count}", count)


def shards_of(root: Path, length: int = 72) -> list[str]:
    """The images of a folder of classes, as the webdataset library packs them, in a folder beside it."""
    import webdataset

    files, classes = sorted(root.glob("*/*"), key=lambda file: int(file.stem)), sorted(root.iterdir())
    (folder := root.with_name("shards")).mkdir()
    with webdataset.ShardWriter(str(folder / "%03d.tar"), maxcount=length, verbose=0) as writer:
        for file in files:
            writer.write({"__key__": file.stem, "jpg": file.read_bytes(), "cls": classes.index(file.parent)})
    return sorted(map(str, folder.iterdir()))


def photos(folder: Path, samples: int = 16) -> Path:
    """A folder of 64 JPEGs of 12 megapixels at quality 90, by enlarging some samples."""
    files = []
    for number, original in enumerate(sorted((SAMPLES / "imagenet").glob("*/*.JPEG"))[:samples]):
        with Image.open(original) as image:
            size = (4000, 3000) if image.width >= image.height else (3000, 4000)
            files.append(folder / f"photo{number}.jpg")
            image.convert("RGB").resize(size, Image.Resampling.BICUBIC).save(files[-1], quality=90)
    return _linked(files, folder / "photos", 64)


def coco_label_masks(folder: Path, count: int = 192) -> Path:
    """``images`` and ``masks``: COCO's JPEGs, repeated, and their objects as palette PNGs with 0 for the background."""
    from pycocotools.coco import COCO

    coco = COCO(SAMPLES / "coco" / "annotations" / "instances_train2017.json")
    labels = {category: label for label, category in enumerate(sorted(coco.cats), 1)}
    records = list(coco.imgs.values())
    for name in "images", "masks":
        (folder / name).mkdir()
    for number in range(count):
        record = records[number % len(records)]
        plane = np.zeros((record["height"], record["width"]), np.uint8)
        for annotation in coco.imgToAnns[record["id"]]:
            plane[coco.annToMask(annotation) > 0] = labels[annotation["category_id"]]
        mask = Image.fromarray(plane)
        mask.putpalette(np.random.default_rng(0).bytes(3 * 256))
        mask.save(folder / "masks" / f"{number}.png")
        (folder / "images" / f"{number}.jpg").symlink_to(SAMPLES / "coco" / "train2017" / record["file_name"])
    (folder / "classes.txt").write_text("\n".join(["background", *(coco.cats[own]["name"] for own in labels)]))
    return folder


def _linked(files: list[Path], root: Path, count: int) -> Path:
    for number in range(0 if root.exists() else count):
        link = root / f"class{number % 8}" / f"{number}.jpg"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(files[number % len(files)])
    return root
