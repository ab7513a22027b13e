"""The labels of shards. A batch gets them with its images, and the index has them for whatever needs them all."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from lightning_data.errors import DataError
from lightning_data.targets.class_numbers import MAX_CLASSES, class_numbers
from lightning_data.targets.labels import ClassLabels
from lightning_data.targets.target import UNLABELLED, Target


class ShardLabels(Target):
    """A class for each sample. Nothing is held for each row until a method needs it.

    Args:
        row_count: The number of samples.
        class_total: How many classes there must be, as far as that is known without reading.
        load: Gives the (N,) class numbers.
    """

    kind = "multiclass"

    def __init__(self, row_count: int, class_total: int, load: Callable[[], np.ndarray]) -> None:
        self._row_count, self._class_total, self._load = row_count, class_total, load

    @cached_property
    def _all(self) -> ClassLabels:
        return ClassLabels(self._load())

    def __len__(self) -> int:
        return self._row_count

    def labelled(self) -> np.ndarray:
        """Every sample counts as labelled. One that is not is an error when it is read."""
        return np.broadcast_to(True, self._row_count)

    def has_labels(self) -> bool:
        return True

    def unlabelled_rows(self) -> np.ndarray:
        return np.zeros(0, np.int64)

    def class_count(self) -> int:
        return self._class_total

    def like(self, labels: np.ndarray) -> ClassLabels:
        return ClassLabels(labels)

    def strata(self) -> np.ndarray:
        return self._all.strata()

    def counts(self, rows: np.ndarray) -> np.ndarray:
        return self._all.counts(rows)

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self._all.take(rows)

    def loss_weights(self, rows: np.ndarray, class_total: int) -> np.ndarray:
        return self._all.loss_weights(rows, class_total)

    def codes(self, rows: np.ndarray) -> np.ndarray:
        return self._all.codes(rows)

    def caption(self, row: int, classes: Sequence[str]) -> str | None:
        return self._all.caption(row, classes)


class Numbering:
    """Turns stored labels into class numbers.

    Args:
        classes: The name of each class, if they are known.
    """

    def __init__(self, classes: Sequence[str] | None) -> None:
        self._classes = classes
        self._limit = MAX_CLASSES if classes is None else len(classes)
        self._named: dict[str, int] = {}

    def number(self, value: Any, sample: str) -> int:
        """The class of a number or a name, and -1 for `None`. `sample` is what a message calls its sample."""
        if value is None:
            return UNLABELLED
        if isinstance(value, str):
            if self._classes is None:
                raise DataError(f'{sample} has the label "{value}", which is a name. List all names as classes=.')
            if value not in self._named:
                self._named[value] = int(class_numbers([value], self._classes, sample)[0])
            return self._named[value]
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value.item()
        if not (isinstance(value, int) or (isinstance(value, float) and value.is_integer())):
            raise DataError(
                f'{sample} has the label {value!r:.60}, which is not a class. Pass task="regression" for values, or '
                'task="multilabel" for tags.'
            )
        if not UNLABELLED <= value < self._limit:
            raise DataError(f"{sample} has the label {value}. Labels run from 0 to {self._limit - 1:,}; -1 is none.")
        return int(value)
