"""The scores of semantic segmentation. All of them follow from one confusion matrix over a split's pixels."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


def pixel_confusions(truth: Tensor, predicted: Tensor, num_classes: int, ignore_index: int) -> Tensor:
    """(C, C) int64 counts of pixels by true and predicted label. Those whose true one is ignored are left out."""
    truth, size = truth.long(), num_classes**2
    cells = torch.where(truth == ignore_index, size, truth * num_classes + predicted.long())
    return torch.bincount(cells.flatten(), minlength=size + 1)[:size].view(num_classes, num_classes)


@dataclass(frozen=True)
class PixelScores:
    """The scores of a (C, C) matrix from `pixel_confusions`. A score that would divide by zero is NaN."""

    matrix: np.ndarray

    @property
    def pixels(self) -> np.ndarray:
        """(C,) how many pixels truly have each class."""
        return self.matrix.sum(1)

    @property
    def iou(self) -> np.ndarray:
        """(C,) each class's intersection over union."""
        return self._right_among(self.pixels + self.matrix.sum(0) - self.matrix.diagonal())

    @property
    def precision(self) -> np.ndarray:
        """(C,) the share of the pixels predicted as each class that have it."""
        return self._right_among(self.matrix.sum(0))

    @property
    def recall(self) -> np.ndarray:
        """(C,) the share of each class's pixels that are predicted as it."""
        return self._right_among(self.pixels)

    @property
    def mean_iou(self) -> float:
        """The mean IoU of the classes that are in the truth or in the predictions."""
        return float(np.nanmean(self.iou)) if self.matrix.any() else np.nan

    @property
    def accuracy(self) -> float:
        """The share of all pixels that are predicted rightly."""
        return float(self.matrix.trace() / self.matrix.sum()) if self.matrix.any() else np.nan

    def _right_among(self, totals: np.ndarray) -> np.ndarray:
        return self.matrix.diagonal() / np.where(totals > 0, totals, np.nan)
