"""A look at the values in some of a data set's masks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from typing import NoReturn

import numpy as np
from tqdm import tqdm

from lightning_data.errors import DataError
from lightning_data.targets.label_map import UNKNOWN, LabelMap
from lightning_data.targets.mask_advice import advice, unknown_values
from lightning_data.targets.masks import Masks
from lightning_data.targets.stored_mask import StoredMask

SAMPLE = 24
"""How many masks are read at a time."""

_MOST_MASKS_KEPT = 512
_MOST_COLOURS_KEPT = 1024  # of one mask, for messages


class Survey:
    """The distinct values of some masks, read on demand. Their order is fixed, and spread over all splits.

    Attributes:
        masks: Those read so far, each cut down to its distinct values. Of many, only those that had a new value.
        names: What a message calls each.
        fault: The error of the first mask that could not be read. Such masks are reported when they are served.
    """

    def __init__(self, targets: Sequence[Masks]) -> None:
        self.masks: list[StoredMask] = []
        self.names: list[str] = []
        self.fault: DataError | None = None
        self._total = sum(int(target.labelled().sum()) for target in targets)
        self._unread = self._each(targets)
        self._seen: set[tuple[int, int]] = set()

    def read(self, count: int = SAMPLE) -> list[StoredMask]:
        """Read some more masks, and return them."""
        some = list(islice(self._unread, count))
        for name, mask in some:
            values = mask.runs[0]
            looks = set(zip(values.tolist(), mask.colours_of(values).tolist(), strict=True))
            if len(self.masks) < _MOST_MASKS_KEPT or not looks <= self._seen:
                self._seen |= looks
                self.names.append(name)
                self.masks.append(mask)
        return [mask for _, mask in some]

    def rest(self) -> Iterator[list[StoredMask]]:
        """Read on, a few masks at a time, for as long as the caller asks."""
        title = "Reading masks to find their classes"
        with tqdm(desc=title, total=self._total, initial=len(self.masks), delay=2) as progress:
            while some := self.read():
                progress.update(len(some))
                yield some

    def refuse(self, reason: str, classes: Sequence[str] | None) -> NoReturn:
        """Raise the error that shows the values found."""
        raise DataError(f"{reason} {advice(self.masks, classes)}")

    def misfit(self, meaning: LabelMap) -> str | None:
        """A message if most masks that show anything have values without a label. A few such are those files' fault."""
        unfit = [place for place, mask in enumerate(self.masks) if meaning.lookup(mask).min() == UNKNOWN]
        if 2 * len(unfit) <= sum(bool(mask.values.any()) for mask in self.masks):
            return None
        return unknown_values(self.names[unfit[0]], self.masks[unfit[0]], meaning)

    def _each(self, targets: Sequence[Masks]) -> Iterator[tuple[str, StoredMask]]:
        orders = [_spread(np.flatnonzero(target.labelled())) for target in targets]
        for rows in zip_longest(*orders):
            for target, row in zip(targets, rows, strict=True):
                if row is None:
                    continue
                try:
                    mask = target.stored(int(row)).distinct()
                except DataError as error:
                    self.fault = self.fault or error
                    continue
                if mask.coloured:
                    mask = replace(mask, values=mask.values[:, :_MOST_COLOURS_KEPT].copy())
                yield target.describe(int(row)), mask


def _spread(rows: np.ndarray) -> np.ndarray:
    """The rows in an order whose every beginning is spread evenly over them: by multiples of the golden ratio."""
    return rows[np.argsort(np.arange(len(rows), dtype=np.uint32) * np.uint32(0x9E3779B9))]
