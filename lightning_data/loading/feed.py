"""From splits, batchers and the rules for batches to loaders."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from lightning_data.columns import checksum
from lightning_data.errors import as_count, warn
from lightning_data.loading.batcher import Batcher, Destination
from lightning_data.loading.dataset import SplitDataset
from lightning_data.loading.failures import Failures
from lightning_data.loading.loader import Loader, LoaderConfig
from lightning_data.loading.placement import Placement
from lightning_data.loading.samples import SampleDataset
from lightning_data.loading.state import Setting, Settings
from lightning_data.sampling.lanes import Lanes
from lightning_data.sampling.paced import Pace, PacedSchedule
from lightning_data.sampling.ranges import RowRanges, arrays_of
from lightning_data.sampling.sampler import BatchSampler, LonePasses, Sampler
from lightning_data.sampling.schedule import BatchSize, Position, Schedule, Step
from lightning_data.sources.named_columns import sample_weights
from lightning_data.splits.corpus import Corpus

Start = Callable[[Schedule], tuple[Position, int | None] | None]
"""As `LoaderConfig.start`."""


class Batchers(Protocol):
    """What a feed needs from a task."""

    def batcher(self, corpus: Corpus, split: str, training: bool) -> Batcher:
        """What makes the batches of a split."""

    def settings(self, corpus: Corpus, split: str) -> Settings:
        """Checksums of what decides the contents of a split's batches."""


@dataclass(frozen=True, kw_only=True)
class BatchRules:
    """How rows become batches. Each field is the DataModule's option of that name."""

    batch_size: int | None
    global_batch_size: int | None
    eval_batch_size: int | None
    substeps: int | None
    shuffle: bool
    drop_last: bool
    balance_classes: bool
    sample_weights: Any
    repeats: int
    num_workers: int | None
    pin_memory: bool | None
    seed: int | None

    def size(self, training: bool) -> BatchSize:
        """The batch size of training or of evaluation."""
        per_device = self.global_batch_size is None
        if not training and self.eval_batch_size is not None:
            return BatchSize(self.eval_batch_size, per_device, "eval_batch_size")
        if self.global_batch_size is not None:
            return BatchSize(self.global_batch_size, per_device, "global_batch_size")
        assert self.batch_size is not None
        return BatchSize(self.batch_size, per_device)


