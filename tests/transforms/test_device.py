"""There is no GPU in the tests: torch's meta device receives what is sent to one, and the copies are recorded."""

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from lightning_data.transforms.device import to_device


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
