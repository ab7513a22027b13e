"""A batch as two numbers that are the same on every processor."""

import zlib
from collections.abc import Mapping

import numpy as np
import pytest
import torch


def summary(batch):
    """A checksum of the nesting, keys, shapes, types and integers, and a weighted sum of the floats.

    The last bits of a float may depend on the processor, so floats stay out of the checksum.
    """
    checksum, floats = 0, [np.zeros(0)]
    for place, value in _leaves(batch, ""):
        if isinstance(value, torch.Tensor):
            value = value.numpy()
        value = np.asarray(value)
        checksum = zlib.crc32(f"{place} {value.shape} {value.dtype}".encode(), checksum)
        if value.dtype.kind == "f":
            floats.append(value.ravel())
        else:
            checksum = zlib.crc32(value.tobytes(), checksum)
    values = np.concatenate(floats)
    weights = np.cos(np.arange(len(values)) ** 2 % 10007)
    return [checksum, round(float(values @ weights), 5)]


def close_to(recorded, tolerance=1e-3):
    """What a summary must equal. One level of one pixel in 0..1 is 4e-3."""
    checksum, total = recorded
    return [checksum, pytest.approx(total, abs=tolerance)]


def _leaves(value, place):
    if isinstance(value, Mapping):
        for key in sorted(value):
            yield from _leaves(value[key], f"{place}.{key}")
    elif isinstance(value, list | tuple):
        for number, item in enumerate(value):
            yield from _leaves(item, f"{place}[{number}]")
    else:
        yield place, value
