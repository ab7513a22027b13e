"""Copies to any kind of device: torch's meta device receives what is sent to one, and the copies are recorded."""

import traceback

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from lightning_data import transforms as T
from lightning_data.transforms.device import to_device
from tests.transforms.colour_cases import applied


class Copies(TorchFunctionMode):
    """Notes (pinned, non_blocking, dtype) for each tensor that leaves the host."""

    def __init__(self):
        super().__init__()
        self.pinned, self.seen = [], []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.pin_memory:
            self.pinned.append(args[0].clone())
            return self.pinned[-1]
        if function is torch.Tensor.to and isinstance(args[1], torch.device):
            pinned = any(args[0] is tensor for tensor in self.pinned)
            self.seen.append((pinned, kwargs.get("non_blocking", False), args[0].dtype))
            return args[0].to("meta")
        return function(*args, **kwargs)


@pytest.mark.parametrize(
    ("device", "copy"),
    [
        ("cuda:1", (True, True, torch.float64)),
        ("mps", (False, False, torch.float32)),
        ("xla", (False, False, torch.float64)),
    ],
)
def test_only_a_pinned_copy_to_cuda_goes_unawaited_and_mps_gets_no_doubles(device, copy):
    with Copies() as copies:
        assert to_device(np.zeros((2, 3)), torch.device(device)).shape == (2, 3)
    assert copies.seen == [copy]


def test_the_cpu_gets_the_array_itself():
    array = np.arange(3.0)
    assert np.shares_memory(to_device(array, torch.device("cpu")).numpy(), array)


class StrayCopies(TorchFunctionMode):
    """Notes each call outside `to_device` that makes a tensor on the device from data on the host."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        leaves = tree_leaves((args, kwargs))
        on_device = any(getattr(leaf, "is_meta", False) for leaf in [result, *leaves])
        on_host = any(isinstance(leaf, np.ndarray) or getattr(leaf, "is_cpu", False) for leaf in leaves)
        from_numbers = function in (torch.Tensor.new_tensor, torch.tensor, torch.as_tensor)
        if on_device and (on_host or from_numbers):
            callers = [frame.name for frame in traceback.extract_stack(limit=4)]
            if "to_device" not in callers:
                self.calls.append((function.__name__, callers))
        return result


DEVICE_OPS = {
    "affine": T.RandomAffine(20, (0.1, 0.1), fill=3),
    "brightness": T.RandomBrightness(0.3),
    "contrast": T.RandomContrast(0.3, (0, 9)),
    "channels": T.RandomChannelPermutation(),
    "constant": T.RandomErasing(1, value=(1, 2, 3)),
    "noise": T.RandomErasing(1, mode="pixel", count=2),
    "apply": T.RandomApply([T.RandomBrightness(0.3)]),
    "mixing": T.RandomChoice([T.MixUp(), T.CutMix()]),
    "clip": T.Clip(0, 1),
}


@pytest.mark.parametrize("before", [[], [T.Normalize(0.5, 0.2)]], ids=["bytes", "floats"])
@pytest.mark.parametrize("op", DEVICE_OPS.values(), ids=DEVICE_OPS)
def test_device_ops_reach_the_device_only_through_to_device(op, before):
    pixels = torch.empty(12, 3, 8, 8, dtype=torch.uint8, device="meta")
    labels = torch.zeros(12, dtype=torch.int64, device="meta")
    with StrayCopies() as stray:
        result = applied([*before, op], pixels, labels=labels, num_classes=3)
    assert stray.calls == []
    assert result.pixels.is_meta
    assert result.pixels.shape == (12, 3, 8, 8)
