"""What every data set is underneath: a length, a way to read rows, and columns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from lightning_data.columns import Strings, checksum, hashes, to_column
from lightning_data.errors import DataError
from lightning_data.sampling.shard_layout import ShardLayout
from lightning_data.targets.class_numbers import class_numbers
from lightning_data.targets.labels import ClassLabels, NoLabels, Values
from lightning_data.targets.masks import Masks
from lightning_data.targets.objects import Objects
from lightning_data.targets.target import UNLABELLED, Target


class Source(ABC):
    """The rows of one split. Define ``__len__`` and `read`, and set `columns`.

    Workers get a copy of the source, so open any file or connection inside `read`, and keep large data in NumPy
    arrays or memory maps, which they share.

    With ``cache=``, a row's pixels are known by a hash of its bytes. To spare a warm epoch the reading, define
    ``location``, a string that names the source, and ``stamps(rows)``, a uint64 for each row that changes with it.

    Attributes:
        columns: One value for each row, by name; any can be named in ``returns`` or ``groups``. ``"label"`` holds
            class numbers (-1 for none), names from `classes`, or floats for regression. ``"path"`` names each row in
            errors, and keeps it in its split when rows are added.
        classes: The name of each class number.
        notes: What `DataModule.info` should tell, such as how many rows were left out and why.
        box_annotations: The boxes on the images, from `Objects.of`. A source that has them is served for detection.
        mask_annotations: The class of each pixel, as `Masks`. A source that has them is served for segmentation.
        holds_text: `read` gives a string for each row, in place of an image. Such a source is served as token ids.
        draws_randomly: `read` uses global random generators, so it is called row by row with these seeded.
        shard_layout: How the rows lie in shards, if they do. They are then trained on in lanes, and split by shards.
    """

    classes: Sequence[str] | None = None
    box_annotations: Objects | None = None
    mask_annotations: Masks | None = None
    holds_text: bool = False
    draws_randomly: bool = False
    shard_layout: ShardLayout | None = None

    doubts: Sequence[str] = ()
    """For the package's own formats: sentences for the audit on why the data may not be read as it was meant."""

    # Properties, so that ``self.columns["label"] = ...`` does not fill a dict that all sources share.
    @cached_property
    def columns(self) -> Mapping[str, Any]:
        return {}

    @cached_property
    def notes(self) -> Mapping[str, int | str]:
        return {}

    @abstractmethod
    def __len__(self) -> int:
        """The number of rows."""

    @abstractmethod
    def read(self, rows: np.ndarray) -> Sequence[Any] | np.ndarray:
        """The images of some rows, as one N x H x W (x C) array or as a list.

        Each in a list is the bytes of an image file, a PIL image, or an H x W (x C) array. Arrays hold uint8, or
        floats in 0..1. `rows` are in any order, and may repeat. Raise `DataError` for a row that cannot be read.
        """

    def prefetch(self, rows: np.ndarray) -> None:  # noqa: B027
        """A hint that these rows will soon be read, given where there are no workers to wait side by side."""

    def expect_shards(self, shards: Sequence[int]) -> None:  # noqa: B027
        """A hint that these shards of `shard_layout` are needed now or soon, the most urgent first. Do not wait."""

    def describe(self, row: int) -> str:
        """What a message calls a row."""
        return str(self.checked_columns["path"][row]) if "path" in self.checked_columns else f"row {row}"

    def fingerprint(self) -> int:
        """A number that changes if the rows do, and is the same for a copy of the data somewhere else."""
        if self.shard_layout is not None:
            identities = [self.row_identities] if "path" in self.checked_columns else []
            return checksum([self.shard_layout.lengths, *identities, *self.row_targets.fingerprinted()])
        return checksum([np.array(len(self)), self.row_identities, *self.row_targets.fingerprinted()])

    # What follows is derived. Its names leave the obvious ones, such as ``labels`` and ``table``, to subclasses.

    @cached_property
    def checked_columns(self) -> dict[str, np.ndarray | Strings]:
        """`columns`, checked, as arrays."""
        table = {name: self._checked(name, column) for name, column in self.columns.items()}
        if isinstance(names := table.get("label"), Strings):
            classes = () if self.classes is None else self.classes
            table["label"] = class_numbers(names, classes, type(self).__name__)
        return table

    def _checked(self, name: str, column: Any) -> np.ndarray | Strings:
        what = f'The column "{name}" of {type(self).__name__}'
        try:
            values = column if isinstance(column, Strings) else to_column(column)
        except ValueError as error:
            raise DataError(f"{what} must have text, or numbers of one shape, in every row: {error}") from None
        if len(values) != len(self):
            raise DataError(f"{what} has {len(values)} values, but there are {len(self)} rows.")
        return values

    @cached_property
    def row_targets(self) -> Target:
        """For the package's own use: each row's mask, objects, class or values, as one `Target`."""
        if isinstance(self.mask_annotations, Masks):
            if len(self.mask_annotations) != len(self):
                raise DataError(f"{type(self).__name__} has {len(self.mask_annotations)} masks, but {len(self)} rows.")
            if self.box_annotations is not None:
                raise DataError(f"{type(self).__name__} has both box_annotations and mask_annotations. Set only one.")
            return self.mask_annotations
        if self.box_annotations is not None:
            if len(self.box_annotations) != len(self):
                raise DataError(
                    f"{type(self).__name__} has boxes for {len(self.box_annotations)} images, but {len(self)} rows."
                )
            return self.box_annotations
        if self.row_labels is not None:
            return ClassLabels(self.row_labels)
        column = self.checked_columns.get("label")
        return Values(column) if isinstance(column, np.ndarray) else NoLabels(len(self))

    @cached_property
    def row_labels(self) -> np.ndarray | None:
        """(N,) int64 class numbers, if the column ``"label"`` holds such."""
        column = self.checked_columns.get("label")
        if not isinstance(column, np.ndarray) or column.ndim != 1 or column.dtype.kind not in "iub":
            return None
        labels, limit = column.astype(np.int64, copy=False), np.inf if self.classes is None else len(self.classes)
        if len(wrong := np.flatnonzero((labels < UNLABELLED) | (labels >= limit))):
            known = "" if self.classes is None else f" to {len(self.classes) - 1}"
            raise DataError(
                f"{self.describe(wrong[0])} has the label {labels[wrong[0]]}. Labels run from 0{known}, "
                "and -1 means none."
            )
        return labels

    @cached_property
    def row_strata(self) -> np.ndarray:
        """(N,) the class by which each row is stratified."""
        return self.row_targets.strata()

    @cached_property
    def row_identities(self) -> np.ndarray:
        """(N,) uint64, which a row keeps when others are added: a hash of its path, else its number."""
        paths = self.checked_columns.get("path")
        return hashes(paths) if isinstance(paths, Strings) else np.arange(len(self), dtype=np.uint64)

    def count_classes(self, rows: np.ndarray) -> np.ndarray:
        """How many of `rows`, or of their boxes, each class has, up to the last class that has any."""
        return self.row_targets.counts(rows)
