"""Images that are already in memory."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any

from lightning_data.datamodules import building
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule
from lightning_data.datamodules.options import ClassOptions, SegmentationOptions
from lightning_data.formats.arrays import array_channels, read_arrays
from lightning_data.sources.source import Source
from lightning_data.tasks.task import Task


@datamodule
class ArrayDataModule(DataModule, SegmentationOptions, ClassOptions):  # type: ignore[misc]
    """NumPy arrays or tensors. Integer pixels are 0..255; floats are 0..1, and are never quantised.

    Args:
        train: ``(images, labels)``, or images alone. Images are N x H x W (x C). Labels are class numbers, class names,
            floats for regression, with ``task="multilabel"`` N x classes zeros and ones, or with
            ``task="segmentation"`` masks of N x H x W (x 3).
        val: The same. Without it, some training rows are held out.
        test: The same.
        predict: The same. Without it, the test rows, else the validation rows.
        channels_first: Images are N x C x H x W.
    """

    train: Any = None
    val: Any = None
    test: Any = None
    _: KW_ONLY
    predict: Any = None
    channels_first: bool = False

    _fields = "image", "augmented"

    def _check(self) -> None:
        super()._check()
        if not self._corpus.sources:
            raise ValueError("ArrayDataModule needs data: pass train=(images, labels).")

    def _make_task(self) -> Task:
        if self._shared_options.task != "segmentation":
            return super()._make_task()
        channels = array_channels(self._given_splits, self.channels_first)
        return building.segmentation(self._shared_options, channels=channels)

    def _read_sources(self) -> Mapping[str, Source]:
        return read_arrays(self._given_splits, self._known_classes(), self.channels_first)
