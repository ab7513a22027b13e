"""Images with boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from lightning_data import recipes
from lightning_data.errors import DataError, warn
from lightning_data.recipes import Recipe
from lightning_data.sampling.schedule import Step
from lightning_data.splits.corpus import Corpus
from lightning_data.targets.class_numbers import MAX_CLASSES
from lightning_data.targets.keypoints import Keypoints
from lightning_data.targets.objects import MASKLESS, id_number
from lightning_data.tasks.detection.batcher import DetectionBatcher, objects_of
from lightning_data.tasks.detection.layouts.base import TargetFormat
from lightning_data.tasks.detection.layouts.hugging_face import HuggingFaceFormat
from lightning_data.tasks.detection.layouts.padded import PaddedFormat, longest_side
from lightning_data.tasks.detection.layouts.torchvision import TorchvisionFormat
from lightning_data.tasks.detection.layouts.yolo import YoloFormat
from lightning_data.tasks.pictures import PictureTask
from lightning_data.tasks.task import Preview
from lightning_data.tasks.viewing import viewable_pixels
from lightning_data.transforms import CopyPaste, RandomHorizontalFlip, Resize, ToRange
from lightning_data.transforms.foreign import members
from lightning_data.transforms.moving import leaves_boxes_behind
from lightning_data.transforms.stack import Stack

TargetFormatName = Literal["torchvision", "huggingface", "padded", "yolo"]
CategoryIds = Literal["contiguous", "original"]

_USUAL_MAX_BOXES = 100
_USUAL_YOLO_SIZE = 640


@dataclass(frozen=True, kw_only=True, eq=False)
class Detection(PictureTask):
    """Batches of images of any sizes, with their boxes. Each field is the DataModule's option of that name."""

    target_format: TargetFormatName
    category_ids: CategoryIds
    max_boxes: int | None
    pad_to: int | None
    substeps: int | None
    masks: bool = False
    keypoints: bool = False

    screenful = 6
    augmentations = 5
    renumbers_classes = True
    exact_floats = "boxes"

    def __post_init__(self) -> None:
        if self.layout.side is None and self.substeps is not None:
            raise ValueError('substeps groups batches of one shape, so it needs target_format="padded".')
        ops = [member for training in (True, False) for op in self.stack(training).ops for member in members(op)]
        self.stack(training=False).check_for_evaluation()
        if not self.masks and any(isinstance(op, CopyPaste) for op in ops):
            raise ValueError("CopyPaste cuts objects out along their masks. Pass masks=True, or use Mosaic or MixUp.")
        for op in filter(leaves_boxes_behind, ops):
            raise ValueError(
                f"torchvision.transforms.{type(op).__name__} would move the pixels and leave their boxes behind. "
                "Import it from torchvision.transforms.v2."
            )
        if self.keypoints and any(type(op).__name__ in ("SanitizeKeyPoints", "ClampKeyPoints") for op in ops):
            raise ValueError(
                "Leave out SanitizeKeyPoints and ClampKeyPoints. A point that leaves the image gets the visibility 0."
            )
        if self.target_format == "torchvision" and any(type(op).__name__ == "Normalize" for op in ops):
            warn(
                "torchvision's detectors normalise images by themselves, so Normalize does it twice. Use "
                "ToRange(0, 1) instead, or another target_format."
            )

    @staticmethod
    def usual_recipe(target_format: str, image_size: int | None) -> Recipe:
        """What ``recipe=None`` stands for. torchvision's detectors resize and normalise by themselves."""
        if target_format == "yolo":
            image_size = image_size or _USUAL_YOLO_SIZE
        elif target_format != "torchvision":
            return recipes.detr() if image_size is None else recipes.detr(image_size)
        fit = [] if image_size is None else [Resize(image_size, max_size=image_size)]
        return Recipe(train=[*fit, RandomHorizontalFlip(), ToRange(0, 1)], eval=[*fit, ToRange(0, 1)])

    @property
    def needs_labels(self) -> bool:
        return False  # an image without boxes is an example of the background

    @cached_property
    def layout(self) -> TargetFormat:
        """What lays out a batch."""
        if self.target_format == "torchvision":
            return TorchvisionFormat()
        if self.target_format == "huggingface":
            return HuggingFaceFormat(masks=self.masks)
        if self.target_format == "yolo":
            return YoloFormat()
        phases = [phase for training in (True, False) for phase in self.stack(training).phases.values()]
        side = self.pad_to or max(longest_side(phase.ops) for phase in phases)
        if side == np.inf:
            raise ValueError(
                'target_format="padded" needs to know the longest side of an image. Pass pad_to, or cap it in both '
                "the training and the evaluation transforms, as Resize(800, max_size=1333) does."
            )
        max_boxes = self.max_boxes or _USUAL_MAX_BOXES * self.stack(training=True).rows_of_sample
        return PaddedFormat(side=int(side), max_boxes=max_boxes, masks=self.masks)

    def stack(self, training: bool) -> Stack:
        return Stack(self.ops(training), detection=True)

    def batcher(self, corpus: Corpus, split: str, training: bool) -> DetectionBatcher:
        reader = self.reader(corpus, split)
        stack, labels, rows = self.stack(training), self.labels(corpus), corpus.split(split).rows
        keypoints = self._keypoints(corpus, split) if self.keypoints else None
        return DetectionBatcher(reader, stack, self.layout, labels, rows, training, self.masks, keypoints)

    def _keypoints(self, corpus: Corpus, split: str) -> Keypoints | None:
        """The keypoints of a split's source. One without objects, as for a test, takes their number from another."""
        objects = objects_of(corpus.split(split).source)
        if len(objects.labels):
            return objects.keypoints
        stated = [objects_of(source).keypoints for source in corpus.sources.values()]
        return next((keypoints[:0] for keypoints in stated if keypoints is not None and keypoints.names), None)

    def check(self, corpus: Corpus) -> None:
        self.labels(corpus)
        self._check_parts(corpus)
        limit = getattr(self.layout, "max_boxes", self.max_boxes)
        for split in corpus.splits.values():
            objects = objects_of(split.source)
            counts = np.diff(objects.offsets)[split.rows]
            if limit is not None and counts.max() > limit:
                row = int(split.rows[counts.argmax()])
                raise DataError(
                    f"{split.source.describe(row)} (image {objects.own_id(row)!r}) has {counts.max()} boxes, more "
                    f"than max_boxes={limit}. Pass max_boxes={counts.max()}, or exclude the "
                    f"{(counts > limit).sum()} such image(s)."
                )
        rows_of_sample = self.stack(training=True).rows_of_sample
        if limit is not None and rows_of_sample > 1 and "train" in corpus.splits:
            train = corpus.split("train")
            most = int(np.diff(objects_of(train.source).offsets)[train.rows].max())
            if most * rows_of_sample > limit:
                raise DataError(
                    f"The transforms put up to {rows_of_sample} images into a sample, and an image has up to {most} "
                    f"boxes, which together is more than max_boxes={limit}. Pass max_boxes={most * rows_of_sample}."
                )

    def _check_parts(self, corpus: Corpus) -> None:
        """Refuse data that lacks the masks or keypoints that are asked for, and warn of objects that lack a mask."""
        point_names = set()
        for split, source in corpus.sources.items():
            objects = objects_of(source)
            for part in "masks", "keypoints":
                if getattr(self, part) and getattr(objects, part) is None and len(objects.labels):
                    raise DataError(
                        f"{part}=True, but the objects of the {split} split have no {part}. Leave it out, or use data "
                        f"that has them. A Source of your own passes them as Objects.of(..., {part}=...)."
                    )
            if MASKLESS in objects.faults:
                images = objects.faults[MASKLESS]
                warn(
                    f"{len(images):,} object(s) of the {split} split have a box but no mask, and are left out. The "
                    f"first is on {source.describe(int(images[0]))}, and audit() lists all. Draw their masks, or a "
                    "model learns them as background."
                )
            if self.keypoints and objects.keypoints is not None and len(objects.labels):
                point_names.add(objects.keypoints.names)
        if len(point_names) > 1:
            first, second, *_ = sorted(point_names)
            raise DataError(
                f"The splits have different keypoints: {first} and {second}. Give all the same, in one order."
            )

    def classes(self, corpus: Corpus) -> Sequence[str]:
        """The name of each label. ``"background"`` and ``"N/A"`` name the labels that no class has."""
        names = {0: "background"} if self.layout.has_background else {}
        names |= dict(zip(self.labels(corpus).tolist(), corpus.classes, strict=True))
        return [names.get(label, "N/A") for label in range(max(names, default=-1) + 1)]

    def labels(self, corpus: Corpus) -> np.ndarray:
        """(classes,) the label that batches give each class of the sources."""
        if self.category_ids == "contiguous":
            return np.arange(len(corpus.classes)) + self.layout.has_background
        tables = [objects_of(source).category_ids for source in corpus.sources.values()]
        owners = {0: "the background"} if self.layout.has_background else {}
        for name, *ids in zip(corpus.classes, *tables, strict=True):
            label = id_number(ids[0])
            if any(id_number(other) != label for other in ids):
                fault = f"the ids {ids} in the splits"
            elif label > MAX_CLASSES:
                fault = f"the id {ids[0]!r}, which is not a number from 0 to {MAX_CLASSES:,}"
            elif label in owners:
                fault = f"the id {label}, which is the label of {owners[label]}"
            else:
                owners[label] = f'"{name}"'
                continue
            raise DataError(f'The category "{name}" has {fault}. Leave out category_ids="original".')
        return np.array([id_number(own) for own in tables[0]], np.int64)

    def last_label(self, corpus: Corpus) -> int:
        """The greatest label that a model may predict. One that knows the data's own ids knows dropped classes too."""
        labels = self.labels(corpus).tolist()
        if self.category_ids == "original":
            for source in corpus.sources.values():
                labels += map(id_number, objects_of(source).dropped_category_ids)
        return max(labels, default=0)

    def notes(self, corpus: Corpus, split: str) -> Mapping[str, int | str]:
        if split != corpus.first_split:
            return {}
        own_ids = [id_number(own) for own in objects_of(corpus.split(split).source).category_ids]
        renumbered = int((self.labels(corpus) != own_ids).sum())
        return {"category ids renumbered": renumbered} if renumbered else {}

    def previews(self, corpus: Corpus, split: str, step: Step) -> list[list[Preview]]:
        batcher = self.batcher(corpus, split, split == "train")
        rows = corpus.split(split).rows[step.indices]
        pictures, stored_boxes = batcher.read(rows, step)
        started = batcher.start(pictures, stored_boxes, step)
        finished = batcher.stack.finish(started, step.draws())
        boxes = finished[0].boxes
        assert boxes is not None
        previews = []
        for place, picture in enumerate(pictures):
            (pixels,) = viewable_pixels(batcher.stack.at(step.epoch), started, finished, place, picture.shape)
            own = boxes[boxes.image == place]
            classes = (own.fields["labels"][:, None] == batcher.labels).argmax(1)
            previews.append([Preview(pixels, [""], own.xyxy, classes, own.masks, own.keypoints)])
        return previews
