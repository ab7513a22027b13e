"""Images with a label each: a class, values, or nothing."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from lightning_data.decoding.reader import PictureReader
from lightning_data.decoding.stored import Decoding
from lightning_data.errors import DataError, warn
from lightning_data.loading.batcher import Destination
from lightning_data.loading.state import Settings
from lightning_data.sampling.schedule import Step
from lightning_data.sources.arrays import ArraySource
from lightning_data.sources.items import ItemSource
from lightning_data.sources.samples import SampleSource
from lightning_data.splits.corpus import Corpus
from lightning_data.targets.target import Target
from lightning_data.tasks.fields import Fields, Returns, column_settings, field_names
from lightning_data.tasks.pictures import PictureBatcher, PictureTask, in_precision, read_seeded
from lightning_data.tasks.task import ModelInput, Preview
from lightning_data.tasks.viewing import viewable_pixels
from lightning_data.transforms.foreign import borrowed_generators, members
from lightning_data.transforms.images import Images
from lightning_data.transforms.moving import name_of_moving_op
from lightning_data.transforms.rendering import Pictures
from lightning_data.transforms.stack import Stack

IMAGE_FIELDS = ("image", "augmented")
"""The fields that this task makes, beside those of every source."""

_MOST_CHANNELS = 4  # an axis this short may hold channels or coordinates; a longer one is taken for a side
# The views, which rows were augmented, the labels if they were read with the images, and further fields.
_Payload = tuple[list[Images], np.ndarray, np.ndarray | None, Mapping[str, Any]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Classification(PictureTask):
    """Batches of images of one shape, with any of the source's columns.

    Attributes:
        returns: The fields of a batch.
        image_shape: A typical (H, W, C), if it is known without reading the data.
        lone_side: The option that replaced one side of the recipe, if the other side was left as it was.
    """

    returns: Returns
    image_shape: tuple[int, int, int] | None = None
    lone_side: str | None = None
    _compared: set[str] = field(default_factory=set, init=False, repr=False)

    screenful = 24
    augmentations = 11

    def __post_init__(self) -> None:
        self.stack(training=True)  # refuses ops in an order that cannot run
        self.stack(training=False).check_for_evaluation()

    @property
    def needs_labels(self) -> bool:
        return "label" in field_names(self.returns)

    def check(self, corpus: Corpus) -> None:
        self.stack(training=True).check_for_labels()
        smoothing = [getattr(op, "label_smoothing", 0) for held in self.stack(True).ops for op in members(held)]
        if corpus.label_kind == "regression" and any(smoothing):
            raise ValueError('label_smoothing is for classes, and task="regression" has none. Leave it out.')
        if self.stack(True).mixes and corpus.label_kind == "multiclass" and not corpus.classes:
            raise ValueError("MixUp and CutMix need the number of classes, which is not known. Pass classes=.")
        for split in corpus.splits:
            op = name_of_moving_op(self.stack(split == "train").ops)
            if op is not None and not isinstance(corpus.split(split).source, SampleSource):  # checked as it is read
                for name in field_names(self.returns):
                    self._check_not_spatial(corpus, split, name, op)

    def batcher(self, corpus: Corpus, split: str, training: bool) -> "ClassificationBatcher":
        fields = Fields(self.returns, corpus.split(split).source, IMAGE_FIELDS)
        return ClassificationBatcher(*self._batcher_arguments(corpus, split, training), fields, split != "predict")

    def settings(self, corpus: Corpus, split: str) -> Settings:
        return {**super().settings(corpus, split), **column_settings(self.returns, corpus.split(split).source)}

    def known_input(self) -> ModelInput | None:
        if self.image_shape is None:
            return None
        blank = PictureReader(ArraySource(np.zeros((1, *self.image_shape), np.uint8)), Decoding())
        return ClassificationBatcher(blank, self.stack(True), 0, Fields(["image"], blank.source, IMAGE_FIELDS)).input(0)

    def previews(self, corpus: Corpus, split: str, step: Step) -> list[list[Preview]]:
        batcher = self.batcher(corpus, split, split == "train")
        stack, phase = batcher.stack, batcher.stack.at(step.epoch)
        rows = corpus.split(split).rows[step.indices]
        pictures, item_labels = batcher.read(rows, step)
        target, rows = batcher.targets(rows, item_labels)
        started = stack.start(pictures, step.draws())
        if phase.mixes and target.labelled()[rows].all() and (labels := target.mixable(rows)) is not None:
            started = [started[0]._replace(labels=torch.from_numpy(labels), num_classes=len(corpus.classes))]
        finished = stack.finish(started, step.draws())
        previews = []
        for place, row in enumerate(rows.tolist()):
            caption = [target.caption(row, corpus.classes) or ""]
            if (mixed := finished[0].labels) is not None and mixed.ndim == 2:
                caption = target.mixed_caption(mixed[place].numpy(), corpus.classes) or caption
            views = viewable_pixels(phase, started, finished, place, pictures[place].shape)
            if len(views) == 1:
                previews.append([Preview(views[0], caption)])
            else:
                previews.append([Preview(pixels, [*caption, f"view {n}"]) for n, pixels in enumerate(views, 1)])
        return previews

    def _batcher_arguments(self, corpus: Corpus, split: str, training: bool) -> tuple[PictureReader, Stack, int]:
        """A split's reader, its stack, and the number of classes if labels are mixed."""
        if self.lone_side and not training and "train" in corpus.splits and split not in self._compared:
            self._compared.add(split)
            self._warn_of_other_sizes(corpus, split)
        stack = self.stack(training)
        return self.reader(corpus, split), stack, len(corpus.classes) if stack.mixes else 0

    def _check_not_spatial(self, corpus: Corpus, split: str, name: str, op: str) -> None:
        """Refuse a field that is a mask or an image for each row, since `op` would move the pixels away from it."""
        source, first_row = corpus.split(split).source, corpus.split(split).rows[:1]
        column = source.row_targets.take(first_row) if name == "label" else source.checked_columns.get(name)
        shape = column.shape[1:] if isinstance(column, np.ndarray) else ()
        if sum(length > 1 for length in shape) < 2:
            return
        message = (
            f'"{name}" has the shape {shape} for each row of the {split} split, and {op} moves the pixels of the '
            f'images but leaves "{name}" as it is. If it is a mask, pass task="segmentation". Else leave out the op, '
            "and transform both together on the batch. If it says nothing about places in the image, flatten it to a "
            "vector."
        )
        if sum(length > _MOST_CHANNELS for length in shape) >= 2:
            raise ValueError(message)
        with borrowed_generators():  # the source may draw
            picture = self.raw_reader(source).read(first_row)[0]
        if picture.shape[:2] in (shape[:2], shape[-2:]):
            raise ValueError(message)
        warn(message)  # keypoints or a box for each object, or a small matrix that does not depend on places

    def _warn_of_other_sizes(self, corpus: Corpus, split: str) -> None:
        """Warn if replacing one side has left the model with inputs of one shape in training and another here."""
        with suppress(DataError):  # loading reports an unreadable row
            trained, evaluated = self.measured_input(corpus, "train")[0], self.measured_input(corpus, split)[0]
            if trained != evaluated:
                other = "eval_transforms" if self.lone_side == "train_transforms" else "train_transforms"
                warn(
                    f"Only {self.lone_side} is given, so the model trains on inputs of shape {trained}, but is "
                    f"evaluated on {evaluated}. Pass {other} too."
                )


