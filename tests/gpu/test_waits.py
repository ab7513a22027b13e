"""No batch makes the host wait for the device."""

from contextlib import contextmanager

import pytest
import torch

from tests.devices import cases

pytestmark = pytest.mark.filterwarnings("ignore:Synchronization debug mode is a prototype")


@contextmanager
def waits_forbidden(device):
    if device.type != "cuda":  # a rehearsal, in which nothing can wait
        yield
        return
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", cases.CASES)
def test_no_batch_makes_the_host_wait(name, workers, files, device):
    for loader in cases.loaders(cases.make(name, files, num_workers=workers), device):
        with waits_forbidden(device):
            assert sum(1 for _ in loader) == len(loader)


def test_a_wait_is_noticed(cuda):
    with waits_forbidden(cuda), pytest.raises(RuntimeError, match="synchroniz"):
        torch.ones(1, device=cuda).item()
