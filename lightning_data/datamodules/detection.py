"""What makes a DataModule one for detection: its options, its labels and its batcher."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from lightning_data import recipes
from lightning_data.datamodules.data import MAX_CLASSES, Data
from lightning_data.datamodules.options import OptionGroup, PathLike
from lightning_data.datamodules.partition import Split
from lightning_data.errors import DataError, check_choice, check_count, warn
from lightning_data.loading.batcher import Batcher
from lightning_data.recipes import Recipe
from lightning_data.sources.source import Source
from lightning_data.targets.objects import Objects, id_number
from lightning_data.tasks.detection.batcher import DetectionBatcher
from lightning_data.tasks.detection.layouts.base import TargetFormat
from lightning_data.tasks.detection.layouts.hugging_face import HuggingFaceFormat
from lightning_data.tasks.detection.layouts.padded import PaddedFormat, longest_side
from lightning_data.tasks.detection.layouts.torchvision import TorchvisionFormat
from lightning_data.transforms import RandomHorizontalFlip, ToRange
from lightning_data.transforms.foreign import members
from lightning_data.transforms.moving import leaves_boxes_behind
from lightning_data.transforms.stack import Stack

TargetFormatName = Literal["torchvision", "huggingface", "padded"]
CategoryIds = Literal["contiguous", "original"]

_USUAL_MAX_BOXES = 100


@dataclass(kw_only=True, eq=False, repr=False)
class DetectionOptions(OptionGroup):
    """The options of data sets with boxes.

    Args:
        target_format: What a batch looks like: ``"torchvision"`` (lists), ``"huggingface"`` (the keyword arguments of
            transformers' detectors) or ``"padded"`` (one fixed shape).
        category_ids: ``"contiguous"`` numbers the classes without gaps; ``"original"`` keeps the data's own ids.
        max_boxes: Refuse an image with more boxes. By default 100 for ``"padded"``, which pads to it, else no limit.
        pad_to: The side that ``"padded"`` pads images to. By default the longest that the transforms can give.
    """

    target_format: TargetFormatName = "torchvision"
    category_ids: CategoryIds = "contiguous"
    max_boxes: int | None = None
    pad_to: int | None = None

    def _check(self) -> None:
        super()._check()
        check_choice("target_format", self.target_format, get_args(TargetFormatName))
        check_choice("category_ids", self.category_ids, get_args(CategoryIds))
        for name in "max_boxes", "pad_to":
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if self.pad_to is not None and self.target_format != "padded":
            raise ValueError(f'pad_to={self.pad_to} needs target_format="padded".')


class Detection(DetectionOptions, Data):
    """Serves sources that have `box_annotations`. It goes before `DataModule` among a class's bases."""

    @property
    def _detects(self) -> bool:
        """Whether the data has boxes, told without touching the disk. If not, every hook is the next base's."""
        return True

    def _check(self) -> None:
        super()._check()
        if not self._detects:
            return
        if self.returns is not None:
            raise ValueError("Batches with boxes are chosen with target_format, not returns. Leave out returns.")
        if self._format.side is None and self.substeps is not None:
            raise ValueError('substeps stacks batches of one shape, so it needs target_format="padded".')
        ops = [member for training in (True, False) for op in self._stack(training).ops for member in members(op)]
        for op in filter(leaves_boxes_behind, ops):
            raise ValueError(
                f"torchvision.transforms.{type(op).__name__} would move the pixels and leave their boxes behind. "
                "Import it from torchvision.transforms.v2."
            )
        if self.target_format == "torchvision" and any(type(op).__name__ == "Normalize" for op in ops):
            warn(
                "torchvision's detectors normalise images by themselves, so Normalize does it twice. Use "
                "ToRange(0, 1) instead, or another target_format."
            )

    def _usual_recipe(self) -> Recipe:
        if not self._detects:
            return super()._usual_recipe()
        if self.target_format == "torchvision":
            return Recipe(train=[RandomHorizontalFlip(), ToRange(0, 1)], eval=[ToRange(0, 1)])
        return recipes.detr()

    def _stack(self, training: bool) -> Stack:
        if not self._detects:
            return super()._stack(training)
        return Stack(self._recipe.train if training else self._recipe.eval, detection=True)

    def _batcher(self, source: Source, training: bool) -> Batcher:
        if not self._detects:
            return super()._batcher(source, training)
        return DetectionBatcher(self._reader(source), self._stack(training), self._format, self._labels, training)

    @property
    def classes(self) -> list[str]:
        """The name of each label. With boxes, ``"background"`` and ``"N/A"`` name the labels that no class has."""
        if not self._detects:
            return super().classes
        names = {0: "background"} if self._format.has_background else {}
        names |= dict(zip(self._labels.tolist(), self._classes, strict=True))
        return [names.get(label, "N/A") for label in range(max(names, default=-1) + 1)]

    @classes.setter
    def classes(self, given: Sequence[str] | PathLike | None) -> None:
        self._given_classes = given

    @property
    def _returns_labels(self) -> bool:
        return not self._detects and super()._returns_labels

    @cached_property
    def _format(self) -> TargetFormat:
        if self.target_format != "padded":
            return TorchvisionFormat() if self.target_format == "torchvision" else HuggingFaceFormat()
        side = self.pad_to or max(longest_side(self._stack(training).ops) for training in (True, False))
        if side == np.inf:
            raise ValueError(
                'target_format="padded" needs to know the longest side of an image. Pass pad_to, or cap it in both '
                "the training and the evaluation transforms, as Resize(800, max_size=1333) does."
            )
        return PaddedFormat(side=int(side), max_boxes=self.max_boxes or _USUAL_MAX_BOXES)

    @cached_property
    def _labels(self) -> np.ndarray:
        """(classes,) the label that batches give each class of the sources."""
        if self.category_ids == "contiguous":
            return np.arange(len(self._classes)) + self._format.has_background
        tables = [annotations_of(source).category_ids for source in self._sources.values()]
        owners = {0: "the background"} if self._format.has_background else {}
        for name, *ids in zip(self._classes, *tables, strict=True):
            label = id_number(ids[0])
            faults = {
                f"the ids {ids} in the splits": any(id_number(other) != label for other in ids),
                f"the id {ids[0]!r}, which is not a number from 0 to {MAX_CLASSES:,}": label > MAX_CLASSES,
                f"the id {label}, which is the label of {owners.get(label)}": label in owners,
            }
            if fault := next((fault for fault, found in faults.items() if found), None):
                raise DataError(f'The category "{name}" has {fault}. Leave out category_ids="original".')
            owners[label] = f'"{name}"'
        return np.array([id_number(own) for own in tables[0]], np.int64)

    @cached_property
    def _listed_splits(self) -> dict[str, Split]:
        if not self._detects:
            return self._splits
        splits = super()._splits
        del self._splits  # that has cached them as the served ones, before they are checked
        return splits

    @cached_property
    def _splits(self) -> dict[str, Split]:
        if not self._detects:
            return super()._splits
        skip, splits = self._decode_options.on_error == "skip", {}
        for name, split in self._listed_splits.items():
            if len((split := _usable(split, skip, quietly=name == "predict")).rows):
                _check_box_counts(split, getattr(self._format, "max_boxes", self.max_boxes))
                splits[name] = split
        for name, split in list(splits.items())[:1]:
            own_ids = [id_number(own) for own in annotations_of(split.source).category_ids]
            splits[name] = split.noting("category ids renumbered", int((self._labels != own_ids).sum()))
        return splits


def annotations_of(source: Source) -> Objects:
    """The boxes of a source that must have them."""
    if source.box_annotations is None:
        raise DataError(f"{type(source).__name__} has no boxes, so this is not data for detection.")
    return source.box_annotations


def _usable(split: Split, skip: bool, quietly: bool) -> Split:
    """The split without the images that set-up has found fault with, if these may be skipped."""
    faults = annotations_of(split.source).unusable
    lost = np.isin(split.rows, list(faults))
    if not lost.any():
        return split
    message = f"{faults[split.rows[lost.argmax()]]} {len(faults):,} of {len(split.source):,} images cannot be used."
    if not skip:
        raise DataError(f'{message} Restore them, or pass on_error="skip" or exclude=data.audit().')
    if not quietly:
        warn(f"Skipping images. {message}")
    return replace(split, rows=split.rows[~lost]).noting("images skipped as missing or unreadable", int(lost.sum()))


def _check_box_counts(split: Split, limit: int | None) -> None:
    annotations = annotations_of(split.source)
    counts = np.diff(annotations.offsets)[split.rows]
    if limit is not None and counts.max() > limit:
        row = int(split.rows[counts.argmax()])
        raise DataError(
            f"{split.source.describe(row)} (image {annotations.own_id(row)!r}) has {counts.max()} boxes, more than "
            f"max_boxes={limit}. Pass max_boxes={counts.max()}, or exclude the {(counts > limit).sum()} such image(s)."
        )
