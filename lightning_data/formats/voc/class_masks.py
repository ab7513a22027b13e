"""The masks in VOC's ``SegmentationClass``, and those that the Semantic Boundaries Dataset adds to them."""

import os
from collections.abc import Mapping
from typing import Any

from lightning_data.errors import DataError, listed
from lightning_data.files.trees import Tree, join, open_tree
from lightning_data.formats.folders.images import is_image
from lightning_data.formats.label_files import stem
from lightning_data.formats.masks.pairing import Pair
from lightning_data.formats.masks.source import MaskedImageSource, masked_sources
from lightning_data.formats.voc.layouts import VocFiles, find_root
from lightning_data.formats.voc.reading import VOC_CLASSES
from lightning_data.spelling import composed
from lightning_data.split_names import LABELLED_SPLITS
from lightning_data.targets.label_map import IGNORE, PlainMap

_OWN, _ADDED = "SegmentationClass", "SegmentationClassAug"
_VOID = 255  # outlines, and what was not labelled


def read_voc_masks(
    data_dir: str | os.PathLike,
    *,
    year: int | None = None,
    image_sets: Mapping[str, str] | None = None,
    augmented: bool = False,
    storage_options: Mapping[str, Any] | None = None,
) -> dict[str, MaskedImageSource]:
    """A source for each split. The arguments are `VOCSegmentationDataModule`'s options of the same names."""
    tree = open_tree(data_dir, storage_options)
    root, other_years = find_root(tree, year)
    files = VocFiles(tree, root)
    own, added = _masks_in(tree, join(root, _OWN)), _masks_in(tree, join(root, _ADDED))
    lists = files.listed_splits(image_sets, masks=True)
    if not own or not lists:
        raise DataError(
            f"{tree.describe(root)} needs masks in {_OWN} and lists in ImageSets/Segmentation. Pass the folder "
            "VOCdevkit. For data of your own, use SegmentationDataModule."
        )
    if augmented and (not added or "train" not in lists):
        raise DataError(f"augmented=True needs a training split, and masks in {tree.describe(join(root, _ADDED))}.")

    names = {split: files.names_in(path) for split, path in lists.items()}
    notes: dict[str, int | str] = {"years not used, unless named as year": listed(other_years)}
    if "train" in names:
        if augmented and not image_sets:
            names["train"] = sorted({*names["train"], *added})
        evaluated = {*names.get("val", ()), *names.get("test", ())}
        training = [name for name in names["train"] if name not in evaluated]
        notes["validation and test images kept out of training"] = len(names["train"]) - len(training)
        names["train"] = training
    if not augmented:
        notes[f"masks in {_ADDED}, not used without augmented=True"] = len(added)
    if not image_sets and not any(name in files.images for name in names.get("test", ())):
        notes["test images that are listed, but not here"] = len(names.pop("test", ()))

    splits = {}
    for split in (split for split in LABELLED_SPLITS if split in names):
        masks = added | own if augmented and split == "train" else own
        splits[split] = [_pair(files, name, masks.get(name, "")) for name in names[split]]
    if not any(splits.values()):
        raise DataError(f"The lists {listed(list(lists.values()))} of {tree.location} name no images. Restore them.")
    classes = ["background", *VOC_CLASSES]
    label_map: PlainMap = {_VOID: IGNORE, **{label: label for label in range(len(classes))}}
    return masked_sources(tree, splits, label_map, classes, notes)


def _masks_in(tree: Tree, folder: str) -> dict[str, str]:
    return {composed(stem(name)): join(folder, name) for name in tree.listing(folder).files if is_image(name)}


def _pair(files: VocFiles, name: str, mask: str) -> Pair:
    expected = join(files.root, f"JPEGImages/{name}.jpg")
    if name in files.images:
        return Pair(files.image_of(expected, ""), mask)
    return Pair(expected, mask, f"{files.tree.describe(expected)} is missing.")
