"""Map-style torch data sets of ``(image, mask)`` as sources."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import Subset

from lightning_data.errors import DataError
from lightning_data.formats.torch_dataset.lists import item_parts
from lightning_data.formats.torch_dataset.source import TorchDatasetSource
from lightning_data.targets.masks import Masks
from lightning_data.transforms.foreign import borrowed_generators


def read_masked_datasets(datasets: Mapping[str, Any]) -> dict[str, "MaskedDatasetSource"]:
    """A source for each split's data set."""
    with borrowed_generators() as seed:
        seed(0)
        return {split: MaskedDatasetSource(dataset) for split, dataset in datasets.items()}


def dataset_channels(datasets: Mapping[str, Any]) -> int | None:
    """The number of channels that the images are served with, by the first data set that has any."""
    for dataset in filter(len, datasets.values()):
        with borrowed_generators() as seed:
            seed(0)
            source = TorchDatasetSource(dataset)
            (image,) = source.read(np.array([0]))
        if isinstance(image, np.ndarray):
            return image.shape[2] if image.ndim == 3 else 1
        return source.fixed_decoding.channels
    return None


class MaskedDatasetSource(TorchDatasetSource):
    """Items are ``(image, mask)``, or images alone. A batch has the mask that came with each image."""

    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset)
        if any(mask is not None for mask in self._probed_labels):
            self.mask_annotations = Masks(
                self._read_masks, len(self), describe=self._describe_mask, classes=_class_names(dataset)
            )
            self._mask(self._probed_labels[0], 0)
        self._probed_labels = []  # which workers need no copy of

    def read_item(self, row: int) -> tuple[Any, Any]:
        image, mask, *_ = item_parts(self.dataset, row)
        return self._picture(image, row), None if self.mask_annotations is None else self._mask(mask, row)

    def describe(self, row: int) -> str:
        return f"item {row} of {self._name}"

    def _read_masks(self, rows: np.ndarray) -> list[Any]:
        """The masks alone, for counts and checks. Each is the same every time, also if the data set draws."""
        masks = []
        with borrowed_generators() as seed:
            for row in rows.tolist():
                seed(row)
                masks.append(self._mask(item_parts(self.dataset, row)[1], row))
        return masks

    def _describe_mask(self, row: int) -> str:
        return f"The mask of {self.describe(row)}"

    def _mask(self, mask: Any, row: int) -> Any:
        if isinstance(mask, Tensor):
            mask = (mask.float() if mask.is_floating_point() else mask).numpy(force=True)
            mask = np.moveaxis(mask, 0, 2) if mask.ndim == 3 and len(mask) <= 4 else mask
        elif isinstance(mask, np.ndarray) and mask.ndim == 3 and len(mask) == 1:
            mask = mask[0]
        if not (hasattr(mask, "__array_interface__") and getattr(mask, "ndim", 2) >= 2):
            raise DataError(
                f'task="segmentation" needs items of (image, mask), but {self.describe(row)} has a '
                f"{type(mask).__name__} that is no mask. Return a PIL image, or a tensor or an array of H x W."
            )
        return mask


def _class_names(dataset: Any) -> list[str] | None:
    """The data set's own names for the values of its masks. torchvision's Cityscapes has records instead."""
    if isinstance(dataset, Subset):
        return _class_names(dataset.dataset)
    names = getattr(dataset, "classes", None)
    are_names = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    return names if are_names and getattr(dataset, "target_transform", None) is None else None
