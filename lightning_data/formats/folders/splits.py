"""Which folders of a tree are splits."""

import re
from collections.abc import Collection, Mapping

from lightning_data.errors import DataError, listed, warn
from lightning_data.files.trees import Listing, Tree, join
from lightning_data.formats.folders.images import EXTENSIONS, FolderImages, FolderRule, is_image
from lightning_data.formats.folders.other_layouts import annotated_layout
from lightning_data.split_names import SPLITS, split_named

_SUFFIX = re.compile(r"[ _-]?(images|set|data)$", re.IGNORECASE)


def _split_of(name: str) -> str | None:
    """The split that a folder's name stands for, as in ``Train`` or ``test_images``."""
    return split_named(_SUFFIX.sub("", name))


def split_folders(tree: Tree, root: str, names: Collection[str]) -> dict[str, str]:
    """The path of each split's folder, among the folders `names` of `root`."""
    found: dict[str, str] = {}
    for name in names:
        split = _split_of(name)
        if split is None:
            continue
        if split in found:
            raise DataError(
                f"{tree.describe(found[split])} and {tree.describe(join(root, name))} are both the {split} split. "
                "Merge them, or move one away."
            )
        found[split] = join(root, name)
    return {split: found[split] for split in SPLITS if split in found}


def find_images(
    tree: Tree, listings: Mapping[str, Listing], rule: FolderRule, classes: Collection[str], has_table: bool
) -> dict[str, FolderImages]:
    """The images of each split that a tree has. Without split folders, all are for training.

    Args:
        tree: The data.
        listings: All of its folders.
        rule: Says which folder is an image's class, and the order of the rows.
        classes: Folders of these names are classes, whatever they look like.
        has_table: A table gives the labels, so no folder is a class.
    """
    counts = _image_counts(listings)
    if not counts[""]:
        raise DataError(f"{tree.location} holds no images. Their names must end in one of {', '.join(EXTENSIONS)}.")
    filled = [name for name in listings[""].folders if counts[name]]
    deep = {name for name in filled if any(counts[join(name, below)] for below in listings[name].folders)}
    tops = split_folders(tree, "", [name for name in filled if name not in classes or name in deep])
    others = [name for name in filled if name not in tops.values()]
    if others and not has_table and tops.get("train") not in deep:
        if tops.keys() - {"train"}:
            raise DataError(
                f"{tree.location} has the folders {listed(list(tops.values()))} beside {listed(others)}, so they could "
                "be splits or classes. Move the class folders into train/, or name all classes in classes=."
            )
        tops = {}  # a lone "train" is a class, as "bus" and "tram" are
    if not tops:
        _check_no_splits_below(tree, listings, () if has_table else others, classes)
        return {"train": FolderImages.below("", listings, rule)}
    found = {split: FolderImages.below(_unwrapped(top, listings), listings, rule) for split, top in tops.items()}
    split, first = next(iter(found.items()))
    if outside := counts[""] - sum(counts[top] for top in tops.values()):
        where = f"in {listed(others)}" if others else "at its top"
        warn(f"Leaving out {outside:,} images of {tree.location} that are in no split's folder, such as those {where}.")
        first = first.noting("images in no split's folder", outside)
    if other_files := _files_outside(listings, tops.values()) - outside:
        first = first.noting("other files in no split's folder", other_files)
    if empty := [name for name in listings[""].folders if _split_of(name) and not counts[name]]:
        warn(f"{tree.location} has no images in {listed(empty)}, so that is not used as a split. Fill or remove it.")
        first = first.noting("split folders without images", listed(empty))
    return found | {split: first}


def _files_outside(listings: Mapping[str, Listing], tops: Collection[str]) -> int:
    return sum(len(listing.files) for folder, listing in listings.items() if folder.partition("/")[0] not in tops)


def _image_counts(listings: Mapping[str, Listing]) -> dict[str, int]:
    """The number of images in each folder and below it."""
    counts: dict[str, int] = {}
    for folder in sorted(listings, key=len, reverse=True):
        below = sum(counts[join(folder, name)] for name in listings[folder].folders)
        counts[folder] = below + sum(map(is_image, listings[folder].files))
    return counts


def _unwrapped(top: str, listings: Mapping[str, Listing]) -> str:
    """The folder that holds a split. Unpacking ``test.zip`` into a folder of its own leaves ``test/test/``."""
    listing = listings[top]
    return join(top, top) if listing.folders == [top] and not any(map(is_image, listing.files)) else top


def _check_no_splits_below(
    tree: Tree, listings: Mapping[str, Listing], folders: Collection[str], classes: Collection[str]
) -> None:
    for folder in folders:
        below = listings[folder].folders
        splits = [name for name in below if _split_of(name)]
        wraps_one_split = splits == below and len(folders) == len(splits) == 1
        if folder not in classes and (len(splits) > 1 or wraps_one_split):
            if layout := annotated_layout(listings, ""):
                raise DataError(f"{tree.location} has no class folders. It looks like {layout}")
            raise DataError(
                f"{tree.describe(folder)} would be a class, but it holds the splits {listed(splits)}. Pass it as "
                "data_dir, or arrange the folders as <split>/<class>/. If it is a class, name all classes in classes=."
            )
