"""The order of a mixture: one stream of rows from several members, by weights."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from lightning_data.sampling.keyed import keyed
from lightning_data.sampling.order import Order, Purpose


def apportioned(weights: Sequence[float], total: int) -> list[int]:
    """Whole numbers in proportion to the weights that add up to `total`. The largest remainders are rounded up."""
    whole = sum(map(Fraction, weights))
    shares = [Fraction(weight) * total / whole for weight in weights]
    counts = [int(share) for share in shares]
    by_remainder = sorted(range(len(counts)), key=lambda member: counts[member] - shares[member])
    for member in by_remainder[: total - sum(counts)]:
        counts[member] += 1
    return counts


@dataclass(frozen=True, eq=False)
class MixedOrder(Order):
    """The order of a mixture. Each member goes through its rows again and again, and a round takes the next ones.

    Attributes:
        sizes: The rows of each member. Their places are end to end.
        counts: How many rows a round takes from each.
        shuffle: Each pass has an order of its own, and members come at random. Else they are evenly spaced.
    """

    sizes: Sequence[int]
    counts: Sequence[int]
    shuffle: bool
    _tables: dict[Purpose, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    def places(self, positions: np.ndarray, purpose: Purpose) -> np.ndarray:
        table = self._tables.get(purpose)
        if table is None:
            self._tables.clear()
            table = self._tables[purpose] = self._table(purpose)
        return table[positions]

    def _table(self, purpose: Purpose) -> np.ndarray:
        members = np.repeat(np.arange(len(self.counts)), self.counts)
        if self.shuffle:
            turns = keyed(np.arange(len(members)), "mixture", *purpose)
        else:
            turns = np.concatenate([(np.arange(count) + 0.5) / max(count, 1) for count in self.counts])
        members = members[np.argsort(turns, kind="stable")]
        table = np.empty(len(members), np.int64)
        for member in np.flatnonzero(self.counts).tolist():
            table[members == member] = sum(self.sizes[:member]) + self._stretch(member, purpose)
        return table

    def _stretch(self, member: int, purpose: Purpose) -> np.ndarray:
        """The rows that a round takes from a member, in order."""
        seed, round_number, *cycle = purpose
        size, count = self.sizes[member], self.counts[member]
        first_pass, offset = divmod(int(round_number) * count, size)
        if not self.shuffle:
            return (offset + np.arange(count)) % size
        passes = -(-(offset + count) // size)
        keys = keyed(first_pass * size + np.arange(passes * size), "passes", seed, member, *cycle)
        return np.argsort(keys.reshape(passes, size)).ravel()[offset : offset + count]
