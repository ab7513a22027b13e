"""A model for the pipelines that yield no labels."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torchmetrics import MeanMetric

from lightning_data.errors import check_count
from lightning_data.models.batches import as_floats, images_of
from lightning_data.models.sets import log_at, metric_at, training_parts


class Autoencoder(LightningModule):
    """A small MLP that reconstructs its input. It finds the images in any tuple or dict, and steps once per substep.

    Args:
        dims: The shape of one input row. The command line takes it from the data.
        latent_size: The length of the code.
        width: The hidden units of the encoder, and of the decoder.
        learning_rate: Adam's.
    """

    def __init__(
        self, dims: Sequence[int], latent_size: int = 32, width: int = 256, learning_rate: float = 1e-3
    ) -> None:
        super().__init__()
        check_count("latent_size", latent_size)
        check_count("width", width)
        self.save_hyperparameters()
        self.automatic_optimization = False
        self.dims, self.learning_rate, size = tuple(dims), learning_rate, math.prod(dims)
        self.encoder = nn.Sequential(nn.Flatten(), nn.Linear(size, width), nn.ReLU(), nn.Linear(width, latent_size))
        self.decoder = nn.Sequential(nn.Linear(latent_size, width), nn.ReLU(), nn.Linear(width, size))
        self.means = nn.ModuleDict({name: MeanMetric(nan_strategy="disable") for name in ("val_loss", "test_loss")})

    def forward(self, images: Tensor) -> Tensor:
        """The reconstructions of (N, *dims) floats."""
        return self.decoder(self.encoder(images)).view(images.shape)

    def training_step(self, batch: Any) -> None:
        """One step of the optimiser on the mean squared error, for each substep and each training set."""
        optimizer: Any = self.optimizers()
        for _, part in training_parts(self, batch):
            pixels = images_of(part, self.dims)
            substeps = pixels if pixels.ndim > len(self.dims) + 1 else [pixels]
            for images in substeps:
                loss = self._errors(images).mean()
                optimizer.zero_grad()
                self.manual_backward(loss)
                optimizer.step()
        self.log("train_loss", loss, prog_bar=True, batch_size=len(images))

    def validation_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> None:
        """Log ``val_loss``."""
        self._evaluate("val_loss", batch, dataloader_idx)

    def test_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> None:
        """Log ``test_loss``."""
        self._evaluate("test_loss", batch, dataloader_idx)

    def predict_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> Tensor:
        """(N, latent_size) codes."""
        return self.encoder(as_floats(images_of(batch, self.dims), self.dtype))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """Adam, at a constant rate."""
        return torch.optim.Adam(self.parameters(), self.learning_rate)

    def _errors(self, images: Tensor) -> Tensor:
        images = as_floats(images, self.dtype)
        return (self(images) - images).square().flatten(1).mean(1)

    def _evaluate(self, name: str, batch: Any, dataloader_idx: int = 0) -> None:
        images = images_of(batch, self.dims)
        mean = metric_at(self.means, name, dataloader_idx)
        mean.update(self._errors(images))
        log_at(self, {name: mean}, dataloader_idx, prog_bar=True, batch_size=len(images))
