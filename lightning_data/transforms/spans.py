"""Masks as vertical strips of pixels: small enough to leave a worker, and quick to paint."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lightning_data.targets.target import items_of

_WORD = 8  # pixels that are filled at once, as one uint64


@dataclass(frozen=True)
class Spans:
    """The pixels of M masks. Spans are in the order of their masks, columns and rows, and no two touch in a column.

    Attributes:
        offsets: (M + 1,) where each mask's spans begin.
        column: (S,) int32.
        top: (S,) int32, the first row.
        bottom: (S,) int32, the row after the last.
    """

    offsets: np.ndarray
    column: np.ndarray
    top: np.ndarray
    bottom: np.ndarray

    @classmethod
    def union(cls, count: int, mask: np.ndarray, column: np.ndarray, top: np.ndarray, bottom: np.ndarray) -> "Spans":
        """`count` masks from spans that come in any order, and may overlap or be empty."""
        row_bits, column_bits = int(bottom.max(initial=0)).bit_length(), int(column.max(initial=0)).bit_length()
        strip = (mask << column_bits | column) << row_bits
        filled = bottom > top
        starts, ends = np.sort((strip | top)[filled]), np.sort((strip | bottom)[filled])
        is_gap = np.ones(len(starts) + 1, bool)
        is_gap[1:-1] = starts[1:] > ends[:-1]
        starts, ends = starts[is_gap[:-1]], ends[is_gap[1:]]
        return cls(
            np.searchsorted(starts, np.arange(count + 1) << (column_bits + row_bits)),
            (starts >> row_bits & (1 << column_bits) - 1).astype(np.int32),
            (starts & (1 << row_bits) - 1).astype(np.int32),
            (ends & (1 << row_bits) - 1).astype(np.int32),
        )

    @classmethod
    def of_bitmaps(cls, bitmaps: np.ndarray) -> "Spans":
        """From (M, H, W) masks, in which anything but 0 is the object."""
        parts = [np.zeros((4, 0), np.int64)]
        for number, bitmap in enumerate(bitmaps):
            rows = np.flatnonzero(bitmap.any(1))
            if len(rows):
                changes = np.diff(bitmap[rows[0] : rows[-1] + 1] != 0, axis=0, prepend=False, append=False)
                row, column = np.divmod(np.flatnonzero(changes), bitmap.shape[1])
                by_column = np.argsort(column, kind="stable")
                row, column = row[by_column] + rows[0], column[by_column][::2]
                parts.append(np.stack([np.full(len(column), number), column, row[::2], row[1::2]]))
        return cls.union(len(bitmaps), *np.hstack(parts))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, numbers: np.ndarray) -> "Spans":
        """The masks that have these numbers, in any order."""
        spans, places = items_of(self.offsets, numbers)
        offsets = np.searchsorted(places, np.arange(len(numbers) + 1))
        return Spans(offsets, self.column[spans], self.top[spans], self.bottom[spans])

    def areas(self) -> np.ndarray:
        """(M,) how many pixels each mask has."""
        totals = np.concatenate([[0], np.cumsum(self.bottom - self.top, dtype=np.int64)])
        return np.diff(totals[self.offsets])

    def extents(self) -> np.ndarray:
        """(M, 4) int64, the tightest xyxy box around each mask; zeros if it is empty."""
        extents = np.zeros((len(self), 4), np.int64)
        filled = np.flatnonzero(np.diff(self.offsets))
        firsts, lasts = self.offsets[filled], self.offsets[filled + 1] - 1
        extents[filled, 0], extents[filled, 2] = self.column[firsts], self.column[lasts] + 1
        extents[filled, 1] = np.minimum.reduceat(self.top, firsts)
        extents[filled, 3] = np.maximum.reduceat(self.bottom, firsts)
        return extents

    def subsampled(self, step: int) -> "Spans":
        """The masks at 1 / `step` of their size, as ``nearest-exact`` makes them."""
        middle = step // 2
        chosen = np.flatnonzero(self.column % step == middle)
        mask = np.searchsorted(self.offsets, chosen, side="right") - 1
        top, bottom = ((rows[chosen] + (step - 1 - middle)) // step for rows in (self.top, self.bottom))
        return Spans.union(len(self), mask, self.column[chosen] // step, top, bottom)

    def patches(self) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
        """For each mask, the rows and columns of its extent, and its uint8 pixels there: 1 on the object, else 0."""
        for (start, stop), (left, top, right, bottom) in zip(
            pairwise(self.offsets.tolist()), self.extents().tolist(), strict=True
        ):
            height, width = bottom - top, right - left
            patch = np.zeros((height + 1, width + -width % _WORD), np.uint8)
            columns = self.column[start:stop] - left
            patch[self.top[start:stop] - top, columns] = 1
            patch[self.bottom[start:stop] - top, columns] = 1
            words = patch.view(np.uint64)
            np.bitwise_xor.accumulate(words, axis=0, out=words)  # each mark switches its column on or off
            yield (slice(top, bottom), slice(left, right)), patch[:height, :width]

    def paint(self, planes: Iterable[np.ndarray]) -> None:
        """Paint each mask on its own contiguous (H, W) plane of zeros, in uint8 or float32."""
        from lightning_data.kernels.paint import paint

        for plane, (start, stop) in zip(planes, pairwise(self.offsets.tolist()), strict=True):
            paint(self.column[start:stop], self.top[start:stop], self.bottom[start:stop], plane)

    def bitmaps(self, height: int, width: int) -> np.ndarray:
        """(M, height, width) uint8: 1 on the object, else 0."""
        planes = np.zeros((len(self), height, width), np.uint8)
        self.paint(planes)
        return planes
