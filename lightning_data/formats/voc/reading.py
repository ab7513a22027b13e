"""From a folder to the sources of a Pascal VOC data set."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from lightning_data.decoding.stored import Decoding
from lightning_data.errors import DataError, listed
from lightning_data.files.trees import open_tree
from lightning_data.formats.label_files import Rejects, contents, image_ids, stem
from lightning_data.formats.labelled_images import LabelledImageSource
from lightning_data.formats.voc.annotations import Annotation, parse_annotation
from lightning_data.formats.voc.layouts import VocFiles, find_root
from lightning_data.formats.voc.object_masks import object_masks
from lightning_data.spelling import composed
from lightning_data.targets.instance_masks import InstanceMasks
from lightning_data.targets.objects import Objects, annotate

Difficult = Literal["ignore", "keep", "drop"]

VOC_CLASSES = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable", "dog"),
    *("horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)
"""The classes of the challenges, which number them from 1."""

_DIFFICULT_NOTES = {
    "ignore": "difficult objects, served as crowds",
    "keep": "difficult objects, served as all others",
    "drop": "difficult objects dropped",
}


class _Record(NamedTuple):
    """An image of a split. `path` is that of its XML file, or of the list that names it if it has none."""

    path: str
    image: str
    mask: str
    annotation: Annotation


@dataclass(frozen=True)
class _Rules:
    """What holds for all splits."""

    classes: Sequence[str]
    one_based: bool
    difficult: Difficult
    masks: bool
    skip_faulty: bool
    decoding: Decoding


def read_voc(
    data_dir: str | os.PathLike,
    *,
    year: int | None = None,
    image_sets: Mapping[str, str] | None = None,
    difficult: Difficult = "ignore",
    one_based: bool | None = None,
    masks: bool = False,
    decoding: Decoding | None = None,
    storage_options: Mapping[str, Any] | None = None,
    skip_faulty: bool = False,
) -> dict[str, LabelledImageSource]:
    """A source for each split. Most arguments are `VOCDataModule`'s options of the same names.

    With `skip_faulty`, objects that cannot be read are counted in place of raising a `DataError`.
    """
    tree = open_tree(data_dir, storage_options)
    root, other_years = find_root(tree, year)
    files = VocFiles(tree, root)
    if masks and not files.masks:
        raise DataError(f"masks=True, but {tree.describe(root)} has no images in SegmentationObject. Leave it out.")
    records = _records(files, image_sets, masks)
    everything = [record for own in records.values() for record in own]
    if not everything:
        raise DataError(f"{tree.describe(root)} has no XML files of Pascal VOC, whose root element is <annotation>.")

    annotations = [record.annotation for record in everything]
    is_official = all(own.is_official for own in annotations if own.objects)
    names = {own.name for annotation in annotations for own in annotation.objects}
    classes = VOC_CLASSES if is_official and names <= set(VOC_CLASSES) else sorted(names)
    if one_based is None:
        one_based = classes is VOC_CLASSES or _look_one_based(annotations)
    rules = _Rules(classes, one_based, difficult, masks, skip_faulty, decoding or Decoding())

    served = {split: [record for record in own if record.mask or not masks] for split, own in records.items()}
    served = {split: own for split, own in served.items() if own}
    if not served:
        raise DataError(f"No image of any split has a mask of its name in {tree.describe(root)}/SegmentationObject.")
    ids = image_ids({split: [record.image for record in own] for split, own in served.items()})
    sources = {split: _source(files, own, ids[split], rules) for split, own in served.items()}

    counts = {
        "images left out for having no mask": len(everything) - sum(map(len, served.values())),
        "images left out for having no XML file or no split": _unused_images(files, everything),
    }
    notes: dict[str, int | str] = {"boxes": f"pixels are counted from {int(one_based)}"}
    notes |= {what: count for what, count in counts.items() if count}
    if other_years:
        notes["years not used, unless named as year"] = listed(other_years)
    first = next(iter(sources.values()))
    first.notes = {**notes, **first.notes}
    return sources


def _records(files: VocFiles, image_sets: Mapping[str, str] | None, masks: bool) -> dict[str, list[_Record]]:
    """The images of each split: those of its list, else those that have an XML file in its folder."""
    lists = files.listed_splits(image_sets, masks)
    if not lists:
        return {split: _parsed(files, paths) for split, paths in files.annotations_by_folder().items()}
    by_name, records = files.annotations_by_name(), {}
    for split, path in lists.items():
        names = files.names_in(path)
        if split == "train" and not names:
            raise DataError(f"{files.tree.describe(path)} is empty. List the training images in it, or remove it.")
        if not image_sets and stem(path) == "trainval" and "val" in lists:
            validated = set(files.names_in(lists["val"]))
            names = [name for name in names if name not in validated]
        records[split] = _parsed(files, [by_name[name] for name in names if name in by_name])
        # The test images of the challenges have no annotations.
        may_lack = split == "test" and not records[split]
        for name in names:
            if name not in by_name:
                message = "" if may_lack else f"{files.tree.describe(path)} lists {name!r}, which has no XML file."
                image = files.image_of(f"{name}.xml", "") or f"{name}.jpg"
                records[split].append(_Record(path, image, files.masks.get(name, ""), Annotation(unreadable=message)))
    return records


def _parsed(files: VocFiles, paths: Sequence[str]) -> list[_Record]:
    records = []
    for row, content in contents(files.tree, paths):
        path = paths[row]
        annotation = parse_annotation(content, files.tree.describe(path))
        if annotation is not None:
            image = files.image_of(path, annotation.file_name) or f"{stem(path)}.jpg"
            records.append(_Record(path, image, files.masks.get(composed(stem(path)), ""), annotation))
    return records


def _look_one_based(annotations: Sequence[Annotation]) -> bool:
    """Whether all corners are whole numbers from 1, as in VOC. Tools that count from 0 write 0 or fractions."""
    corners = (corner for annotation in annotations for own in annotation.objects for corner in own.corners)
    return all(corner >= 1 and corner.is_integer() for corner in corners)


def _unused_images(files: VocFiles, records: Sequence[_Record]) -> int:
    used = {record.image for record in records}
    return sum(path not in used for paths in files.images.values() for path in paths)


def _source(files: VocFiles, records: Sequence[_Record], ids: Sequence[int], rules: _Rules) -> LabelledImageSource:
    tree, rejects = files.tree, Rejects("objects")
    for row, record in enumerate(records):
        for message in record.annotation.faults:
            rejects.add(row, message)
    rejects.report(rules.skip_faulty)
    unreadable = {row: own.annotation.unreadable for row, own in enumerate(records) if own.annotation.unreadable}
    if len(unreadable) == len(records):
        raise DataError(f"{unreadable[0]} No XML file of this split can be read.")
    source = LabelledImageSource(
        tree,
        [""],
        [record.image for record in records],
        np.array([record.annotation.size for record in records], np.int64),
        decoding=rules.decoding,
        spot_check=not rules.skip_faulty,
        describe_record=lambda row: tree.describe(records[row].path),
        advice="Pass the folder that holds both the XML files and the images.",
    )
    objects = rejects.counted_in(_objects(files, records, ids, source.image_sizes, rules))
    source.box_annotations = replace(objects, unusable=source.unusable | unreadable)
    source.classes = list(rules.classes)
    if parts := sum(record.annotation.parts for record in records):
        source.notes = {**source.notes, "parts of objects, not served": parts}
    return source


def _objects(
    files: VocFiles, records: Sequence[_Record], ids: Sequence[int], sizes: np.ndarray, rules: _Rules
) -> Objects:
    annotations = [record.annotation for record in records]
    found = [own for annotation in annotations for own in annotation.objects]
    rows = np.repeat(np.arange(len(records)), [len(annotation.objects) for annotation in annotations])
    difficult = np.array([own.difficult for own in found], bool)
    kept = np.flatnonzero(~difficult) if rules.difficult == "drop" else np.arange(len(found))
    xyxy = np.array([own.corners for own in found]).reshape(-1, 4)
    if rules.one_based:  # the first and the last pixel, so the far edges stay
        xyxy[:, :2] -= 1
    masks = None
    if rules.masks:
        masks = InstanceMasks.of(object_masks(files.tree, [record.mask for record in records], annotations))[kept]
    label_of = {name: label for label, name in enumerate(rules.classes)}
    objects = annotate(
        image_ids=ids,
        sizes=sizes,
        category_ids=range(1, len(rules.classes) + 1),
        rows=rows[kept],
        xyxy=xyxy[kept],
        labels=np.array([label_of[own.name] for own in found], np.int64)[kept],
        crowd=difficult if rules.difficult == "ignore" else None,
        masks=masks,
        describe=lambda box: f"{files.tree.describe(records[rows[kept[box]]].path)}, line {found[kept[box]].line},",
    )
    notes = {what: count for what, count in objects.notes.items() if what != "crowd boxes"}
    if difficult.any():
        notes[_DIFFICULT_NOTES[rules.difficult]] = int(difficult.sum())
    return replace(objects, notes=notes)
