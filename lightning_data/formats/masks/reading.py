"""From a folder of images and masks to the sources of its splits."""

import os
from collections.abc import Mapping
from typing import Any

from lightning_data.errors import DataError, listed, warn
from lightning_data.files.trees import Listing, Tree, open_tree
from lightning_data.formats.folders.images import EXTENSIONS
from lightning_data.formats.masks.class_tables import ClassTable, find_class_table
from lightning_data.formats.masks.pairing import Pair, Pairing, pair_files
from lightning_data.formats.masks.patterns import FilePattern
from lightning_data.formats.masks.source import MaskedImageSource, masked_sources
from lightning_data.formats.masks.split_lists import find_lists, split_by_lists
from lightning_data.split_names import SPLITS
from lightning_data.targets.stored_mask import read_mask

_MASKS_TRIED = 8
_ADVICE = 'Say where they are, as in images="photos", masks="truth" or masks="*_ids.png".'


def read_mask_folder(
    data_dir: str | os.PathLike,
    *,
    images: str | os.PathLike | None = None,
    masks: str | os.PathLike | None = None,
    reads_table: bool = True,
    wants_masks: bool = True,
    storage_options: Mapping[str, Any] | None = None,
) -> dict[str, MaskedImageSource]:
    """The source of each split that a folder, an archive or a URL has.

    Args:
        data_dir: Where the files are.
        images: A folder or a pattern within it. By default the names of folders and files tell.
        masks: Likewise.
        reads_table: Whether to look for a table of classes.
        wants_masks: Whether batches are to have masks. If not, images alone will do.
        storage_options: For fsspec.
    """
    tree = open_tree(data_dir, storage_options)
    listings = tree.walk()
    pairing = pair_files(
        tree,
        listings,
        None if images is None else FilePattern("images", images, tree),
        None if masks is None else FilePattern("masks", masks, tree),
    )
    pairs = [pair for own in pairing.splits.values() for pair in own]
    if not wants_masks and pairs and not any(pair.mask for pair in pairs):
        return masked_sources(tree, {"predict": pairs}, None, None, {})
    check_some_match(tree, pairs, _ADVICE)
    splits = _splits(tree, listings, pairing)
    notes: dict[str, int | str] = {reason: len(paths) for reason, paths in pairing.left_out.items()}

    folders = {pair.mask.rpartition("/")[0] for pair in pairs if pair.mask}
    table = find_class_table(tree, listings, folders) if reads_table else None
    if table is None:
        return masked_sources(tree, splits, None, None, notes)
    label_map, classes = table.meaning(_go_by_colour(tree, table, [pair.mask for pair in pairs if pair.mask]))
    return masked_sources(tree, splits, label_map, classes, {"table of classes": table.path, **notes})


def _go_by_colour(tree: Tree, table: ClassTable, paths: list[str]) -> bool:
    """For a table of both values and colours: whether a few masks show that the colours are what counts.

    They do if one is in colour, or has a palette of the table's colours under other indices than the table's values.
    """
    if None in table.classes[0]:
        return False
    values = {int.from_bytes(bytes(own.colour or ())): own.value for own in table.classes}
    for path in paths[:: 1 + len(paths) // _MASKS_TRIED]:
        try:
            mask = read_mask(tree.read([path])[0], tree.describe(path), False)
        except DataError:
            continue  # it is reported when it is served
        palette = mask.used_palette()
        by_colour = [values.get(colour) for colour in palette.values()]
        is_renumbered = None not in by_colour and len(set(by_colour)) > 1 and by_colour != list(palette)
        if mask.coloured or is_renumbered:
            return True
    return False


def check_some_match(tree: Tree, pairs: list[Pair], advice: str) -> None:
    """Raise a `DataError` that shows what was found, unless an image has a mask."""
    if any(pair.image and pair.mask for pair in pairs):
        return
    images, masks = [pair.image for pair in pairs if pair.image], [pair.mask for pair in pairs if pair.mask]
    if images and masks:
        found = f"no mask has the name of an image. It has images such as {listed(images, 2)}, and masks such as"
        raise DataError(f"In {tree.location}, {found} {listed(masks, 2)}. {advice}")
    if images or masks:
        had, lacked = ("images", "masks") if images else ("masks", "images")
        raise DataError(f"{tree.location} has the {had} {listed(images or masks, 3)}, but no {lacked}. {advice}")
    raise DataError(f"{tree.location} holds no images. Their names must end in one of {', '.join(EXTENSIONS)}.")


def _splits(tree: Tree, listings: Mapping[str, Listing], pairing: Pairing) -> dict[str, list[Pair]]:
    """The pairs of each split. Those whose folders name none go by lists, else they are for training."""
    splits = {split: pairing.splits[split] for split in SPLITS if pairing.splits.get(split)}
    loose, lists = pairing.splits.get(None, []), find_lists(listings)
    if "val" in lists and "val" not in splits:  # the lists divide the folder for training
        loose = [*splits.pop("train", ()), *loose]
    if loose and "train" in splits and "val" not in splits and "test" not in splits:
        splits["train"] = sorted([*splits["train"], *loose])  # a lone "train" may show trains, beside "bus"
    elif loose and "train" in splits:
        paths = pairing.left_out["pictures in no split's folder"] = [pair.image or pair.mask for pair in loose]
        warn(f"Leaving out {len(paths):,} pictures of {tree.location} that are in no split, such as {paths[0]}.")
    elif loose and lists:
        by_list = split_by_lists(tree, {split: lists[split] for split in lists if split not in splits}, loose)
        unlisted = set(loose).difference(*by_list.values())
        pairing.left_out["pictures in no split's list"] = [pair.image or pair.mask for pair in unlisted]
        splits |= by_list
    elif loose:
        splits["train"] = loose
    return {split: splits[split] for split in SPLITS if split in splits}
