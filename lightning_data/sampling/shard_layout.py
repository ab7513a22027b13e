"""How the rows of a source lie in shards."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lightning_data.errors import check_count

MAX_LANES = 2**16


@dataclass(frozen=True, eq=False)
class ShardLayout:
    """The lengths of a source's shards, and how many are read side by side. Rows are numbered shard after shard.

    Attributes:
        lengths: (S,) the number of rows in each shard. Some may have none.
        lanes: The number of lanes in training. Each has its own shards, and a node reads only its share of the lanes.
            By default 4, from 256 shards on 8, and from 1,024 on 16; without shuffling 1.
        mixed_shards: How many shards of a lane are shuffled together.
        eval_lanes: The number of lanes in validation and testing. With one, rows come in their stored order.
    """

    lengths: np.ndarray
    lanes: int | None = None
    mixed_shards: int = 4
    eval_lanes: int = 1

    def __post_init__(self) -> None:
        lengths = np.asarray(self.lengths)
        is_whole = lengths.dtype.kind in "iu" or not lengths.size
        if lengths.ndim != 1 or not is_whole or (lengths < 0).any():
            raise ValueError("The lengths of shards must be a list of whole numbers, none of them negative.")
        object.__setattr__(self, "lengths", lengths.astype(np.int64))
        check_count("mixed_shards", self.mixed_shards)
        for option, count in (("lanes", self.lanes), ("eval_lanes", self.eval_lanes)):
            if count is None and option == "lanes":
                continue
            check_count(option, count)
            if count is not None and count > MAX_LANES:
                raise ValueError(f"{option}={count} is more than {MAX_LANES:,}. One lane for each node is enough.")

    @cached_property
    def starts(self) -> np.ndarray:
        """(S + 1,) the first row of each shard, and then the number of rows."""
        return np.concatenate([[0], np.cumsum(self.lengths)]).astype(np.int64)

    @property
    def row_count(self) -> int:
        """The number of rows in all shards."""
        return int(self.starts[-1])

    def locate(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shard of each of some rows, and the row's number within it."""
        shards = np.searchsorted(self.starts, rows, side="right") - 1
        return shards, rows - self.starts[shards]

    def training_lanes(self, shuffle: bool) -> int:
        """`lanes`, or else its default, which is low enough for one machine to hold the shards of all lanes."""
        if self.lanes is not None:
            return self.lanes
        if not shuffle:
            return 1
        shards = np.count_nonzero(self.lengths)
        if shards < 256:
            return 4
        return 8 if shards < 1024 else 16