@dataclass(frozen=True, eq=False)
class Feed:
    """Makes the loaders and single batches of a corpus.

    Attributes:
        corpus: Has the splits.
        task: Has a batcher for each.
        rules: The size and order of batches.
        options: The options that a checkpoint compares on resume.
        failures: For each split, the rows that were skipped as unreadable.
        pace: Its place among other feeds, if it is trained on beside them.
    """

    corpus: Corpus
    task: Batchers
    rules: BatchRules
    options: Settings
    failures: Mapping[str, Failures]
    pace: Pace | None = field(default=None, kw_only=True)
    _lone_passes: dict[str, LonePasses] = field(default_factory=lambda: defaultdict(LonePasses), init=False, repr=False)

    def loader(
        self,
        split: str,
        training: bool,
        place: Placement,
        seed: int,
        *,
        epoch: int = 0,
        endless: bool = False,
        frozen: bool = False,
        start: Start | None = None,
        trainer_resumes: bool = False,
    ) -> Loader:
        """One rank's loader of a split. `Sampler`, `Schedule` and `LoaderConfig` describe the keyword arguments."""
        dataset = self.dataset(split, training)
        schedule = self.schedule(split, training, seed, place.world_size, quietly=bool(place.rank))
        if frozen:
            schedule = replace(schedule, frozen=True)
        if len(schedule.indices) < place.world_size:
            warn(
                f"The {split} split has fewer rows than there are devices, so each device gets all: "
                "means are exact, sums are not."
            )
        sampler = Sampler(schedule, place.rank, epoch, endless, self._lone_passes[split])
        settings = self.settings if split == "train" else {}
        work = len(schedule) if dataset.batcher.wants_workers else 0
        return Loader(
            dataset,
            batch_sampler=BatchSampler(sampler, schedule.global_batch_size // place.world_size, schedule.drop_last),
            config=LoaderConfig(place.to, self.failures[split], settings, self.rules.seed, start, trainer_resumes),
            **place.options(self.rules.num_workers, self.rules.pin_memory, work, split),
        )

    def batch(self, split: str, position: Position, seed: int, world_size: int) -> Any:
        """One finished global batch, on the CPU."""
        dataset = self.dataset(split, split == "train")
        schedule = self.schedule(split, split == "train", seed, world_size)
        assembled = dataset.assemble(step_at(schedule, position, split))
        self.failures[split].add(assembled.failures)
        return dataset.finish(assembled, Destination(capacity=schedule.largest_step * schedule.world_size))

    def samples(self, split: str, training: bool, seed: int) -> SampleDataset:
        """A split as a plain data set. Its DataLoader decides the order and the batches, so some rules cannot hold."""
        if training:
            self._warn_of_unused_rules()
        return SampleDataset(
            self.dataset(split, training),
            self._served(split, training, quietly=False),
            seed if training else None,
            self.rules.size(training).rows,
            self.failures[split],
        )

    def dataset(self, split: str, training: bool) -> SplitDataset:
        """The rows of a split with their batcher."""
        rows = self.corpus.split(split).rows
        return SplitDataset(self.task.batcher(self.corpus, split, training), rows, self._skips, training)

    def schedule(self, split: str, training: bool, seed: int, world_size: int, quietly: bool = False) -> Schedule:
        """Which rows make each step. With `quietly`, another process names the rows that are skipped."""
        dataset = self.dataset(split, training)
        places, size = self._served(split, training, quietly), self.rules.size(training)
        lanes = self._lanes(split, training, places)
        if not training:
            return Schedule(places, size, world_size, paired=dataset.batcher.paired, order=lanes)
        schedule = Schedule(
            places,
            size,
            world_size,
            seed=seed,
            shuffle=self.rules.shuffle,
            drop_last=self.rules.drop_last,
            balance=self._balance_bins(split) if self.rules.balance_classes else None,
            weights=self.weights(split),
            repeats=self.rules.repeats,
            substeps=self.rules.substeps,
            paired=dataset.batcher.paired,
            order=lanes,
        )
        return schedule if self.pace is None else PacedSchedule.of(schedule, self.pace)

    @cached_property
    def settings(self) -> Settings:
        """What decides the training batches, beside the seed and the batch size."""
        train = self.corpus.split("train")
        rows = checksum(arrays_of(train.rows))
        return {
            "data": Setting(train.source.fingerprint(), "splits", "the training data has changed"),
            **self.options,
            **{name: Setting(value, "order") for name, value in self._lane_options("train").items()},
            "rows": Setting(rows, "splits", "groups or exclude has changed", is_symptom=True),
            "sample_weights": Setting(self._weights_checksum(), "order", "sample_weights has changed", is_symptom=True),
            **self.task.settings(self.corpus, "train"),
        }

    def description(self, splits: Sequence[str], quietly: bool) -> dict[str, Any]:
        """What the ranks that load some splits must have in common, in words for a message."""
        description: dict[str, Any] = {}
        for name in filter(self.corpus.splits.__contains__, splits):
            split = self.corpus.splits[name]
            places = self._served(name, name == "train", quietly)
            rows = split.rows if isinstance(places, RowRanges) else split.rows[places]
            total = checksum(arrays_of(rows), split.source.fingerprint() & 0xFFFFFFFF)
            description[f"the {name} split"] = f"{len(rows):,} rows with checksum {total:08x}"
            description |= self._lane_options(name)
            if name == "train":
                description["sample_weights"] = f"checksum {self._weights_checksum():08x}"
            for what, setting in self.task.settings(self.corpus, name).items():
                description[f"the {name} {what}"] = f"checksum {setting.value:08x}"
        return description

    @property
    def _skips(self) -> bool:
        return self.corpus.rules.on_error == "skip"

    def _warn_of_unused_rules(self) -> None:
        own_sampler = "give your DataLoader a WeightedRandomSampler"
        rules = [
            ("balance_classes", self.rules.balance_classes, own_sampler),
            ("sample_weights", self.rules.sample_weights is not None, own_sampler),
            ("repeats", self.rules.repeats > 1, "give your DataLoader a sampler that repeats rows"),
            ("substeps", self.rules.substeps is not None, "group your DataLoader's batches yourself"),
        ]
        for option, is_given, remedy in rules:
            if is_given:
                warn(f"{option} has no effect on dataset(), which has each row once. Use loader(), or {remedy}.")

    def _served(self, split: str, training: bool, quietly: bool) -> np.ndarray | RowRanges:
        """The places in a split that are served. Training replaces an unreadable row, and evaluation leaves it out."""
        if self._skips and not training:
            dataset = self.dataset(split, training)
            return self.failures[split].readable(dataset.batcher, dataset.rows, quietly)
        served = self.corpus.split(split)
        return RowRanges([0], [len(served.rows)]) if served.is_sharded else np.arange(len(served.rows))

    def _lanes(self, name: str, training: bool, places: np.ndarray | RowRanges) -> Lanes | None:
        """The order of some places of a split, if it lies in shards."""
        split = self.corpus.split(name)
        layout = split.source.shard_layout
        if layout is None:
            return None
        lengths = np.diff(places.searchsorted(split.rows.searchsorted(layout.starts)))
        if not training:
            lanes = layout.eval_lanes if name in ("val", "test") else 1  # predictions are written in order
            return Lanes(lengths, lanes, layout.mixed_shards, shuffle=False)
        if self.rules.balance_classes or self.rules.sample_weights is not None:
            option = "balance_classes" if self.rules.balance_classes else "sample_weights"
            raise ValueError(
                f"{option} does not go with shards: it needs a value for every row, and draws from all shards at once. "
                "Weight the loss instead."
            )
        return Lanes(lengths, layout.training_lanes(self.rules.shuffle), layout.mixed_shards, self.rules.shuffle)

    def _lane_options(self, name: str) -> dict[str, int]:
        """What decides the lanes of a split, if it lies in shards."""
        layout = self.corpus.split(name).source.shard_layout
        if layout is None:
            return {}
        if name != "train":
            return {"eval_lanes": layout.eval_lanes}
        return {"lanes": layout.training_lanes(self.rules.shuffle), "mixed_shards": layout.mixed_shards}

    def _balance_bins(self, name: str) -> np.ndarray:
        split = self.corpus.split(name)
        bins = split.source.row_targets.balance_bins(split.rows)
        if bins is None:
            warn("balance_classes has no effect: the labels are not classes. If they are tags or values, pass task=.")
            return np.zeros(len(split.rows), np.int64)
        return bins

    def weights(self, name: str) -> np.ndarray | None:
        """The weights of a split's rows. Only the source of the training rows has any, and not in shards."""
        split, train = self.corpus.split(name), self.corpus.splits.get("train")
        if self.rules.sample_weights is None or train is None or split.source is not train.source or split.is_sharded:
            return None
        return sample_weights(self.rules.sample_weights, split.source, split.rows)

    def _weights_checksum(self) -> int:
        weights = self.weights("train")
        return 0 if weights is None else checksum([weights])


def step_at(schedule: Schedule, position: Position, split: str) -> Step:
    """The samples of all ranks at a position that a user has named."""
    position = Position(as_count("epoch", position.epoch, 0), as_count("step", position.step, 0))
    if position.step >= len(schedule):
        raise ValueError(
            f"step={position.step} is past the end: an epoch of the {split} split has steps 0 to {len(schedule) - 1}."
        )
    return schedule.step(position)
