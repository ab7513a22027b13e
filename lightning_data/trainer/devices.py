"""Where a Trainer's process runs, and in which precision."""

import os

import torch
from lightning.pytorch import Trainer

from lightning_data.errors import warn
from lightning_data.loading.batcher import Destination
from lightning_data.loading.placement import Placement
from lightning_data.trainer import internals

_TRUE_PRECISIONS = {"16-true": torch.float16, "bf16-true": torch.bfloat16, "64-true": torch.float64}


def placement_of(trainer: Trainer | None) -> Placement:
    """The placement of a running Trainer's process, or of a process without one."""
    if trainer is None:
        return Placement(ranks_on_node=int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    shard = trainer.distributed_sampler_kwargs or {"rank": 0, "num_replicas": 1}  # not the global rank
    to = Destination(trainer.strategy.root_device, _TRUE_PRECISIONS.get(str(trainer.precision), torch.float32))
    return Placement(shard["rank"], shard["num_replicas"], trainer.num_devices, to, internals.reloads_loaders(trainer))


def warn_of_rounding(trainer: Trainer, what: str) -> None:
    """Warn if the Trainer casts every float in a batch to 16 bits, as DeepSpeed does even under mixed precision."""
    dtype = trainer.precision_plugin.convert_input(torch.zeros(1, dtype=torch.float32)).dtype
    if dtype.itemsize < 4:
        warn(
            f"Lightning rounds all floats of a batch to {dtype}, which moves {what}. Use mixed precision with a "
            "strategy other than DeepSpeed, or a precision plugin whose convert_input leaves the batch alone."
        )
