"""A DataModule's data, apart from any loader or Trainer: its sources, splits, classes and batchers."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from lightning_data import recipes
from lightning_data.columns import Strings
from lightning_data.datamodules.options import CommonOptions, DecodeOptions, PathLike
from lightning_data.datamodules.partition import Split, partition
from lightning_data.decoding.cache import CachingReader
from lightning_data.decoding.reader import PictureReader
from lightning_data.decoding.stored import Decoding
from lightning_data.errors import DataError, check_choice, listed
from lightning_data.files.storage import cache_folder
from lightning_data.formats.split_names import SPLITS
from lightning_data.loading.batcher import Batcher, Returns
from lightning_data.loading.dataset import SplitDataset
from lightning_data.loading.failures import Failures
from lightning_data.recipes import Recipe
from lightning_data.sources.arrays import ArraySource
from lightning_data.sources.source import Source
from lightning_data.tasks.images import ImageBatcher
from lightning_data.tasks.stacks import as_recipe, overridden
from lightning_data.transforms.stack import Stack

MAX_CLASSES = 10**7
"""Labels without names are numbered from 0 up to the greatest, which must be below this."""

_ROWS_TRIED = 10  # for one that is readable


class Data(CommonOptions):
    """A data set overrides `_read_sources`, and whichever of the other hooks at the top it needs."""

    _image_shape: ClassVar[tuple[int, int, int] | None] = None
    """A typical (H, W, C), if it is known without touching the disk."""

    _fields: ClassVar[Sequence[str] | None] = None
    """The fields beside the label and the indices, if they are known without touching the disk."""

    _given_classes: Sequence[str] | PathLike | None = None

    def _download(self) -> None:
        """Fetch what is missing. It must do nothing if the data is there, and be safe to call from many processes."""

    def _read_sources(self) -> Mapping[str, Source]:
        """The data set's own splits, by the names "train", "val", "test" and "predict"."""
        raise NotImplementedError

    def _known_classes(self) -> Sequence[str] | None:
        """The class names, if they are known without reading the data."""
        given = self._given_classes
        if given is None or (isinstance(given, Sequence) and not isinstance(given, str)):
            return None if given is None else [str(name) for name in given]
        try:
            lines = Path(given).read_text("utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            raise DataError(
                f"classes={str(given)!r} must be a list of names, or a UTF-8 text file of them: {error}"
            ) from None
        return [line.strip() for line in lines if line.strip()]

    def _usual_recipe(self) -> Recipe:
        """What ``recipe=None`` stands for."""
        return recipes.plain()

    def _usual_returns(self) -> Returns:
        """What ``returns=None`` stands for."""
        return "image", "label"

    def _batcher(self, source: Source, training: bool) -> Batcher:
        """What makes batches of one of the sources."""
        num_classes = self.num_classes if self._stack(training).mixes else 0
        return ImageBatcher(self._reader(source), self._stack(training), self._returns, num_classes)

    def _stack(self, training: bool) -> Stack:
        return Stack(self._recipe.train if training else self._recipe.eval)

    def _reader(self, source: Source) -> PictureReader:
        """One for each source, so that its cache is opened once and its warnings are given once."""
        if id(source) not in self._readers:
            options = self._decode_options
            reader = PictureReader(source, options._decoding())
            if (folder := self._cache_folder) is not None:
                split = next((name for name, known in self._sources.items() if known is source), "rows")
                reader = CachingReader(source, reader.decoding, folder, split, options.cache_max_side)
            self._readers[id(source)] = reader
        return self._readers[id(source)]

    def _check(self) -> None:
        """Raise `ValueError` for a wrong option. It runs at construction, and leaves the disk alone."""
        super()._check()
        self._decode_options._check()
        self._check_cache()
        if self._fields is not None:
            for name in self._returned:
                check_choice("returns: field", name, [*self._fields, "label", "index", "source_index"])
        for training in True, False:
            self._stack(training)

    def _check_cache(self) -> None:
        cache, data_dir = self._decode_options.cache, str(getattr(self, "data_dir", "://"))
        if not isinstance(cache, bool | PathLike) or cache == "" or "://" in str(cache):
            raise ValueError(f"cache={cache!r} must be True, False, or a folder on this machine.")
        folder = self._cache_folder
        if folder and "://" not in data_dir and folder.is_relative_to(Path(data_dir).expanduser().resolve()):
            raise ValueError(f"The cache, {folder}, would lie inside the data folder. Pass another folder as cache=.")

    @property
    def classes(self) -> list[str]:
        """The name of each label. Where the data has no names, its labels as text."""
        return list(self._classes)

    @classes.setter
    def classes(self, given: Sequence[str] | PathLike | None) -> None:
        self._given_classes = given

    @property
    def num_classes(self) -> int:
        """The number of classes; 0 for data without labels."""
        return len(self.classes)

    @property
    def dims(self) -> tuple[int | None, ...]:
        """The shape of the model's input for one row, such as (3, 32, 32). `None` stands for a length that varies."""
        return self._input[0]

    def indices(self, split: str = "train") -> np.ndarray:
        """(N,) the source row behind each ``index`` of a split."""
        return self._split(split).rows.copy()

    def targets(self, split: str = "train") -> np.ndarray:
        """(N,) the label of each row of a split, without decoding anything."""
        part = self._split(split)
        column = part.source.checked_columns.get("label") if part.source.row_labels is None else part.source.row_labels
        if column is None:
            raise DataError(f"The {split} split has no label for each row.")
        return np.array(column.take(part.rows)) if isinstance(column, Strings) else column[part.rows]

    @property
    def _decode_options(self) -> DecodeOptions:
        """The defaults stand in for those that a data set does not offer."""
        return DecodeOptions(**{f.name: vars(self)[f.name] for f in fields(DecodeOptions) if f.name in vars(self)})

    @property
    def _cache_folder(self) -> Path | None:
        cache = self._decode_options.cache
        if cache is False:
            return None
        return (cache_folder() / "pixels" if cache is True else Path(cache)).expanduser().resolve()

    @cached_property
    def _readers(self) -> dict[int, PictureReader]:
        return {}

    @cached_property
    def _recipe(self) -> Recipe:
        recipe = self._usual_recipe() if self.recipe is None else as_recipe(self.recipe)
        return overridden(recipe, self.train_transforms, self.eval_transforms)

    @property
    def _returns(self) -> Returns:
        return self._usual_returns() if self.returns is None else self.returns

    @property
    def _returned(self) -> list[str]:
        return list(self._returns.values() if isinstance(self._returns, Mapping) else self._returns)

    @property
    def _returns_labels(self) -> bool:
        return "label" in self._returned

    @cached_property
    def _sources(self) -> Mapping[str, Source]:
        self._download()
        return self._read_sources()

    @cached_property
    def _classes(self) -> Sequence[str]:
        if (known := self._known_classes()) is not None:
            return known
        named = [list(source.classes) for source in self._sources.values() if source.classes is not None]
        if any(names != named[0] for names in named):
            raise DataError(f"The splits number their classes differently: {' and '.join(map(listed, named))}.")
        count = self._greatest_label() + 1
        if not named and count > MAX_CLASSES:
            raise DataError(
                f"The greatest label is {count - 1:,}. Labels number the classes from 0, up to {MAX_CLASSES:,}."
            )
        return named[0] if named else [str(label) for label in range(count)]

    def _greatest_label(self) -> int:
        labels = (source.row_labels for source in self._sources.values())
        return max((int(column.max(initial=-1)) for column in labels if column is not None), default=-1)

    @cached_property
    def _splits(self) -> dict[str, Split]:
        if (greatest := self._greatest_label()) >= len(self._classes):
            raise DataError(f"The data has the label {greatest}, but only {len(self._classes)} classes are named.")
        return partition(self._sources, self, self._classes, self._returns_labels, str(getattr(self, "data_dir", "")))

    @cached_property
    def _failures(self) -> dict[str, Failures]:
        return {name: Failures(name, len(split.rows)) for name, split in self._splits.items()}

    def _split(self, name: str) -> Split:
        check_choice("split", name, SPLITS)
        if name in self._splits:
            return self._splits[name]
        source = self._sources.get(name)
        if (
            source is not None
            and len(source)
            and self._returns_labels
            and not source.count_classes(np.arange(len(source))).any()
        ):
            first = next(iter(self._usual_returns()))
            raise DataError(
                f'The {name} split has no labels. Predict on it, or load it without them: returns=("{first}",).'
            )
        raise DataError(f"The data has no rows in a {name} split. Its splits are {listed(list(self._splits))}.")

    def _dataset(self, split: str, training: bool) -> SplitDataset:
        part = self._split(split)
        skip = self._decode_options.on_error == "skip"
        return SplitDataset(self._batcher(part.source, training), part.rows, skip)

    @cached_property
    def _input(self) -> tuple[tuple[int | None, ...], str]:
        """The shape and type of the model's input, from a blank image if the data set has a known shape."""
        if self._image_shape is not None:
            blank = PictureReader(ArraySource(np.zeros((1, *self._image_shape), np.uint8)), Decoding())
            return ImageBatcher(blank, self._stack(True), ["image"], 0).input(0)
        dataset = self._dataset(next(iter(self._splits), "train"), "train" in self._splits)
        for row in dataset.rows[:-1][:_ROWS_TRIED].tolist():
            with suppress(DataError):
                return dataset.batcher.input(row)
        return dataset.batcher.input(int(dataset.rows[-1]))

    def _derived(self) -> set[str]:
        """The attributes that cache what follows from the options and the data."""
        members = (member for base in type(self).__mro__ for member in vars(base).items())
        return {name for name, member in members if isinstance(member, cached_property)}

    def __getstate__(self) -> dict[str, Any]:
        """A spawned rank finds the data for itself, rather than get a copy."""
        derived = self._derived()
        return {name: value for name, value in vars(self).items() if name not in derived}