class ClassificationBatcher(PictureBatcher):
    """Gives the fields ``image`` and ``augmented``, and mixed labels."""

    def __init__(
        self, reader: PictureReader, stack: Stack, num_classes: int, fields: Fields, requires_labels: bool = True
    ) -> None:
        stack.check_for_labels()
        super().__init__(reader, stack)
        self.fields = fields
        self.num_classes = num_classes
        self.requires_labels = requires_labels and "label" in fields.names

    @property
    def divisible(self) -> bool:
        """Arrays that are only cropped and mirrored. A user's op or source may count on getting just one batch."""
        if type(self.source) is not ArraySource or not self.source.is_read_in_place or not self.stack.is_light:
            return False
        ops = [member for op in self.stack.ops for member in members(op)]
        return all(type(op).__module__.startswith("lightning_data.") for op in ops)

    def divide(self, payload: _Payload, parts: Sequence[slice]) -> list[_Payload]:
        views, augmented, _, _ = payload
        # Through NumPy each part gets a storage of its own size, so that saving or sending it takes no others along.
        arrays = [np.asarray(view.pixels) for view in views]
        return [
            ([Images(torch.from_numpy(array[part])) for array in arrays], augmented[part], None, {}) for part in parts
        ]

    def read(self, rows: np.ndarray, step: Step) -> tuple[Pictures, np.ndarray | None]:
        """The pictures of some rows, and their labels if these come with them."""
        if isinstance(self.source, SampleSource):
            return self.pictures(rows, step), self.source.read_labels(rows, self.requires_labels)
        if not (isinstance(self.source, ItemSource) and "label" in self.source.columns):
            return self.pictures(rows, step), None
        pictures, labels = zip(*read_seeded(self.reader.read_item, rows, step), strict=True)
        return list(pictures), np.array(labels)

    def targets(self, rows: np.ndarray, item_labels: np.ndarray | None) -> tuple[Target, np.ndarray]:
        """The target that holds the labels of a batch, and the batch's rows in it."""
        if item_labels is None:
            return self.source.row_targets, rows
        return self.source.row_targets.like(item_labels), np.arange(len(rows))

    def further_fields(self, rows: np.ndarray, step: Step) -> Mapping[str, Any]:
        """In a worker: the fields that are read with a batch, and those that a subclass adds."""
        if isinstance(self.source, SampleSource) and self.fields.sample_fields:
            return self.source.read_fields(rows, self.fields.sample_fields)
        return {}

    def check(self, row: int) -> None:
        super().check(row)
        if isinstance(self.source, SampleSource):
            self.source.read_labels(np.array([row]), self.requires_labels)
            self.further_fields(np.array([row]), Step.of(np.zeros(1, np.int64)))

    def assemble(self, rows: np.ndarray, step: Step) -> _Payload:
        draws = step.draws()
        pictures, item_labels = self.read(rows, step)
        views = self.stack.start(pictures, draws)
        for view in views:
            if isinstance(view.pixels, list) and len(shapes := _first_of_each_shape(view.pixels)) > 1:
                first, second = (f"{self.source.describe(rows[n])} is {shape}" for shape, n in list(shapes.items())[:2])
                raise DataError(
                    f"The images of a batch must have one shape, but after the transforms {first} and {second}. "
                    "Add an op that fixes the size, such as Resize((224, 224)), or CenterCrop after Resize(256)."
                )
        further = self.further_fields(rows, step)
        for name in self.fields.sample_fields:
            self._check_unmoved(name, getattr(further[name], "shape", ())[1:], pictures[0].shape[:2])
        return views, draws.augmented, item_labels, further

    def _check_unmoved(self, name: str, shape: tuple[int, ...], image_size: tuple[int, ...]) -> None:
        """Refuse a field that has a value for each pixel, if an op moves the pixels away from it."""
        if image_size in (shape[:2], shape[-2:]) and (op := name_of_moving_op(self.stack.ops)) is not None:
            raise ValueError(
                f'"{name}" has the shape {shape}, as its image has, and {op} moves the pixels but leaves "{name}" as '
                "it is. Leave out the op, and transform both together on the batch."
            )

    def finish(self, payload: _Payload, rows: np.ndarray, step: Step, to: Destination) -> Any:
        views, augmented, item_labels, further = payload
        target, target_rows = self.targets(rows, item_labels)
        draws = step.draws()
        if self.stack.at(step.epoch).mixes and "label" in self.fields.names:
            labels = target.mixable(target_rows)
            if labels is None:
                raise ValueError(
                    "MixUp and CutMix mix class labels, and this data has none. For tags or values, pass "
                    'task="multilabel" or task="regression"; else leave "label" out of returns.'
                )
            views = [views[0]._replace(labels=to.tensor(labels), num_classes=self.num_classes)]
        views = self.stack.finish(views, draws)
        pixels = [in_precision(view.pixels, to) for view in views]
        own = {**further, "image": tuple(pixels) if self.stack.has_views else pixels[0]}
        if "augmented" in self.fields.names:
            own["augmented"] = (augmented | draws.augmented).view(np.uint8)
        if views[0].labels is not None:
            own["label"] = in_precision(views[0].labels, to)
            if target.kind == "regression":  # one value for each row has no axis of its own
                own["label"] = own["label"].reshape(target.take(target_rows).shape)
        elif item_labels is not None:
            own["label"] = target.take(target_rows)
        return self.fields.pack(own, rows, step, to)

    def input(self, row: int) -> ModelInput:
        step = replace(Step.of(np.zeros(1, np.int64)), epoch=self.stack.last_epoch)
        pixels = self.stack.finish(self.assemble(np.array([row]), step)[0], step.draws())[0].pixels
        first = tree_leaves(pixels)[0]  # a foreign callable may return several tensors
        return tuple(first.shape[1:]), str(first.dtype).removeprefix("torch.")


def _first_of_each_shape(images: list[Any]) -> dict[str, int]:
    """The place of the first image of each shape, for a message. Items that are not (C, H, W) are passed over."""
    shapes: dict[str, int] = {}
    for place, image in enumerate(images):
        if isinstance(image, Tensor) and image.ndim == 3:
            shapes.setdefault(" x ".join(map(str, image.shape)), place)
    return shapes
