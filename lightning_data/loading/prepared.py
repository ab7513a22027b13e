"""A loader after Accelerate's ``prepare``. All that the package knows of Accelerate's internals is here.

``prepare`` would build a plain `DataLoader` from a loader's parts, and deal its batches out among the processes. Ours
are finished by the loader, and dealt out already. So a `Loader` answers that it is prepared, and at that moment turns
into a `PreparedLoader`, which does what Accelerate expects of its own loaders.
"""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from types import FrameType
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from lightning_data.loading.dataset import as_it_is
from lightning_data.sampling.sampler import Sampler
from lightning_data.sampling.schedule import Position

if TYPE_CHECKING:
    from accelerate import Accelerator

Loader = Any
"""`loading.loader.Loader`, whose module imports this one."""


def prepare_if_asked(loader: Loader, caller: FrameType) -> bool:
    """If `caller` is an Accelerator that is preparing `loader`, turn that into a `PreparedLoader`, and say so."""
    if caller.f_code.co_name != "prepare_data_loader":
        return False
    accelerator, places_batches = caller.f_locals["self"], caller.f_locals["device_placement"]
    _check_division(loader.sampler, accelerator)
    inner = copy.copy(loader)
    if accelerator.device_placement if places_batches is None else places_batches:
        inner.config = replace(inner.config, to=replace(inner.config.to, device=accelerator.device))
    accelerator.gather = partial(_gather, accelerator)
    prepared = PreparedLoader(inner)
    loader.__class__ = PreparedLoader
    loader.__dict__ = vars(prepared)
    return True


def _check_division(sampler: Sampler, accelerator: "Accelerator") -> None:
    """Refuse an Accelerator that would divide the rows among its processes otherwise than the sampler does."""
    if accelerator.num_processes == 1:
        return
    if accelerator.dispatch_batches:
        raise ValueError("dispatch_batches=True does not go with this loader: each process loads its own rows.")
    if accelerator.split_batches and sampler.schedule.batch.per_device:
        raise ValueError(
            f"split_batches=True takes the batch size for a global one, but {sampler.schedule.batch.option} counts "
            "rows per device. Give the DataModule global_batch_size instead."
        )
    mesh = accelerator._prepare_device_mesh()
    shares_batches = mesh is not None and any(
        name in ("tp", "cp", "sp") and size > 1 for name, size in zip(mesh.mesh_dim_names, mesh.shape, strict=True)
    )
    if not sampler.has_own_rank and (shares_batches or sampler.num_replicas != accelerator.num_processes):
        raise ValueError(
            "The data-parallel ranks of this Accelerator are not those of torch.distributed. Pass them: "
            "loader(split, rank=..., world_size=...)."
        )


class PreparedLoader(DataLoader[Any]):
    """Gives the batches of a `Loader`, which keeps its workers and its position, and tells Accelerate where it is.

    ``skip_first_batches`` builds a plain `DataLoader` from `dataset` and `batch_sampler`, and drops the first requests
    of the latter. Requests load nothing until they are answered, so that DataLoader works as this one does.
    """

    _is_accelerate_prepared = True
    sampler: Sampler

    def __init__(self, loader: Loader) -> None:
        super().__init__(_Answers(loader), batch_sampler=_Requests(loader), collate_fn=as_it_is)  # type: ignore[arg-type]
        self.loader = loader
        self.use_stateful_dataloader = loader.sampler.schedule.seed is not None  # ``save_state`` keeps its position
        self.total_batch_size = loader.sampler.schedule.global_batch_size
        self.total_dataset_length = len(loader.dataset)
        vars(self).update(sampler=loader.sampler, batch_size=loader.batch_size)  # DataLoader hides these

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        with _active_pass(self.loader) as active:
            for batch in self.loader:
                active.note_position()
                yield batch

    def set_epoch(self, epoch: int) -> None:
        """As `Loader.set_epoch`."""
        self.loader.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """As `Loader.state_dict`."""
        return self.loader.state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """As `Loader.load_state_dict`."""
        self.loader.load_state_dict(state_dict)


@dataclass(eq=False)
class _Pass:
    """A pass over a loader, with the attributes that Accelerate reads from its active one.

    Attributes:
        end_of_dataloader: The last batch has been handed out, so ``accumulate`` takes a step.
        remainder: If it is not 0, ``gather_for_metrics`` keeps only so many rows of the last batch.
        batches: The iterator that answers requests, from the first request on.
    """

    loader: Loader
    end_of_dataloader: bool = False
    remainder: int = 0
    batches: Iterator[Any] | None = None

    def note_position(self) -> None:
        """Update the attributes for the batch that the loader has just handed out."""
        sampler = self.loader.sampler
        self.end_of_dataloader = sampler.position.step == 0 and not sampler.endless
        if self.end_of_dataloader and sampler.schedule.seed is None:
            rows, ranks = len(sampler.schedule.indices), sampler.num_replicas
            if ranks == 1 or rows < ranks:  # every rank has the whole batch
                self.remainder = rows % sampler.schedule.global_batch_size

    def batch_at(self, position: Position) -> Any:
        """Answer a request. Those of one pass follow each other, so only the first moves the loader."""
        if self.batches is None:
            self.loader.sampler.resume(position, self.loader.sampler.schedule.seed)
            self.batches = iter(self.loader)
        batch = next(self.batches)
        self.note_position()
        return batch


@contextmanager
def _active_pass(loader: Loader) -> Iterator[_Pass]:
    from accelerate.state import GradientState

    active = _Pass(loader)
    GradientState()._add_dataloader(active)
    try:
        yield active
    finally:
        GradientState()._remove_dataloader(active)


class _Requests:
    """A batch sampler with a request for each step of the current epoch; if it is endless, for each of the run."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._first_epoch = loader.sampler.epoch

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[tuple[_Pass, Position]]:
        sampler = self._loader.sampler
        steps = len(sampler.schedule)
        first_epoch = self._first_epoch if sampler.endless else sampler.epoch
        with _active_pass(self._loader) as active:
            for number in count() if sampler.endless else range(steps):
                yield active, Position(first_epoch + number // steps, number % steps)

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(epoch)


class _Answers(Dataset[Any]):
    """The loader's data set, which answers each request with a finished batch."""

    def __init__(self, loader: Loader) -> None:
        self._dataset = loader.dataset

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: int) -> Any:
        return self._dataset[index]

    def __getitems__(self, request: Any) -> Any:
        if isinstance(request[0], _Pass):
            active, position = request
            return active.batch_at(position)
        return self._dataset.__getitems__(request)


def _gather(accelerator: "Accelerator", tensors: Any) -> Any:
    """``Accelerator.gather``, for a last batch too.

    Accelerate needs as many rows from each process, and its own loaders repeat rows for that. Ours serve each row
    once, so the tensors are padded for the way, and the padding is dropped.
    """
    from accelerate.utils import pad_across_processes, recursively_apply

    gather = partial(type(accelerator).gather, accelerator)
    active = accelerator.gradient_state.active_dataloader
    if accelerator.num_processes == 1 or not (isinstance(active, _Pass) and active.end_of_dataloader):
        return gather(tensors)

    def gather_unequal(tensor: Tensor) -> Tensor:
        tensor = torch.atleast_1d(tensor)
        lengths = gather(torch.tensor([len(tensor)], device=tensor.device)).tolist()
        parts = gather(pad_across_processes(tensor)).tensor_split(len(lengths))
        return torch.cat([part[:length] for part, length in zip(parts, lengths, strict=True)])

    return recursively_apply(gather_unequal, tensors, error_on_other_type=True)
