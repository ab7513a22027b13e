"""Where a loader runs: on which rank, beside how many others, and for which device."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import torch

from lightning_data.errors import as_count
from lightning_data.loading.batcher import Destination
from lightning_data.loading.workers import suitable_workers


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
