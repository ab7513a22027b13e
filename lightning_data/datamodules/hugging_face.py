"""Data sets of the ``datasets`` library."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from lightning_data.datamodules import building
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.callable_option import callable_option, plain_value
from lightning_data.datamodules.declaring import CORPUS_DEPENDS_ON, datamodule, defaults, derived
from lightning_data.datamodules.options import (
    CaptionOptions,
    ClassOptions,
    DecodeOptions,
    DetectionOptions,
    PathLike,
    SegmentationOptions,
    TextOptions,
)
from lightning_data.datamodules.table_options import TableOptions
from lightning_data.errors import check_choice, listed, warn
from lightning_data.recipes import Recipe
from lightning_data.sources.source import Source
from lightning_data.split_names import SPLITS
from lightning_data.targets.objects import BOX_FORMATS
from lightning_data.tasks.fields import field_names
from lightning_data.tasks.task import Task

if TYPE_CHECKING:
    from lightning_data.formats.hugging_face.dataset import HubDataset

_FOR_TEXT = ("text_column", "tokenizer", "word_index")
_FOR_IMAGES = ("image_column", "box_format")


@datamodule
class HuggingFaceDataModule(  # type: ignore[misc]
    DataModule, TableOptions, SegmentationOptions, DetectionOptions, CaptionOptions, ClassOptions, DecodeOptions
):
    """Texts with labels, or images with labels, captions, masks or boxes. Columns are found by type, images first.

    Args:
        dataset: A hub id; a folder in the hub's layout or from ``save_to_disk``; a Parquet, CSV, TSV, Excel or JSON
            Lines file, a pattern or a list of such; a DataFrame, a `Dataset` or a `DatasetDict`; or a mapping from
            splits to any of these.
        config_name: Which configuration of a hub data set, or of a folder in its layout.
        revision: The branch, tag or commit of a hub data set.
        splits: The data set's own name for any of ``"train"``, ``"val"``, ``"test"`` and ``"predict"``, where it is
            not a usual one such as ``"validation"``.
        image_column: The column of ``Image`` features, of files' bytes or of their paths, which may be relative to
            the table.
        text_column: The column of texts. With `image_column` they are captions, and a batch is ``(image, tokens,
            attention_mask)``.
        label_column: The column of class numbers (-1 for none), class names, lists of either, or floats; or several
            columns, with 0 or 1 for a class each, or with values for ``task="regression"``. In detection, a field
            of the objects. With ``task="segmentation"``, the column of masks.
        objects_column: In detection, the column of objects, each with a ``bbox`` and a ``category``.
        box_format: Turns on detection, and says what the four numbers of a box are: ``"xywh"`` (COCO), ``"xyxy"``
            (Pascal VOC) or ``"cxcywh"``, in pixels, or one of these with ``"_normalized"`` for shares of the image.
        storage_options: Passed to fsspec for files and image paths that are URLs. They are never saved.
    """

    dataset: Any
    _: KW_ONLY
    config_name: str | None = None
    revision: str | None = None
    splits: dict[str, str] | None = None
    objects_column: str | None = None
    box_format: str | None = None

    def __getattribute__(self, name: str) -> Any:
        """``dataset`` is both the option and, when it is called, the method that every DataModule has."""
        value = super().__getattribute__(name)
        if name != "dataset":
            return value
        return callable_option(value, partial(DataModule.dataset, self))

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, plain_value(value))

    def _check(self) -> None:
        if self.box_format is not None:
            check_choice("box_format", self.box_format, BOX_FORMATS)
            if text := self._given(_FOR_TEXT):
                raise ValueError(f"{text[0]} is for text, and box_format for images. Set one to None.")
        elif self._given(["objects_column", "max_boxes"]) or self.target_format != "torchvision":
            raise ValueError(f"Detection needs box_format, to say what a box's numbers are: {listed(BOX_FORMATS)}.")
        given = plain_value(self.dataset)
        if (hub := self._given(["config_name", "revision"])) and not isinstance(given, PathLike):
            raise ValueError(f"{hub[0]} goes with a hub id, not with a {type(given).__name__}. Leave it out.")
        if not isinstance(self.splits, Mapping | None):
            raise ValueError(f'splits={self.splits!r} must be a mapping, such as {{"val": "validation_matched"}}.')
        for split in self.splits or ():
            check_choice("splits: split", split, SPLITS)
        super()._check()
        if self.box_format is not None and (len(self._label_columns) > 1 or self.label_separator is not None):
            raise ValueError("A box has one class. Name one field in label_column, and leave out label_separator.")
        if self._is_segmentation and (len(self._label_columns) > 1 or self.label_separator is not None):
            raise ValueError("An image has one mask. Name one column in label_column, and leave out label_separator.")
        self._check_text()
        self._shared_options._check_detection()

    def _assumed_task(self) -> Task:
        if self._is_segmentation or self._given([*_FOR_TEXT, *_FOR_IMAGES]):
            return self._batch_task
        # Only the data tells its kind, and most options that can be wrong are those of images.
        return building.classification(
            replace(self._shared_options, **defaults(TextOptions)), self._usual_recipe(), None
        )

    def _given(self, options: Iterable[str]) -> Sequence[str]:
        return [option for option in options if getattr(self, option) is not None]

    def _make_task(self) -> Task:
        if self.box_format is not None:
            return building.detection(self._shared_options)
        if self._is_text:
            return building.text_classification(self._shared_options)
        return super()._make_task()

    @property
    def _is_segmentation(self) -> bool:
        return self._shared_options.task == "segmentation"

    @property
    def _is_text(self) -> bool:
        if self._is_segmentation or self._given(_FOR_IMAGES):
            return False
        return bool(self._given(_FOR_TEXT)) or not self._hub_dataset.image_columns

    def _kept_classes(self) -> None:
        return None  # here ``classes`` names the labels, also those of objects

    def _usual_recipe(self) -> Recipe:
        return building.photo_recipe(self.channels)

    def _download(self) -> None:
        _ = self._hub_dataset

    def _read_sources(self) -> Mapping[str, Source]:
        if self._is_text:
            self._warn_of_dropped_images()
            return self._hub_dataset.texts(self.text_column, self._batch_task.needs_labels)
        if self._is_segmentation:
            return self._hub_dataset.masks(self.image_column)
        if self.box_format is None:
            captions = (self.text_column or "") if self._given(["text_column", "tokenizer"]) else None
            return self._hub_dataset.images(self.image_column, self._batch_task.needs_labels, captions)
        masks, keypoints = self._shared_options.masks, self._shared_options.keypoints
        return self._hub_dataset.boxes(
            self.image_column, self.objects_column, self.box_format, self._decoding(), masks, keypoints
        )

    def _warn_of_dropped_images(self) -> None:
        images = self._hub_dataset.image_columns
        if images and self.tokenizer is not None and self.returns is None:
            warn(
                f'Only texts are served, not the images in "{images[0]}". For images with captions, pass '
                f'image_column="{images[0]}". For texts alone, name their fields in returns=.'
            )

    @derived(CORPUS_DEPENDS_ON)
    def _hub_dataset(self) -> "HubDataset":
        from lightning_data.formats.hugging_face.dataset import HubDataset
        from lightning_data.formats.hugging_face.loading import load_tables
        from lightning_data.formats.tables.rules import TableRules

        options = self._shared_options
        named = [options.groups, options.sample_weights, *field_names(options.returns or ())]
        rules = TableRules(
            label_columns=self._label_columns,
            label_separator=self.label_separator,
            task=options.task,
            split_column=options.split_column,
            fold_column=options.fold_column,
            used_columns=[name for name in named if isinstance(name, str)],
        )
        texts = [self.image_column, self.text_column]
        tables = load_tables(plain_value(self.dataset), self.config_name, self.revision, self.storage_options, texts)
        return HubDataset(tables, self.splits or {}, rules, self._known_classes(), self.storage_options)
