"""Tar shards in the WebDataset format."""

import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lightning_data.datamodules import building
from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.declaring import TASK_DEPENDS_ON, datamodule, defaults, derived, option
from lightning_data.datamodules.options import CaptionOptions, ClassOptions, DecodeOptions, PathLike
from lightning_data.errors import DataError, check_count, warn
from lightning_data.explore.info import Info, summarise
from lightning_data.explore.statistics import Statistics
from lightning_data.files.trees import is_url
from lightning_data.formats.shards.addresses import Shards, find_shards, is_shard, patterns_in
from lightning_data.formats.shards.index import IndexEntry
from lightning_data.formats.shards.indexing import Indexer, has_values
from lightning_data.formats.shards.lengths import check_lengths
from lightning_data.formats.shards.reading import read_shards
from lightning_data.formats.shards.sample import names_field
from lightning_data.formats.shards.source import SampleRules
from lightning_data.recipes import Recipe
from lightning_data.sampling.shard_layout import ShardLayout
from lightning_data.sources.source import Source
from lightning_data.split_names import SPLITS
from lightning_data.targets.class_numbers import MAX_CLASSES
from lightning_data.tasks.pictures import PictureTask
from lightning_data.tasks.task import Task

_PICK_ROWS = "groups", "split_column", "fold_column", "sample_weights", "exclude"


@dataclass(kw_only=True, eq=False, repr=False)
class ShardOptions(ClassOptions):
    """The options of data sets in shards."""

    classes: int | Sequence[str] | PathLike | None = option(  # type: ignore[assignment]
        None, "data", "The names of the classes in label order, a text file with one on each line, or their number."
    )
    image_column: str | None = option(
        None, "data", 'The field of the image, or a choice such as ``"jpg;png"``. By default a sample\'s only image.'
    )
    label_column: str | None = option(
        None, "data", 'The field of the label, by default ``"cls"``; or a JSON value, such as ``"json.label"``.'
    )
    lengths: int | Sequence[int] | dict[str, int | Sequence[int]] | None = option(
        None,
        "data",
        "The samples in each shard: one number, a list, or a mapping from splits and names of shards to such. By "
        "default those that files beside the shards state; else the shards are counted once.",
    )
    index: PathLike | None = option(None, "data", "A file that ``lightning-data index --output`` has written.")
    shard_cache: PathLike | None = option(
        None, "data", "The local folder for remote and compressed shards. By default one in the user's cache."
    )
    shard_cache_bytes: int | None = option(None, "data", "The most that `shard_cache` holds.")
    lanes: int | None = option(
        None,
        "data",
        "How many runs of shards training reads side by side. A node fetches only its own, so have at least one for "
        "each node. By default it follows from the number of shards.",
    )
    mixed_shards: int = option(4, "data", "How many shards of a lane are shuffled together.")
    eval_lanes: int = option(1, "data", "The lanes of validation and testing. With one, rows come in stored order.")

    def _check(self) -> None:
        super()._check()
        for name in "image_column", "label_column":
            if not isinstance(getattr(self, name), str | None):
                raise ValueError(f'{name}={getattr(self, name)!r} must name one field, such as "png" or "json.label".')
        for name in "index", "shard_cache":
            if not isinstance(getattr(self, name), PathLike | None):
                raise ValueError(f"{name}={getattr(self, name)!r} must be a path.")
        if isinstance(count := vars(self)["classes"], int):
            check_count("classes", count)
            if count > MAX_CLASSES:
                raise ValueError(f"classes={count} is more than the limit of {MAX_CLASSES:,}.")
        if self.shard_cache is not None and is_url(self.shard_cache):
            raise ValueError("shard_cache must be a folder on this machine.")
        if self.shard_cache_bytes is not None:
            check_count("shard_cache_bytes", self.shard_cache_bytes)
        if hasattr(self.lengths, "tolist"):
            vars(self)["lengths"] = self.lengths.tolist()  # type: ignore[union-attr]
        if self.lengths is not None:
            check_lengths(self.lengths)
            if self.index is not None:
                raise ValueError("lengths and index both say how long the shards are. Leave one out.")
        ShardLayout(np.zeros(0, np.int64), self.lanes, self.mixed_shards, self.eval_lanes)
        if self.task == "segmentation":
            raise ValueError("Masks are not read from shards. Unpack them, and use SegmentationDataModule.")


