"""The order in which a round serves the rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from lightning_data.sampling.keyed import keyed
from lightning_data.sampling.strata import ranks_in_class

Purpose = tuple[int | str, ...]
"""What the random numbers of a round are keyed by. It is empty in evaluation."""


class Order(ABC):
    """Says which row comes at each position of a round. It knows nothing of ranks. Stored runs depend on it."""

    @abstractmethod
    def places(self, positions: np.ndarray, purpose: Purpose) -> np.ndarray:
        """The places, among the rows that are served, of those at some positions of a round."""

    def arranged(self, positions: np.ndarray) -> np.ndarray:
        """The consecutive positions of a global batch, in the order in which the batch holds them."""
        return positions

    def originals(self, positions: np.ndarray, repeats: int, width: int) -> np.ndarray:
        """The positions of which some positions serve a copy, if each run of `width` rows comes `repeats` times.

        Rows that are mixed are repeated pair by pair, as in ``a b a b c d c d``, so that none meets its own copy.
        """
        units, within = np.divmod(positions, width)
        return units // repeats * width + within

    def shards(self, positions: np.ndarray, purpose: Purpose) -> tuple[int, ...]:
        """The shards that the rank with these positions needs now, and then those that it needs soon."""
        return ()


@dataclass(frozen=True, eq=False)
class TableOrder(Order):
    """Any row may come anywhere: a round is a table of all its places. The latest round is remembered.

    Attributes:
        size: The number of rows. The others are as in `Schedule`.
    """

    size: int
    shuffle: bool = False
    balance: np.ndarray | None = None
    weights: np.ndarray | None = None
    _tables: dict[Purpose, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    def places(self, positions: np.ndarray, purpose: Purpose) -> np.ndarray:
        if not self.shuffle and self.balance is None and self.weights is None:
            return positions
        table = self._tables.get(purpose)
        if table is None:
            self._tables.clear()
            table = self._tables[purpose] = self._table(purpose)
        return table[positions]

    def _table(self, purpose: Purpose) -> np.ndarray:
        table = places = np.arange(self.size)
        if self.balance is not None:
            table = table[_balanced(self.balance, purpose)]
        if self.weights is not None:
            table = table[_weighted(self.weights, purpose)]
        if self.shuffle:
            table = table[np.argsort(keyed(places, "order", *purpose))]
        return table


def _weighted(weights: np.ndarray, purpose: Purpose) -> np.ndarray:
    """As many places as there are rows, ascending. A row comes as often as its weight says, rounded up or down.

    This is systematic sampling: evenly spaced marks from a random start, over the rows laid end to end in random order.
    """
    places = np.arange(len(weights))
    shuffled = np.argsort(keyed(places, "weighted", *purpose))
    ends = np.cumsum(weights[shuffled])
    start = (keyed(places[:1], "start", *purpose) >> 11) * 2.0**-53
    marks = np.minimum((places + start) * (ends[-1] / len(places)), np.nextafter(ends[-1], 0))
    return np.sort(shuffled[np.searchsorted(ends, marks, side="right")])


def _balanced(classes: np.ndarray, purpose: Purpose) -> np.ndarray:
    """As many places as there are rows, with the classes taking turns. No row repeats before its class has run out."""
    places = np.arange(len(classes))
    _, class_of, counts = np.unique(classes, return_inverse=True, return_counts=True)
    starts = np.cumsum(counts) - counts
    members = np.empty_like(places)
    shuffled_ranks = ranks_in_class(class_of, keyed(places, "members", *purpose))[0]
    members[starts[class_of] + shuffled_ranks] = places  # class by class, and shuffled within each
    class_order = np.argsort(keyed(np.arange(len(counts)), "turns", *purpose))
    served_class = class_order[places % len(counts)]
    turn = places // len(counts)
    return members[starts[served_class] + turn % counts[served_class]]
