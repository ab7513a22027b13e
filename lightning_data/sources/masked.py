"""Copies of sources whose masks have a settled meaning."""

import copy
from collections.abc import Mapping, Sequence

import numpy as np

from lightning_data.errors import DataError, listed
from lightning_data.sources.source import Source
from lightning_data.targets.label_map import PlainMap
from lightning_data.targets.mask_meaning import meanings
from lightning_data.targets.masks import Masks

_FINGERPRINTED_ROWS = 256


def masks_from_labels(sources: Mapping[str, Source]) -> dict[str, Source]:
    """For ``task="segmentation"``: the sources, with a column ``"label"`` of N x H x W taken for their masks."""
    copies = {id(source): _with_label_masks(source) for source in sources.values()}
    for split, source in sources.items():
        if not isinstance(source.mask_annotations, Masks | None):
            raise DataError(f"{type(source).__name__}.mask_annotations must be Masks, as in Masks(read, count).")
        if split != "predict" and copies[id(source)].mask_annotations is None and source.row_targets.labelled().any():
            raise DataError(
                f'task="segmentation", but the labels of the {split} split are not masks of H x W. For folders of '
                "masks use SegmentationDataModule; in your own Source, set mask_annotations."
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
    masks = {key: _masks_of(source) for key, source in distinct.items()}
    named = [masks[key].classes or source.classes for key, source in distinct.items() if source.mask_annotations]
    own_classes = [list(names) for names in named if names is not None]
    if any(names != own_classes[0] for names in own_classes):
        raise DataError(f"The splits number their classes differently: {' and '.join(map(listed, own_classes))}.")
    found = meanings(list(masks.values()), next(iter(own_classes), None), label_map, classes, ignore_index)

    copies = {key: copy.copy(source) for key, source in distinct.items()}
    for (key, source), meaning in zip(copies.items(), found, strict=True):
        fixed = getattr(source, "fixed_decoding", None)  # a mask is turned only if its image would be
        upright = apply_exif if fixed is None else fixed.apply_exif
        source.row_targets = source.mask_annotations = masks[key].settled(meaning, upright)
        source.classes = meaning.classes
        vars(source).pop("row_strata", None)
    return {split: copies[id(source)] for split, source in sources.items()}


def _masks_of(source: Source) -> Masks:
    """The source's masks. If it has none, masks for which no row is labelled."""
    if isinstance(source.row_targets, Masks):
        return source.row_targets
    return Masks(source.read, len(source), labelled=np.zeros(len(source), bool))


def _with_label_masks(original: Source) -> Source:
    labels = original.checked_columns.get("label")
    if original.mask_annotations is not None or not isinstance(labels, np.ndarray) or labels.ndim < 3:
        return original
    source = copy.copy(original)
    source.columns = {name: column for name, column in original.columns.items() if name != "label"}
    if labels.ndim == 4 and labels.shape[1] in (1, 3) and labels.shape[3] > 4:  # channels first
        labels = np.moveaxis(labels, 1, 3)
    stamps = labels[:: 1 + len(labels) // _FINGERPRINTED_ROWS]
    source.mask_annotations = Masks(labels.__getitem__, len(labels), stamps=stamps)
    for derived in "checked_columns", "row_targets", "row_labels", "row_strata":
        vars(source).pop(derived, None)
    return source
