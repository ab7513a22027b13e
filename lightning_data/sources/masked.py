"""Copies of sources whose masks have a settled meaning."""

import copy
from collections.abc import Mapping, Sequence

import numpy as np

from lightning_data.errors import DataError, listed
from lightning_data.sources.source import Source
from lightning_data.targets.label_map import PlainMap
from lightning_data.targets.mask_meaning import meanings
from lightning_data.targets.masks import Masks


def masks_from_labels(sources: Mapping[str, Source]) -> dict[str, Source]:
    """For ``task="segmentation"``: the sources, with a column ``"label"`` of N x H x W taken for their masks."""
    copies = {id(source): _with_label_masks(source) for source in sources.values()}
    if all(source.mask_annotations is None for source in copies.values()):
        raise DataError(
            'task="segmentation", but the data has no masks. For folders of masks use SegmentationDataModule; in your '
            "own Source, set mask_annotations."
        )
    return {split: copies[id(source)] for split, source in sources.items()}


def with_settled_masks(
    sources: Mapping[str, Source],
    label_map: PlainMap | None,
    classes: Sequence[str] | None,
    ignore_index: int,
    apply_exif: bool,
) -> dict[str, Source]:
    """Copies of the sources whose masks give labels, by the options of these names. The sources are not changed."""
    distinct = {id(source): source for source in sources.values()}
    targets = {key: source.row_targets for key, source in distinct.items()}
    masks = {key: target for key, target in targets.items() if isinstance(target, Masks)}
    named = [masks[key].classes or distinct[key].classes for key in masks]
    own_classes = [list(names) for names in named if names is not None]
    if any(names != own_classes[0] for names in own_classes):
        raise DataError(f"The splits number their classes differently: {' and '.join(map(listed, own_classes))}.")
    found = meanings(list(masks.values()), next(iter(own_classes), None), label_map, classes, ignore_index)
    settled = dict(zip(masks, found, strict=True))

    copies = {key: copy.copy(source) for key, source in distinct.items()}
    for key, source in copies.items():
        own = masks.get(key) or Masks(source.read, len(source), labelled=np.zeros(len(source), bool))
        source.row_targets = source.mask_annotations = own.settled(settled.get(key, found[0]), apply_exif)
        source.classes = found[0].classes
        vars(source).pop("row_strata", None)
    return {split: copies[id(source)] for split, source in sources.items()}


def _with_label_masks(original: Source) -> Source:
    labels = original.checked_columns.get("label")
    if original.mask_annotations is not None or not isinstance(labels, np.ndarray) or labels.ndim < 3:
        return original
    source = copy.copy(original)
    source.columns = {name: column for name, column in original.columns.items() if name != "label"}
    source.mask_annotations = Masks(labels.__getitem__, len(labels))
    for derived in "checked_columns", "row_targets", "row_labels", "row_strata":
        vars(source).pop(derived, None)
    return source
