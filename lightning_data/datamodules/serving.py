"""From a DataModule's options to its schedules and loaders, and what decides the batches that they give."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from lightning.fabric.utilities import rank_zero_only

from lightning_data.datamodules.data import Data
from lightning_data.errors import as_count, warn
from lightning_data.loading.dataset import SplitDataset
from lightning_data.loading.loader import Loader, LoaderConfig
from lightning_data.loading.state import CONTENT_OPTIONS
from lightning_data.sampling.keyed import digest
from lightning_data.sampling.sampler import BatchSampler, Sampler
from lightning_data.sampling.schedule import Position, Schedule, Step
from lightning_data.sources.source import checksum
from lightning_data.trainer.placement import Placement
from lightning_data.trainer.run import Run, global_seed
from lightning_data.transforms.specs import described

_DECISIVE_OPTIONS = (
    *("val_split", "num_folds", "fold", "split_seed", "train_subset", "subset_method", "subset_seed"),
    *("shuffle", "drop_last", "balance_classes", "substeps"),
)
_SHARED_OPTIONS = ("seed", "batch_size", "global_batch_size", "eval_batch_size", "eval_subset", *_DECISIVE_OPTIONS)


class Serving(Data):
    """The private half of a DataModule's loaders. It knows the last fit, or else the last state that it loaded."""

    _run: Run | None = None
    _loaded: Mapping[str, Any] = {}

    @property
    def _seed(self) -> int:
        if self.seed is not None:
            return self.seed
        return self._run.seed if self._run else self._loaded.get("seed", global_seed())

    def _state(self) -> dict[str, Any]:
        if self._run is None:
            return dict(self._loaded)
        return self._run.state_dict(self._batch_size(training=True).over(self._run.world_size), self._settings)

    def _loader(
        self,
        split: str,
        training: bool,
        place: Placement,
        epoch: int = 0,
        endless: bool = False,
        run: Run | None = None,
    ) -> Loader:
        dataset = self._dataset(split, training)
        schedule = self._schedule(split, dataset, training, place.world_size)
        if run is not None:
            schedule = replace(schedule, frozen=bool(vars(run.trainer)["overfit_batches"]))
        if len(schedule.indices) < place.world_size:
            warn(
                f"The {split} split has fewer rows than there are devices, so each device gets all: "
                "means are exact, sums are not."
            )
        sampler = Sampler(schedule, place.rank, epoch, endless)
        settings = self._settings if split == "train" else {}
        start = None if run is None else run.start
        work = len(schedule) if dataset.batcher.wants_workers else 0
        return Loader(
            dataset,
            batch_sampler=BatchSampler(sampler, schedule.global_batch_size // place.world_size, schedule.drop_last),
            config=LoaderConfig(place.to, self._failures[split], settings, self.seed, start, run is not None),
            **place.options(self.num_workers, self.pin_memory, work, split),
        )

    def _schedule(self, split: str, dataset: SplitDataset, training: bool, world_size: int) -> Schedule:
        indices, batch = self._served(split, dataset, training), self._batch_size(training)
        if not training:
            return Schedule(indices, batch, world_size, paired=dataset.batcher.paired)
        return Schedule(
            indices,
            batch,
            world_size,
            seed=self._seed,
            shuffle=self.shuffle,
            drop_last=self.drop_last,
            balance=dataset.batcher.source.row_strata[dataset.rows] if self.balance_classes else None,
            substeps=self.substeps,
            paired=dataset.batcher.paired,
        )

    def _global_schedule(self, split: str, dataset: SplitDataset, world_size: int | None = None) -> Schedule:
        """The whole batches of a split, for the devices of the last run unless their number is given."""
        if world_size is None:
            world_size = self._run.world_size if self._run else self._loaded.get("world_size", 1)
        return self._schedule(split, dataset, split == "train", Placement().given(0, world_size, None).world_size)

    def _global_step(self, split: str, schedule: Schedule, epoch: int, step: int) -> Step:
        position = Position(as_count("epoch", epoch, 0), as_count("step", step, 0))
        if position.step >= len(schedule):
            raise ValueError(
                f"step={step} is past the end: an epoch of the {split} split has steps 0 to {len(schedule) - 1}."
            )
        return schedule.step(position)

    def _served(self, split: str, dataset: SplitDataset, training: bool) -> np.ndarray:
        if dataset.skip and not training:
            quietly = getattr(rank_zero_only, "rank", 0) != 0  # every rank finds the same
            return self._failures[split].readable(dataset.batcher, dataset.rows, quietly)
        return np.arange(len(dataset))

    @cached_property
    def _settings(self) -> dict[str, Any]:
        """What decides the training batches, beside the seed and the batch size."""
        train = self._split("train")
        return {
            "data": train.source.fingerprint(),
            **{option: getattr(self, option) for option in _DECISIVE_OPTIONS},
            **self._content_options(),
            "rows": checksum([train.rows]),
            "transforms": digest(repr(described(self._recipe.train)).encode()) >> 1,
        }

    def _content_options(self) -> dict[str, Any]:
        return {name: np.asarray(vars(self)[name]).tolist() for name in CONTENT_OPTIONS if name in vars(self)}

    def _description(self, splits: Sequence[str]) -> dict[str, Any]:
        """What the ranks that load these splits must have in common, in words for a message."""
        description = {option: getattr(self, option) for option in _SHARED_OPTIONS} | self._content_options()
        description["classes"] = f"{self.num_classes} with checksum {digest(ascii(self.classes).encode()) >> 32:08x}"
        for split in filter(self._splits.__contains__, splits):
            training = split == "train"
            dataset = self._dataset(split, training)
            rows = dataset.rows[self._served(split, dataset, training)]
            total = checksum([rows], dataset.batcher.source.fingerprint() & 0xFFFFFFFF)
            description[f"the {split} split"] = f"{len(rows):,} rows with checksum {total:08x}"
            description[f"the {split} transforms"] = described(self._recipe.train if training else self._recipe.eval)
        return description
