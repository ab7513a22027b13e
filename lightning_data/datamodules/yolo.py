"""Boxes, polygons and poses from files in YOLO's format."""

from collections.abc import Mapping

from lightning_data.datamodules import building
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule
from lightning_data.datamodules.options import DecodeOptions, DetectionOptions, KeptClassOptions, PathLike
from lightning_data.formats.yolo.reading import folder_and_file, read_yolo
from lightning_data.sources.source import Source
from lightning_data.tasks.task import Task


@datamodule
class YoloDataModule(DataModule, KeptClassOptions, DetectionOptions, DecodeOptions):  # type: ignore[misc]
    """An export in YOLO's format, as from Ultralytics, Roboflow, CVAT or Label Studio.

    Args:
        data_dir: The ``data.yaml``, or the folder, ``.zip``, uncompressed ``.tar`` or fsspec URL that holds it.
    """

    data_dir: PathLike

    def _data_root(self) -> str:
        return folder_and_file(self.data_dir)[0]

    def _make_task(self) -> Task:
        return building.detection(self._shared_options)

    def _read_sources(self) -> Mapping[str, Source]:
        return read_yolo(
            self.data_dir,
            masks=self._shared_options.masks,
            keypoints=self._shared_options.keypoints,
            decoding=self._decoding(),
            storage_options=self.storage_options,
            skip_faulty=self.on_error == "skip",
        )
