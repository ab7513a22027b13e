"""Where a loader runs: on which rank, beside how many others, and for which device."""

import os
import warnings
from dataclasses import dataclass, replace
from typing import Any

import torch
from lightning.pytorch import Trainer

from lightning_data.errors import as_count
from lightning_data.loading.batcher import Destination
from lightning_data.loading.workers import suitable_workers

_TRUE_PRECISIONS = {"16-true": torch.float16, "bf16-true": torch.bfloat16, "64-true": torch.float64}


@dataclass(frozen=True)
class Placement:
    """Where a loader runs.

    Attributes:
        rank: The data-parallel rank; `None` follows ``torch.distributed``.
        world_size: The number of data-parallel ranks.
        ranks_on_node: How many processes share this machine's cores.
        to: Where batches go.
        reloaded: The Trainer replaces its loaders as it goes.
    """

    rank: int | None = None
    world_size: int = 1
    ranks_on_node: int = 1
    to: Destination = Destination()
    reloaded: bool = False

    @classmethod
    def of(cls, trainer: Trainer | None) -> "Placement":
        """That of a running Trainer's process, or of a process without one."""
        if trainer is None:
            return cls(ranks_on_node=int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
        shard = trainer.distributed_sampler_kwargs or {"rank": 0, "num_replicas": 1}  # not the global rank
        to = Destination(trainer.strategy.root_device, _TRUE_PRECISIONS.get(str(trainer.precision), torch.float32))
        reloaded = bool(vars(trainer)["reload_dataloaders_every_n_epochs"])
        return cls(shard["rank"], shard["num_replicas"], trainer.num_devices, to, reloaded)

    def given(self, rank: int | None, world_size: int | None, device: str | torch.device | None) -> "Placement":
        """This placement, with what a caller of ``loader()`` has asked for."""
        place = replace(self, to=Destination(torch.device("cpu" if device is None else device)))
        if rank is None and world_size is None:
            return place
        if world_size is None or (rank is None and world_size != 1):
            raise ValueError("rank and world_size go together. Pass both, or neither to follow torch.distributed.")
        rank, world_size = as_count("rank", 0 if rank is None else rank, 0), as_count("world_size", world_size)
        if rank >= world_size:
            raise ValueError(f"rank={rank!r} must be from 0 to {world_size - 1}, as world_size is {world_size}.")
        return replace(place, rank=rank, world_size=world_size)

    def options(self, workers: int | None, pin: bool | None, steps: int, name: str) -> dict[str, Any]:
        """The arguments of a `DataLoader`. `None` picks what suits this place, and `steps` that workers could share."""
        if workers is None:
            workers = suitable_workers(steps, self.ranks_on_node)
            if workers == 0:
                warnings.filterwarnings("ignore", f"The '{name}_dataloader' does not have many workers")
        pin = self.to.device.type == "cuda" if pin is None else pin
        persist = workers > 0 and not (pin and self.reloaded)  # PyTorch would never let go of a replaced loader's
        return {"num_workers": workers, "pin_memory": pin, "persistent_workers": persist}
