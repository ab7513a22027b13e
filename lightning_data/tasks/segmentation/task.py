"""Images with label masks."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from lightning_data.errors import DataError, warn
from lightning_data.loading.state import Setting, Settings
from lightning_data.sampling.schedule import Step
from lightning_data.splits.corpus import Corpus
from lightning_data.tasks.fields import Fields, Returns, column_settings, field_names
from lightning_data.tasks.pictures import PictureTask
from lightning_data.tasks.segmentation.batcher import MASK_FIELDS, SegmentationBatcher, masks_of
from lightning_data.tasks.segmentation.suitable import check_suits_masks, warn_of_other_fills
from lightning_data.tasks.task import ModelInput, Preview
from lightning_data.tasks.viewing import viewable_pixels
from lightning_data.transforms import PadToSize, Transform, arguments
from lightning_data.transforms.rasters import Rasters
from lightning_data.transforms.rendering import Pictures
from lightning_data.transforms.specs import described
from lightning_data.transforms.stack import Ops, Stack

_ROWS_MEASURED = 8


@dataclass(frozen=True, kw_only=True, eq=False)
class Segmentation(PictureTask):
    """Batches of images with their masks, and any of the source's columns.

    Attributes:
        returns: The fields of a batch.
        only_training_is_chosen: The user has given training ops, and nothing that sets the size in evaluation.
    """

    returns: Returns
    only_training_is_chosen: bool = False

    screenful = 6
    augmentations = 5

    def __post_init__(self) -> None:
        for training in True, False:
            check_suits_masks(self.stack(training).ops)
        self.stack(training=False).check_for_evaluation()
        if "label" in field_names(self.returns):
            raise ValueError('returns names "label", but this data has a label for each pixel. Name "mask" instead.')

    @property
    def needs_labels(self) -> bool:
        return not {"mask", "original_mask"}.isdisjoint(field_names(self.returns))

    def stack(self, training: bool) -> Stack:
        return Stack(self.ops(training), segmentation=True)

    @property
    def least_eval_size(self) -> tuple[int, int]:
        """The height and width that the evaluation ops pad to at their end, along with the batch's own padding."""
        return _without_last_pad(self.ops(training=False))[1]

    def check(self, corpus: Corpus) -> None:
        for ignore_index in {masks_of(source).ignore_index for source in corpus.sources.values()}:
            warn_of_other_fills([*self.stack(training=True).ops, *self.stack(training=False).ops], ignore_index)

    def blank_overlay(self, pictures: Pictures) -> Rasters:
        return Rasters([np.zeros(picture.shape[:2], np.uint8) for picture in pictures], 255, ignore_index=255)

    def batcher(self, corpus: Corpus, split: str, training: bool) -> SegmentationBatcher:
        if self.only_training_is_chosen and not training:
            resize = described(self.recipe.eval)[0]
            warn(
                f"Only train_transforms is given, so evaluation keeps the usual recipe's {resize}, which may show "
                "objects at another scale than training. Pass eval_transforms too."
            )
        reader = self.reader(corpus, split)
        ops, least_size = _without_last_pad(self.ops(training))
        fields = Fields(self.returns, reader.source, MASK_FIELDS)
        return SegmentationBatcher(reader, Stack(ops, segmentation=True), fields, training, least_size)

    def settings(self, corpus: Corpus, split: str) -> Settings:
        source = corpus.split(split).source
        change = "label_map, classes or ignore_index has changed"
        meaning = Setting(masks_of(source).meaning.checksum(), "contents", change)
        return {**super().settings(corpus, split), **column_settings(self.returns, source), "label_map": meaning}

    def measured_input(self, corpus: Corpus, split: str) -> ModelInput:
        """The model's input, with `None` for a side that differs among a few rows from all over the split."""
        shape, dtype = super().measured_input(corpus, split)
        batcher, rows = self.batcher(corpus, split, split == "train"), corpus.split(split).rows
        for row in rows[:: -1 - len(rows) // _ROWS_MEASURED].tolist():
            with suppress(DataError):  # loading reports an unreadable row
                other, _ = batcher.input(row)
                shape = tuple(side if side == theirs else None for side, theirs in zip(shape, other, strict=True))
        return shape, dtype

    def previews(self, corpus: Corpus, split: str, step: Step) -> list[list[Preview]]:
        reader, training = self.reader(corpus, split), split == "train"
        fields = Fields(("image", "mask"), reader.source, MASK_FIELDS)
        batcher = SegmentationBatcher(reader, self.stack(training), fields, training)
        pictures, stored = batcher.read(corpus.split(split).rows[step.indices], step)
        started = batcher.stack.start(pictures, step.draws(), stored)
        finished = batcher.stack.finish(started, step.draws())
        moved = finished[0].overlay
        assert isinstance(moved, Rasters)
        has_mask = batcher.source.row_targets.labelled()[corpus.split(split).rows[step.indices]]
        previews = []
        for place, (picture, plane) in enumerate(zip(pictures, moved.planes, strict=True)):
            (pixels,) = viewable_pixels(batcher.stack.at(step.epoch), started, finished, place, picture.shape)
            labels = np.where(plane == moved.ignore_index, -1, plane.astype(np.int64))
            previews.append([Preview(pixels, [""], label_mask=labels if has_mask[place] else None)])
        return previews


def _without_last_pad(ops: Ops) -> tuple[Ops, tuple[int, int]]:
    """The ops without a last one that pads scaled pixels with 0, and the height and width that it pads to.

    The batch's own padding does just that on the device, so the pixels can still travel as bytes.
    """
    match ops:
        case [*_, Transform(scales=True), PadToSize() as pad] if not np.any(pad.fill):
            height, width = arguments.size(pad).astype(int).ravel().tolist()
            return list(ops)[:-1], (height, width)
    return ops, (1, 1)
