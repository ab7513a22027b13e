"""Batches that are finished on the device equal the CPU's."""

from functools import cache
from itertools import islice

import pytest
import torch

import lightning_data as ld
from lightning_data.loading.handover import BatchHandle
from tests.devices import cases

STEPS = 3
_BUSY_CYCLES = 20_000_000  # about 10 ms


def first_batches(name, files, device, **options):
    return [list(islice(loader, STEPS)) for loader in cases.loaders(cases.make(name, files, **options), device)]


@cache
def on_the_cpu(name, files):
    return first_batches(name, files, "cpu")


@pytest.mark.filterwarnings("ignore:.*no accelerator is found")
@pytest.mark.parametrize("pinned", [False, True], ids=["unpinned", "pinned"])
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", cases.CASES)
def test_batches_equal_the_cpus(name, workers, pinned, files, device):
    batches = first_batches(name, files, device, num_workers=workers, pin_memory=pinned)
    for own, expected in cases.paired_tensors(batches, on_the_cpu(name, files)):
        assert own.device.type == device.type
        if name == "ops: warp":  # a point halfway between two pixels may be rounded to the other one
            assert (own.cpu().double() - expected).abs().gt(1e-4).double().mean() < 1e-3
        elif name in ("recipe: affine", "ops: light"):  # sums are taken in another order
            torch.testing.assert_close(own.cpu(), expected, rtol=0, atol=1e-4)
        else:
            assert torch.equal(own.cpu(), expected)


def numbered(**options):
    """Batches of 3 MB, in which every pixel is its row's number."""
    numbers = torch.arange(256, dtype=torch.uint8)
    images = numbers[:, None, None, None].expand(-1, 256, 256, 3).contiguous()
    options |= {"recipe": ld.Recipe([], []), "returns": ("image", "source_index"), "batch_size": 16, "val_split": 0}
    return ld.ArrayDataModule((images.numpy(), numbers.numpy() % 2), **options)


@pytest.mark.parametrize("workers", [0, 2])
def test_no_batch_is_overwritten_while_the_device_lags_behind_the_host(workers, device):
    wrong = []
    for images, rows in islice(numbered(num_workers=workers).loader("train", device=device, endless=True), 48):
        if device.type == "cuda":
            torch.cuda._sleep(_BUSY_CYCLES)
        wrong.append((images != rows[:, None, None, None]).sum())
    assert torch.stack(wrong).tolist() == [0] * 48


def test_workers_hand_batches_straight_to_pinned_memory(cuda, monkeypatch):
    collected, collect = [], BatchHandle.collect

    def noted(handle, pinned=False):
        batch = collect(handle, pinned)
        (view,), *_ = batch.payload
        collected.append(view.pixels.is_pinned())
        return batch

    monkeypatch.setattr(BatchHandle, "collect", noted)
    list(numbered(num_workers=2).loader("train", device=cuda))
    assert collected == [True] * 16


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_resumes_at_the_batch_after_its_state(workers, files, device):
    def loader():
        return cases.make("recipe: deit", files, num_workers=workers).loader("train", device=device)

    first, second = loader(), loader()
    list(islice(first, STEPS))
    second.load_state_dict(first.state_dict())
    for own, expected in cases.paired_tensors(list(second), list(loader())[STEPS:]):
        assert torch.equal(own, expected)
