"""From a ``data.yaml``, or its folder, to the sources of a YOLO data set."""

import os
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lightning_data.decoding.stored import Decoding
from lightning_data.errors import DataError, listed, warn
from lightning_data.files.trees import Tree, join, open_tree
from lightning_data.formats.label_files import image_ids, with_fault
from lightning_data.formats.labelled_images import LabelledImageSource
from lightning_data.formats.yolo.description import Description, is_description, parse_description
from lightning_data.formats.yolo.labels import Labels, LineRules
from lightning_data.formats.yolo.places import NAMES_FILES, YoloSplit, find_files
from lightning_data.targets.instance_masks import InstanceMasks
from lightning_data.targets.keypoints import Keypoints
from lightning_data.targets.objects import Objects, annotate

_YAML = (".yaml", ".yml")
_FOLDERS_TRIED = 16
_HUMAN_POINTS = 17  # as in COCO; other poses may well have no pairs
_USUAL_NAMES = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml")


def read_yolo(
    location: str | os.PathLike,
    *,
    masks: bool = False,
    keypoints: bool = False,
    decoding: Decoding | None = None,
    storage_options: Mapping[str, Any] | None = None,
    skip_faulty: bool = False,
) -> dict[str, LabelledImageSource]:
    """A source for each split.

    Args:
        location: The YAML file, or a folder, an archive or a URL that holds the data.
        masks: Keep the polygons.
        keypoints: Keep the points of poses.
        decoding: Decides whether labels are for the upright image.
        storage_options: For fsspec.
        skip_faulty: Count the lines that cannot be read, in place of raising a `DataError`.
    """
    root, name = folder_and_file(location)
    tree = open_tree(root, storage_options)
    path = name or _only_description(tree)
    description = parse_description(tree.read([path])[0], tree.describe(path)) if path else _listed_names(tree)
    if keypoints and description.point_shape is None:
        raise DataError(f"keypoints=True needs kpt_shape in the YAML file, and {description.name} has none.")
    if keypoints and description.mirror == list(range(_HUMAN_POINTS)):
        warn(
            f"In {description.name}, flip_idx swaps no points, so a mirror confuses a person's left and right. "
            "For COCO's 17 points it is [0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15]."
        )
    tree, files = find_files(tree, posixpath.dirname(path), description)

    labels = {}
    for split, own in files.items():
        _check_labelled(tree, split, own)
        labels[split] = Labels(tree, own.labels, LineRules(description, masks, keypoints))
    if masks and not any(own.rows for own in labels.values()):
        first = next((own.rejects.first for own in labels.values() if own.rejects.rows), "")
        raise DataError(f"masks=True, but the labels have no polygon. Leave it out. {first}".rstrip())
    for own_labels in labels.values():
        own_labels.rejects.report(skip_faulty)
    if not description.names:
        greatest = max(max(own.class_ids, default=-1) for own in labels.values())
        description = replace(description, names={number: str(number) for number in range(greatest + 1)})

    rules = LineRules(description, masks, keypoints)
    ids = image_ids({split: own.images for split, own in files.items()})
    return {
        split: _source(tree, own, labels[split], ids[split], rules, decoding or Decoding())
        for split, own in files.items()
    }


def folder_and_file(location: str | os.PathLike) -> tuple[str, str]:
    """The folder, archive or URL to open, and the name of the YAML file in it if `location` is one."""
    path = os.fspath(location).replace(os.sep, "/")
    if not path.lower().endswith(_YAML):
        return path, ""
    folder, name = posixpath.split(path)
    return folder or ".", name


def holds_yolo(tree: Tree) -> bool:
    """Whether a folder has a YAML file of YOLO data, or a list of classes and a folder of label files."""
    has_labels = any(map(tree.is_folder, ("labels", "obj_train_data", "train/labels")))
    return bool(_descriptions(tree)) or (has_labels and any(map(tree.is_file, NAMES_FILES)))


