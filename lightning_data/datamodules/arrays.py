"""Images that are already in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
import torch

from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import datamodule
from lightning_data.datamodules.options import ClassOptions
from lightning_data.errors import DataError
from lightning_data.sources.arrays import ArraySource
from lightning_data.sources.source import Source
from lightning_data.targets.class_numbers import class_numbers

_MOST_CHANNELS = 4  # of an image whose layout can be told from its shape


@datamodule
class ArrayDataModule(DataModule, ClassOptions):  # type: ignore[misc]
    """NumPy arrays or tensors. Integer pixels are 0..255; floats are 0..1, and are never quantised.

    Args:
        train: ``(images, labels)``, or images alone. Images are N x H x W (x C). Labels are class numbers, class names,
            or floats for regression.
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

    def _check_task(self) -> None:
        super()._check_task()
        if not self._corpus.sources:
            raise ValueError("ArrayDataModule needs data: pass train=(images, labels).")

    def _read_sources(self) -> Mapping[str, Source]:
        given = {split: _pair(split, value) for split, value in self._given_splits.items()}
        names = [labels for _, labels in given.values() if labels is not None and labels.dtype.kind in "OUST"]
        classes = self._known_classes() or (sorted({str(name) for labels in names for name in labels}) or None)
        sources = {}
        for split, (images, labels) in given.items():
            columns = {} if labels is None else {"label": numbered(split, labels, classes or [])}
            sources[split] = ArraySource(self._pixels(split, images), columns, classes)
        return sources

    def _pixels(self, split: str, images: np.ndarray) -> np.ndarray:
        """N x H x W (x C), uint8 or float. An array that is so already, memory-mapped or not, is used as it is."""
        if images.ndim not in (3, 4) or images.dtype.kind not in "iuf":
            raise DataError(
                f"{split} images are {images.dtype} of shape {images.shape}. Pass numbers, N x H x W (x C)."
            )
        if images.ndim == 4 and self.channels_first:
            images = images.transpose(0, 2, 3, 1)
        elif (
            images.ndim == 4
            and images.shape[1] in (1, 3)
            and images.shape[3] > _MOST_CHANNELS
            and images.shape[2] > _MOST_CHANNELS
        ):
            raise DataError(
                f"{split} images of shape {images.shape} look like N x C x H x W. Pass channels_first=True."
            )
        if images.dtype == np.uint8 or not images.size:
            return images
        low, high, limit = images.min(), images.max(), 1 + 1e-3 if images.dtype.kind == "f" else 255
        if not -1e-3 <= low <= high <= limit:
            raise DataError(
                f"{split} images are {images.dtype} from {low:g} to {high:g}, but floats must lie in 0..1 and "
                "integers in 0..255. Divide floats by 255, and leave normalising to the transforms."
            )
        return images if images.dtype.kind == "f" else images.astype(np.uint8)


def _pair(split: str, value: Any) -> tuple[np.ndarray, np.ndarray | None]:
    parts = value if isinstance(value, tuple | list) else (value,)
    if len(parts) not in (1, 2):
        raise ValueError(f"{split}= must be (images, labels), or one array of images; it has {len(parts)} items.")
    images, labels = (None if part is None else _array(part) for part in (*parts, None)[:2])
    if images is None or images.ndim == 0:
        raise ValueError(f"{split}= must be (images, labels), or one array of images.")
    if labels is not None and labels.shape[:1] != images.shape[:1]:
        raise DataError(f"{split} has {len(images)} images, but labels of shape {labels.shape}.")
    column = labels is not None and labels.shape[1:] == (1,) and labels.dtype.kind != "f"  # as Keras gives them
    return images, labels[:, 0] if column and labels is not None else labels


def _array(value: Any) -> np.ndarray:
    if isinstance(value, torch.Tensor):
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    return np.asanyarray(value)


def numbered(split: str, labels: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """Labels that are names as class numbers, and any others as they are."""
    return class_numbers(labels.tolist(), classes, split) if labels.dtype.kind in "OUST" else labels
