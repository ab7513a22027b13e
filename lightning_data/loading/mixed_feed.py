"""The feed of a mixture."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lightning_data.errors import DataError, warn
from lightning_data.loading.feed import Feed
from lightning_data.loading.samples import SampleDataset
from lightning_data.loading.state import Setting, Settings
from lightning_data.sampling.mixed_order import MixedOrder, apportioned
from lightning_data.sampling.schedule import Schedule
from lightning_data.splits.mixed import MixedCorpus


@dataclass(frozen=True, eq=False)
class MixedFeed(Feed):
    """A feed that draws its training rows from the members by weights.

    Attributes:
        member_weights: One for each member. By default their sizes.
    """

    corpus: MixedCorpus
    member_weights: Sequence[float] | None

    @cached_property
    def shares(self) -> np.ndarray:
        """(members,) the part of the training stream that each has."""
        self.corpus.split("train")
        weights = np.array(self._weights_of("train"), float)
        return weights / weights.sum()

    def schedule(self, split: str, training: bool, seed: int, world_size: int, quietly: bool = False) -> Schedule:
        schedule = super().schedule(split, training, seed, world_size, quietly)
        if not training:
            return schedule
        if split == "train" and self.member_weights is None and not quietly:
            self._warn_of_idle_members()
        weights, length = self._weights_of(split), _rows_drawn(schedule)
        counts = apportioned(weights, length)
        for name, weight, count in zip(self.corpus.members, weights, counts, strict=True):
            if weight and not count:
                raise ValueError(
                    f"Member {name} would get none of the {length:,} rows of an epoch. Raise its weight, or make it 0."
                )
        return replace(schedule, order=MixedOrder(self.corpus.sizes(split), counts, self.rules.shuffle))

    def samples(self, split: str, training: bool, seed: int) -> SampleDataset:
        if training and self.member_weights is not None:
            warn("weights has no effect on dataset(), which has each row once. Use loader().")
        return super().samples(split, training, seed)

    @cached_property
    def settings(self) -> Settings:
        """The usual settings and the members' shares. Weights would not do: 7 and 3 mean the same as 0.7 and 0.3."""
        settings = dict(super().settings)
        settings["weights"] = Setting(None if self.member_weights is None else self.shares.round(9).tolist(), "order")
        return settings

    def _warn_of_idle_members(self) -> None:
        for name, size in zip(self.corpus.members, self.corpus.sizes("train"), strict=True):
            if not size:
                warn(
                    f"Member {name} has no training rows, or none with a label, so it is not trained on. If that is "
                    "meant, pass weights with 0 for it."
                )

    def _weights_of(self, split: str) -> Sequence[float]:
        sizes = self.corpus.sizes(split)
        if self.member_weights is None or split != "train":
            return sizes
        for name, weight, size in zip(self.corpus.members, self.member_weights, sizes, strict=True):
            if weight and not size:
                raise DataError(f"Member {name} has the weight {weight:g}, but no training rows. Make its weight 0.")
        return self.member_weights


def _rows_drawn(schedule: Schedule) -> int:
    """How much of the order a round serves. The next round goes on from there, so that no row is passed over."""
    served = len(schedule.indices)
    if schedule.drop_last:
        served -= served % schedule.global_batch_size
    width = 2 if schedule.paired else 1
    runs, rest = divmod(served, schedule.repeats * width)
    return runs * width + min(rest, width)
