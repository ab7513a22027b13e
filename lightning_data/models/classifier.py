"""An image classifier."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torchmetrics import MeanMetric

from lightning_data.errors import check_count
from lightning_data.models.batches import as_floats, images_of

_RISE = 0.2  # the share of the run over which the learning rate rises


class Classifier(LightningModule):
    """A small CNN for images, an MLP for flat rows, or any timm model. It trains with AdamW, in one cycle.

    Batches are ``(image, label)``, or dicts with the key ``"label"``. Labels may be mixed. Substeps are joined.

    Args:
        num_classes: The number of classes. The command line takes it from the data.
        dims: The shape of one input row. Likewise.
        backbone: The name of a timm model, in place of the small network.
        pretrained: Start from the backbone's published weights.
        width: The channels of the small CNN's first layer. The MLP has 16 times as many hidden units.
        learning_rate: At its peak.
        weight_decay: AdamW's.
    """

    def __init__(
        self,
        num_classes: int,
        dims: Sequence[int],
        backbone: str | None = None,
        pretrained: bool = False,
        width: int = 16,
        learning_rate: float = 5e-3,
        weight_decay: float = 0.05,
    ) -> None:
        super().__init__()
        check_count("num_classes", num_classes)
        check_count("width", width)
        if pretrained and backbone is None:
            raise ValueError('pretrained=True needs a backbone, such as "resnet18.a1_in1k".')
        self.save_hyperparameters()
        self.dims, self.learning_rate, self.weight_decay = tuple(dims), learning_rate, weight_decay
        if backbone is not None:
            self.network = _timm_model(backbone, pretrained, self.dims, num_classes)
        else:
            self.network = (_cnn if len(dims) == 3 else _mlp)(self.dims, width, num_classes)
        # Unlike logged numbers, metrics average exactly over devices that have different numbers of rows.
        names = "val_loss", "val_accuracy", "test_loss", "test_accuracy"
        self.means = nn.ModuleDict({name: MeanMetric(nan_strategy="disable") for name in names})

    def forward(self, images: Tensor) -> Tensor:
        """(N, classes) logits."""
        return self.network(as_floats(images, self.dtype).reshape(-1, *self.dims))

    def training_step(self, batch: Any) -> Tensor:
        """The mean cross-entropy."""
        logits, labels = self._logits_and_labels(batch)
        loss = cross_entropy(logits, labels)
        self.log("train_loss", loss, prog_bar=True, batch_size=len(labels))
        return loss

    def validation_step(self, batch: Any) -> None:
        """Log ``val_loss`` and ``val_accuracy``."""
        self._evaluate("val", batch)

    def test_step(self, batch: Any) -> None:
        """Log ``test_loss`` and ``test_accuracy``."""
        self._evaluate("test", batch)

    def predict_step(self, batch: Any) -> Tensor:
        """(N, classes) probabilities."""
        return self(images_of(batch, self.dims)).softmax(1)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        """AdamW. Its rate rises and then falls in straight lines, unless the run has no end."""
        optimizer = torch.optim.AdamW(self.parameters(), self.learning_rate, weight_decay=self.weight_decay)
        steps = self.trainer.estimated_stepping_batches
        if not 0 < steps < math.inf:
            return optimizer
        cycle = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: max(0, min((step + 1) / _RISE, (steps - step) / (1 - _RISE), steps)) / steps
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": cycle, "interval": "step"}}

    def _logits_and_labels(self, batch: Any) -> tuple[Tensor, Tensor]:
        logits = self(images_of(batch, self.dims))
        try:
            labels = batch["label" if isinstance(batch, Mapping) else 1]
        except LookupError:
            raise ValueError(
                'Classifier needs returns=("image", "label"), or a mapping with the key "label".'
            ) from None
        return logits, labels.reshape(logits.shape if labels.is_floating_point() else -1)

    def _evaluate(self, stage: str, batch: Any) -> None:
        logits, labels = self._logits_and_labels(batch)
        values = {"loss": cross_entropy(logits, labels, reduction="none"), "accuracy": logits.argmax(1) == labels}
        for name, value in values.items():
            mean: Any = self.means[f"{stage}_{name}"]
            mean.update(value.float())
            self.log(f"{stage}_{name}", mean, prog_bar=True, batch_size=len(labels))


def _cnn(dims: Sequence[int], width: int, num_classes: int) -> nn.Module:
    stride = max(1, min(dims[1:]) // 32)  # so that large images cost about as much as small ones
    layers: list[nn.Module] = [nn.Conv2d(dims[0], width, stride + 2, stride, padding=1, bias=False)]
    for channels in width, 2 * width:
        layers += [nn.MaxPool2d(2, ceil_mode=True), nn.BatchNorm2d(channels), nn.ReLU()]
        layers.append(nn.Conv2d(channels, 2 * channels, 3, padding=1, bias=False))
    grid = [math.ceil(side // stride / 4) for side in dims[1:]]
    head = nn.Linear(4 * width * math.prod(grid), num_classes)
    return nn.Sequential(*layers, nn.BatchNorm2d(4 * width), nn.ReLU(), nn.Flatten(), head)


def _mlp(dims: Sequence[int], width: int, num_classes: int) -> nn.Module:
    hidden = 16 * width
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(dims), hidden), nn.ReLU(), nn.Linear(hidden, num_classes))


def _timm_model(name: str, pretrained: bool, dims: Sequence[int], num_classes: int) -> nn.Module:
    try:
        import timm
    except ImportError:
        raise ValueError(f'backbone={name!r} needs timm: pip install ".[timm]".') from None
    if len(dims) != 3:
        raise ValueError(f"backbone={name!r} takes C x H x W images, not rows of the shape {dims}. Remove Flatten.")
    try:
        return timm.create_model(name, pretrained=pretrained, in_chans=dims[0], num_classes=num_classes)
    except RuntimeError as error:
        raise ValueError(f"backbone={name!r}: {error}. timm.list_models() has the names.") from error
