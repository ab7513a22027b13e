"""Counter-based random numbers: each is a hash of where it is used, so none depends on what was drawn before it.

Splits, orders and augmentations all come from here. The functions are part of the stored format and must not change.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import blake2b

import numpy as np

# SplitMix64 (Steele, Lea and Flood, 2014). Arrays of no dimensions are NumPy's cheapest operands.
_GOLDEN, _FIRST, _SECOND = (
    np.array(n, np.uint64) for n in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)
_11, _27, _30, _31 = (np.array(n, np.uint64) for n in (11, 27, 30, 31))


def digest(data: bytes) -> int:
    """A 64-bit hash that is the same in every process and release."""
    return int.from_bytes(blake2b(data, digest_size=8).digest(), "little")


@lru_cache(maxsize=4096)
def _salt(purpose: tuple[int | str, ...]) -> np.ndarray:
    return np.array(digest("/".join(map(str, purpose)).encode()), np.uint64)


@lru_cache(maxsize=4096)
def _salts_of_draws(op: tuple[int, ...], done: int, count: int) -> np.ndarray:
    """(count, 1) the salts of the draws that an op makes after it has made `done`."""
    return np.array([[_salt((*op, "draw", done + number + 1))] for number in range(count)], np.uint64)


def keyed(counters: np.ndarray, *purpose: int | str) -> np.ndarray:
    """A uint64 for each integer in `counters`. Distinct counters give distinct results, so sorting meets no ties."""
    return _mixed(counters, _salt(purpose))


def _mixed(counters: np.ndarray, salts: np.ndarray) -> np.ndarray:
    bits = counters.astype(np.uint64, copy=False) * _GOLDEN + salts
    bits ^= bits >> _30
    bits *= _FIRST
    bits ^= bits >> _27
    bits *= _SECOND
    bits ^= bits >> _31
    return bits


@dataclass
class Draws:
    """The random numbers of one op for the samples of a batch: every call gives one value for each sample.

    A sample's n-th number depends on its key, the op's place in the stack and n, so an op must make its calls in an
    order that does not depend on the other samples of the batch. Calls on a selection count too: no number comes twice.

    Attributes:
        keys: (N,) uint64, from the seed, the epoch and the sample's position in the epoch.
        slots: (N,) the place of each sample in the global batch.
        batch_size: The number of samples in the global batch.
        augmented: (N,) whether a coin came up for the sample, or an op drew for it without tossing one.
        epoch: The epoch that the samples belong to; 0 in evaluation.
    """

    keys: np.ndarray
    slots: np.ndarray
    batch_size: int
    augmented: np.ndarray
    _op: tuple[int, ...] = ()
    epoch: int = 0
    _calls: int = field(default=0, init=False)
    _tossed: bool = field(default=False, init=False)
    # After `select`, samples differ in their number of calls. All selections share one array of these numbers, and
    # each has the places of its samples in it.
    _tally: tuple[np.ndarray, np.ndarray] | None = field(default=None, init=False)

    @classmethod
    def of(cls, keys: np.ndarray) -> "Draws":
        """The draws of samples that make up a whole batch."""
        return cls(keys, np.arange(len(keys)), len(keys), np.zeros(len(keys), bool))

    def __len__(self) -> int:
        return len(self.keys)

    def for_op(self, *place: int) -> "Draws":
        """Independent draws for the op at `place` within this one."""
        return Draws(self.keys, self.slots, self.batch_size, self.augmented, self._op + place, self.epoch)

    def select(self, chosen: np.ndarray) -> "Draws":
        """The draws that some samples have yet to make, with a copy of their `augmented` flags."""
        if self._tally is None:
            self._tally = np.full(len(self), self._calls), np.arange(len(self))
        calls, places = self._tally
        keys, slots, augmented = self.keys[chosen], self.slots[chosen], self.augmented[chosen]
        selection = Draws(keys, slots, self.batch_size, augmented, self._op, self.epoch)
        selection._tally = calls, places[chosen]
        return selection

    def seeds(self) -> np.ndarray:
        """(N,) uint64, to seed another generator."""
        return self._seeds(1)[0]

    def _seeds(self, count: int) -> np.ndarray:
        """(count, N) uint64, the next numbers of each sample."""
        if self._tally is None:
            salts = _salts_of_draws(self._op, self._calls, count)
            self._calls += count
            return _mixed(self.keys, salts)
        calls, places = self._tally
        done = calls[places]
        calls[places] += count
        salts = np.empty((count, len(self)), np.uint64)
        for number in set(done.tolist()):
            salts[:, done == number] = _salts_of_draws(self._op, number, count)
        return _mixed(self.keys, salts)

    def coin(self, p: float | np.ndarray) -> np.ndarray:
        """(N,) true with probability `p`. Only these samples count as augmented by the op."""
        self._tossed = True
        chosen = self.fractions(1)[0] < p
        self.augmented |= chosen
        return chosen

    def uniform(self, low: float | np.ndarray = 0.0, high: float | np.ndarray = 1.0) -> np.ndarray:
        """(N,) float64, from `low` up to but without `high`."""
        return self.fractions(1)[0] * (high - low) + low

    def fractions(self, count: int) -> np.ndarray:
        """(count, N) what so many calls of ``uniform()`` would give, in little more than the time of one."""
        if not self._tossed:
            self.augmented.fill(True)
        return (self._seeds(count) >> _11).view(np.int64) * 2.0**-53

    def integers(self, count: int | np.ndarray) -> np.ndarray:
        """(N,) int64, from 0 up to but without `count`."""
        return self.uniform(0.0, count).astype(np.int64)
