"""The masks in VOC's ``SegmentationObject``: palette images in which k marks the k-th object of the XML file."""

import io
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from lightning_data.decoding.picture import open_stored
from lightning_data.errors import DataError
from lightning_data.files.trees import Tree
from lightning_data.formats.label_files import contents
from lightning_data.formats.voc.annotations import Annotation

_VOID = 255  # outlines, and what was not labelled


def object_masks(tree: Tree, paths: Sequence[str], annotations: Sequence[Annotation]) -> Iterator[np.ndarray | None]:
    """An (H, W) bool array for each object of each image in turn, or `None` if no pixel has its number."""
    for row, content in contents(tree, paths):
        name, annotation = tree.describe(paths[row]), annotations[row]
        if not annotation.objects:
            continue
        numbers = _numbers(content, name)
        greatest = numbers[numbers != _VOID].max(initial=0)
        count = len(annotation.objects) + len(annotation.faults)
        if greatest > count:
            raise DataError(
                f"{name} marks an object {greatest}, but its XML file has {count}. The value k must mark the k-th."
            )
        for own in annotation.objects:
            mask = numbers == own.number
            yield mask if own.number != _VOID and mask.any() else None


def _numbers(content: bytes, name: str) -> np.ndarray:
    open_stored(content, name)  # which refuses what is no image, or too large
    with Image.open(io.BytesIO(content)) as image:
        if image.mode not in ("P", "L"):
            raise DataError(f"{name} has the mode {image.mode}. Save it as a palette or grey PNG of object numbers.")
        try:
            return np.asarray(image)
        except (OSError, SyntaxError) as error:
            raise DataError(f"{name} cannot be decoded: {error}. Repair it.") from None
