"""An object detector."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from lightning_data.datamodules.base import DataModule
from lightning_data.errors import check_choice, check_count
from lightning_data.tasks.detection.layouts.base import Sample
from lightning_data.tasks.detection.task import Detection

_REPORTED = ("map", "map_50", "map_75", "map_small", "map_medium", "map_large")
_RECALLS = np.linspace(0, 1, 101).tolist()  # pycocotools' own: torchmetrics rounds them to float32, and scores move


class Detector(LightningModule):
    """One of torchvision's detectors. It trains with AdamW, and reports COCO's mean average precision.

    It takes batches in any ``target_format``, from the DataModule that the Trainer is given. Only for
    ``"torchvision"`` does the network resize and normalise images by itself.

    Args:
        num_classes: The DataModule's `num_classes`. The command line takes it from the data.
        architecture: The name of a Faster R-CNN, RetinaNet or FCOS in ``torchvision.models.detection``.
        pretrained_backbone: Start from ImageNet weights, which torchvision downloads.
        min_size: The network resizes the short side to this. By default the architecture's own.
        max_size: Its cap on the long side, likewise.
        learning_rate: AdamW's.
        weight_decay: AdamW's.
    """

    def __init__(
        self,
        num_classes: int,
        architecture: str = "fasterrcnn_mobilenet_v3_large_320_fpn",
        pretrained_backbone: bool = False,
        min_size: int | None = None,
        max_size: int | None = None,
        learning_rate: float = 1e-4,
        weight_decay: float = 1e-4,
    ) -> None:
        from torchvision import models

        super().__init__()
        check_count("num_classes", num_classes)
        names = models.list_models(models.detection, include=["fasterrcnn_*", "retinanet_*", "fcos_*"])
        check_choice("architecture", architecture, names)
        self.save_hyperparameters()
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        sizes = {name: side for name, side in (("min_size", min_size), ("max_size", max_size)) if side is not None}
        self.network = models.get_model(
            architecture,
            weights_backbone="DEFAULT" if pretrained_backbone else None,
            num_classes=num_classes + 1,  # a background of its own, as not every format has one
            **sizes,
        )
        self._seen: list[tuple[dict[str, Tensor], dict[str, Tensor]]] = []

    def setup(self, stage: str) -> None:
        """Leave resizing and normalising to the DataModule, where its format does them."""
        if self._data._options.target_format != "torchvision":
            self.network.transform.normalize, self.network.transform.resize = _same_image, _same_sample

    def training_step(self, batch: Any) -> Tensor:
        """The sum of the network's losses. Crowd boxes are left out."""
        samples = self._data.samples(batch)
        targets = [
            {
                "boxes": torch.tensor(sample.xyxy[~sample.crowd], dtype=torch.float32, device=self.device),
                "labels": torch.tensor(sample.labels[~sample.crowd] + 1, device=self.device),
            }
            for sample in samples
        ]
        loss = torch.stack([*self.network([sample.pixels for sample in samples], targets).values()]).sum()
        self.log("train_loss", loss, prog_bar=True, batch_size=len(samples))
        return loss

    def validation_step(self, batch: Any) -> None:
        """Gather what ``val_map`` and its kin need."""
        self._evaluate(batch)

    def test_step(self, batch: Any) -> None:
        """Gather what ``test_map`` and its kin need."""
        self._evaluate(batch)

    def on_validation_epoch_end(self) -> None:
        """Log ``val_map``, ``val_map_50``, ``val_map_75``, and ``val_map_small``, ``_medium`` and ``_large``."""
        self._report("val")

    def on_test_epoch_end(self) -> None:
        """Log the same for the test split."""
        self._report("test")

    def predict_step(self, batch: Any) -> list[dict[str, Any]]:
        """COCO result records."""
        samples = self._data.samples(batch)
        found = self._detect(samples)
        columns = ([one[name] for one in found] for name in ("boxes", "scores", "labels"))
        return self._data.to_coco([sample.image_id for sample in samples], *columns, box_format="xyxy")

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """AdamW, at a constant rate."""
        return torch.optim.AdamW(self.parameters(), self.learning_rate, weight_decay=self.weight_decay)

    @property
    def _data(self) -> DataModule:
        data = getattr(self.trainer, "datamodule", None)
        if not (isinstance(data, DataModule) and isinstance(data._task, Detection)):
            raise ValueError("Detector needs a DataModule with boxes, as in trainer.fit(model, CocoDataModule(...)).")
        return data

    def _detect(self, samples: Sequence[Sample]) -> list[dict[str, Tensor]]:
        """For each image, on the CPU: ``boxes`` in its original pixels, ``scores``, and the batch's ``labels``."""
        found = self.network([sample.pixels for sample in samples])
        ids, boxes = [sample.image_id for sample in samples], [one["boxes"] for one in found]
        original = self._data.original_boxes(ids, boxes, box_format="xyxy_transformed")
        results = []
        for one, xyxy in zip(found, original, strict=True):
            result = {"boxes": xyxy, "scores": one["scores"].float().cpu(), "labels": one["labels"].cpu() - 1}
            results.append({name: column[result["labels"] >= 0] for name, column in result.items()})
        return results

    def _evaluate(self, batch: Any) -> None:
        samples = self._data.samples(batch)
        truth = self._data.ground_truth([sample.image_id for sample in samples])
        self._seen += zip(self._detect(samples), truth, strict=True)

    def _report(self, stage: str) -> None:
        from torchmetrics.detection import MeanAveragePrecision

        # The metric's own gathering goes image by image, so it needs every device to have seen equally many.
        ranks: list[Any] = [self._seen] * self.trainer.world_size
        if len(ranks) > 1:
            torch.distributed.all_gather_object(ranks, self._seen)
        metric, self._seen = MeanAveragePrecision(rec_thresholds=_RECALLS, sync_on_compute=False), []
        metric.update(*map(list, zip(*chain(*ranks), strict=True)))
        values = metric.compute()
        for name in _REPORTED:
            self.log(f"{stage}_{name}", values[name].item(), prog_bar=name == "map", sync_dist=True)


def _same_image(image: Tensor) -> Tensor:
    return image


def _same_sample(image: Tensor, target: Any = None) -> tuple[Tensor, Any]:
    return image, target
