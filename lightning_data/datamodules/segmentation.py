"""Images with a mask file each."""

from collections.abc import Mapping

from lightning_data.datamodules import building
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule, option
from lightning_data.datamodules.options import DecodeOptions, MaskClassOptions, PathLike, SegmentationOptions
from lightning_data.formats.masks.reading import read_mask_folder
from lightning_data.sources.source import Source
from lightning_data.tasks.task import Task


@datamodule
class SegmentationDataModule(DataModule, MaskClassOptions, SegmentationOptions, DecodeOptions):  # type: ignore[misc]
    """Images with a mask each, as in ``images/`` and ``masks/``, for semantic segmentation.

    Args:
        data_dir: A folder, a ``.zip`` or uncompressed ``.tar``, or an fsspec URL.
    """

    data_dir: PathLike
    images: PathLike | None = option(
        None, "data", 'A folder or a pattern within `data_dir`, such as ``"rgb"``. By default the images are found.'
    )
    masks: PathLike | None = option(None, "data", 'The same for the masks, such as ``"truth"`` or ``"*_ids.png"``.')

    def _check(self) -> None:
        super()._check()
        for name in "images", "masks":
            if not isinstance(value := getattr(self, name), PathLike | None):
                raise ValueError(f'{name}={value!r} must be a folder within data_dir, or a pattern such as "*.png".')

    def _make_task(self) -> Task:
        return building.segmentation(self._shared_options)

    def _read_sources(self) -> Mapping[str, Source]:
        return read_mask_folder(
            self.data_dir,
            images=self.images,
            masks=self.masks,
            reads_table=self.label_map is None or self._known_classes() is None,
            wants_masks=self._batch_task.needs_labels,
            storage_options=self.storage_options,
        )
