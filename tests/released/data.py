"""Small data sets that are the same on every machine. Stored files and pinned values depend on every byte here."""

import io
import json
import tarfile
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

CLASSES = ["ant", "bee", "cat"]
WORDS = ["the", "film", "was", "not", "good", "dull", "Café", "isn't", "long,", "fine!", "<br", "/>"]


def noise(*shape, start=0):
    """uint8 values that come from arithmetic, and not from a generator that a library may change."""
    numbers = np.arange(start, start + np.prod(shape), dtype=np.int64)
    return (numbers**2 % 251).astype(np.uint8).reshape(shape)


def picture(number):
    """Each has its own size, and its own range of values, so that autocontrast and equalisation change it."""
    pixels = noise(20 + number % 5 * 3, 32 - number % 4 * 4, 3, start=number)
    return pixels // (1 + number % 3) + number % 5


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG", compress_level=0)
    return file.getvalue()


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def write_photos(root="photos"):
    """24 images in three class folders, and a copy of the first in another class."""
    for number in range(24):
        _write(Path(root, CLASSES[number % 3], f"{number // 4}_{number}.png"), png(picture(number)))
    _write(Path(root, "bee", "9_copy.png"), png(picture(0)))
    return root


def write_coco(root="coco"):
    """16 images with 0 to 3 boxes each, some of them crowds, and category ids with gaps."""
    images, annotations = [], []
    for number in range(16):
        pixels = picture(number)
        height, width, _ = pixels.shape
        _write(Path(root, "train", f"{number}.png"), png(pixels))
        images.append({"id": 100 + number, "file_name": f"{number}.png", "height": height, "width": width})
        for place in range(number % 4):
            count = len(annotations)
            box = [0.5 + count % 5 * 2, 1.25 + count % 3 * 3, 4 + place * 3, 9.5 - place * 2]
            annotations.append(
                {
                    "id": 1 + count,
                    "image_id": 100 + number,
                    "category_id": [2, 5, 9][count % 3],
                    "bbox": box,
                    "area": box[2] * box[3] * 0.75,
                    "iscrowd": int(count % 7 == 6),
                }
            )
    categories = [{"id": number, "name": name} for number, name in zip([2, 5, 9], CLASSES, strict=True)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    _write(Path(root, "train", "_annotations.coco.json"), json.dumps(content).encode())
    return root


def write_shapes(root="shapes"):
    """`write_coco`'s images, with a triangle and three keypoints in each box."""
    path = Path(write_coco(root), "train", "_annotations.coco.json")
    content = json.loads(path.read_bytes())
    for category in content["categories"]:
        category["keypoints"] = ["nose", "left_eye", "right_eye"]
    for record in content["annotations"]:
        x, y, width, height = record["bbox"]
        record["segmentation"] = [[x, y, x + width, y + 1, x + 1, y + height]]
        record["keypoints"] = [x + 1, y + 3, 2, x + 1, y + 1, 1, x + 3, y + 2, 2]
    _write(path, json.dumps(content).encode())
    return root


def write_table(root="scans"):
    """30 images of 10 patients in one folder. It returns the path of the table of their tags and scores."""
    lines = ["id,patient,tags,score"]
    for number in range(30):
        _write(Path(root, f"{number}.png"), png(picture(number)[:16, :16]))
        tags = " ".join(name for name, step in zip(CLASSES, [2, 3, 7], strict=True) if number % step == 0)
        lines.append(f"{number}.png,{number // 3},{tags},{number**2 % 17 / 4}")
    _write(Path(f"{root}.csv"), "\n".join(lines).encode())
    return f"{root}.csv"


def write_masks(root="regions"):
    """16 images with label masks, and the names of their classes."""
    for number in range(16):
        _write(Path(root, "images", f"{number}.png"), png(picture(number)))
        _write(Path(root, "masks", f"{number}.png"), png(picture(number)[..., 0] % 3))
    _write(Path(root, "classes.txt"), "\n".join(CLASSES).encode())
    return root


def write_shards(root="shards"):
    """40 samples in 8 shards, each with a class and a patient."""
    for shard in range(8):
        with tarfile.open(None, "w", file := io.BytesIO(), format=tarfile.USTAR_FORMAT) as tar:
            for number in range(5 * shard, 5 * shard + 5):
                image = io.BytesIO()
                Image.fromarray(picture(number)[:16, :16]).save(image, "BMP")
                fields = {
                    "bmp": image.getvalue(),
                    "cls": b"%d" % (number % 3),
                    "json": b'{"patient": %d}' % (number // 3),
                }
                for field, content in fields.items():
                    member = tarfile.TarInfo(f"{number}.{field}")
                    member.size = len(content)
                    tar.addfile(member, io.BytesIO(content))
        _write(Path(root, f"{shard}.tar"), file.getvalue())
    return root


def write_reviews(root="reviews"):
    """40 reviews of 3 to 15 words, in the layout of IMDB."""
    for number in range(40):
        words = [WORDS[value % len(WORDS)] for value in noise(3 + number % 13, start=7 * number)]
        split = "train" if number < 30 else "test"
        label = "pos" if number % 2 else "neg"
        _write(Path(root, "aclImdb", split, label, f"{number}_5.txt"), " ".join(words).encode())
    return root


def photos_zip():
    """The bytes of a zip of 6 images in three class folders."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for number in range(6):
            content = io.BytesIO()
            Image.fromarray(picture(number)[:8, :8]).save(content, "BMP")
            archive.writestr(zipfile.ZipInfo(f"{CLASSES[number % 3]}/{number}.bmp"), content.getvalue())
    return file.getvalue()
