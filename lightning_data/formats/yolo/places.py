"""From the paths that a ``data.yaml`` states, which seldom hold where it is read, to images and label files."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from lightning_data.errors import DataError, listed, warn
from lightning_data.files.trees import Tree, join
from lightning_data.files.trees.local import LocalTree
from lightning_data.formats.folders.images import is_image
from lightning_data.formats.label_files import split_of_folder, stem
from lightning_data.formats.labelled_images import locate_images
from lightning_data.formats.yolo.description import Description
from lightning_data.spelling import composed
from lightning_data.split_names import LABELLED_SPLITS

NAMES_FILES = ("classes.txt", "obj.names", "classes.names", "labels/classes.txt")
"""Where labelling tools that write no YAML file list the classes."""

_IMAGE_FOLDERS = ("images", "jpegimages")
_MOST_FOLDERS = 32  # of a written path that are looked at


@dataclass(frozen=True)
class YoloSplit:
    """The files of one split.

    Attributes:
        images: Their paths, sorted. Those from a list may be missing.
        labels: The label file of each, or "".
        orphans: The label files beside these that belong to no image.
        notes: For `Source.notes`.
        lists: What messages call the text files that list the images, if any do.
    """

    images: Sequence[str]
    labels: Sequence[str]
    orphans: Sequence[str]
    notes: Mapping[str, int | str] = field(default_factory=dict)
    lists: Sequence[str] = ()


def find_files(tree: Tree, folder: str, description: Description) -> tuple[Tree, dict[str, YoloSplit]]:
    """The files of each split, and the tree that their paths are in.

    Args:
        tree: Holds the YAML file. On a disk, the data may be outside it.
        folder: The YAML file's folder in the tree.
        description: What it says. If it has no splits, the names of folders tell them.
    """
    if not description.splits:
        return tree, {split: _with_labels(tree, paths) for split, paths in _by_folder_names(tree, folder).items()}
    places, notes = _places(tree, folder, description)
    files = {}
    for split, own in places.items():
        images = [path for place in own for path in _images_at(tree, folder, place)]
        if images:
            lists = [tree.describe(place) for place in own if not tree.is_folder(place)]
            files[split] = replace(_with_labels(tree, images), lists=lists)
        elif split == "train":
            raise DataError(f"{tree.describe(own[0])}, the train split of {description.name}, has no images.")
        else:
            notes[f"{split} split without images"] = listed(own)
    if not files:
        raise DataError(f"None of the splits of {description.name} has images. Correct its paths.")
    if "val" in description.splits and "val" not in files:
        warn(
            f"The val split of {description.name}, {listed(description.splits['val'])}, is not found or has no "
            "images. Correct it, or remove it to validate on some of the training images."
        )
    first = next(iter(files))
    files[first] = replace(files[first], notes=notes)
    return _in_one_tree(tree, files)


def _places(tree: Tree, folder: str, description: Description) -> tuple[dict[str, list[str]], dict[str, int | str]]:
    """The folders and lists of each split that is found, and notes on them."""
    places: dict[str, list[str]] = {}
    notes: dict[str, int | str] = {}
    written_as: dict[str, str] = {}
    for split, entries in description.splits.items():
        found = [_locate(tree, folder, description, entry) for entry in entries]
        if split != "train" and all(place is None for place in found):  # Roboflow lists splits that it left out
            notes[f"{split} split not found"] = listed(entries)
            continue
        for entry, place in zip(entries, found, strict=True):
            if place is None:
                raise DataError(
                    f"{description.name} has {split}: {entry}, but neither that nor an end of it is in "
                    f"{tree.describe(folder)}. Write the path from that folder. Nothing is downloaded."
                )
            other = written_as.setdefault(place, entry)
            if _parts(other) != _parts(entry):
                raise DataError(
                    f"In {description.name}, both {other} and {entry} lead to {tree.describe(place)}. Correct them."
                )
            places.setdefault(split, []).append(place)
    if "val" in places and places["val"] == places.get("train"):
        notes["val split"] = "the same images as for training"
    return places, notes


def _locate(tree: Tree, folder: str, description: Description, entry: str) -> str | None:
    """Where one folder or list of a split is: as it is written, else the longest end of that beside the YAML file."""
    entry, root = _with_slashes(entry), _with_slashes(description.path)
    written = posixpath.join(root, entry)
    parts = _parts(written)[-_MOST_FOLDERS:]
    # An end keeps the name of the split, or a missing test/images would be taken for images/.
    named = [place for place, part in enumerate(parts) if split_of_folder(part) and part in _parts(entry)]
    last = named[-1] if named else len(parts) - bool(_parts(entry))
    ends = [join(folder, "/".join(parts[first:])) for first in range(last + 1)]
    nearby = _first_existing(tree, ends)
    if nearby is not None and not root and entry.startswith("../"):  # Roboflow's, which means the YAML file's folder
        return nearby
    exact = _first_existing(tree, [_as_written(tree, folder, written)])
    if exact is None and nearby is None and isinstance(tree, LocalTree) and root:
        return _first_existing(tree, [_as_written(tree, folder, os.path.abspath(written))])
    if exact is not None and nearby is not None and exact.startswith("../"):
        meant, other = os.path.realpath(tree.describe(exact)), os.path.realpath(tree.describe(nearby))
        if meant != other:
            warn(f"{description.name} leads to {meant}, which is read. To read {other} instead, correct its paths.")
    return nearby if exact is None else exact


def _as_written(tree: Tree, folder: str, written: str) -> str | None:
    """A path that is absolute or starts from `folder`, in the tree's terms. Only on a disk may it leave the tree."""
    if "://" in written:
        return None
    if isinstance(tree, LocalTree):
        root = os.path.realpath(tree.location)
        above, name = os.path.split(os.path.normpath(os.path.join(root, folder, os.path.expanduser(written))))
        if not os.path.isdir(above):
            return None
        path = os.path.relpath(os.path.join(above, name), root).replace(os.sep, "/")
    else:
        path = posixpath.normpath(posixpath.join(folder, written))
        if path.startswith(("/", "..")):
            return None
    return "" if path == "." else path


