"""NumPy arrays and tensors as sources."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import torch

from lightning_data.errors import DataError
from lightning_data.formats.tables.missing_values import missing_values
from lightning_data.sources.arrays import ArraySource
from lightning_data.targets.class_numbers import class_numbers
from lightning_data.targets.target import UNLABELLED

_MOST_CHANNELS = 4  # of an image whose layout can be told from its shape
_FLOAT_SLACK = 1e-3  # by which resampled floats may leave 0..1


def read_arrays(
    splits: Mapping[str, Any], classes: Sequence[str] | None = None, channels_first: bool = False
) -> dict[str, ArraySource]:
    """A source for each split.

    Args:
        splits: For each, ``(images, labels)`` or images alone.
        classes: The name of each class number. By default the names among the labels, in sorted order.
        channels_first: Images are N x C x H x W.
    """
    pairs = {split: _images_and_labels(split, value) for split, value in splits.items()}
    names, missing = find_names((labels for _, labels in pairs.values() if labels is not None), classes)
    classes = classes or names or None
    sources = {}
    for split, (images, labels) in pairs.items():
        columns = {} if labels is None else {"label": numbered_labels(labels, classes, missing, split)}
        sources[split] = ArraySource(_pixels(split, images, channels_first), columns, classes)
    return sources


def array_channels(splits: Mapping[str, Any], channels_first: bool = False) -> int | None:
    """How many channels the images of the first split have, if there is one. The arguments are `read_arrays`'s."""
    for split, value in splits.items():
        images, _ = _images_and_labels(split, value)
        return images.shape[1 if channels_first else 3] if images.ndim == 4 else 1
    return None


def find_names(label_arrays: Iterable[np.ndarray], classes: Sequence[str] | None) -> tuple[list[str], set[str]]:
    """The sorted names of classes in some arrays of labels; and the words that mean no label, as ``NA`` among numbers.

    Nothing that `classes` lists is such a word.
    """
    names = {str(name) for labels in label_arrays if _holds_names(labels) for name in labels}
    missing = missing_values(names - {""}, "The data", classes)
    if "" not in (classes or ()):
        missing.add("")
    return sorted(names - missing), missing


def numbered_labels(labels: np.ndarray, classes: Sequence[str] | None, missing: set[str], owner: str) -> np.ndarray:
    """Names as their places in `classes`, `missing` ones as -1, and numbers as they are. Messages name `owner`."""
    if not _holds_names(labels):
        return labels
    names = [str(name) for name in labels]
    present = np.array([name not in missing for name in names], bool)
    numbers = np.full(len(names), UNLABELLED, np.int64)
    numbers[present] = class_numbers(compress(names, present), classes or [], owner)
    return numbers


def _holds_names(labels: np.ndarray) -> bool:
    return labels.dtype.kind in "OUST"


def _images_and_labels(split: str, value: Any) -> tuple[np.ndarray, np.ndarray | None]:
    parts = value if isinstance(value, tuple | list) else (value,)
    if len(parts) not in (1, 2):
        raise ValueError(f"{split}= must be (images, labels), or one array of images; it has {len(parts)} items.")
    images = _array(parts[0])
    if images.ndim == 0:
        raise ValueError(f"{split}= must be (images, labels), or one array of images.")
    if len(parts) == 1 or parts[1] is None:
        return images, None
    try:
        labels = _array(parts[1])
    except ValueError:
        raise DataError(
            f"The labels of {split} differ in length. For several classes a row, pass N x classes zeros and ones, as "
            'from scikit-learn\'s MultiLabelBinarizer, with task="multilabel". For masks of several sizes, pass a '
            "list of (image, mask) to TorchDatasetDataModule."
        ) from None
    if labels.shape[:1] != images.shape[:1]:
        raise DataError(f"{split} has {len(images)} images, but labels of shape {labels.shape}.")
    if labels.shape[1:] == (1,) and labels.dtype.kind != "f":  # as Keras gives them
        labels = labels[:, 0]
    return images, labels


def _array(value: Any) -> np.ndarray:
    if not isinstance(value, torch.Tensor):
        return np.asanyarray(value)
    if value.dtype == torch.bfloat16:  # which NumPy lacks
        value = value.float()
    return value.numpy(force=True)


def _pixels(split: str, images: np.ndarray, channels_first: bool) -> np.ndarray:
    """N x H x W (x C), uint8 or float. An array that is so already, memory-mapped or not, is used as it is."""
    if images.ndim not in (3, 4) or images.dtype.kind not in "iuf":
        raise DataError(f"{split} images are {images.dtype} of shape {images.shape}. Pass numbers, N x H x W (x C).")
    if images.ndim == 4 and channels_first:
        images = images.transpose(0, 2, 3, 1)
    elif images.ndim == 4 and images.shape[1] in (1, 3) and min(images.shape[2:]) > _MOST_CHANNELS:
        raise DataError(f"{split} images of shape {images.shape} look like N x C x H x W. Pass channels_first=True.")
    if images.dtype == np.uint8 or not images.size:
        return images
    is_float = images.dtype.kind == "f"
    low, high = images.min(), images.max()
    limit = 1 + _FLOAT_SLACK if is_float else 255
    if not -_FLOAT_SLACK <= low <= high <= limit:
        raise DataError(
            f"{split} images are {images.dtype} from {low:g} to {high:g}, but floats must lie in 0..1 and "
            "integers in 0..255. Divide floats by 255, and leave normalising to the transforms."
        )
    return images if is_float else images.astype(np.uint8)
