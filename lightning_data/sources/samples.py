"""Sources whose labels and other fields lie beside their images, and are read with them."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from lightning_data.sources.source import Source


class SampleSource(Source):
    """A source that reads a batch's fields when the batch is made. Using one of its `columns` may cost a long scan."""

    @abstractmethod
    def read_labels(self, rows: np.ndarray, required: bool) -> np.ndarray | None:
        """(N,) class numbers, or `None` if `row_targets` has the labels. Unless they are `required`, -1 means none."""

    @abstractmethod
    def read_fields(self, rows: np.ndarray, names: Sequence[str]) -> dict[str, np.ndarray | list[str]]:
        """For each name, the texts of some rows, or an array with a leading axis of rows."""
