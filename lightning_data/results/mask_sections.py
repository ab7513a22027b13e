"""What a report says of predicted masks."""

import heapq
from typing import NamedTuple

import numpy as np
import torch

from lightning_data.decoding.mask_fit import fitted
from lightning_data.explore.parts import Part
from lightning_data.explore.tiles import Tile
from lightning_data.results import markup
from lightning_data.results.outputs import Collector, Outputs
from lightning_data.targets.target import UNLABELLED
from lightning_data.tasks.segmentation.batcher import masks_of
from lightning_data.tasks.segmentation.scoring import PixelScores, pixel_confusions

_MOST_IMAGES = 12


class _Mistaken(NamedTuple):
    """An image with wrong pixels. Of two, the greater has the larger share of them, or else the earlier place."""

    wrong_share: float
    minus_place: int
    predicted: np.ndarray


class MaskTally:
    """Adds up the confusions of predicted masks as they come, and keeps only the worst of the masks themselves.

    Attributes:
        matrix: (C, C) pixels by true and predicted class.
    """

    def __init__(self, collector: Collector) -> None:
        self._rows, self._names = collector.rows, collector.learnt.names
        self._source, self._masks = collector.source, masks_of(collector.source)
        self.matrix = np.zeros((len(self._names),) * 2, np.int64)
        self._worst: list[_Mistaken] = []
        if self._masks.class_count() > len(self._names):
            raise ValueError(f"The model has {len(self._names)} classes, but the data has {self._masks.class_count()}.")

    def add(self, outputs: Outputs) -> None:
        """Compare some images' predicted labels with their masks."""
        for place, predicted in zip(outputs.places.tolist(), outputs.values, strict=True):
            row = int(self._rows[place])
            if not self._masks.labelled()[row]:
                continue
            pair = torch.tensor(self._truth(row, predicted)), torch.from_numpy(predicted)
            own = pixel_confusions(*pair, len(self._names), self._masks.ignore_index).numpy()
            self.matrix += own
            if own.trace() < own.sum():
                mistaken = _Mistaken(1 - PixelScores(own).accuracy, -place, predicted)
                self._worst = heapq.nlargest(_MOST_IMAGES, [*self._worst, mistaken])

    def worst_images(self, part: Part) -> str:
        """A section that has each of the worst images twice: with its true mask, and with the predicted one."""
        pairs = []
        for wrong_share, minus_place, predicted in self._worst:
            row = int(self._rows[-minus_place])
            name, pixels, truth = part.name_of(row), part.content(row), self._truth(row, predicted).astype(np.int64)
            if not isinstance(pixels, np.ndarray):
                continue
            truth[truth == self._masks.ignore_index] = UNLABELLED
            true = Tile.of(pixels, ["true", name]).with_labels(truth, self._names)
            caption = ["predicted", f"{wrong_share:.1%} wrong"]
            pairs.append(markup.gallery([true, Tile.of(pixels, caption).with_labels(predicted, self._names)]))
        remark = "Those with the largest share of wrong pixels. Wrong masks often show up here."
        return markup.section("Worst images", remark if pairs else "There are none.", markup.side_by_side(pairs))

    def _truth(self, row: int, predicted: np.ndarray) -> np.ndarray:
        """A row's true labels, turned as its image is."""
        return fitted(self._masks.labels(np.array([row]))[0], predicted, self._source, row)
