"""Any map-style data set, such as torchvision's."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any

from lightning_data.datamodules import building
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule
from lightning_data.datamodules.options import ClassOptions, SegmentationOptions
from lightning_data.errors import warn
from lightning_data.formats.torch_dataset.masks import dataset_channels, read_masked_datasets
from lightning_data.formats.torch_dataset.source import TorchDatasetSource, read_torch_datasets
from lightning_data.sources.source import Source
from lightning_data.tasks.task import Task


@datamodule
class TorchDatasetDataModule(DataModule, SegmentationOptions, ClassOptions):  # type: ignore[misc]
    """Map-style data sets of ``(image, label)``, or with ``task="segmentation"`` of ``(image, mask)``.

    Args:
        train: Its images are PIL images, C x H x W tensors or H x W (x C) arrays. A batch has the labels that came
            with them. Splits go by its ``targets`` or ``labels``; without these, every item is read once.
        val: The same. Without it, some training rows are held out.
        test: The same.
        predict: The same. Without it, the test rows, else the validation rows.
    """

    train: Any = None
    val: Any = None
    test: Any = None
    _: KW_ONLY
    predict: Any = None

    _fields = "image", "augmented"

    def _check(self) -> None:
        super()._check()
        if not self._given_splits:
            raise ValueError("TorchDatasetDataModule needs data: pass train=dataset.")
        for split, dataset in self._given_splits.items():
            indexed = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
            if not indexed or isinstance(dataset, str | tuple | type):
                raise ValueError(
                    f"{split}= must be a map-style data set, with a length and items by number, not a "
                    f"{type(dataset).__name__}. For (images, labels), use ArrayDataModule."
                )

    def _make_task(self) -> Task:
        if self._shared_options.task != "segmentation":
            return super()._make_task()
        return building.segmentation(self._shared_options, channels=dataset_channels(self._given_splits))

    def _read_sources(self) -> Mapping[str, Source]:
        if self._shared_options.task == "segmentation":
            return read_masked_datasets(self._given_splits)
        return read_torch_datasets(self._given_splits, self._known_classes())

    def _before_serving(self, split: str) -> None:
        if split != "val":
            return
        source = self._corpus.split(split).source
        assert isinstance(source, TorchDatasetSource)
        if source is self._corpus.sources.get("train") and source.augments_by_itself:
            warn(
                "Validation rows are held out of a data set that augments by itself, so they are augmented too. "
                "Move its transform to train_transforms, or pass val=."
            )