def _first_existing(tree: Tree, paths: Iterable[str | None]) -> str | None:
    return next((path for path in paths if path is not None and (tree.is_folder(path) or tree.is_file(path))), None)


def _with_slashes(path: str) -> str:
    return path.replace("\\", "/")


def _parts(path: str) -> list[str]:
    return [part for part in _with_slashes(path).split("/") if part not in ("", ".", "..")]


def _images_at(tree: Tree, folder: str, place: str) -> list[str]:
    """The images below a folder, or those that a text file lists."""
    if tree.is_folder(place):
        return _images_below(tree, place)
    if not place.lower().endswith(".txt"):
        raise DataError(f"{tree.describe(place)} must be a folder of images, or a .txt file that lists them.")
    lines = tree.read_text(place).splitlines()
    own_folder = posixpath.dirname(place)
    names_by_folder = defaultdict(list)
    for line in filter(None, map(str.strip, lines)):
        written, _, name = _with_slashes(line).rpartition("/")
        names_by_folder[written].append(name)
    paths = []
    for written, names in names_by_folder.items():
        exact = _first_existing(tree, [_as_written(tree, own_folder, written)])
        if exact is None:
            found = locate_images(tree, [own_folder, folder], [join(written, name) for name in names])
            exact = next((posixpath.dirname(path) for path in found if path), join(folder, "/".join(_parts(written))))
        paths += [join(exact, name) for name in names]
    return paths


def _images_below(tree: Tree, top: str) -> list[str]:
    listings = tree.walk(top)
    return [join(folder, name) for folder, listing in listings.items() for name in listing.files if is_image(name)]


def _by_folder_names(tree: Tree, top: str) -> dict[str, list[str]]:
    """All images, by the split that their folder is named for. If none is, they are all for training."""
    found: dict[str | None, list[str]] = defaultdict(list)
    for folder, listing in tree.walk(top).items():
        if images := [join(folder, name) for name in listing.files if is_image(name)]:
            found[split_of_folder(folder.removeprefix(top))] += images
    if not found:
        raise DataError(f"{tree.describe(top)} has no YAML file that says where the images are, and no images.")
    if None in found and len(found) > 1:
        raise DataError(
            f"{tree.describe(found[None][0])} is in no split's folder, unlike other images. Write a data.yaml with "
            "train, val and names."
        )
    splits = {split or "train": images for split, images in found.items()}
    return {split: splits[split] for split in LABELLED_SPLITS if split in splits}


def _with_labels(tree: Tree, images: Sequence[str]) -> YoloSplit:
    """Find each image's label file: in the ``labels`` folder that stands for its ``images`` folder, else beside it."""
    images = sorted(set(images))
    by_folder: dict[str, dict[str, str]] = {}
    labels = []
    for path in images:
        folder, _, name = path.rpartition("/")
        if folder not in by_folder:
            candidates = (_label_files(tree, place) for place in _label_folders(tree, folder))
            by_folder[folder] = next(filter(None, candidates), {})
        labels.append(by_folder[folder].get(composed(name.rpartition(".")[0]), ""))
    orphans = {path for own in by_folder.values() for path in own.values()} - set(labels)
    if orphans:  # their images may be in another split
        for folder, own in by_folder.items():
            orphans -= {own.get(composed(stem(name))) for name in tree.listing(folder).files if is_image(name)}
    return YoloSplit(images, labels, sorted(path for path in orphans if stem(path) != "classes"))


def _label_folders(tree: Tree, folder: str) -> list[str]:
    parts = folder.split("/")
    for place in reversed(range(len(parts))):
        if parts[place].lower() in _IMAGE_FOLDERS:
            above, below = "/".join(parts[:place]), "/".join(parts[place + 1 :])
            names = [name for name in tree.listing(above).folders if name.lower() == "labels"]
            return [*(join(join(above, name), below) for name in names), folder]
    return [folder]


def _label_files(tree: Tree, folder: str) -> dict[str, str]:
    names = [name for name in tree.listing(folder).files if name[-4:].lower() == ".txt"]
    return {composed(name[:-4]): join(folder, name) for name in names}


def _in_one_tree(tree: Tree, files: dict[str, YoloSplit]) -> tuple[Tree, dict[str, YoloSplit]]:
    """If files lie outside the tree, take the folder that holds them all, so that no path has ``..`` in it."""
    if not any(path.startswith("../") for own in files.values() for path in own.images):
        return tree, files
    old_root = os.path.realpath(tree.location)
    paths = (path for own in files.values() for path in (*own.images, *own.labels) if path)
    folders = {own: os.path.normpath(os.path.join(old_root, own)) for own in set(map(posixpath.dirname, paths))}
    root = os.path.commonpath(list(folders.values()))
    moved = {own: "/".join(_parts(os.path.relpath(whole, root))) for own, whole in folders.items()}

    def rebased(paths: Sequence[str]) -> list[str]:
        splits = map(posixpath.split, paths)
        return [join(moved.get(folder, folder), name) if name else "" for folder, name in splits]

    return LocalTree(root), {
        split: replace(own, images=rebased(own.images), labels=rebased(own.labels), orphans=rebased(own.orphans))
        for split, own in files.items()
    }
