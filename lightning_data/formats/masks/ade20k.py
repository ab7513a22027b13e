"""ADE20K's scene parsing benchmark, with its 150 classes."""

import os
import re
from collections.abc import Mapping
from typing import Any

from lightning_data.errors import DataError, warn
from lightning_data.files.trees import Listing, Tree, join, open_tree
from lightning_data.formats.masks.class_tables import parse_class_table
from lightning_data.formats.masks.pairing import pair_files
from lightning_data.formats.masks.reading import check_some_match
from lightning_data.formats.masks.source import MaskedImageSource, masked_sources
from lightning_data.split_names import LABELLED_SPLITS
from lightning_data.targets.label_map import IGNORE, PlainMap

_ROOT, _TABLE = "ADEChallengeData2016", "objectInfo150.txt"
_VALUES = range(1, 151)


def holds_ade20k(tree: Tree) -> bool:
    """Whether the benchmark's folder is at the top, or its table of classes beside its annotations."""
    return tree.is_folder(_ROOT) or (tree.is_file(_TABLE) and tree.is_folder("annotations"))


def read_ade20k(
    data_dir: str | os.PathLike, storage_options: Mapping[str, Any] | None = None
) -> dict[str, MaskedImageSource]:
    """A source for each split. The stored 0 is unlabelled, and any other value is its label plus 1."""
    tree = open_tree(data_dir, storage_options)
    root = _ROOT if tree.is_folder(_ROOT) else ""
    advice = f"Unpack {_ROOT}.zip from sceneparsing.csail.mit.edu into it, or pass that archive."
    listings: dict[str, Listing] = {}
    for name in "images", "annotations":
        if not tree.is_folder(join(root, name)):
            raise DataError(f"{tree.describe(root)} has no folder {name}. {advice}")
        listings |= tree.walk(join(root, name))
    found = pair_files(tree, listings, None, None).splits
    check_some_match(tree, [pair for pairs in found.values() for pair in pairs], advice)
    found["train"] += found[None]
    label_map: PlainMap = {0: IGNORE, **{value: value - 1 for value in _VALUES}}
    splits = {split: found[split] for split in LABELLED_SPLITS}
    return masked_sources(tree, splits, label_map, _class_names(tree, join(root, _TABLE)), {})


def _class_names(tree: Tree, path: str) -> list[str]:
    """The first of each class's synonyms, or all of them where two classes begin alike."""
    if not tree.is_file(path):
        warn(f"{tree.describe(path)} is missing, so the classes are named by their labels. Restore it for their names.")
        return [str(value - 1) for value in _VALUES]
    classes = parse_class_table(tree.read([path])[0], tree.describe(path))
    if [own.value for own in classes] != list(_VALUES):
        raise DataError(f"{tree.describe(path)} must list the values 1 to 150. Restore it from {_ROOT}.zip.")
    firsts = [re.split("[,;]", own.name)[0] for own in classes]
    return [first if firsts.count(first) == 1 else own.name for first, own in zip(firsts, classes, strict=True)]
