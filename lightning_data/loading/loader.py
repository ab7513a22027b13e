"""The DataLoader."""

import copy
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset

from lightning_data import kernels
from lightning_data.errors import DataError
from lightning_data.loading import state
from lightning_data.loading.batcher import Destination
from lightning_data.loading.dataset import AssemblingDataset, SplitDataset, WorkerBatch, as_it_is, finish_anywhere
from lightning_data.loading.failures import Failures
from lightning_data.loading.handover import BatchHandle, SharedMemoryCollate
from lightning_data.loading.joining import assemble_joined
from lightning_data.loading.main_script import check_main_script
from lightning_data.loading.memory import HAS_MEMORY_FILES
from lightning_data.loading.prefetch import on_device
from lightning_data.loading.prepared import prepare_if_asked
from lightning_data.loading.sharing import SharedDataset
from lightning_data.loading.workers import (
    DefaultWorkers,
    WorkerStartError,
    default_start_method,
    start_worker,
    starting_workers,
)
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


class _AssembledBatches(IterableDataset[WorkerBatch]):
    """Assembled batches, as a data set."""

    def __init__(self, batches: Iterator[WorkerBatch]) -> None:
        self._batches = batches

    def __iter__(self) -> Iterator[WorkerBatch]:
        return self._batches


class Loader(DataLoader[Any]):
    """A `DataLoader` of finished batches. A whole pass moves it on to the next epoch; a broken-off one repeats.

    Lightning's ``predict`` builds it again from these arguments, with PyTorch's own among `options`.
    """

    dataset: SplitDataset
    sampler: Sampler

    def __init__(
        self, dataset: SplitDataset, *, batch_sampler: BatchSampler, config: LoaderConfig, **options: Any
    ) -> None:
        # The collate function is for those who build a plain DataLoader from this one's parts, as transformers'
        # Trainer does to resume. This loader finishes its batches itself.
        on_cpu = Destination(dtype=config.to.dtype, capacity=batch_sampler.batch_size)
        options["collate_fn"] = partial(finish_anywhere, dataset, on_cpu, config.failures)
        # A generator of its own keeps PyTorch from drawing the workers' seeds from the global one.
        options |= {"generator": torch.Generator(), "worker_init_fn": start_worker}
        super().__init__(dataset, batch_sampler=batch_sampler, **options)
        self.config = config
        self._requests = 0  # how often the workers have been told where to start
        self._lock = threading.RLock()
        vars(self).update(sampler=batch_sampler.sampler, batch_size=batch_sampler.batch_size)  # DataLoader hides these

    def __len__(self) -> int:
        if self.sampler.endless:
            raise TypeError("An endless loader has no length.")
        return len(self.sampler.schedule)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        """One pass. Passes may overlap, also in different threads, and then take turns for each batch.

        Nothing happens before the first batch is asked for, as Lightning makes iterators before it restores state.
        """
        batches = self._pass()
        while True:
            with self._lock:
                try:
                    batch = next(batches)
                except StopIteration:
                    return
            yield batch

    def _pass(self) -> Iterator[Any]:
        sampler, config = self.sampler, self.config
        if config.start is not None and (start := config.start(sampler.schedule)) is not None:
            sampler.resume(*start)
        position = sampler.begin(may_warn=not config.trainer_resumes)  # a look at a Trainer's loader does no harm
        steps = len(sampler.schedule)
        to = replace(config.to, capacity=sampler.schedule.largest_step)
        for assembled in on_device(self._assembled(position), to.device):
            config.failures.add(assembled.failures)
            batch = self.dataset.finish(assembled, to)
            position = position.following(steps)
            sampler.position = position
            yield batch
        sampler.end(may_warn=not config.trainer_resumes)

    def _assembled(self, position: Position) -> Iterator[WorkerBatch]:
        """The unfinished batches of a pass that starts at `position`."""
        epoch, steps = position.epoch, len(self.sampler.schedule)
        while self.sampler.endless or position.epoch == epoch:
            fetch = self._from_workers if self.num_workers else self._from_this_process
            try:
                for delivery in fetch(position):
                    if isinstance(delivery, DataError | WorkerStartError):
                        raise delivery
                    position = position.following(steps)
                    yield delivery
            except GeneratorExit:  # when Python exits, the name in the next clause is already gone
                raise
            except WorkerStartError as error:
                self._iterator = None
                if not isinstance(self.num_workers, DefaultWorkers):
                    raise
                warnings.warn(f"Loading without workers, which is slower. {error}", stacklevel=1)
                vars(self).update(num_workers=0, persistent_workers=False, prefetch_factor=None)

    def _from_this_process(self, position: Position) -> Iterable[Any]:
        # The steps come through the batch sampler, which Lightning wraps to tell a prediction writer the indices.
        self.sampler.position = position
        steps: Iterable[Any] = self.batch_sampler or ()
        if self.dataset.batcher.divisible:
            batches = assemble_joined(self.dataset, steps)
        else:
            batches = map(self.dataset.assemble_in_pass, self.dataset.read_ahead(steps))
        if not self.pin_memory:
            return batches
        # PyTorch knows which accelerators can pin memory, and warns where there is none.
        return DataLoader(
            _AssembledBatches(batches), None, collate_fn=as_it_is, pin_memory=True, generator=self.generator
        )

    def _from_workers(self, position: Position) -> Iterator[Any]:
        """What the workers deliver from `position` on. It ends early if another pass takes the same workers over."""
        self._forget_lost_workers()
        self._requests += 1
        request = self._requests
        handed_out = self.sampler.position
        self.sampler.position = position  # where the batch sampler starts
        try:
            deliveries = DataLoader.__iter__(self)
        finally:
            self.sampler.position = handed_out
        for delivery in deliveries:
            yield delivery.collect() if isinstance(delivery, BatchHandle) else delivery
            if self.persistent_workers and self._requests != request:
                return

    def _get_iterator(self) -> Any:
        """Start the workers. They are started from a copy of the loader, which holds their shared memory."""
        loader = copy.copy(self)
        vars(loader).update(dataset=AssemblingDataset(self.dataset), collate_fn=as_it_is)
        if not self.num_workers:
            return DataLoader._get_iterator(loader)
        context = self.multiprocessing_context
        forked = (context.get_start_method() if context else default_start_method()) == "fork"
        if not forked:
            check_main_script()
            vars(loader)["dataset"] = SharedDataset(loader.dataset)
        if HAS_MEMORY_FILES:
            loader.collate_fn = SharedMemoryCollate(self.num_workers, self.prefetch_factor or 1)
        kernels.load(self.dataset.batcher.kernels)
        with starting_workers(self.num_workers, forked):
            return DataLoader._get_iterator(loader)

    def _forget_lost_workers(self) -> None:
        """Drop workers that have died or that belong to a parent process, so that this pass starts new ones."""
        workers = getattr(self._iterator, "_workers", [])
        if workers and workers[0]._parent_pid != os.getpid():
            vars(self._iterator)["_shutdown"] = True  # they are not this process's to stop
            self._iterator = None
        elif not all(worker.is_alive() for worker in workers):
            self._iterator = None

    def _release_default_workers(self) -> None:
        """End workers that the user did not ask for after each pass, since other loaders take turns with this one."""
        if isinstance(self.num_workers, DefaultWorkers):
            vars(self)["persistent_workers"] = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_iterator": None, "_lock": None}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, _lock=threading.RLock())

    @property
    def _is_accelerate_prepared(self) -> bool:
        """Whether the loader is prepared. Accelerate's ``prepare`` asks this first, and then returns it as it is."""
        return prepare_if_asked(self, sys._getframe(1))

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of `epoch`, as ``sampler.set_epoch`` does. transformers' Trainer calls it."""
        self.sampler.set_epoch(epoch)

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
