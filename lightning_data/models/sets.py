"""The data sets that a model is run on: one DataModule, or the named members of a `CombinedDataModule`."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from torch import nn
from torchmetrics import Metric

from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.combined.datamodule import CombinedDataModule
from lightning_data.datamodules.combined.members import UNNAMED
from lightning_data.trainer.joining import running_split, splits_used


def data_of_stage(model: LightningModule, stage: str) -> list[DataModule]:
    """Our DataModules that a stage uses, those that are trained on first."""
    data = _datamodule(model)
    if isinstance(data, CombinedDataModule):
        return [member for _, _, member in data._distinct(splits_used(stage))]
    return [data] if isinstance(data, DataModule) else []


def training_parts(model: LightningModule, batch: Any) -> list[tuple[DataModule | None, Any]]:
    """Each DataModule that has a part in a training batch, with that part."""
    data = _datamodule(model)
    if not isinstance(data, CombinedDataModule):
        return [(data_at(model, 0), batch)]
    return [(member, batch if name == UNNAMED else batch[name]) for name, member in data.members().items()]


def data_at(model: LightningModule, dataloader_idx: int) -> DataModule | None:
    """The DataModule that an evaluation batch comes from, if it is one of ours."""
    data = _datamodule(model)
    if isinstance(data, CombinedDataModule):
        return data.members(running_split(model.trainer) or "predict")[data.name_of(dataloader_idx)]
    return data if isinstance(data, DataModule) else None


def _suffix_at(model: LightningModule, dataloader_idx: int) -> str:
    """What ends the names of a set's metrics, as ``"/clean"`` does in ``"val_loss/clean"``. A lone set has nothing."""
    data, trainer = _datamodule(model), _trainer(model)
    if isinstance(data, CombinedDataModule):
        name = data.name_of(dataloader_idx)
        return "" if name == UNNAMED else f"/{name}"
    loaders = trainer and (trainer.test_dataloaders if trainer.testing else trainer.val_dataloaders)
    if isinstance(loaders, Sequence | Mapping) and len(loaders) > 1:
        return f"/dataloader_idx_{dataloader_idx}"
    return ""


def metric_at(metrics: nn.ModuleDict, name: str, dataloader_idx: int) -> Any:
    """A set's own metric of some name. The first set has the one in `metrics`, and the others get copies of it."""
    key = f"{name}_{dataloader_idx}" if dataloader_idx else name
    is_new = key not in metrics
    metric: Any = metrics[name if is_new else key]
    if is_new or not metric.update_called:
        with torch.inference_mode(False):  # a fit cannot update the tensors that `validate` has left in a metric
            if is_new:
                metric = metrics[key] = metric.clone().train()  # Lightning warns of modules in evaluation mode
            metric.reset()
    return metric


def log_at(model: LightningModule, values: Mapping[str, Any], dataloader_idx: int, **options: Any) -> None:
    """Log values or metrics of one set, under its name."""
    suffix = _suffix_at(model, dataloader_idx)
    for name, value in values.items():
        attribute = name + suffix if isinstance(value, Metric) else None  # Lightning looks for metrics only once
        model.log(name + suffix, value, add_dataloader_idx=False, metric_attribute=attribute, **options)


def _trainer(model: LightningModule) -> Trainer | None:
    try:
        return model.trainer
    except RuntimeError:  # a step that is called by hand
        return None


def _datamodule(model: LightningModule) -> Any:
    return getattr(_trainer(model), "datamodule", None)
