"""ADE20K."""

from collections.abc import Mapping

from lightning_data.datamodules import building
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule
from lightning_data.datamodules.options import DecodeOptions, MaskClassOptions, PathLike, SegmentationOptions
from lightning_data.formats.masks.ade20k import read_ade20k
from lightning_data.sources.source import Source
from lightning_data.tasks.task import Task


@datamodule
class ADE20KDataModule(DataModule, MaskClassOptions, SegmentationOptions, DecodeOptions):  # type: ignore[misc]
    """ADE20K's scene parsing benchmark, with the labels 0 to 149. Unlabelled pixels are ignored.

    Args:
        data_dir: ``ADEChallengeData2016``, the folder that holds it, its ``.zip``, or an fsspec URL.
    """

    data_dir: PathLike

    _mask_recipe = "ade20k"

    def _make_task(self) -> Task:
        return building.segmentation(self._shared_options, self._mask_recipe)

    def _read_sources(self) -> Mapping[str, Source]:
        return read_ade20k(self.data_dir, self.storage_options)
