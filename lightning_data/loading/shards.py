"""What loading a split needs to know of the shards that it lies in."""

import os
from collections.abc import Sequence

import numpy as np

from lightning_data.sampling.schedule import Step
from lightning_data.sources.source import Source

_SHARDS_AHEAD = 2  # in evaluation
_TRIES_IN_A_SHARD = 8


class ShardPlaces:
    """The places of a split, shard by shard.

    Args:
        source: It has a ``shard_layout``.
        rows: (N,) the source row at each place, ascending.
    """

    def __init__(self, source: Source, rows: np.ndarray) -> None:
        assert source.shard_layout is not None
        bounds = rows.searchsorted(source.shard_layout.starts)
        self._source = source
        self._shards = np.flatnonzero(np.diff(bounds))  # those that have rows of the split
        self._starts = np.append(bounds[self._shards], len(rows))
        self._announced: tuple[int, tuple[int, ...]] | None = None  # the process, and the shards

    def announce(self, samples: Step | Sequence[int]) -> None:
        """Tell the source which shards a training step, or some places to evaluate, and those after them need."""
        shards = samples.shards if isinstance(samples, Step) else self._from_here(np.asarray(samples))
        if (os.getpid(), shards) != self._announced:
            self._announced = os.getpid(), shards
            self._source.expect_shards(list(shards))

    def near(self, place: int, attempt: int) -> range:
        """The places that may stand in for an unreadable one: those of its shard, and in later attempts of the next."""
        number = (int(self._numbers(np.array(place))) + attempt // _TRIES_IN_A_SHARD) % len(self._shards)
        return range(self._starts[number], self._starts[number + 1])

    def _from_here(self, places: np.ndarray) -> tuple[int, ...]:
        """The shards of some places, and then those that follow each."""
        numbers = np.unique(self._numbers(places)) + np.arange(_SHARDS_AHEAD + 1)[:, None]
        return tuple(dict.fromkeys(self._shards[numbers[numbers < len(self._shards)]].tolist()))

    def _numbers(self, places: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._starts, places, side="right") - 1
