"""What a torch data set lists of its labels and classes, also through ``Subset`` and ``ConcatDataset``."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import ConcatDataset, Subset

from lightning_data.errors import DataError, listed, warn


def item_parts(dataset: Any, row: int) -> tuple[Any, ...]:
    """The image, the label or `None`, and whatever else the item has."""
    try:
        item = dataset[row]
    except OSError as error:
        raise DataError(f"Item {row} of {type(dataset).__name__} cannot be read: {error}") from error
    parts = tuple(item) if isinstance(item, tuple | list) else (item,)
    return parts + (None,) * (2 - len(parts))


def listed_labels(dataset: Any) -> Sequence[Any] | None:
    """The labels that a data set keeps in a list, which spares reading its images."""
    if isinstance(dataset, Subset):
        whole = listed_labels(dataset.dataset)
        return None if whole is None else [whole[row] for row in dataset.indices]
    if isinstance(dataset, ConcatDataset):
        parts = [part for part in map(listed_labels, dataset.datasets) if part is not None]
        return [label for part in parts for label in part] if len(parts) == len(dataset.datasets) else None
    for name in "targets", "labels":
        stored = getattr(dataset, name, None)
        if not isinstance(stored, Sequence | np.ndarray | Tensor) or len(stored) != len(dataset):
            continue
        if not isinstance(stored, Sequence) and stored.ndim == 1:
            stored = stored.tolist()
        transform = getattr(dataset, "target_transform", None)
        labels = list(stored if transform is None else map(transform, stored))
        for row in _disputed_rows(dataset, stored):
            labels[row] = item_parts(dataset, row)[1]
        return labels
    return None


def _disputed_rows(dataset: Any, targets: Any) -> Iterator[int]:
    """The rows whose class differs between the two lists that an ``ImageFolder`` keeps, as after a correction."""
    samples = getattr(dataset, "samples", None)
    if not isinstance(samples, list) or len(samples) != len(targets):
        return
    for row, (sample, target) in enumerate(zip(samples, targets, strict=True)):
        is_pair = isinstance(sample, tuple | list) and len(sample) == 2
        if is_pair and isinstance(sample[1], Integral) and isinstance(target, Integral) and sample[1] != target:
            yield row


def dataset_classes(dataset: Any) -> list[str] | None:
    """The data set's own names for the labels that it gives."""
    if isinstance(dataset, Subset):
        return dataset_classes(dataset.dataset)
    names = getattr(dataset, "classes", None)
    renumbered = getattr(dataset, "target_transform", None) is not None
    return None if names is None or renumbered else [str(name) for name in names]


def _class_lists(dataset: Any) -> Iterator[list[str]]:
    """The names of the classes in each data set that this one is joined from."""
    if isinstance(dataset, Subset):
        yield from _class_lists(dataset.dataset)
    elif names := dataset_classes(dataset):
        yield names
    elif isinstance(dataset, ConcatDataset):
        for part in dataset.datasets:
            yield from _class_lists(part)


def check_numbering(datasets: Mapping[str, Any], classes: Sequence[str] | None) -> None:
    """Warn where one label number would stand for different classes."""
    lists = [(split, tuple(names)) for split, dataset in datasets.items() for names in _class_lists(dataset)]
    if classes is None and all(dataset_classes(datasets[split]) for split, _ in lists):
        return  # the sources get these names, and the splits are refused if they differ
    owners = {names: split for split, names in reversed(lists)}
    for one, other in combinations(dict.fromkeys(names for _, names in lists), 2):
        for number, (name, other_name) in enumerate(zip(one, other, strict=False)):
            if name != other_name:
                warn(
                    f'The label {number} is "{name}" in a data set of {owners[one]}, but "{other_name}" in one of '
                    f"{owners[other]}, and they are served as one class. Give each data set a target_transform to "
                    "one numbering, or give all folders the same subfolders."
                )
                return
    places = {name: number for number, name in enumerate(classes or ())}
    for names, split in owners.items():
        moved = [name for name, given in zip(names, classes or (), strict=False) if name != given and name in places]
        if moved:
            warn(
                f"classes has {listed(moved)} in other places than the data set of {split} has. It renames the "
                "labels and does not renumber them. To renumber them, give the data set a target_transform."
            )
            return
