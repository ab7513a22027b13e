"""Cityscapes."""

from collections.abc import Mapping

from lightning_data.datamodules import building
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule
from lightning_data.datamodules.options import DecodeOptions, MaskClassOptions, PathLike, SegmentationOptions
from lightning_data.formats.masks.cityscapes import read_cityscapes
from lightning_data.sources.source import Source
from lightning_data.tasks.task import Task


@datamodule
class CityscapesDataModule(DataModule, MaskClassOptions, SegmentationOptions, DecodeOptions):  # type: ignore[misc]
    """Cityscapes' finely annotated frames, with the 19 train ids. The test split is for prediction.

    Args:
        data_dir: The folder, archive or fsspec URL that holds ``leftImg8bit`` and ``gtFine``.
    """

    data_dir: PathLike

    def _make_task(self) -> Task:
        return building.segmentation(self._shared_options)

    def _read_sources(self) -> Mapping[str, Source]:
        return read_cityscapes(self.data_dir, self.storage_options)
