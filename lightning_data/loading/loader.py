"""The DataLoader."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import torch
from torch.utils.data import DataLoader

from lightning_data.errors import DataError
from lightning_data.loading import state
from lightning_data.loading.batcher import Destination
from lightning_data.loading.dataset import Parcel, SplitDataset
from lightning_data.loading.failures import Failures
from lightning_data.loading.prefetch import on_device
from lightning_data.sampling.sampler import BatchSampler, Sampler
from lightning_data.sampling.schedule import Position
from lightning_data.transforms import kernels


class Cursor(Protocol):
    """The position that a pass starts from and moves."""

    def begin(self) -> Position:
        """Where the pass starts."""

    def advance(self) -> None:
        """A batch is about to be handed out."""


class Owner(Protocol):
    """A run that checkpoints the position of its own pass over a loader."""

    def cursor(self) -> Cursor | None:
        """The run's cursor, if it is the run that is asking for a batch right now."""


@dataclass(frozen=True)
class Service:
    """How a loader serves its batches.

    Attributes:
        to: Where they go.
        failures: Counts skipped rows.
        settings: What decides the batches, beside the seed and the batch size.
        fixed_seed: The seed was chosen, so a state that is loaded does not replace it.
        endless: A pass runs on from epoch to epoch.
        owner: The Trainer's run, for its training loader.
    """

    to: Destination
    failures: Failures
    settings: Mapping[str, Any]
    fixed_seed: bool = False
    endless: bool = False
    owner: Owner | None = None


class Loader(DataLoader[Any]):
    """A `DataLoader` of finished batches. A finished pass moves it on to the next epoch, and any other pass repeats.

    Lightning's ``predict`` builds it again from these arguments, with PyTorch's own among `options`.
    """

    dataset: SplitDataset
    sampler: Sampler

    def __init__(self, dataset: SplitDataset, *, batch_sampler: BatchSampler, service: Service, **options: Any) -> None:
        # A generator of its own keeps PyTorch from drawing the workers' seeds from the global one.
        options |= {"collate_fn": _as_it_is, "generator": torch.Generator()}
        super().__init__(dataset, batch_sampler=batch_sampler, **options)
        self.service = service
        self._in_use = False
        vars(self).update(sampler=batch_sampler.sampler, batch_size=batch_sampler.batch_size)  # DataLoader hides these

    def __len__(self) -> int:
        if self.service.endless:
            raise TypeError("An endless loader has no length.")
        return len(self.sampler.schedule)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        """Nothing happens before the first batch is asked for: Lightning makes iterators before it restores state."""
        owner, failures = self.service.owner, self.service.failures
        cursor = (owner and owner.cursor()) or self.sampler
        start = self.sampler.position if self.service.endless else cursor.begin()
        to = replace(self.service.to, capacity=self.sampler.schedule.largest_step)
        for parcel in on_device(self._parcels(start), to.device):
            failures.add(parcel.failures)
            batch = self.dataset.finish(parcel, to)
            cursor.advance()
            yield batch

    def _parcels(self, start: Position) -> Iterator[Parcel]:
        loader = self
        if self._in_use:  # a second pass at once must leave the first one's workers alone
            loader = copy.copy(self)
            loader._iterator, loader.num_workers = None, 0
        if loader.num_workers:
            kernels.load()
        loader._in_use = True
        try:
            vars(self.batch_sampler).update(start=start, endless=self.service.endless)
            for parcel in DataLoader.__iter__(loader):
                if isinstance(parcel, DataError):
                    raise parcel
                yield parcel
        finally:
            loader._in_use = False

    def state_dict(self) -> dict[str, Any]:
        """The position of the next batch, as plain data. It is the same on every rank."""
        return state.save(self.sampler.position, self.sampler.schedule, self.service.settings)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Make the next pass go on from a saved position, without loading the batches before it."""
        if self.service.owner is not None:  # the DataModule's state has the Trainer's position
            return
        saved, schedule = state.checked(state_dict), self.sampler.schedule
        if not self.service.fixed_seed:
            schedule = replace(schedule, seed=saved["seed"])
        self.sampler.resume(state.restore(saved, schedule, self.service.settings), schedule.seed)


def _as_it_is(parcel: Any) -> Any:
    return parcel
