"""What the loader needs from a kind of data, and how the fields of a batch get their names."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from lightning_data.columns import Strings
from lightning_data.errors import did_you_mean, listed
from lightning_data.sampling.schedule import Step
from lightning_data.sources.source import UNLABELLED, Source

Returns = Sequence[str] | Mapping[str, str]


@dataclass(frozen=True)
class Destination:
    """Where finished batches go.

    Attributes:
        device: Of all their tensors.
        dtype: Of their float pixels.
        capacity: The most rows that any batch of the loader has, for formats of one fixed shape.
    """

    device: torch.device = torch.device("cpu")
    dtype: torch.dtype = torch.float32
    capacity: int = 0

    def tensor(self, array: np.ndarray) -> Tensor:
        """A small array on the device."""
        return torch.from_numpy(array).to(self.device, non_blocking=True)


class Batcher(ABC):
    """Makes batches of one source in two halves. Images, detection and text each have one; the loader knows none.

    Attributes:
        paired: Rows 2i and 2i + 1 are combined, and so must be on one device.
    """

    source: Source
    paired: bool = False

    @property
    def wants_workers(self) -> bool:
        """Whether `assemble` costs more than passing its result between processes."""
        return True

    @property
    def kernels(self) -> Sequence[str]:
        """The modules of `lightning_data.kernels` that `assemble` may use."""
        return ()

    @abstractmethod
    def assemble(self, rows: np.ndarray, step: Step) -> Any:
        """In a worker: read the source's `rows` and do the heavy work. A `DataError` means that a row is unreadable.

        Returns:
            Any nest of lists, tuples and dicts. Its tensors, which should be few and large, travel through shared
            memory and are copied to the device; everything else is pickled.
        """

    @abstractmethod
    def finish(self, payload: Any, rows: np.ndarray, step: Step, to: Destination) -> Any:
        """In the main process: make the batch from what `assemble` returned, whose tensors are now on the device."""

    @abstractmethod
    def input(self, row: int) -> tuple[tuple[int | None, ...], str]:
        """The shape of the model's input for one row, with `None` for a length that varies, and its type's name."""

    def prefetch(self, rows: np.ndarray) -> None:  # noqa: B027
        """As `Source.prefetch`."""

    def check(self, row: int) -> None:
        """Raise the `DataError` that reading a row would."""
        self.assemble(np.array([row]), Step.of(np.zeros(1, np.int64)))


class Fields:
    """Picks what ``returns`` names from a batcher's own fields and the source's columns.

    Args:
        returns: A sequence of fields for a tuple, or a mapping from keys to fields for a dict.
        source: Has the columns.
        own: The names of the fields that the batcher makes.
    """

    def __init__(self, returns: Returns, source: Source, own: Sequence[str]) -> None:
        self.keys = list(returns) if isinstance(returns, Mapping) else None
        self.names = list(returns.values() if isinstance(returns, Mapping) else returns)
        self.source = source
        known = list(dict.fromkeys([*own, "label", "index", "source_index", *source.checked_columns]))
        for name in self.names:
            if name not in known:
                raise ValueError(
                    f'returns names "{name}", but the fields are {listed(known, 30)}.{did_you_mean(name, known)}'
                )

    def labels(self, rows: np.ndarray) -> np.ndarray:
        """The class numbers of some rows."""
        return np.full(len(rows), UNLABELLED) if self.source.row_labels is None else self.source.row_labels[rows]

    def pack(self, own: Mapping[str, Any], rows: np.ndarray, step: Step, to: Destination) -> Any:
        """The batch. `own` holds tensors on the device, or arrays."""
        values = [own[name] if name in own else self._column(name, rows, step) for name in self.names]
        values = [to.tensor(value) if isinstance(value, np.ndarray) else value for value in values]
        if step.substeps is not None:
            values = [_stacked(value, step.substeps) for value in values]
        return tuple(values) if self.keys is None else dict(zip(self.keys, values, strict=True))

    def _column(self, name: str, rows: np.ndarray, step: Step) -> np.ndarray | list[str]:
        if name in ("index", "source_index"):
            return np.array(step.indices if name == "index" else rows, np.int64)
        column = self.source.checked_columns.get(name)
        if column is None or (name == "label" and self.source.row_labels is not None):
            return self.labels(rows)
        return column.take(rows) if isinstance(column, Strings) else column[rows]


def _stacked(value: Any, substeps: int) -> Any:
    if isinstance(value, list) and isinstance(value[0], str):
        size = len(value) // substeps
        return [value[start : start + size] for start in range(0, len(value), size)]
    return tree_map_only(Tensor, lambda tensor: tensor.unflatten(0, (substeps, -1)), value)
