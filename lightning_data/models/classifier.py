"""An image classifier."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from lightning_data.errors import check_count, warn
from lightning_data.models.batches import as_floats, images_of_any_size, views_of
from lightning_data.models.objectives import Supervised
from lightning_data.models.optimizer import one_cycle_adamw
from lightning_data.models.restoring import Restorable, is_restoring
from lightning_data.models.sets import log_at, training_parts
from lightning_data.targets.target import LabelKind
from lightning_data.weights import is_timm_model

_USUAL_WIDTH = 16


class Classifier(Supervised, Restorable):
    """A small CNN for images, an MLP for flat rows, or a model of timm or transformers. It trains with AdamW.

    Batches are ``(image, label)``, or dicts with the key ``"label"``. Labels may be mixed. Substeps are joined.
    In evaluation and prediction, the results for several `Views` of an image are averaged.

    Args:
        num_classes: The number of classes, or of values to regress. The command line takes it from the data.
        dims: The shape of one input row. Likewise.
        backbone: The name of a timm model, or ``"owner/name"`` of one on the Hugging Face hub, in place
            of the small network.
        pretrained: Start from the backbone's published weights.
        width: The channels of the small CNN's first layer. The MLP has 16 times as many hidden units.
        learning_rate: At its peak.
        weight_decay: AdamW's.
        task: ``"multiclass"``, ``"multilabel"`` or ``"regression"``. By default that of the Trainer's DataModule.
    """

    def __init__(
        self,
        num_classes: int,
        dims: Sequence[int],
        backbone: str | None = None,
        pretrained: bool = False,
        width: int = _USUAL_WIDTH,
        learning_rate: float = 5e-3,
        weight_decay: float = 0.05,
        task: LabelKind | None = None,
    ) -> None:
        super().__init__()
        if num_classes == 0:
            raise ValueError(
                'num_classes=0 must be at least 1. If the labels are values, give the data task="regression".'
            )
        check_count("num_classes", num_classes)
        check_count("width", width)
        if pretrained and backbone is None:
            raise ValueError('pretrained=True needs a backbone, such as "resnet18.a1_in1k".')
        if backbone is not None and width != _USUAL_WIDTH:
            warn(f"width={width} has no effect beside a backbone. It is for the small network, so leave it out.")
        self.save_hyperparameters()
        self.dims, self.learning_rate, self.weight_decay = tuple(dims), learning_rate, weight_decay
        if backbone is not None:
            is_restored = is_restoring() and type(self) is Classifier  # a subclass may save only some weights
            self.network = _backbone(backbone, pretrained and not is_restored, self.dims, num_classes)
        elif len(dims) == 3:
            self.network = _cnn(self.dims, width, num_classes)
        else:
            self.network = _mlp(self.dims, width, num_classes)
        self._set_task(task, num_classes)

    def forward(self, images: Tensor) -> Tensor:
        """(N, classes) logits; for regression, values in the labels' own units."""
        if images.ndim != len(self.dims) + 1:  # one image, or substeps
            images = images.reshape(-1, *images.shape[-len(self.dims) :])
        outputs = self.network(as_floats(images, self.dtype))
        return self.objective(getattr(outputs, "logits", outputs))

    def training_step(self, batch: Any) -> Tensor:
        """The mean loss. Several training sets count equally."""
        losses, rows = [], 0
        for _, part in training_parts(self, batch):
            logits = self(images_of_any_size(part, self.dims))
            losses.append(self._loss(logits, _labels(part)))
            rows += len(logits)
        loss = torch.stack(losses).mean()
        self.log("train_loss", loss, prog_bar=True, batch_size=rows)
        return loss

    def validation_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> None:
        """Log ``val_loss``, and ``val_accuracy``, ``val_f1`` or ``val_mae``."""
        self._evaluate("val", batch, dataloader_idx)

    def test_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> None:
        """Log the same for the test split."""
        self._evaluate("test", batch, dataloader_idx)

    def predict_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> Tensor:
        """(N, classes) probabilities, or values."""
        return self.objective.predictions([self(view) for view in views_of(batch, self.dims)])

    def configure_optimizers(self) -> OptimizerLRScheduler:
        """AdamW. Its rate rises and then falls in straight lines, unless the run has no end."""
        return one_cycle_adamw(self, self.learning_rate, self.weight_decay)

    def _evaluate(self, stage: str, batch: Any, dataloader_idx: int = 0) -> None:
        views = [self(view) for view in views_of(batch, self.dims)]
        metrics = self.objective.evaluate(stage, views, _labels(batch), dataloader_idx)
        log_at(self, metrics, dataloader_idx, prog_bar=True, batch_size=len(views[0]))


