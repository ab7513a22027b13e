"""What the loader needs from a kind of data, and how the fields of a batch get their names."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from lightning_data.sampling.schedule import Step
from lightning_data.sources.source import Source
from lightning_data.transforms.device import to_device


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
        return to_device(array, self.device)


class Batcher(ABC):
    """Makes batches of one source in two halves. Images, detection and text each have one; the loader knows none.

    Attributes:
        paired: Rows 2i and 2i + 1 are combined, and so must be on one device.
        changes_with_epoch: Some epochs have other ops than the first.
    """

    source: Source
    paired: bool = False
    changes_with_epoch: bool = False

    @property
    def wants_workers(self) -> bool:
        """Whether `assemble` costs more than passing its result between processes."""
        return True

    @property
    def divisible(self) -> bool:
        """Whether it is worth assembling several steps as one, whose payload `divide` then takes apart."""
        return False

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

    def divide(self, payload: Any, parts: Sequence[slice]) -> list[Any]:
        """What `assemble` would have returned for each part of its rows. Only a `divisible` batcher needs it."""
        raise NotImplementedError

    def sample(self, batch: Any, place: int) -> Any:
        """One sample of a finished batch: the same fields, without the batch's axis."""
        return tree_map(lambda column: column[place], batch, is_leaf=_is_list_of_strings)

    def collate(self, samples: Sequence[Any]) -> Any:
        """The batch of some samples; the reverse of `sample`."""
        return stacked(samples)

    def with_reader(self, wrap: Callable[[Any], Any]) -> Self:
        """A copy that reads its pictures through ``wrap(reader)``, for timing; itself if it reads none."""
        return self

    def prefetch(self, rows: np.ndarray) -> None:  # noqa: B027
        """Start fetching source rows that are about to be assembled, as `Source.prefetch` does."""

    def check(self, row: int) -> None:
        """Raise the `DataError` that reading a row would."""
        self.assemble(np.array([row]), Step.of(np.zeros(1, np.int64)))


def stacked(samples: Sequence[Any]) -> Any:
    """Samples of one shape as a batch. Their tensors are stacked, and their strings become lists."""
    return tree_map(lambda *values: torch.stack(values) if isinstance(values[0], Tensor) else list(values), *samples)


def _is_list_of_strings(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)
