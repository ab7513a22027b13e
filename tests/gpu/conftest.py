"""The tests in this folder are collected only if `LIGHTNING_DATA_TEST_DEVICE` names a device, as `make gpu` has it."""

import os

import pytest
import torch

from tests.devices import cases

DEVICE = os.environ.get("LIGHTNING_DATA_TEST_DEVICE")

collect_ignore_glob = [] if DEVICE else ["test_*.py"]


@pytest.fixture(scope="session")
def device():
    """``cuda``, or ``cpu`` for a rehearsal."""
    return torch.device(DEVICE)


@pytest.fixture
def cuda(device):
    """For tests that the CPU cannot rehearse."""
    if device.type != "cuda":
        pytest.skip("needs a CUDA device")
    return device


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    return cases.write_files(tmp_path_factory.mktemp("files"))