def _labels(batch: Any) -> Tensor:
    try:
        return batch["label" if isinstance(batch, Mapping) else 1]
    except LookupError:
        raise ValueError('Classifier needs returns=("image", "label"), or a mapping with the key "label".') from None


def _cnn(dims: Sequence[int], width: int, num_classes: int) -> nn.Module:
    stride = max(1, min(dims[1:]) // 32)  # so that large images cost about as much as small ones
    layers: list[nn.Module] = [nn.Conv2d(dims[0], width, stride + 2, stride, padding=1, bias=False)]
    for channels in width, 2 * width:
        layers += [nn.MaxPool2d(2, ceil_mode=True), nn.BatchNorm2d(channels), nn.ReLU()]
        layers.append(nn.Conv2d(channels, 2 * channels, 3, padding=1, bias=False))
    grid = [math.ceil(side // stride / 4) for side in dims[1:]]
    head = nn.Linear(4 * width * math.prod(grid), num_classes)
    return nn.Sequential(*layers, nn.BatchNorm2d(4 * width), nn.ReLU(), _FlatGrid(grid), head)


class _FlatGrid(nn.Module):
    """Flattens feature maps. Those of images of another size are first averaged to the grid that the head expects."""

    def __init__(self, grid: list[int]) -> None:
        super().__init__()
        self.grid = grid

    def forward(self, maps: Tensor) -> Tensor:
        if list(maps.shape[2:]) != self.grid:
            maps = nn.functional.adaptive_avg_pool2d(maps, (self.grid[0], self.grid[1]))
        return maps.flatten(1)


def _mlp(dims: Sequence[int], width: int, num_classes: int) -> nn.Module:
    hidden = 16 * width
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(dims), hidden), nn.ReLU(), nn.Linear(hidden, num_classes))


def _backbone(name: str, pretrained: bool, dims: Sequence[int], num_classes: int) -> nn.Module:
    repository = name.removeprefix("hf-hub:")
    if "/" not in name or name.startswith(("timm/", "local-dir:", "hf_hub:")) or "@" in name:
        return _timm_model(name, pretrained, dims, num_classes)
    try:
        is_timm = is_timm_model(repository, None)
    except OSError as error:
        raise ValueError(f"backbone={name!r} cannot be fetched from the Hugging Face hub: {error}") from error
    if is_timm:
        return _timm_model(f"hf-hub:{repository}", pretrained, dims, num_classes)
    try:
        from transformers import AutoConfig, AutoModelForImageClassification
    except ImportError:
        raise ValueError(f'backbone={name!r} needs transformers: pip install ".[transformers]".') from None
    config = AutoConfig.from_pretrained(repository, num_labels=num_classes)
    channels = getattr(config, "num_channels", dims[0])
    if len(dims) != 3 or dims[0] != channels:
        raise ValueError(
            f"backbone={name!r} takes {channels} x H x W images, not rows of the shape {dims}. Give the data "
            f"channels={channels} and no Flatten, or choose one of timm's models, which take any number of channels."
        )
    if not pretrained:
        return AutoModelForImageClassification.from_config(config)
    return AutoModelForImageClassification.from_pretrained(
        repository, config=config, ignore_mismatched_sizes=True
    ).train()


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
