"""From what a segmentation network returns to labels on the original images."""

from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor

from lightning_data.tasks.segmentation.placement import original_scores


def logits_of(returned: Any) -> Any:
    """The logits in an output of torchvision's or transformers' networks. Anything else is given back as it is."""
    if isinstance(returned, Mapping):
        return returned.get("out", returned.get("logits", returned))
    return returned


def original_labels(scores: Tensor, placement: Tensor) -> Iterator[Tensor]:
    """Each image's (H, W) int64 labels at its original size, from a batch's (N, classes, h, w) scores.

    They come one by one, since the scores of all classes at that size can take gigabytes.
    """
    for place in range(len(scores)):
        (enlarged,) = original_scores(scores[place : place + 1], placement[place : place + 1])
        yield enlarged.max(0).indices  # on the CPU, many times faster than argmax
