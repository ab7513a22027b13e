"""Finish images of different sizes that lie at the top left of one canvas. Padding is 0 in the model's units."""

from typing import cast

import numpy as np
import torch
from torch import Tensor

from lightning_data.sampling.keyed import Draws
from lightning_data.transforms import buffers
from lightning_data.transforms.images import Images, Scaling
from lightning_data.transforms.scaling import Normalize, Scale, ToRange
from lightning_data.transforms.stack import Stack


def finished(stack: Stack, canvas: Tensor, scaling: Scaling, sizes: np.ndarray, draws: Draws) -> Tensor:
    """(N, C, H, W) after the device's share of a stack, with 0 outside each image of (N, 2) `sizes`."""
    ops = [op for _, op in stack.at(draws.epoch).views[0].on_device]
    if canvas.is_cpu and canvas.dtype == torch.uint8 and [type(op) for op in ops] in ([Normalize], [ToRange]):
        return cast(Scale, ops[0]).within(canvas, sizes)  # in one pass
    pixels = stack.finish([Images(canvas, scaling=scaling)], draws)[0].pixels
    assert isinstance(pixels, Tensor)
    for image, (height, width) in zip(pixels, sizes.tolist(), strict=True):
        if (height, width) != image.shape[1:]:
            image[:, height:].zero_()
            image[:, :height, width:].zero_()
    return pixels


def padding_mask(canvas: Tensor, sizes: np.ndarray) -> Tensor:
    """(N, H, W) int64: 1 on each image of (N, 2) `sizes`, and 0 on its padding."""
    shape = (len(canvas), *canvas.shape[2:])
    if not canvas.is_cpu:
        mask = canvas.new_zeros(shape, dtype=torch.int64)
        for image, (height, width) in zip(mask, sizes.tolist(), strict=True):
            image[:height, :width].fill_(1)
        return mask
    mask, columns = buffers.empty(shape, np.int64), np.arange(shape[2])
    for plane, (height, width) in zip(mask.numpy(), sizes.tolist(), strict=True):
        buffers.fill(plane[:height], columns < width)
        buffers.fill(plane[height:], 0)
    return mask
