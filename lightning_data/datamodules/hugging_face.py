"""Data sets of the ``datasets`` library."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, replace
from typing import TYPE_CHECKING, Any

from lightning_data.datamodules import building
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import CORPUS_DEPENDS_ON, datamodule, defaults, derived
from lightning_data.datamodules.folder import photo_recipe
from lightning_data.datamodules.options import ClassOptions, DecodeOptions, DetectionOptions, PathLike, TextOptions
from lightning_data.errors import check_choice, listed
from lightning_data.recipes import Recipe
from lightning_data.sources.source import Source
from lightning_data.split_names import SPLITS
from lightning_data.targets.objects import BOX_FORMATS
from lightning_data.tasks.task import Task

if TYPE_CHECKING:
    from lightning_data.formats.hugging_face.dataset import HubDataset

_FOR_TEXT = ("text_column", "tokenizer", "word_index")
_FOR_IMAGES = ("image_column", "box_format")


@datamodule
class HuggingFaceDataModule(DataModule, DetectionOptions, TextOptions, ClassOptions, DecodeOptions):  # type: ignore[misc]
    """Image classification, text classification or detection. Columns are found by their type; images go before text.

    Args:
        dataset: A hub id; a folder in the hub's layout or from ``save_to_disk``; a Parquet file, a pattern or a list
            of such; a `Dataset` or a `DatasetDict`; or a mapping from splits to Parquet files.
        config_name: Which configuration of a hub data set, or of a folder in its layout.
        revision: The branch, tag or commit of a hub data set.
        splits: The data set's own name for any of ``"train"``, ``"val"``, ``"test"`` and ``"predict"``, where it is
            not a usual one such as ``"validation"``.
        image_column: The column of ``Image`` features, of files' bytes or of their paths.
        text_column: The column of texts.
        label_column: The column of class numbers (-1 for none), class names or floats. In detection, a field of
            the objects.
        objects_column: In detection, the column of objects, each with a ``bbox`` and a ``category``.
        box_format: Turns on detection, and says what the four numbers of a box are: ``"xywh"`` (COCO), ``"xyxy"``
            (Pascal VOC) or ``"cxcywh"``, in pixels, or one of these with ``"_normalized"`` for shares of the image.
        storage_options: Passed to fsspec for Parquet files and image paths that are URLs. They are never saved.
    """

    dataset: Any
    _: KW_ONLY
    config_name: str | None = None
    revision: str | None = None
    splits: dict[str, str] | None = None
    image_column: str | None = None
    text_column: str | None = None
    label_column: str | None = None
    objects_column: str | None = None
    box_format: str | None = None

    def _check(self) -> None:
        if (text := self._given(_FOR_TEXT)) and (images := self._given(_FOR_IMAGES)):
            raise ValueError(f"{text[0]} is for text, and {images[0]} for images. Set one to None.")
        if self.box_format is not None:
            check_choice("box_format", self.box_format, BOX_FORMATS)
        elif self._given(["objects_column", "max_boxes"]) or self.target_format != "torchvision":
            raise ValueError(f"Detection needs box_format, to say what a box's numbers are: {listed(BOX_FORMATS)}.")
        if (hub := self._given(["config_name", "revision"])) and not isinstance(self.dataset, PathLike):
            raise ValueError(f"{hub[0]} goes with a hub id, not with a {type(self.dataset).__name__}. Leave it out.")
        if not isinstance(self.splits, Mapping | None):
            raise ValueError(f'splits={self.splits!r} must be a mapping, such as {{"val": "validation_matched"}}.')
        for split in self.splits or ():
            check_choice("splits: split", split, SPLITS)
        super()._check()
        self._check_text()
        self._check_detection()

    def _assumed_task(self) -> Task:
        if self._given([*_FOR_TEXT, *_FOR_IMAGES]):
            return self._task
        # Only the data tells its kind, and most options that can be wrong are those of images.
        return building.classification(replace(self._options, **defaults(TextOptions)), self._usual_recipe(), None)

    def _given(self, options: Iterable[str]) -> Sequence[str]:
        return [option for option in options if getattr(self, option) is not None]

    def _make_task(self) -> Task:
        if self.box_format is not None:
            return building.detection(self._options)
        if self._is_text:
            return building.text_classification(self._options)
        return super()._make_task()

    @property
    def _is_text(self) -> bool:
        return bool(self._given(_FOR_TEXT)) or not (self._given(_FOR_IMAGES) or self._hub_dataset.has_images)

    def _usual_recipe(self) -> Recipe:
        return photo_recipe(self.channels)

    def _download(self) -> None:
        _ = self._hub_dataset

    def _read_sources(self) -> Mapping[str, Source]:
        if self._is_text:
            return self._hub_dataset.texts(self.text_column, self._task.needs_labels)
        if self.box_format is None:
            return self._hub_dataset.images(self.image_column, self._task.needs_labels)
        return self._hub_dataset.boxes(self.image_column, self.objects_column, self.box_format, self._decoding())

    @derived(CORPUS_DEPENDS_ON)
    def _hub_dataset(self) -> "HubDataset":
        from lightning_data.formats.hugging_face.dataset import HubDataset
        from lightning_data.formats.hugging_face.loading import load_tables

        tables = load_tables(self.dataset, self.config_name, self.revision, self.storage_options)
        return HubDataset(tables, self.splits or {}, self.label_column, self._known_classes(), self.storage_options)
