"""Splits that are given by lists of names, such as ``splits/train.txt``, in place of folders."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from lightning_data.errors import DataError, listed
from lightning_data.files.trees import Listing, Tree, join
from lightning_data.formats.folders.images import is_image
from lightning_data.formats.label_files import stem
from lightning_data.formats.masks.pairing import Pair
from lightning_data.spelling import composed
from lightning_data.split_names import LABELLED_SPLITS, split_named

_FOLDERS = ("imagesets/segmentation", "imagesets", "splits", "split", "lists", "list", "")


def find_lists(listings: Mapping[str, Listing]) -> dict[str, str]:
    """The path of each split's list, from the first of the usual folders that has one for training."""
    tops = [""]
    while len(listings[tops[-1]].folders) == 1:  # a folder that only wraps the data
        tops.append(join(tops[-1], listings[tops[-1]].folders[0]))
    folders = {folder.lower(): folder for folder in listings}
    usual = [join(top, name).lower() for top in tops for name in _FOLDERS]
    for folder in (folders[name] for name in usual if name in folders):
        names = {split_named(stem(name)): name for name in listings[folder].files if name.lower().endswith(".txt")}
        if "train" in names:
            return {split: join(folder, names[split]) for split in LABELLED_SPLITS if split in names}
    return {}


def split_by_lists(tree: Tree, lists: Mapping[str, str], pairs: Sequence[Pair]) -> dict[str, list[Pair]]:
    """The pairs that each list names. A line has an image's name or path, which that of its mask may follow."""
    by_stem = defaultdict(list)
    for pair in pairs:
        if pair.image:
            by_stem[composed(stem(pair.image))].append(pair)
    splits: dict[str, list[Pair]] = {}
    listed_in: dict[Pair, str] = {}
    for split, path in lists.items():
        splits[split] = []
        for line in _lines(tree, path):
            found = _named(line, by_stem) or _named(line.split()[0], by_stem)
            if len(found) > 1:
                images = listed([pair.image for pair in found])
                raise DataError(f'{tree.describe(path)} lists "{line}", which could be {images}. List whole paths.')
            pair = found[0] if found else Pair(line, "", f'{tree.describe(path)} lists "{line}", which is missing.')
            if pair not in listed_in:
                listed_in[pair] = path
                splits[split].append(pair)
            elif listed_in[pair] != path:
                raise DataError(f'{tree.describe(listed_in[pair])} and {path} both list "{line}". Remove it from one.')
    if "train" in splits and not splits["train"]:
        raise DataError(f"{tree.describe(lists['train'])} is empty. List the training images in it, or remove it.")
    return splits


def _lines(tree: Tree, path: str) -> list[str]:
    text = tree.read_text(path)
    return [line.strip() for line in composed(text).replace("\\", "/").splitlines() if line.strip()]


def _named(written: str, by_stem: Mapping[str, list[Pair]]) -> list[Pair]:
    """The pairs whose image a line names. The line's folders count only if several images have that name."""
    bare = written.rpartition(".")[0] if is_image(written) else written
    if any(map(is_image, written.split()[:-1])):  # the path of a mask follows
        return []
    found = by_stem.get(bare.rpartition("/")[2], [])
    if len(found) > 1:
        end = "/" + bare.lstrip("./")
        return [pair for pair in found if composed(f"/{pair.image}").rpartition(".")[0].endswith(end)] or found
    return found
