"""Boxes, instance masks and semantic masks from files in Pascal VOC's format."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import get_args

from lightning_data.datamodules import building
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule
from lightning_data.datamodules.options import (
    DecodeOptions,
    DetectionOptions,
    KeptClassOptions,
    MaskClassOptions,
    PathLike,
    SegmentationOptions,
)
from lightning_data.errors import check_choice, check_count
from lightning_data.formats.voc.class_masks import read_voc_masks
from lightning_data.formats.voc.reading import Difficult, read_voc
from lightning_data.sources.source import Source
from lightning_data.split_names import LABELLED_SPLITS
from lightning_data.tasks.task import Task


@datamodule
class VOCDataModule(DataModule, KeptClassOptions, DetectionOptions, DecodeOptions):  # type: ignore[misc]
    """Pascal VOC itself, or an export in its format from LabelImg, Roboflow or CVAT.

    Args:
        data_dir: A folder, a ``.zip`` or uncompressed ``.tar``, or an fsspec URL.
        year: Which of the folders in ``VOCdevkit``, such as 2007. By default the latest.
        image_sets: The list in ``ImageSets`` of each split, as in ``{"train": "trainval", "val": "test"}``. By default
            those that are named for the splits.
        difficult: ``"ignore"`` serves difficult objects as crowds, which are not trained on or scored. ``"keep"``
            serves them as all others, and ``"drop"`` leaves them out.
        one_based: Whether boxes count pixels from 1, as VOC does, or from 0. By default they do, unless the files are
            not the challenge's own and have a corner that is 0 or a fraction.
    """

    data_dir: PathLike
    _: KW_ONLY
    year: int | None = None
    image_sets: dict[str, str] | None = None
    difficult: Difficult = "ignore"
    one_based: bool | None = None

    def _check(self) -> None:
        super()._check()
        check_choice("difficult", self.difficult, get_args(Difficult))
        _check_year_and_sets(self.year, self.image_sets)
        if not isinstance(self.one_based, bool | None):
            raise ValueError(f"one_based={self.one_based!r} must be True, False or None.")
        if self._shared_options.keypoints:
            raise ValueError("Pascal VOC's files have no keypoints. Leave out keypoints=True.")

    def _make_task(self) -> Task:
        return building.detection(self._shared_options)

    def _read_sources(self) -> Mapping[str, Source]:
        return read_voc(
            self.data_dir,
            year=self.year,
            image_sets=self.image_sets,
            difficult=self.difficult,
            one_based=self.one_based,
            masks=self._shared_options.masks,
            decoding=self._decoding(),
            storage_options=self.storage_options,
            skip_faulty=self.on_error == "skip",
        )


@datamodule
class VOCSegmentationDataModule(DataModule, MaskClassOptions, SegmentationOptions, DecodeOptions):  # type: ignore[misc]
    """Pascal VOC for semantic segmentation: the background and 20 classes. The outlines are ignored.

    Args:
        data_dir: ``VOCdevkit``, a year's folder, the ``.tar`` that holds it, or an fsspec URL.
        year: Which of the folders in ``VOCdevkit``, such as 2007. By default the latest.
        image_sets: The list in ``ImageSets/Segmentation`` of each split, as in ``{"train": "trainval"}``. By default
            those that are named for the splits.
        augmented: Also train on the masks in ``SegmentationClassAug``, apart from those of validation and test images.
            With `image_sets`, only on those that its list names.
    """

    data_dir: PathLike
    _: KW_ONLY
    year: int | None = None
    image_sets: dict[str, str] | None = None
    augmented: bool = False

    def _check(self) -> None:
        super()._check()
        _check_year_and_sets(self.year, self.image_sets)

    def _make_task(self) -> Task:
        return building.segmentation(self._shared_options)

    def _read_sources(self) -> Mapping[str, Source]:
        return read_voc_masks(
            self.data_dir,
            year=self.year,
            image_sets=self.image_sets,
            augmented=self.augmented,
            storage_options=self.storage_options,
        )


def _check_year_and_sets(year: object, image_sets: object) -> None:
    if year is not None:
        check_count("year", year)
    if not isinstance(image_sets, Mapping | None):
        raise ValueError(f'image_sets={image_sets!r} must be a mapping, such as {{"train": "trainval"}}.')
    for split in image_sets or ():
        check_choice("image_sets: split", split, LABELLED_SPLITS)
