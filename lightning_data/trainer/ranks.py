"""The ranks of a run compare their data before it starts, so that all of them fail at once and none is left waiting."""

from collections.abc import Callable, Mapping
from typing import Any

import torch.distributed as dist
from lightning.pytorch import Trainer

from lightning_data.errors import DataError


def has_peers(trainer: Trainer) -> bool:
    """Whether other processes run this Trainer too."""
    return trainer.world_size > 1 and dist.is_available() and dist.is_initialized()


def agree(trainer: Trainer, describe: Callable[[], Mapping[str, Any]], seed: int) -> int:
    """Raise on every rank unless all describe their data alike. Every rank must call it.

    Args:
        trainer: The Trainer that is setting up its data.
        describe: Finds this rank's data, and gives a plain value for each thing that ranks must have in common.
        seed: This rank's seed.

    Returns:
        The seed of rank 0. Scripts often give each rank its own, but there is one order for all.
    """
    if not has_peers(trainer):
        return seed
    try:
        own = dict(describe())
    except Exception as error:
        _gathered(trainer, (seed, f"{type(error).__name__}: {error}"))
        raise
    seeds, descriptions = zip(*_gathered(trainer, (seed, own)), strict=True)
    for rank, description in enumerate(descriptions):
        if isinstance(description, str):
            raise DataError(f"Rank {rank} could not set up its data. {description}")
    first = descriptions[0]
    if others := [rank for rank, description in enumerate(descriptions) if description != first]:
        other = descriptions[others[0]]
        differences = [
            f"{name}: {first.get(name)} on rank 0, but {other.get(name)} on rank {others[0]}"
            for name in first | other
            if first.get(name) != other.get(name)
        ]
        raise DataError(
            f"The ranks see different data ({len(others)} of {len(descriptions)} unlike rank 0). Give every node the "
            "same files and the same options.\n  " + "\n  ".join(differences)
        )
    return seeds[0]


def _gathered(trainer: Trainer, own: Any) -> list[Any]:
    values = [None] * trainer.world_size
    dist.all_gather_object(values, own)
    return values