def _descriptions(tree: Tree) -> list[str]:
    """The paths of the YAML files that describe YOLO data: at the top, else one folder down."""
    for folders in [""], tree.listing().folders[:_FOLDERS_TRIED]:
        paths = [join(folder, name) for folder in folders for name in tree.listing(folder).files]
        paths = [path for path in paths if path.lower().endswith(_YAML)]
        if found := [path for path in paths if is_description(tree.read([path])[0], path)]:
            return found
    return []


def _only_description(tree: Tree) -> str:
    """The path of the YAML file, or "" if there is none."""
    if usual := [name for name in tree.listing().files if name.lower() in _USUAL_NAMES]:
        return usual[0]
    found = _descriptions(tree)
    if len(found) > 1:
        raise DataError(f"{tree.location} has several YAML files of data sets: {listed(found)}. Pass one of them.")
    if found:
        return found[0]
    others = [name for name in tree.listing().files if name.lower().endswith(_YAML)]
    if others and not any(map(tree.is_file, NAMES_FILES)):
        return others[0]  # reading it tells what is wrong with it
    return ""


def _listed_names(tree: Tree) -> Description:
    """What stands for the YAML file in an export that has none."""
    path = next(filter(tree.is_file, NAMES_FILES), None)
    if path is None:
        return Description(tree.location)
    lines = tree.read_text(path).rstrip().splitlines()
    return Description(tree.describe(path), names=dict(enumerate(map(str.strip, lines))))


def _check_labelled(tree: Tree, split: str, files: YoloSplit) -> None:
    if any(files.labels) or split == "test":
        return
    message = (
        f"No image of the {split} split, such as {tree.describe(files.images[0])}, has a label file. That of "
        "images/a.jpg is labels/a.txt, or images/a.txt."
    )
    if split == "train":
        raise DataError(message)
    warn(message)


def _source(
    tree: Tree, files: YoloSplit, labels: Labels, ids: Sequence[int], rules: LineRules, decoding: Decoding
) -> LabelledImageSource:
    source = LabelledImageSource(
        tree,
        [""],
        files.images,
        np.zeros((len(files.images), 2), np.int64),
        decoding=decoding,
        spot_check=False,
        describe_record=lambda row: " or ".join(files.lists) or rules.description.name,
        advice="Correct the paths of its splits.",
    )
    objects = _objects(tree, files, labels, ids, source.image_sizes, rules)
    objects = with_fault(labels.rejects.counted_in(objects), "repeated label lines dropped", labels.repeats)
    source.box_annotations = replace(objects, unusable=source.unusable)
    source.classes = list(rules.description.names.values())
    counts = {"images without a label file": files.labels.count(""), "label files without an image": len(files.orphans)}
    source.notes = {**files.notes, **{what: count for what, count in counts.items() if count}}
    if files.orphans:
        source.doubts = [f"{len(files.orphans):,} label files have no image, such as {files.orphans[0]}."]
    return source


def _objects(
    tree: Tree, files: YoloSplit, labels: Labels, ids: Sequence[int], sizes: np.ndarray, rules: LineRules
) -> Objects:
    """The labels in the pixels of images of (N, 2) `sizes`."""
    description, rows = rules.description, np.asarray(labels.rows)
    sides = sizes[rows, ::-1]
    masks = keypoints = None
    if rules.masks:
        counts = np.asarray(labels.point_counts)
        points = np.asarray(labels.polygons).reshape(-1, 2) * np.repeat(sides, counts, axis=0)
        masks = InstanceMasks.of_polygons(points, counts)
    if rules.keypoints and description.point_shape is not None:
        poses = np.array(labels.poses).reshape(len(rows), description.point_shape[0], 3)
        poses[..., :2] *= sides[:, None]
        keypoints = Keypoints.of(poses, description.point_names, None, description.mirror, description.name)
    return annotate(
        image_ids=ids,
        sizes=sizes,
        category_ids=list(description.names),
        rows=rows,
        xyxy=np.asarray(labels.corners).reshape(-1, 4) * np.tile(sides, 2),
        labels=np.searchsorted(list(description.names), labels.class_ids),
        area=np.asarray(labels.areas) * sides.prod(1),
        masks=masks,
        keypoints=keypoints,
        describe=lambda box: f"{tree.describe(files.labels[rows[box]])}, line {labels.lines[box]},",
    )
