"""Telling a data set of masks from a folder of classes, by the names in a few of its folders."""

from lightning_data.files.trees import Tree, join
from lightning_data.formats.folders.images import is_image
from lightning_data.formats.folders.other_layouts import has_masks_among
from lightning_data.formats.masks.names import meaning_of

_DEPTH = 4
_FOLDERS_TRIED = 8  # on each level


def holds_masks(tree: Tree) -> bool:
    """Whether a folder near the top has masks among its images, or a folder of masks beside one of images."""
    folders = [""]
    for _ in range(_DEPTH):
        below: list[str] = []
        for folder in folders[:_FOLDERS_TRIED]:
            listing = tree.listing(folder)
            meanings = {join(folder, name): meaning_of([name]) for name in listing.folders}
            masks = [path for path, own in meanings.items() if own.role == "masks" and _has_pictures(tree, path)]
            mask_splits = {meanings[path].split for path in masks} - {None}
            images = [
                own for own in meanings.values() if own.role == "images" or (not own.role and own.split in mask_splits)
            ]
            if (masks and images) or has_masks_among(listing.files):
                return True
            below += meanings
        folders = below
    return False


def _has_pictures(tree: Tree, folder: str) -> bool:
    """Whether there is a picture in a folder, or in the first folders below it."""
    for _ in range(_DEPTH):
        listing = tree.listing(folder)
        if any(map(is_image, listing.files)):
            return True
        if not listing.folders:
            break
        folder = join(folder, listing.folders[0])
    return False
