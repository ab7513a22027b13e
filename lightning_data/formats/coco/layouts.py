"""Where COCO's own downloads, and the exports of labelling tools, keep annotations and images."""

import posixpath
import re
import unicodedata
from collections.abc import Sequence
from functools import cache

from lightning_data.errors import DataError, listed
from lightning_data.files.trees import Tree, join

_SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_OFFICIAL = re.compile(r"annotations/(?:instances|image_info)_(train|val|test)(\d{4})\.json")
_OTHER_TASKS = ("captions_", "image_info_", "labels_", "panoptic_", "person_keypoints_", "stuff_")
_MOST_FOLDERS = 32  # of a file_name that are looked at


def find_annotations(tree: Tree) -> dict[str, str]:
    """The path of each split's annotation file."""
    folders = ["", "annotations", *(name for name in tree.listing().folders if name.lower() in _SPLIT_WORDS)]
    paths = [join(at, name) for at in folders for name in tree.listing(at).files if name.lower().endswith(".json")]
    if official := _official(tree, paths):
        return official
    paths = [path for path in paths if not posixpath.basename(path).startswith(_OTHER_TASKS)]
    if not paths:
        raise DataError(
            f"{tree.location} has no COCO annotation file: no .json at its top, in annotations/, or in train/, valid/ "
            "or test/. Pass train_annotations= and train_images=."
        )
    named = any(map(_split_word, paths))  # then a file that names no split is something else, unless it is CVAT's
    found: dict[str, list[str]] = {}
    for path in paths:
        if (word := _split_word(path)) or not named or posixpath.basename(path).startswith("instances_"):
            found.setdefault(_SPLIT_WORDS.get(word.lower(), "train"), []).append(path)
    for split, rivals in found.items():
        if len(rivals) > 1:  # such as a saved audit, or a model's results
            rivals[:] = [path for path in rivals if lists_images(tree, path)] or rivals
        if len(rivals) > 1:
            raise DataError(
                f"{tree.location} has several files that could be the {split} split's annotations: {listed(rivals)}. "
                f"Choose one with {split}_annotations=."
            )
    return {split: path for split, (path,) in found.items()}


def lists_images(tree: Tree, path: str) -> bool:
    """Whether a JSON file looks like one of annotations, without parsing it."""
    content = tree.read([path])[0].replace(b"\0", b"")  # which UTF-16 has between these letters
    return b'"images"' in content and b'"file_name"' in content


def _official(tree: Tree, paths: Sequence[str]) -> dict[str, str]:
    """The latest year's files among those whose images are there: one download holds the annotations of two splits."""
    matches = [match for match in map(_OFFICIAL.fullmatch, paths) if match]
    usable = [m for m in matches if tree.is_folder(m[1] + m[2]) or tree.is_folder(f"images/{m[1]}{m[2]}")]
    year = max((match[2] for match in usable), default=None)
    return {match[1]: match[0] for match in usable if match[2] == year}


def _split_word(path: str) -> str:
    """The first word in a path that names a split, as it is written there."""
    return next((word for word in re.findall("[A-Za-z]+", path) if word.lower() in _SPLIT_WORDS), "")


def image_folders(annotations: str) -> list[str]:
    """Where the images of an annotation file may be, the likeliest first."""
    folder, name = posixpath.split(posixpath.splitext(annotations)[0])
    if folder.lower() in _SPLIT_WORDS:
        return [folder, f"{folder}/images"]
    subsets = [re.sub("^(instances|image_info)_|-dev", "", name), _split_word(name)]
    above = posixpath.dirname(folder) if posixpath.basename(folder) == "annotations" else folder
    inner = [join(images, subset) for subset in subsets if subset for images in ("", "images")]
    return list(dict.fromkeys(join(above, folder) for folder in (*inner, "images", "data", "")))


def find_images(tree: Tree, folders: Sequence[str], file_names: Sequence[str]) -> list[str]:
    """The path of each image, or "" if it is missing.

    A ``file_name`` may begin with folders of the machine that it was exported on, so it stands for the longest end of
    it that is a file in one of `folders`.
    """

    @cache
    def files_in(folder: str) -> dict[str, str]:
        return {_composed(name): name for name in tree.listing(folder).files}

    @cache
    def candidates(written: str) -> list[str]:
        parts = [part for part in written.split("/")[-_MOST_FOLDERS:] if part not in ("", ".", "..")]
        ends = ("/".join(parts[first:]) for first in range(len(parts) + 1))
        return [place for end in ends for folder in folders if tree.is_folder(place := join(folder, end))]

    def path_of(file_name: str) -> str:
        written, _, name = file_name.replace("\\", "/").rpartition("/")
        for folder in candidates(written):
            if found := files_in(folder).get(_composed(name)):
                return join(folder, found)
        return ""

    return list(map(path_of, file_names))


def _composed(name: str) -> str:
    """macOS writes accents apart from their letters, and other systems as one character."""
    return unicodedata.normalize("NFC", name)
