"""What is asked of a device that this machine lacks."""

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from lightning_data.loading.batcher import Destination
from lightning_data.loading.dataset import WorkerBatch
from lightning_data.loading.prefetch import on_device
from lightning_data.sampling.schedule import Step


class Copies(TorchFunctionMode):
    """Notes the type of each tensor that is sent to a device and whether the copy blocks, and leaves it where it is."""

    def __init__(self):
        super().__init__()
        self.made = []

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        if function is not torch.Tensor.to:
            return function(*arguments, **options)
        self.made.append((arguments[0].dtype, not options.get("non_blocking")))
        return arguments[0]


def test_copies_to_an_apple_gpu_block_and_hold_no_float64():
    device = torch.device("mps")
    payload = [torch.zeros(2, dtype=torch.float64), torch.zeros(2, dtype=torch.uint8)]
    with Copies() as copies:
        list(on_device(iter([WorkerBatch(Step.of(np.arange(2)), payload, {}, {})]), device))
        column = Destination(device).tensor(np.array([0.5, 1.5]))
    assert copies.made == [(torch.float32, True), (torch.uint8, True), (torch.float32, True)]
    assert column.tolist() == [0.5, 1.5]
