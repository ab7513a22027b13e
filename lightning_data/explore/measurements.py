"""The numbers that `DataModule.statistics` finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, repr=False, eq=False)
class Measurements:
    """What one pass over a split has found.

    Attributes:
        split: The one that was read: ``"train"``, unless the data has none.
        mean: Of each channel, over all pixels, on a scale of 0..1. Empty for text.
        std: Their standard deviation.
        classes: The name of each label.
        class_counts: For each split that has labels, (classes,) its rows, boxes or mask pixels in each class.
        image_sizes: (N, 2) height and width of each image.
        box_sizes: (M, 2) height and width of each box, in pixels.
        mask_areas: (M,) the pixels of each mask, if masks are served.
        keypoint_names: Of the K keypoints, if they are served.
        keypoint_counts: (K, 3) on how many objects each is unlabelled, hidden and visible.
        text_lengths: (N,) the words in each text.
        values: For regression, (N, k) the labels, in the order of `classes`.
        unreadable: How many rows ``on_error="skip"`` left out.
        ignored_pixels: For each split that has label masks, the pixels that are in no class.
    """

    split: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    classes: Sequence[str]
    class_counts: Mapping[str, np.ndarray]
    image_sizes: np.ndarray
    box_sizes: np.ndarray
    text_lengths: np.ndarray
    unreadable: int
    values: np.ndarray
    mask_areas: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    keypoint_names: Sequence[str] = ()
    keypoint_counts: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), np.int64))
    ignored_pixels: Mapping[str, int] = field(default_factory=dict)

    @property
    def count_unit(self) -> str:
        """What `class_counts` counts: ``"rows"``, ``"boxes"`` or ``"pixels"``."""
        if self.ignored_pixels:
            return "pixels"
        return "boxes" if len(self.box_sizes) else "rows"
