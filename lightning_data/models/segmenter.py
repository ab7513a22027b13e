"""A model for semantic segmentation."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.nn import functional
from torchmetrics import Metric

from lightning_data.datamodules.base import DataModule
from lightning_data.errors import check_count, warn
from lightning_data.models.batches import as_floats
from lightning_data.models.optimizer import one_cycle_adamw
from lightning_data.models.restoring import Restorable, is_restoring
from lightning_data.models.segmentation_networks import UNET, UNet, published_network
from lightning_data.models.sets import data_at, data_of_stage, log_at, metric_at, training_parts
from lightning_data.tasks.fields import field_names
from lightning_data.tasks.segmentation.placement import image_sizes
from lightning_data.tasks.segmentation.predictions import logits_of, original_labels
from lightning_data.tasks.segmentation.scoring import PixelScores, pixel_confusions
from lightning_data.tasks.segmentation.task import Segmentation

_USUAL_WIDTH = 16
_USUAL_IGNORE_INDEX = 255


class Segmenter(Restorable):
    """A small U-Net, or a network of torchvision or transformers. It trains with AdamW and cross-entropy.

    Batches have an image and a mask. If ``returns`` also names ``"original_mask"`` and ``"placement"``, predictions
    are scored against each mask at its own size, as benchmarks do it.

    Args:
        num_classes: The DataModule's `num_classes`. The command line takes it from the data.
        dims: The shape of one image, of which only the channels count. Likewise.
        architecture: ``"unet"``; a name in ``torchvision.models.segmentation``, such as ``"deeplabv3_resnet50"``; or
            for transformers, ``"owner/name"`` on the Hugging Face hub or the path of a folder.
        pretrained: Start from published weights: for torchvision those of the backbone on ImageNet.
        width: The channels of the U-Net's first level, 16 by default.
        learning_rate: At its peak.
        weight_decay: AdamW's.
        ignore_index: The label of pixels that do not count. By default that of the Trainer's DataModule, else 255.
    """

    def __init__(
        self,
        num_classes: int,
        dims: Sequence[int | None] = (3, None, None),
        architecture: str = UNET,
        pretrained: bool = False,
        width: int | None = None,
        learning_rate: float = 5e-3,
        weight_decay: float = 0.05,
        ignore_index: int | None = None,
    ) -> None:
        super().__init__()
        check_count("num_classes", num_classes)
        if len(dims) != 3 or dims[0] is None:
            raise ValueError(f"dims={dims} must be the channels, height and width of an image, as the data's dims is.")
        self.save_hyperparameters()
        self.num_classes, self.learning_rate, self.weight_decay = num_classes, learning_rate, weight_decay
        if architecture == UNET:
            if pretrained:
                raise ValueError('pretrained=True needs an architecture with weights, such as "deeplabv3_resnet50".')
            width = _USUAL_WIDTH if width is None else width
            check_count("width", width)
            self.network: torch.nn.Module = UNet(dims[0], num_classes, width)
        elif width is not None:
            raise ValueError(f'width is for the U-Net, not for "{architecture}". Leave it out.')
        else:
            is_restored = is_restoring() and type(self) is Segmenter  # a subclass may save only some weights
            self.network = published_network(architecture, pretrained and not is_restored, dims[0], num_classes)
        self._chosen_ignore_index = ignore_index
        self.ignore_index = _USUAL_IGNORE_INDEX if ignore_index is None else ignore_index
        self._totals = torch.nn.ModuleDict({"pixels": _PixelTotals(num_classes)})
        self._evaluated: set[int] = set()  # the sets that this pass has met

    def setup(self, stage: str) -> None:
        """Take over the ``ignore_index`` of the Trainer's DataModule, if that fits the model."""
        for number, data in enumerate(data_of_stage(self, stage)):
            task = _task_of(data)
            if stage != "predict":
                self._check_data(data, field_names(task.returns))
                if number > 0 and data._shared_options.ignore_index != self.ignore_index:
                    raise ValueError("The data sets differ in ignore_index. Give all the same.")
                self.ignore_index = data._shared_options.ignore_index

    def forward(self, images: Tensor) -> Tensor:
        """(N, classes, H, W) logits, at the size of the (N, C, H, W) images."""
        images = images.reshape(-1, *images.shape[-3:])  # one image, or substeps
        logits = logits_of(self.network(as_floats(images, self.dtype)))
        if logits.shape[-2:] == images.shape[-2:]:
            return logits
        return functional.interpolate(logits, images.shape[-2:], mode="bilinear", align_corners=False)

    def training_step(self, batch: Any) -> Tensor:
        """The mean loss of the pixels that are not ignored, and 0 if there are none. Substeps are joined."""
        losses, rows = [], 0
        for data, part in training_parts(self, batch):
            fields = _fields(part, data)
            masks = fields["mask"].flatten(0, -3)
            total, pixels = self._summed_loss(self(fields["image"]), masks)
            losses.append(total / pixels.clamp(min=1))
            rows += len(masks)
        loss = torch.stack(losses).mean()
        self.log("train_loss", loss, prog_bar=True, batch_size=rows)
        return loss

    def validation_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> None:
        """Add a batch to the split's confusion matrix."""
        self._evaluate(batch, dataloader_idx)

    def test_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> None:
        """Add a batch to the split's confusion matrix."""
        self._evaluate(batch, dataloader_idx)

    def on_validation_start(self) -> None:
        """Forget the pixels of any earlier pass, also of one that was interrupted."""
        self._evaluated.clear()
        for totals in self._totals.values():
            totals.reset()  # type: ignore[operator]

    on_test_start = on_validation_start

    def on_validation_epoch_end(self) -> None:
        """Log ``val_miou``, ``val_pixel_accuracy`` and ``val_loss``, over all pixels of the split."""
        self._report("val")

    def on_test_epoch_end(self) -> None:
        """Log the same for the test split."""
        self._report("test")

    def predict_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> Tensor:
        """(N, classes, H, W) logits, at the size of the batch's images."""
        data = data_at(self, dataloader_idx)
        return self._unpadded_logits(_fields(batch, data), data)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        """AdamW. Its rate rises and then falls in straight lines, unless the run has no end."""
        return one_cycle_adamw(self, self.learning_rate, self.weight_decay)

    def _check_data(self, data: DataModule, names: Sequence[str]) -> None:
        ignore_index = data._shared_options.ignore_index
        if self._chosen_ignore_index not in (None, ignore_index):
            raise ValueError(
                f"The model has ignore_index={self._chosen_ignore_index}, but the data has {ignore_index}. Leave out "
                "the model's."
            )
        if data.num_classes > self.num_classes:
            raise ValueError(f"The model has num_classes={self.num_classes}, but the data has {data.num_classes}.")
        if "image" not in names or "mask" not in names or ("original_mask" in names and "placement" not in names):
            raise ValueError(
                'Segmenter needs returns=("image", "mask"), or to score masks at their own size, '
                'returns=("image", "mask", "original_mask", "placement").'
            )

    def _unpadded_logits(self, fields: Mapping[str, Any], data: DataModule | None) -> Tensor:
        """The logits of an evaluation batch. With ``placement``, each image has those that it would have alone.

        Padding changes the scores near an image's edge, and depends on the other images of the batch.
        """
        images = fields["image"]
        if "placement" not in fields:
            return self(images)
        least_size = (1, 1) if data is None else _task_of(data).least_eval_size
        sizes = np.maximum(image_sizes(fields["placement"]), least_size)
        if (sizes == images.shape[-2:]).all():
            return self(images)
        padded = []
        for image, (height, width) in zip(images, sizes.tolist(), strict=True):
            logits = self(image[:, :height, :width])
            padded.append(functional.pad(logits, (0, image.shape[2] - width, 0, image.shape[1] - height)))
        return torch.cat(padded)

    def _summed_loss(self, logits: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        """The sum of the losses of the pixels that count, and their number."""
        losses = functional.cross_entropy(logits.float(), masks, ignore_index=self.ignore_index, reduction="none")
        return losses.sum(), (masks != self.ignore_index).sum()

    def _evaluate(self, batch: Any, dataloader_idx: int) -> None:
        data = data_at(self, dataloader_idx)
        fields = _fields(batch, data)
        logits = self._unpadded_logits(fields, data)
        if fields.get("original_mask") is None:
            pairs: Any = [(fields["mask"], logits.max(1).indices)]
        else:
            pairs = zip(fields["original_mask"], original_labels(logits, fields["placement"]), strict=True)
        matrices = [pixel_confusions(true, found, self.num_classes, self.ignore_index) for true, found in pairs]
        self._evaluated.add(dataloader_idx)
        totals = metric_at(self._totals, "pixels", dataloader_idx)
        totals.update(torch.stack(matrices).sum(0), *self._summed_loss(logits, fields["mask"]))

    def _report(self, stage: str) -> None:
        for dataloader_idx in sorted(self._evaluated):
            self._report_set(stage, dataloader_idx)

    def _report_set(self, stage: str, dataloader_idx: int) -> None:
        confusions, loss = metric_at(self._totals, "pixels", dataloader_idx).compute()
        scores = PixelScores(confusions.numpy(force=True))
        miou, accuracy = scores.mean_iou, scores.accuracy
        if not confusions.any():
            miou = accuracy = 0.0
            warn(f"Every pixel of the {stage} batches is ignored or has no mask, so their scores are logged as 0.")
        # Every rank has the same figures. Their maximum, unlike their mean, is not rounded.
        for name, value in {"miou": miou, "pixel_accuracy": accuracy, "loss": loss.item()}.items():
            log_at(
                self,
                {f"{stage}_{name}": value},
                dataloader_idx,
                prog_bar=name == "miou",
                sync_dist=True,
                reduce_fx="max",
            )


def _task_of(data: DataModule) -> Segmentation:
    task = data._batch_task.leading
    if not isinstance(task, Segmentation):
        raise ValueError("Segmenter needs a DataModule with masks, such as SegmentationDataModule.")
    return task


def _fields(batch: Any, data: DataModule | None) -> Mapping[str, Any]:
    """A batch's values by the names of their fields. Without a DataModule, a tuple starts with image and mask."""
    names = None if data is None else field_names(_task_of(data).returns)
    if isinstance(batch, Mapping):
        return batch if names is None else dict(zip(names, batch.values(), strict=True))
    return dict(zip(names or ("image", "mask"), batch, strict=False))


class _PixelTotals(Metric):
    """A confusion matrix and a loss, summed over batches and ranks."""

    confusions: Tensor
    loss: Tensor
    pixels: Tensor

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.add_state("confusions", torch.zeros(num_classes, num_classes, dtype=torch.int64), "sum")
        self.add_state("loss", torch.tensor(0.0), "sum")
        self.add_state("pixels", torch.tensor(0), "sum")

    def update(self, confusions: Tensor, loss: Tensor, pixels: Tensor) -> None:
        self.confusions += confusions
        self.loss += loss
        self.pixels += pixels

    def compute(self) -> tuple[Tensor, Tensor]:
        return self.confusions, self.loss / self.pixels.clamp(min=1)
