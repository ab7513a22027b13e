"""The optimiser that the classifier and the segmenter train with."""

import math

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler

_RISE = 0.2  # the share of the run over which the learning rate rises


def one_cycle_adamw(model: LightningModule, learning_rate: float, weight_decay: float) -> OptimizerLRScheduler:
    """AdamW. Its rate rises to `learning_rate` and then falls in straight lines, unless the run has no end."""
    optimizer = torch.optim.AdamW(model.parameters(), learning_rate, weight_decay=weight_decay)
    steps = model.trainer.estimated_stepping_batches
    if not 0 < steps < math.inf:
        return optimizer
    cycle = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: max(0, min((step + 1) / _RISE, (steps - step) / (1 - _RISE), steps)) / steps
    )
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": cycle, "interval": "step"}}
