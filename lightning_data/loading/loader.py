"""The DataLoader."""

import copy
import multiprocessing
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.utils.data import DataLoader

from lightning_data import kernels
from lightning_data.errors import DataError
from lightning_data.loading import state
from lightning_data.loading.batcher import Destination
from lightning_data.loading.dataset import SplitDataset, WorkerBatch
from lightning_data.loading.failures import Failures
from lightning_data.loading.handover import BatchHandle, SharedMemoryCollate
from lightning_data.loading.memory import HAS_MEMORY_FILES
from lightning_data.loading.prefetch import on_device
from lightning_data.loading.sharing import Shared
from lightning_data.loading.workers import start_worker, starting_workers
from lightning_data.sampling.sampler import BatchSampler, Sampler
from lightning_data.sampling.schedule import Position, Schedule
from lightning_data.sampling.seed import winning_seed


@dataclass(frozen=True)
class LoaderConfig:
    """How a loader serves its batches.

    Attributes:
        to: Where they go.
        failures: Counts skipped rows.
        settings: What decides the batches, beside the seed and the batch size. It is saved with a position.
        chosen_seed: The ``seed`` option. If there is one, a state that is loaded does not replace it.
        start: Called with the schedule as each pass begins. If a Trainer dictates the position and the seed of that
            pass it returns them, and else `None`.
        trainer_resumes: The Trainer's checkpoint restores the position, so ``load_state_dict`` does nothing.
    """

    to: Destination
    failures: Failures
    settings: Any
    chosen_seed: int | None = None
    start: Callable[[Schedule], tuple[Position, int | None] | None] | None = None
    trainer_resumes: bool = False


class Loader(DataLoader[Any]):
    """A `DataLoader` of finished batches. A finished pass moves it on to the next epoch, and any other pass repeats.

    Lightning's ``predict`` builds it again from these arguments, with PyTorch's own among `options`.
    """

    dataset: SplitDataset
    sampler: Sampler

    def __init__(
        self, dataset: SplitDataset, *, batch_sampler: BatchSampler, config: LoaderConfig, **options: Any
    ) -> None:
        # A generator of its own keeps PyTorch from drawing the workers' seeds from the global one.
        options |= {"collate_fn": _as_it_is, "generator": torch.Generator(), "worker_init_fn": start_worker}
        super().__init__(dataset, batch_sampler=batch_sampler, **options)
        self.config = config
        self._requests = 0
        vars(self).update(sampler=batch_sampler.sampler, batch_size=batch_sampler.batch_size)  # DataLoader hides these

    def __len__(self) -> int:
        if self.sampler.endless:
            raise TypeError("An endless loader has no length.")
        return len(self.sampler.schedule)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        """Nothing happens before the first batch is asked for: Lightning makes iterators before it restores state."""
        sampler, failures = self.sampler, self.config.failures
        if self.config.start is not None and (start := self.config.start(sampler.schedule)) is not None:
            sampler.resume(*start)
        position, steps = sampler.begin(), len(sampler.schedule)
        to = replace(self.config.to, capacity=sampler.schedule.largest_step)
        direct = not (self.num_workers or self.pin_memory)
        parcels = self.dataset.in_turn(self.batch_sampler or ()) if direct else self._delivered(position)
        for parcel in on_device(parcels, to.device):
            failures.add(parcel.failures)
            batch = self.dataset.finish(parcel, to)
            sampler.position = position = position.following(steps)
            yield batch

    def _delivered(self, position: Position) -> Iterator[WorkerBatch]:
        """Parcels from the workers. When another pass has used these meanwhile, this one asks again for the rest."""
        epoch, steps = position.epoch, len(self.sampler.schedule)
        while self.sampler.endless or position.epoch == epoch:
            self._forget_lost_workers()
            self._requests = request = self._requests + 1
            self.sampler.position = position
            for delivery in DataLoader.__iter__(self):
                parcel = delivery.collect() if isinstance(delivery, BatchHandle) else delivery
                if isinstance(parcel, DataError):
                    raise parcel
                position = position.following(steps)
                yield parcel
                if self._requests != request:
                    break

    def _get_iterator(self) -> Any:
        """Start the workers. What is only for them goes into a copy, so that it lasts as long as they do."""
        if not self.num_workers:
            return super()._get_iterator()
        kernels.load(self.dataset.batcher.kernels)
        loader = copy.copy(self)
        if HAS_MEMORY_FILES:
            loader.collate_fn = SharedMemoryCollate(self.num_workers, self.prefetch_factor or 1)
        forked = (self.multiprocessing_context or multiprocessing).get_start_method() == "fork"
        if not forked:
            vars(loader)["dataset"] = Shared(self.dataset)
        with starting_workers(self.num_workers, forked):
            return DataLoader._get_iterator(loader)

    def _forget_lost_workers(self) -> None:
        """Those that Ctrl-C or a kill has ended, and those of the process from which this one was forked."""
        workers = getattr(self._iterator, "_workers", [])
        if workers and workers[0]._parent_pid != os.getpid():
            vars(self._iterator)["_shutdown"] = True  # they are not this process's to stop
            self._iterator = None
        elif not all(worker.is_alive() for worker in workers):
            self._iterator = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_iterator": None}

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was handed out, as plain data. It is the same on every rank."""
        schedule = self.sampler.schedule
        return state.save(
            self.sampler.position, schedule.seed, schedule.global_batch_size, schedule.world_size, self.config.settings
        )

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Make the next pass go on from a saved position, without loading the batches before it."""
        if self.config.trainer_resumes:
            return
        saved, schedule = state.checked(state_dict), self.sampler.schedule
        if schedule.seed is not None:  # evaluation has none
            schedule = replace(schedule, seed=winning_seed(self.config.chosen_seed, saved["seed"]))
        self.sampler.resume(state.restore(saved, schedule, self.config.settings), schedule.seed)


def _as_it_is(parcel: Any) -> Any:
    return parcel
