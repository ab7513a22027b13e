"""What ``on_error="skip"`` has skipped."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from tqdm import tqdm

from lightning_data.errors import DataError, UnskippableError, warn
from lightning_data.loading.batcher import Batcher
from lightning_data.loading.workers import usable_cores

_ALWAYS_ALLOWED = 10
_ALLOWED_SHARE = 0.01
_CHUNK = 64


class Failures:
    """The unreadable rows of one split that this process has met. Each is named once, and too many stop the run.

    Attributes:
        reasons: The error's message for each source row.
    """

    def __init__(self, split: str, size: int) -> None:
        self.split, self.size = split, size
        self.reasons: dict[int, str] = {}
        self._readable: np.ndarray | None = None

    def add(self, reasons: dict[int, str], quietly: bool = False) -> None:
        """Record failures, and name the new ones unless another process does."""
        allowed = min(max(_ALWAYS_ALLOWED, _ALLOWED_SHARE * self.size), self.size / 2)
        for row, reason in reasons.items():
            is_new = row not in self.reasons
            self.reasons[row] = reason
            if is_new and not quietly:
                warn(f"Skipping a row of the {self.split} split: {reason}")
            if len(self.reasons) > allowed:
                raise DataError(
                    f"{len(self.reasons)} of the {self.size:,} rows of the {self.split} split are unreadable, too "
                    f"many to skip. Repair them, or pass audit() as exclude=. The latest: {reason}"
                )

    def readable(self, batcher: Batcher, rows: np.ndarray, quietly: bool) -> np.ndarray:
        """The places of the readable rows. Evaluation finds them first, so that no rank is left a step short."""

        def try_rows(chunk: np.ndarray) -> dict[int, str]:
            reasons = {}
            for row in chunk.tolist():
                try:
                    batcher.check(row)
                except UnskippableError:
                    raise
                except DataError as error:
                    reasons[row] = str(error)
            return reasons

        if self._readable is None:
            rows = np.asarray(rows)
            pool, unreadable = ThreadPoolExecutor(usable_cores()), list[int]()
            try:
                chunks = np.array_split(rows, -(-len(rows) // _CHUNK))
                results = pool.map(try_rows, chunks)
                for reasons in tqdm(results, f"Checking {self.split}", len(chunks), delay=2, disable=quietly):
                    self.add(reasons, quietly)
                    unreadable += reasons
            finally:
                pool.shutdown(cancel_futures=True)
            self._readable = np.flatnonzero(~np.isin(rows, unreadable))
        return self._readable
