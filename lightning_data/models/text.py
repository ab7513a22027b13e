"""A small classifier of token ids."""

from collections.abc import Sequence

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torch.nn import functional
from torchmetrics.classification import MulticlassAccuracy


class TextClassifier(LightningModule):
    """Embeds tokens, convolves them and takes each feature's maximum over the text, as Kim (2014) does.

    It takes batches of ``(tokens, label)`` or ``(tokens, attention_mask, label)``, and logs the loss and accuracy.

    Args:
        num_classes: The number of classes.
        vocab_size: Every token id is below this: the DataModule's ``vocab_size``.
        width: The size of an embedding, and the number of filters.
        lr: AdamW's learning rate.
    """

    def __init__(self, num_classes: int = 2, vocab_size: int = 20000, width: int = 64, lr: float = 3e-3) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.lr = lr
        self.embedding = nn.Embedding(vocab_size, width)
        nn.init.normal_(self.embedding.weight, std=0.02)  # the default of 1 drowns what rare words learn
        self.convolution = nn.Conv1d(width, width, kernel_size=3, padding=1)
        self.head = nn.Sequential(nn.Dropout(0.5), nn.Linear(width, num_classes))
        self.accuracy = nn.ModuleDict(
            {f"{stage}_acc": MulticlassAccuracy(num_classes, average="micro") for stage in ("train", "val", "test")}
        )

    def forward(self, tokens: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        """(N, classes) logits of (N, length) ids, whatever their padding. Without a mask, the id 0 is padding."""
        real = (tokens != 0 if attention_mask is None else attention_mask)[:, None]
        features = self.convolution(self.embedding(tokens).transpose(1, 2) * real).relu()
        return self.head((features * real).amax(2))

    def training_step(self, batch: Sequence[Tensor]) -> Tensor:
        return self._step("train", batch)

    def validation_step(self, batch: Sequence[Tensor]) -> Tensor:
        return self._step("val", batch)

    def test_step(self, batch: Sequence[Tensor]) -> Tensor:
        return self._step("test", batch)

    def predict_step(self, batch: Sequence[Tensor]) -> Tensor:
        """(N, classes) probabilities."""
        return self(*(field for field in batch if field.ndim == 2)).softmax(1)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), self.lr)

    def _step(self, stage: str, batch: Sequence[Tensor]) -> Tensor:
        *inputs, labels = batch
        logits = self(*inputs)
        loss = functional.cross_entropy(logits, labels)
        accuracy = self.accuracy[f"{stage}_acc"]
        accuracy(logits, labels)
        self.log(f"{stage}_loss", loss, prog_bar=True, batch_size=len(labels), sync_dist=stage != "train")
        self.log(f"{stage}_acc", accuracy, prog_bar=True, batch_size=len(labels))  # type: ignore[arg-type]
        return loss
