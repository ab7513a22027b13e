"""The order of rows that lie in shards, in which each node needs only its own share of the shards.

For each round the shards are shuffled and laid end to end. This line of rows is cut into lanes of equal length, and
each lane into windows of a few shards, whose rows are shuffled together. The lanes take turns to give a row. A batch
holds its rows lane by lane, so a node's part of every batch comes from the same stretch of the line.

Nothing depends on the batch size or the ranks, and nothing is held for each row. The order is a stored format.
"""

from typing import NamedTuple

import numpy as np

from lightning_data.sampling.keyed import keyed
from lightning_data.sampling.order import Order, Purpose
from lightning_data.sampling.permutation import permuted


class _Line(NamedTuple):
    """The shards of one round, end to end. A spot is the number of a row along the line.

    Attributes:
        shards: (S,) their numbers.
        shard_starts: (S + 1,) the spot at which each begins.
        shard_keys: (S,) each picks the order of a shard's rows along the line.
        window_starts: (W + 1,) the spot at which each window begins.
        window_keys: (W,) each picks the order in which a window's spots are served.
    """

    shards: np.ndarray
    shard_starts: np.ndarray
    shard_keys: np.ndarray
    window_starts: np.ndarray
    window_keys: np.ndarray


class Lanes(Order):
    """The order of rows in shards. Position p of a round is row ``p // lanes`` of the lane whose turn is ``p % lanes``.

    Args:
        lengths: (S,) how many of the served rows each shard has. Places count them shard after shard.
        lanes: The number of lanes.
        mixed_shards: The most shards in a window.
        shuffle: Without it, shards and rows keep their order within each lane.
    """

    def __init__(self, lengths: np.ndarray, lanes: int, mixed_shards: int, shuffle: bool) -> None:
        rows = int(lengths.sum())
        self._lengths, self._first_places = lengths, np.cumsum(lengths) - lengths
        self._lanes = max(1, min(lanes, rows))
        self._mixed_shards = mixed_shards if shuffle else 1
        self._shuffle = shuffle
        turn_of_lane = _spread_turns(self._lanes)
        self._lane_of_turn = np.argsort(turn_of_lane).astype(np.uint16)  # which NumPy sorts by radix
        lane_lengths = rows // self._lanes + (turn_of_lane < rows % self._lanes)
        self._lane_starts = np.concatenate([[0], np.cumsum(lane_lengths)])
        self._lines: dict[Purpose, _Line] = {}

    def arranged(self, positions: np.ndarray) -> np.ndarray:
        return positions[np.argsort(self._lane_of_turn[positions % self._lanes], kind="stable")]

    def originals(self, positions: np.ndarray, repeats: int, width: int) -> np.ndarray:
        """As `Order.originals`, but each lane repeats its own rows."""
        offsets, turns = np.divmod(positions, self._lanes)
        return super().originals(offsets, repeats, width) * self._lanes + turns

    def places(self, positions: np.ndarray, purpose: Purpose) -> np.ndarray:
        line, spots = self._line(purpose), self._spots(positions)
        if self._shuffle:
            windows = _containing(line.window_starts, spots)
            starts, stops = line.window_starts[windows], line.window_starts[windows + 1]
            spots = starts + permuted(spots - starts, stops - starts, line.window_keys[windows])
        along = _containing(line.shard_starts, spots)
        shards, offsets = line.shards[along], spots - line.shard_starts[along]
        if self._shuffle:  # so that lanes which share a shard get random parts of it
            offsets = permuted(offsets, self._lengths[shards], line.shard_keys[along])
        return self._first_places[shards] + offsets

    def shards(self, positions: np.ndarray, purpose: Purpose) -> tuple[int, ...]:
        """The shards of the windows that are open, and from the middle of each, those of the lane's next window."""
        line, spots = self._line(purpose), self._spots(positions)
        windows = _containing(line.window_starts, spots)
        starts, stops = line.window_starts[windows], line.window_starts[windows + 1]
        lane_stops = self._lane_starts[1:][self._lane_of_turn[positions % self._lanes]]
        is_closing = (2 * (spots + 1) > starts + stops) & (stops < lane_stops)
        wanted = np.concatenate([np.unique(windows), np.unique(windows[is_closing]) + 1])
        firsts = _containing(line.shard_starts, line.window_starts[wanted]).tolist()
        lasts = _containing(line.shard_starts, line.window_starts[wanted + 1] - 1).tolist()
        shards = []
        for first, last in zip(firsts, lasts, strict=True):
            shards += line.shards[first : last + 1].tolist()
        return tuple(dict.fromkeys(shards))

    def _spots(self, positions: np.ndarray) -> np.ndarray:
        offsets, turns = np.divmod(positions, self._lanes)
        return self._lane_starts[self._lane_of_turn[turns]] + offsets

    def _line(self, purpose: Purpose) -> _Line:
        """The line of a round. The latest is remembered."""
        remembered = self._lines.get(purpose)
        if remembered is not None:
            return remembered
        shards = np.flatnonzero(self._lengths)
        if self._shuffle:
            shards = shards[np.argsort(keyed(shards, "shards", *purpose))]
        shard_starts = np.concatenate([[0], np.cumsum(self._lengths[shards])])
        window_starts = self._window_starts(shard_starts)
        window_keys = keyed(window_starts[:-1], "window", *purpose)
        line = _Line(shards, shard_starts, keyed(shards, "shard", *purpose), window_starts, window_keys)
        self._lines = {purpose: line}
        return line

    def _window_starts(self, shard_starts: np.ndarray) -> np.ndarray:
        """Divide each lane's shards, whole or cut, evenly among as few windows as will hold them."""
        piece_starts = np.union1d(shard_starts, self._lane_starts)
        first_pieces = np.searchsorted(piece_starts, self._lane_starts)
        chosen = []
        for first, count in zip(first_pieces.tolist(), np.diff(first_pieces).tolist(), strict=False):
            windows = -(-count // self._mixed_shards)
            chosen.append(first + np.arange(windows) * count // max(windows, 1))
        return piece_starts[np.concatenate([*chosen, [-1]])]


def _spread_turns(lanes: int) -> np.ndarray:
    """(lanes,) the turn of each lane, such that any few consecutive turns lie evenly along the line.

    The turns are sorted by their reversed binary digits: 0 4 2 6 1 5 3 7. A batch that is no multiple of the lanes then
    still has equally many rows from each half, and from each quarter.
    """
    return np.array(sorted(range(lanes), key=lambda turn: f"{turn:016b}"[::-1]))


def _containing(starts: np.ndarray, spots: np.ndarray) -> np.ndarray:
    """The number of the stretch that each spot lies in."""
    return np.searchsorted(starts, spots, side="right") - 1
