"""The boxes of a detection source, as columns."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Annotations:
    """M boxes on N images, in the order of the images. Every box lies within its image and has an area.

    Attributes:
        offsets: (N + 1,) where each image's boxes begin.
        image_ids: (N,) int64.
        sizes: (N, 2) height and width of each image in the frame that its boxes are in.
        xyxy: (M, 4) pixels.
        labels: (M,) places in the source's `classes`, from 0.
        area: (M,) square pixels.
        crowd: (M,) bool.
        ids: (M,) int64.
        category_ids: (classes,) int64, the data's own id of each class.
    """

    offsets: np.ndarray
    image_ids: np.ndarray
    sizes: np.ndarray
    xyxy: np.ndarray
    labels: np.ndarray
    area: np.ndarray
    crowd: np.ndarray
    ids: np.ndarray
    category_ids: np.ndarray

    def boxes_of(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the boxes on some images, and for each the place of its image in `rows`."""
        starts, counts = self.offsets[rows], self.offsets[rows + 1] - self.offsets[rows]
        places = np.repeat(np.arange(len(rows)), counts)
        return np.arange(len(places)) + (starts - (np.cumsum(counts) - counts))[places], places

    def rarest_labels(self) -> np.ndarray:
        """(N,) of each image's classes, the one that the fewest images have; -1 if it has none."""
        images, classes = len(self.image_ids), len(self.category_ids)
        owners, labels = np.divmod(np.unique(self.boxes_of(np.arange(images))[1] * classes + self.labels), classes)
        by_rarity = np.argsort(np.bincount(labels, minlength=classes), kind="stable")
        rarest = np.full(images, classes)
        np.minimum.at(rarest, owners, np.argsort(by_rarity)[labels])
        return np.append(by_rarity, -1)[rarest]
