"""The one way in which a small array on the host reaches a device."""

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """`array` as a tensor on `device`. On the CPU the two share memory; elsewhere `array` may be dropped at once.

    float64 becomes float32 on Apple's GPUs, which have no wider float.
    """
    tensor = torch.from_numpy(array)
    if device.type == "cpu":
        return tensor
    if device.type == "cuda":
        # Only a copy from pinned memory lets the host go on, and torch keeps that memory until the copy is done.
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    if device.type == "mps" and tensor.dtype == torch.float64:
        tensor = tensor.float()
    return tensor.to(device)  # a copy that did not block could read `array` after it is freed


def floats_beside(values: npt.ArrayLike, tensor: Tensor) -> Tensor:
    """`values` as float32 on the device of `tensor`. Unlike ``tensor.new_tensor``, it does not make the host wait."""
    return to_device(np.array(values, np.float32), tensor.device)