@datamodule
class WebDatasetDataModule(DataModule, ShardOptions, DecodeOptions, CaptionOptions):  # type: ignore[misc]
    """Tar shards in which the files with one name, such as ``17.jpg``, ``17.cls`` and ``17.txt``, are a sample.

    Args:
        data_dir: A folder or URL of shards, whose folders or names may tell their splits; or the shards themselves, as
            `train` takes them. Beside `train`, `val`, `test` or `predict`, it is where their relative paths start.
        train: The training shards: a pattern such as ``"train-{000..127}.tar"``, a glob, a folder, or a list of these.
            Each is local, or an fsspec URL.
        val: The validation shards.
        test: The test shards.
        predict: The shards to predict on.
    """

    data_dir: Shards | None = None
    _: KW_ONLY
    train: Shards | None = None
    val: Shards | None = None
    test: Shards | None = None
    predict: Shards | None = None

    _counts_classes = False

    def _check(self) -> None:
        for split, shards in self._named_shards.items():
            patterns_in(shards, split)
        if self.data_dir is None and not self._named_shards:
            raise ValueError('Name the shards, as in WebDatasetDataModule("folder") or train="train-{000..127}.tar".')
        if self.data_dir is not None and len(patterns_in(self.data_dir, "data_dir")) > 1 and self._named_shards:
            raise ValueError(f"Beside {next(iter(self._named_shards))}=, data_dir must be one folder.")
        super()._check()

    @property
    def _named_shards(self) -> dict[str, Shards]:
        return {split: vars(self)[split] for split in SPLITS if vars(self)[split] is not None}

    @property
    def _given_splits(self) -> dict[str, Any]:
        return {}  # the arguments name files, and hold no rows

    def _data_root(self) -> str:
        return os.fspath(self.data_dir) if isinstance(self.data_dir, PathLike) else ""

    def _known_classes(self) -> Sequence[str] | None:
        if isinstance(count := vars(self)["classes"], int):
            return [str(label) for label in range(count)]
        return super()._known_classes()

    def _usual_recipe(self) -> Recipe:
        return building.photo_recipe(self.channels)

    def _make_task(self) -> Task:
        options = self._shared_options
        if options.tokenizer is not None and options.text_column is None:
            options = replace(options, text_column="txt")
        return building.classification(options, self._usual_recipe(), None)

    def _read_sources(self) -> Mapping[str, Source]:
        shards = self._shards()
        lanes = self._lanes(shards)
        return read_shards(
            shards,
            self._sample_rules(),
            self._indexer(),
            self.lengths,
            self._known_classes(),
            needs_classes=self._counts_classes or self._mixes_labels or lanes is None,
            lanes=lanes,
        )

    @property
    def _mixes_labels(self) -> bool:
        """Whether training has an op such as MixUp, which needs the number of classes."""
        task = self._batch_task
        return isinstance(task, PictureTask) and task.stack(training=True).mixes

    def _lanes(self, shards: Mapping[str, Sequence[str]]) -> dict[str, Any] | None:
        """The arguments of the order of lanes; `None` if an option picks single rows, which local shards allow."""
        given = {name: getattr(self, name) for name in ("lanes", "mixed_shards", "eval_lanes")}
        picking = [name for name in _PICK_ROWS if getattr(self, name) is not None]
        if self.balance_classes:
            picking.append("balance_classes")
        if self.subset_method == "per_class":
            picking.append("subset_method")
        if not picking or any(is_url(url) for urls in shards.values() for url in urls):
            return given
        for name, value in given.items():
            if value != defaults(ShardOptions)[name]:
                warn(f"{name} has no effect beside {picking[0]}, with which samples are shuffled across all shards.")
        return None

    def _set_option(self, name: str, value: Any) -> None:
        mixed_labels = self._mixes_labels
        super()._set_option(name, value)
        if name == "balance_classes" or self._mixes_labels != mixed_labels:  # here these decide how sources are read
            self._derived = {}

    def _shards(self) -> dict[str, list[str]]:
        return find_shards(self.data_dir, self._named_shards, self.storage_options)

    def _indexer(self) -> Indexer:
        store = {"cache_folder": self.shard_cache, "cache_bytes": self.shard_cache_bytes}
        return Indexer(self.storage_options, store, None if self.index is None else os.fspath(self.index))

    def _sample_rules(self) -> SampleRules:
        named = [self.sample_weights, self.split_column, self.fold_column]
        if isinstance(self.groups, str) and names_field(self.groups):  # else it is a regular expression
            named.append(self.groups)
        if self.tokenizer is None and self.word_index is None:  # the words of all captions are counted
            named.append(self.text_column)
        has_labels = self._batch_task.needs_labels or self.label_column is not None or self.balance_classes
        return SampleRules(
            image=self.image_column,
            label=(self.label_column or "cls") if has_labels else None,
            labels_are_classes=self.task in (None, "multiclass"),
            columns=[name for name in named if isinstance(name, str) and name not in ("label", "path")],
            skip=self.on_error == "skip",
        )

    def _write_index(self, fields: Sequence[str], output: Path | None) -> list[IndexEntry]:
        """Index all shards anew, with the fields that the options need and some more."""
        urls = list(dict.fromkeys(url for own in self._shards().values() for url in own))
        if output is not None and (is_shard(output.name) or os.path.abspath(output) in urls):
            raise ValueError(f"{output} is named like a shard. Give the index another name, such as shards.index.")
        columns = list(dict.fromkeys(["cls", *self._sample_rules().indexed, *fields]))
        indexed = self._indexer().write(urls, columns, output)
        for field in fields:
            if not has_values(indexed, field):
                raise DataError(
                    f'The shards are indexed, but no sample has a readable value "{field}". Name a txt, cls or npy '
                    'field, or a JSON value as in "json.label".'
                )
        return [shard.entry for shard in indexed]

    # If the lengths of shards are stated, none is read at set-up. A method that needs the classes counts them then.

    @derived(TASK_DEPENDS_ON)
    def _with_classes(self) -> "WebDatasetDataModule":
        if self._counts_classes or self._classes:
            return self
        counting = copy.copy(self)
        counting._counts_classes = True
        return counting

    def _told_classes(self) -> Sequence[str]:
        return self._with_classes._classes

    def _audited(self) -> DataModule:
        lenient = copy.copy(self)
        lenient._counts_classes, lenient.on_error = True, "skip"
        return lenient

    def info(self) -> Info:
        """Sizes before and after subsetting, the input's shape and type, classes, ops, and what was left out."""
        return summarise(type(self).__name__, self._feed, self._batch_task, list(self._classes), self._input)

    def statistics(self) -> Statistics:
        """Class counts, and the training split's sizes and exact channel means and deviations before any transform."""
        return DataModule.statistics(self._with_classes)
