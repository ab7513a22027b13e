"""Small data sets that are the same on every machine. Stored files and pinned values depend on every byte here."""

import io
import json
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
