"""What a reference model learns and reports, for each kind of label."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch.nn import functional
from torchmetrics import MeanMetric, Metric
from torchmetrics.classification import BinaryF1Score

from lightning_data.errors import check_choice, warn
from lightning_data.models.sets import data_of_stage, metric_at
from lightning_data.targets.target import LabelKind

_STAGES = "val", "test"


class Objective(nn.Module, ABC):
    """The loss, the predictions and the score for one kind of label.

    Each method that takes `views` takes the model's (N, outputs) for every view of the same rows.

    Attributes:
        score: The name under which the score is logged.
    """

    score: ClassVar[str]

    def __init__(self, outputs: int) -> None:
        super().__init__()
        # Unlike logged numbers, metrics average exactly over devices that have different numbers of rows.
        self.metrics = nn.ModuleDict()
        for stage in _STAGES:
            self.metrics[f"{stage}_loss"] = MeanMetric(nan_strategy="disable")
            self.metrics[f"{stage}_{self.score}"] = self._scorer()

    def forward(self, outputs: Tensor) -> Tensor:
        """What the model returns for the network's (N, outputs): the logits themselves, or values in their units."""
        return outputs

    @abstractmethod
    def losses(self, views: Sequence[Tensor], labels: Tensor) -> Tensor:
        """(N,) the loss of each row's averaged prediction."""

    @abstractmethod
    def predictions(self, views: Sequence[Tensor]) -> Tensor:
        """(N, outputs) probabilities or values, averaged over the views."""

    def evaluate(self, stage: str, views: Sequence[Tensor], labels: Tensor, dataloader_idx: int = 0) -> dict[str, Any]:
        """Add a batch to the metrics of its stage and set, and return them by name."""
        names = f"{stage}_loss", f"{stage}_{self.score}"
        metrics = {name: metric_at(self.metrics, name, dataloader_idx) for name in names}
        metrics[f"{stage}_loss"].update(self.losses(views, labels).float())
        metrics[f"{stage}_{self.score}"].update(*self._scored(self.predictions(views), labels))
        return metrics

    def _scorer(self) -> Metric:
        return MeanMetric(nan_strategy="disable")

    @abstractmethod
    def _scored(self, predictions: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        """The arguments with which a batch updates the metric of `_scorer`."""


class Multiclass(Objective):
    """One class for each row: cross-entropy, and accuracy."""

    score = "accuracy"

    def losses(self, views: Sequence[Tensor], labels: Tensor) -> Tensor:
        logits = views[0]
        if len(views) > 1:
            logits = torch.stack([view.log_softmax(1) for view in views]).logsumexp(0) - math.log(len(views))
        labels = labels.reshape(logits.shape if labels.is_floating_point() else -1)
        return functional.cross_entropy(logits, labels, reduction="none")

    def predictions(self, views: Sequence[Tensor]) -> Tensor:
        return torch.stack([view.softmax(1) for view in views]).mean(0)

    def _scored(self, predictions: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        return ((predictions.argmax(1) == labels).float(),)


class Multilabel(Objective):
    """Any number of classes for each row: binary cross-entropy, and the micro-averaged F1 at a threshold of 0.5."""

    score = "f1"

    def losses(self, views: Sequence[Tensor], labels: Tensor) -> Tensor:
        logits = views[0] if len(views) == 1 else self.predictions(views).float().logit(1e-7)
        labels = labels.reshape(logits.shape).to(logits.dtype)
        return functional.binary_cross_entropy_with_logits(logits, labels, reduction="none").mean(1)

    def predictions(self, views: Sequence[Tensor]) -> Tensor:
        return torch.stack([view.sigmoid() for view in views]).mean(0)

    def _scorer(self) -> Metric:
        return BinaryF1Score()

    def _scored(self, predictions: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        return (predictions > 0.5).long(), labels.long()


class Regression(Objective):
    """Values for each row: the mean squared error, and the mean absolute error, both in the labels' own units.

    The network predicts standardised values, so that it learns as fast at any scale.
    """

    score = "mae"
    mean: Tensor
    std: Tensor

    def __init__(self, outputs: int) -> None:
        super().__init__(outputs)
        self.register_buffer("mean", torch.zeros(outputs))
        self.register_buffer("std", torch.ones(outputs))

    def forward(self, outputs: Tensor) -> Tensor:
        return outputs * self.std + self.mean

    def standardise(self, values: Tensor) -> None:
        """Take the scale from the (N,) or (N, outputs) training labels."""
        table = values.reshape(len(values), -1).double()
        spread = table.std(0, correction=0)
        self.mean.copy_(table.mean(0))
        self.std.copy_(spread.where(spread > 0, 1))

    def losses(self, views: Sequence[Tensor], labels: Tensor) -> Tensor:
        predictions = self.predictions(views)
        return (predictions - labels.reshape(predictions.shape)).square().mean(1)

    def predictions(self, views: Sequence[Tensor]) -> Tensor:
        return torch.stack(list(views)).mean(0)

    def _scored(self, predictions: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
        return ((predictions - labels.reshape(predictions.shape)).abs().mean(1).float(),)


_OBJECTIVES: dict[str, Callable[[int], Objective]] = {
    "multiclass": Multiclass,
    "multilabel": Multilabel,
    "regression": Regression,
}


class Supervised(LightningModule):
    """A model whose objective follows its ``task``, which it takes from the data unless it is given one.

    Attributes:
        task: ``"multiclass"``, ``"multilabel"`` or ``"regression"``; `None` while it is not known.
    """

    task: LabelKind | None
    objective: Objective
    _has_seen_labels = False

    def _set_task(self, task: LabelKind | None, outputs: int) -> None:
        if task == "segmentation":
            raise ValueError(f"{type(self).__name__} learns a label for each row. For masks, use Segmenter.")
        if task is not None:
            check_choice("task", task, list(_OBJECTIVES))
        self.task, self._outputs = task, outputs
        self.objective = _OBJECTIVES[task or "multiclass"](outputs)
        self.hparams["task"] = task

    def _loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The mean loss of a batch. Where nothing has told the task, the first batch's labels must be classes."""
        if self.task is None and not self._has_seen_labels:
            self._has_seen_labels = True
            if labels.is_floating_point() and not _are_probabilities(labels.reshape(len(outputs), -1)):
                warn(
                    "The model is trained for one class in each row, but the labels are neither class numbers nor "
                    'probabilities that sum to 1. Give the model task="multilabel" or task="regression".'
                )
        return self.objective.losses([outputs], labels).mean()

    def setup(self, stage: str) -> None:
        """Take over the task of the Trainer's DataModule, and for a first fit the scale of its values."""
        if stage == "predict":
            return
        sets = data_of_stage(self, stage)
        for data in sets:
            kind = data._label_kind
            if self.task is None:
                self._set_task(kind, self._outputs)
            elif kind not in (None, self.task):
                raise ValueError(f'The model has task="{self.task}", but the data is {kind}. Give both the same task.')
        if sets and stage == "fit" and isinstance(self.objective, Regression) and not self.objective.mean.any():
            self.objective.standardise(torch.from_numpy(sets[0].targets("train")))

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Take over the task that the weights were trained for."""
        saved = checkpoint.get("hyper_parameters", {}).get("task")
        if self.task is None and saved is not None:
            self._set_task(saved, self._outputs)
            self.objective.to(self.device)


def _are_probabilities(labels: Tensor) -> bool:
    """Whether each row of (N, classes) labels sums to 1, as far as half precision can tell."""
    return bool(((labels.float().sum(1) - 1).abs() < 0.02).all())
