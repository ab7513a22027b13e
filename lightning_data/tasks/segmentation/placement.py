"""The field ``placement``, and the way from a model's scores back to the original pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

_ORIGINAL, _IMAGE, CANVAS, _MATRIX = slice(0, 2), slice(2, 4), slice(4, 6), slice(6, 12)
_COLUMNS = 12
_SLACK = 0.5  # pixels by which an original may reach past its image


def placements(originals: np.ndarray, sizes: np.ndarray, canvas: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """(N, 12) int64: the height and width of each original, of its image and of the batch, and the bits of a matrix.

    They are integers, since a Trainer rounds the floats of a batch to its precision.

    Args:
        originals: (N, 2) heights and widths before the ops.
        sizes: Likewise after them.
        canvas: (2,) the height and width that they are padded to.
        matrices: (N, 3, 3) take a column (x, y, 1) in each original to its image.
    """
    bits = np.ascontiguousarray(matrices[:, :2]).reshape(-1, 6).view(np.int64)
    return np.hstack([originals, sizes, np.broadcast_to(canvas, sizes.shape), bits], dtype=np.int64)


def image_sizes(placement: Tensor) -> np.ndarray:
    """(N, 2) the height and width of each image of a batch, without the batch's padding."""
    return placement.numpy(force=True)[:, _IMAGE]


def original_scores(scores: Tensor | Sequence[Tensor], placement: Any) -> list[Tensor]:
    """Each image's scores as (classes, H, W) float32 on its original. See `DataModule.original_scores`."""
    if not (isinstance(placement, Tensor) and placement.dtype == torch.int64 and placement.shape[1:] == (_COLUMNS,)):
        raise ValueError('placement must be that field of the batch, as in returns=("image", "mask", "placement").')
    if len(scores) != len(placement):
        raise ValueError(f"The batch has {len(placement)} images, but there are scores for {len(scores)}.")
    for own in scores:
        if not (isinstance(own, Tensor) and own.ndim == 3 and own.is_floating_point()):
            raise ValueError("scores must be N x classes x H x W floats, such as logits. Take the argmax afterwards.")
    return [_resampled(own, row) for own, row in zip(scores, placement.numpy(force=True), strict=True)]


def _resampled(scores: Tensor, placement: np.ndarray) -> Tensor:
    """Sample (classes, h, w) scores, which cover the batch's canvas, at the centre of each original pixel."""
    height, width = placement[_ORIGINAL].tolist()
    size, canvas = placement[_IMAGE][::-1], placement[CANVAS][::-1]  # x before y, here and below
    matrix = placement[_MATRIX].copy().view(np.float64).reshape(2, 3)
    corners = np.array([[0, 0, 1], [width, 0, 1], [0, height, 1], [width, height, 1]]) @ matrix.T
    if not ((corners >= -_SLACK) & (corners <= size + _SLACK)).all():
        raise ValueError(
            "The transforms cut off or distort a part of the image, so some original pixels have no scores. Evaluate "
            "with ops that only resize, pad, mirror or turn, such as Resize(520)."
        )
    half_cell = canvas / scores.shape[:0:-1] / 2
    last = np.maximum(size - half_cell, half_cell)  # beyond it, scores of the batch's padding would blend in
    xs, ys = np.arange(width) + 0.5, np.arange(height)[:, None] + 0.5
    points = [
        np.minimum(matrix[axis, 0] * xs + (matrix[axis, 1] * ys + matrix[axis, 2]), last[axis]) * (2 / canvas[axis]) - 1
        for axis in (0, 1)
    ]
    grid = torch.from_numpy(np.stack(points, axis=2, dtype=np.float32)).to(scores.device)
    return grid_sample(scores[None].float(), grid[None], padding_mode="border", align_corners=False)[0]
