"""A map-style torch data set as a source."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils.data import ConcatDataset, Subset
from tqdm import tqdm

from lightning_data.errors import DataError
from lightning_data.sources.source import Source

_PROBES = 16


class TorchDatasetSource(Source):
    """Items are ``(image, label)``, or images alone. A few are read at once, to learn what the others are like.

    Attributes:
        probed: The rows that are read for that, spread over the data set.
        grey: Their images are all grey PIL images.
    """

    draws_randomly = True  # any __getitem__ may, whether or not it has a ``transform``

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset
        self.probed = np.unique(np.linspace(0, len(self) - 1, min(_PROBES, len(self)), dtype=np.int64))
        self._probes = [self._item(row) for row in self.probed.tolist()]
        self.grey = all(isinstance(image, Image.Image) and _is_grey(image) for image, _ in self._probes)

    def __len__(self) -> int:
        return len(self.dataset)

    def read(self, rows: np.ndarray) -> list[Any]:
        return [self._picture(self._item(row)[0], row) for row in rows.tolist()]

    @cached_property
    def targets(self) -> np.ndarray | None:
        """The label of each item: those that the data set lists if its items agree, else read item by item."""
        seen = [label for _, label in self._probes]
        if all(label is None for label in seen):
            return None
        listed = _listed_labels(self.dataset)
        if listed is None or not all(map(np.array_equal, [listed[row] for row in self.probed], seen)):
            listed = [self._item(row)[1] for row in tqdm(range(len(self)), "Reading labels", delay=2)]
        labels = [np.asarray(label) for label in listed]
        if len({label.shape for label in labels}) > 1 or any(label.dtype == object for label in labels):
            raise DataError(
                f"The labels of {type(self.dataset).__name__} are not all numbers, names, or arrays of one shape. "
                "Give it a target_transform that makes them so; for boxes, use CocoDataModule."
            )
        return np.array(labels)

    def _item(self, row: int) -> tuple[Any, Any]:
        try:
            item = self.dataset[row]
        except OSError as error:
            raise DataError(f"Item {row} of {type(self.dataset).__name__} cannot be read: {error}") from error
        image, label, *_ = (*item, None) if isinstance(item, tuple | list) else (item, None)
        return image, label

    def _picture(self, image: Any, row: int) -> Any:
        what = f"Item {row} of {type(self.dataset).__name__}"
        if isinstance(image, Tensor):
            image = (image.float() if image.is_floating_point() else image).numpy(force=True)
            return np.moveaxis(image, 0, 2) if image.ndim == 3 else image
        if isinstance(image, Image.Image):
            if self.grey and not _is_grey(image):
                raise DataError(f'{what} is in colour, among grey images. Have the data set convert("RGB") them all.')
        elif not isinstance(image, np.ndarray):
            raise DataError(f"{what} has a {type(image).__name__} in place of a PIL image, a tensor or an array.")
        elif image.ndim == 3 and image.shape[0] in (1, 3) and min(image.shape[1:]) > 4:
            raise DataError(
                f"{what} is an array of shape {image.shape}. Arrays are H x W x C; return a tensor instead."
            )
        return image


def listed_classes(dataset: Any) -> Sequence[str] | None:
    """The data set's own names for the labels that it gives."""
    if isinstance(dataset, Subset):
        return listed_classes(dataset.dataset)
    names = getattr(dataset, "classes", None)
    renumbered = getattr(dataset, "target_transform", None) is not None
    return None if names is None or renumbered else [str(name) for name in names]


def _listed_labels(dataset: Any) -> Sequence[Any] | None:
    """Those that can be had without reading an image."""
    if isinstance(dataset, Subset):
        whole = _listed_labels(dataset.dataset)
        return None if whole is None else [whole[row] for row in dataset.indices]
    if isinstance(dataset, ConcatDataset):
        parts = [part for part in map(_listed_labels, dataset.datasets) if part is not None]
        return [label for part in parts for label in part] if len(parts) == len(dataset.datasets) else None
    for name in "targets", "labels":
        labels = getattr(dataset, name, None)
        if isinstance(labels, Sequence | np.ndarray | Tensor) and len(labels) == len(dataset):
            labels = labels if isinstance(labels, Sequence) or labels.ndim > 1 else labels.tolist()
            transform = getattr(dataset, "target_transform", None)
            return [label if transform is None else transform(label) for label in labels]
    return None


def _is_grey(image: Image.Image) -> bool:
    return Image.getmodebase(image.mode) == "L"
