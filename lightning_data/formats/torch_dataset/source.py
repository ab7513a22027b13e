"""Map-style torch data sets as sources."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from lightning_data.decoding.stored import Decoding
from lightning_data.errors import DataError, warn
from lightning_data.formats.arrays import find_names, numbered_labels
from lightning_data.formats.torch_dataset.lists import check_numbering, dataset_classes, item_parts, listed_labels
from lightning_data.sources.items import ItemSource
from lightning_data.targets.class_numbers import class_numbers
from lightning_data.targets.target import UNLABELLED
from lightning_data.transforms.foreign import borrowed_generators

_PROBES = 16


def read_torch_datasets(
    datasets: Mapping[str, Any], classes: Sequence[str] | None = None
) -> dict[str, "TorchDatasetSource"]:
    """A source for each split's data set. `classes` replaces the data sets' own names for their labels."""
    check_numbering(datasets, classes)
    with borrowed_generators() as seed:
        seed(0)
        sources = {split: TorchDatasetSource(dataset) for split, dataset in datasets.items()}
        labels = {split: source.find_labels() for split, source in sources.items()}
    named = classes or [name for dataset in datasets.values() for name in dataset_classes(dataset) or ()]
    names, missing = find_names((own for own in labels.values() if own is not None), named or None)
    for split, source in sources.items():
        if (own := labels[split]) is not None:
            source.classes = classes or dataset_classes(source.dataset) or names or None
            source.columns = {"label": numbered_labels(own, source.classes, missing, split)}
            source.name_numbers = dict.fromkeys(missing, UNLABELLED)
    return sources


class TorchDatasetSource(ItemSource):
    """A data set of ``(image, label)``, or of images alone. A few items are read at once, to learn what all are like.

    Attributes:
        fixed_decoding: One channel if the first few images are all grey PIL images, else three.
        name_numbers: The class number of each name that items have had as a label; -1 for those that mean none.
    """

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset
        self._name = type(dataset).__name__
        self.name_numbers: dict[str, int] = {}
        self._probed_rows = np.unique(np.linspace(0, len(self) - 1, min(_PROBES, len(self)), dtype=np.int64))
        items = [item_parts(dataset, row) for row in self._probed_rows.tolist()]
        self._probed_labels = [item[1] for item in items]
        self._grey = all(isinstance(item[0], Image.Image) and _is_grey(item[0]) for item in items)
        self.fixed_decoding = Decoding(channels=1 if self._grey else 3, apply_exif=False)
        if (length := max(map(len, items), default=0)) > 2:
            warn(
                f"The items of {self._name} have {length} parts, but batches get only the first two, as the image and "
                'the label. Have it return just these. With returns=("image", "label", "source_index"), a batch tells '
                "the number of each item, by which to look up the rest."
            )

    def __len__(self) -> int:
        return len(self.dataset)

    def read(self, rows: np.ndarray) -> list[Any]:
        return [self._picture(item_parts(self.dataset, row)[0], row) for row in rows.tolist()]

    def read_item(self, row: int) -> tuple[Any, Any]:
        image, label, *_ = item_parts(self.dataset, row)
        return self._picture(image, row), self._like_the_column(label, row)

    def find_labels(self) -> np.ndarray | None:
        """The label of each item: those that the data set lists if its items agree, else read item by item."""
        if all(label is None for label in self._probed_labels):
            return None
        found = listed_labels(self.dataset)
        probed = zip(self._probed_rows, self._probed_labels, strict=True)
        if found is None or not all(np.array_equal(found[row], label) for row, label in probed):
            found = [item_parts(self.dataset, row)[1] for row in tqdm(range(len(self)), "Reading labels", delay=2)]
        labels = [np.asarray(label) for label in found]
        if len({label.shape for label in labels}) > 1 or any(label.dtype == object for label in labels):
            raise DataError(
                f"The labels of {self._name} are not all numbers, names, or arrays of one shape. "
                'Give it a target_transform that makes them so; for masks, pass task="segmentation"; for boxes, use '
                "CocoDataModule."
            )
        return np.array(labels)

    @cached_property
    def augments_by_itself(self) -> bool:
        """Whether reading an item twice can give two images."""
        with borrowed_generators() as seed:
            seed(0)
            rows = np.resize(self._probed_rows, _PROBES)
            return not all(map(np.array_equal, self.read(rows), self.read(rows)))

    def _like_the_column(self, label: Any, row: int) -> int | np.ndarray:
        """An item's label as a class number, or with the shape and type that the column has."""
        column = self.columns["label"]
        holds_classes = column.ndim == 1 and column.dtype.kind in "iub"
        if not (holds_classes and isinstance(label, int)):  # the usual label needs none of this
            label = np.asarray(label)
            if label.dtype.kind in "US":
                label = np.asarray(self._number_of(str(label[()]), row))
            fits = label.dtype.kind in "biu" or np.can_cast(label.dtype, column.dtype, "same_kind")
            if label.shape != column.shape[1:] or not fits:
                raise DataError(
                    f"Item {row} of {self._name} has a label of type {label.dtype} and shape {label.shape}, but the "
                    f"others have {column.dtype} and {column.shape[1:]}. Give all labels one type and shape."
                )
        if not holds_classes:
            return label.astype(column.dtype)
        number = int(label)
        if number < UNLABELLED or (self.classes is not None and number >= len(self.classes)):
            raise DataError(f"Item {row} of {self._name} has the label {number}, which is the number of no class.")
        return number

    def _number_of(self, name: str, row: int) -> int:
        if name not in self.name_numbers:
            (self.name_numbers[name],) = class_numbers([name], self.classes or [], f"Item {row} of {self._name}")
        return self.name_numbers[name]

    def _picture(self, image: Any, row: int) -> Any:
        what = f"Item {row} of {self._name}"
        if isinstance(image, Tensor):
            image = (image.float() if image.is_floating_point() else image).numpy(force=True)
            return np.moveaxis(image, 0, 2) if image.ndim == 3 else image
        if isinstance(image, Image.Image):
            if self._grey and not _is_grey(image):
                raise DataError(f'{what} is in colour, among grey images. Have the data set convert("RGB") them all.')
        elif not isinstance(image, np.ndarray):
            raise DataError(f"{what} has a {type(image).__name__} in place of a PIL image, a tensor or an array.")
        elif image.ndim == 3 and image.shape[0] in (1, 3) and min(image.shape[1:]) > 4:
            raise DataError(
                f"{what} is an array of shape {image.shape}. Arrays are H x W x C; return a tensor instead."
            )
        return image


def _is_grey(image: Image.Image) -> bool:
    return Image.getmodebase(image.mode) == "L"
