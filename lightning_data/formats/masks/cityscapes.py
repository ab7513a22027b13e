"""Cityscapes, with the 19 classes that its benchmark scores."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from lightning_data.errors import DataError
from lightning_data.files.trees import Listing, Tree, join, open_tree
from lightning_data.formats.masks.pairing import Pair
from lightning_data.formats.masks.source import MaskedImageSource, masked_sources
from lightning_data.split_names import LABELLED_SPLITS
from lightning_data.targets.label_map import IGNORE, PlainMap

CITYSCAPES_CLASSES = {
    7: "road",
    8: "sidewalk",
    11: "building",
    12: "wall",
    13: "fence",
    17: "pole",
    19: "traffic light",
    20: "traffic sign",
    21: "vegetation",
    22: "terrain",
    23: "sky",
    24: "person",
    25: "rider",
    26: "car",
    27: "truck",
    28: "bus",
    31: "train",
    32: "motorcycle",
    33: "bicycle",
}
"""The classes by their label ids, in the order of their train ids."""

_LABEL_IDS = range(34)
_Frames = dict[str, dict[str, str]]  # for each split, a path by the name of the frame


def holds_cityscapes(tree: Tree) -> bool:
    """Whether the top has Cityscapes' two folders, or those that its archives are unpacked into."""
    folders = tree.listing().folders
    return all(any(name.startswith(start) for name in folders) for start in ("leftImg8bit", "gtFine"))


def read_cityscapes(
    data_dir: str | os.PathLike, storage_options: Mapping[str, Any] | None = None
) -> dict[str, MaskedImageSource]:
    """A source for each split. The masks of the test split mark nothing that is scored, so they are not read."""
    tree = open_tree(data_dir, storage_options)
    listings = tree.walk()
    images = _frames(tree, listings, "leftImg8bit", "_leftImg8bit.png")
    masks = _frames(tree, listings, "gtFine", "_gtFine_labelIds.png")
    label_map: PlainMap = dict.fromkeys(_LABEL_IDS, IGNORE)
    label_map |= {value: label for label, value in enumerate(CITYSCAPES_CLASSES)}
    if not masks:
        masks = _frames(tree, listings, "gtFine", "_gtFine_labelTrainIds.png")
        label_map = {255: IGNORE, **{label: label for label in range(len(CITYSCAPES_CLASSES))}}
    if not images or not masks:
        lacked = "gtFine/train/<city>/*_gtFine_labelIds.png" if images else "leftImg8bit/train/<city>/*_leftImg8bit.png"
        raise DataError(
            f"{tree.location} has no {lacked}. Unpack leftImg8bit_trainvaltest.zip and gtFine_trainvaltest.zip from "
            "cityscapes-dataset.com into it."
        )
    masks.pop("test", None)
    splits = {}
    for split in LABELLED_SPLITS:
        names = sorted(images[split].keys() | masks[split].keys())
        splits[split] = [Pair(images[split].get(name, ""), masks[split].get(name, "")) for name in names]
    return masked_sources(tree, splits, label_map, list(CITYSCAPES_CLASSES.values()), {})


def _frames(tree: Tree, listings: Mapping[str, Listing], top: str, suffix: str) -> _Frames:
    """The files ``<top>/<split>/<city>/<frame><suffix>``, below any folders."""
    frames: _Frames = defaultdict(dict)
    for folder, listing in sorted(listings.items()):
        above, split = posixpath.split(posixpath.dirname(folder))
        if posixpath.basename(above) != top or split not in LABELLED_SPLITS:
            continue
        for name in listing.files:
            if name.endswith(suffix):
                path = join(folder, name)
                other = frames[split].setdefault(name.removesuffix(suffix), path)
                if other != path:
                    raise DataError(f"{tree.location} has both {other} and {path}. Pass the folder of one copy.")
    return frames
