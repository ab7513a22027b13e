"""Where COCO's own downloads, and the exports of labelling tools, keep annotations and images."""

import posixpath
import re
from collections.abc import Sequence

from lightning_data.errors import DataError, listed
from lightning_data.files.trees import Tree, join
from lightning_data.split_names import LABELLED_SPLITS, split_named

_OFFICIAL = r"annotations/(?:{}|image_info)_(train|val|test)(\d{{4}})\.json"
_FILES_TRIED = 3  # in a folder: some tools write a JSON file for every image
_POSES = "person_keypoints"
_OTHER_TASKS = ("captions_", "image_info_", "labels_", "panoptic_", "person_keypoints_", "stuff_")


def find_annotations(tree: Tree, keypoints: bool = False) -> dict[str, str]:
    """The path of each split's annotation file. For `keypoints`, files named ``person_keypoints_*`` come first."""
    paths = json_files(tree)
    poses = [path for path in paths if posixpath.basename(path).startswith(f"{_POSES}_")]
    kind = _POSES if keypoints and poses else "instances"
    if official := _official(tree, paths, kind):
        return official
    paths = poses if kind == _POSES else [path for path in paths if not is_for_another_task(path)]
    if poses and not paths:
        raise DataError(
            f"{tree.location} has only files of keypoints, such as {poses[0]}. Pass keypoints=True, or name the files "
            "with train_annotations= and val_annotations=."
        )
    if not paths:
        raise DataError(
            f"{tree.location} has no COCO annotation file: no .json at its top, in annotations/, or in train/, valid/ "
            "or test/. Pass train_annotations= and train_images=."
        )
    any_named = any(map(_split_word, paths))
    found: dict[str, list[str]] = {}
    for path in paths:
        split = split_named(_split_word(path))
        # Beside files that name their splits, one that names none is something else, unless it is CVAT's.
        if split or not any_named or posixpath.basename(path).startswith(f"{kind}_"):
            found.setdefault(split or "train", []).append(path)
    return {split: _only_one(tree, split, rivals) for split, rivals in found.items()}


def json_files(tree: Tree) -> list[str]:
    """The paths of the JSON files in the places where annotations are looked for."""
    folders = ["", "annotations", *filter(_names_a_split, tree.listing().folders)]
    paths = [join(folder, name) for folder in folders for name in tree.listing(folder).files]
    return [path for path in paths if path.lower().endswith(".json")]


def is_for_another_task(path: str) -> bool:
    """Whether a file is named like COCO's own for captions, keypoints and the like."""
    return posixpath.basename(path).startswith(_OTHER_TASKS)


def _only_one(tree: Tree, split: str, rivals: list[str]) -> str:
    if len(rivals) > 1:  # some may be a saved audit, or a model's results
        rivals = [path for path in rivals if lists_images(tree, path)] or rivals
    if len(rivals) > 1:
        raise DataError(
            f"{tree.location} has several files that could be the {split} split's annotations: {listed(rivals)}. "
            f"Choose one with {split}_annotations=."
        )
    return rivals[0]


def holds_coco(tree: Tree) -> bool:
    """Whether there is an annotation file at the top or one folder down, as in every usual layout."""
    for folder in "", *tree.listing().folders:
        names = [name for name in tree.listing(folder).files if name.lower().endswith(".json")]
        if any(lists_images(tree, join(folder, name)) for name in names[:_FILES_TRIED]):
            return True
    return False


def lists_images(tree: Tree, path: str) -> bool:
    """Whether a JSON file looks like one of annotations, without parsing it."""
    content = tree.read([path])[0].replace(b"\0", b"")  # which UTF-16 has between these letters
    return b'"images"' in content and b'"file_name"' in content


def _official(tree: Tree, paths: Sequence[str], kind: str) -> dict[str, str]:
    """The latest year's files among those whose images are there: one download holds the annotations of two splits."""
    matches = [match for match in map(re.compile(_OFFICIAL.format(kind)).fullmatch, paths) if match]
    usable = [m for m in matches if tree.is_folder(m[1] + m[2]) or tree.is_folder(f"images/{m[1]}{m[2]}")]
    year = max((match[2] for match in usable), default=None)
    return {match[1]: match[0] for match in usable if match[2] == year}


def _split_word(path: str) -> str:
    """The first word in a path that names a split, as it is written there."""
    return next((word for word in re.findall("[A-Za-z]+", path) if _names_a_split(word)), "")


def _names_a_split(word: str) -> bool:
    return split_named(word) in LABELLED_SPLITS


def image_folders(annotations: str) -> list[str]:
    """Where the images of an annotation file may be, the likeliest first."""
    folder, name = posixpath.split(posixpath.splitext(annotations)[0])
    if _names_a_split(folder):
        return [folder, f"{folder}/images"]
    subsets = [re.sub(f"^(instances|image_info|{_POSES})_|-dev", "", name), _split_word(name)]
    above = posixpath.dirname(folder) if posixpath.basename(folder) == "annotations" else folder
    inner = [join(images, subset) for subset in subsets if subset for images in ("", "images")]
    return list(dict.fromkeys(join(above, folder) for folder in (*inner, "images", "data", "")))
