"""A small classifier of token ids."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torchmetrics import MeanMetric

from lightning_data.models.objectives import Supervised
from lightning_data.models.sets import log_at, metric_at, training_parts
from lightning_data.targets.target import LabelKind

_STAGES = "train", "val", "test"


class TextClassifier(Supervised):
    """Embeds tokens, convolves them and takes each feature's maximum over the text, as Kim (2014) does.

    It takes batches of ``(tokens, label)`` or ``(tokens, attention_mask, label)``, and logs the loss, and
    for classes the accuracy.

    Args:
        num_classes: The number of classes.
        vocab_size: Every token id is below this: the DataModule's ``vocab_size``.
        width: The size of an embedding, and the number of filters.
        lr: AdamW's learning rate.
        task: ``"multiclass"``, ``"multilabel"`` or ``"regression"``. By default that of the Trainer's DataModule.
    """

    def __init__(
        self,
        num_classes: int = 2,
        vocab_size: int = 20000,
        width: int = 64,
        lr: float = 3e-3,
        task: LabelKind | None = None,
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.lr = lr
        self.embedding = nn.Embedding(vocab_size, width)
        nn.init.normal_(self.embedding.weight, std=0.02)  # the default of 1 drowns what rare words learn
        self.convolution = nn.Conv1d(width, width, kernel_size=3, padding=1)
        self.head = nn.Sequential(nn.Dropout(0.5), nn.Linear(width, num_classes))
        self.accuracy = nn.ModuleDict({f"{stage}_acc": MeanMetric(nan_strategy="disable") for stage in _STAGES})
        self._set_task(task, num_classes)

    def forward(self, tokens: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        """(N, classes) logits, or values, of (N, length) ids. Without a mask, the id 0 is padding."""
        real = (tokens != 0 if attention_mask is None else attention_mask)[:, None]
        features = self.convolution(self.embedding(tokens).transpose(1, 2) * real).relu()
        return self.objective(self.head((features * real).amax(2)))

    def training_step(self, batch: Any) -> Tensor:
        return torch.stack([self._step("train", part) for _, part in training_parts(self, batch)]).mean()

    def validation_step(self, batch: Sequence[Tensor], batch_idx: int = 0, dataloader_idx: int = 0) -> Tensor:
        return self._step("val", batch, dataloader_idx)

    def test_step(self, batch: Sequence[Tensor], batch_idx: int = 0, dataloader_idx: int = 0) -> Tensor:
        return self._step("test", batch, dataloader_idx)

    def predict_step(self, batch: Sequence[Tensor], batch_idx: int = 0, dataloader_idx: int = 0) -> Tensor:
        """(N, classes) probabilities, or values."""
        inputs = [field for field in batch if field.ndim == 2 and not field.is_floating_point()]
        return self.objective.predictions([self(*inputs)])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), self.lr)

    def _step(self, stage: str, batch: Sequence[Tensor], dataloader_idx: int = 0) -> Tensor:
        *inputs, labels = batch
        logits = self(*inputs)
        loss = self._loss(logits, labels)
        if self.task in (None, "multiclass"):
            accuracy = metric_at(self.accuracy, f"{stage}_acc", dataloader_idx)
            accuracy((logits.argmax(1) == labels).float())
            logged = {f"{stage}_loss": loss, f"{stage}_acc": accuracy}
        elif stage == "train":
            logged = {"train_loss": loss}
        else:
            logged = self.objective.evaluate(stage, [logits], labels, dataloader_idx)
        if stage == "train":
            self.log_dict(logged, prog_bar=True, batch_size=len(labels))
        else:
            log_at(self, logged, dataloader_idx, prog_bar=True, batch_size=len(labels), sync_dist=True)
        return loss
