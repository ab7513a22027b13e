"""Bring the workers' batches to the device."""

from collections.abc import Iterator
from functools import cache

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from lightning_data.errors import DataError
from lightning_data.loading.dataset import WorkerBatch


def on_device(batches: Iterator[WorkerBatch], device: torch.device) -> Iterator[WorkerBatch]:
    """The batches, with their tensors on `device`."""
    if device.type == "cpu":
        return batches
    if device.type == "cuda":
        return _copied_ahead(batches, device)
    return (_moved(batch, device) for batch in batches)


def _moved(batch: WorkerBatch, device: torch.device) -> WorkerBatch:
    def move(tensor: Tensor) -> Tensor:
        if device.type == "mps" and tensor.dtype == torch.float64:
            tensor = tensor.float()  # Apple's GPUs have no wider float
        # Only CUDA keeps the source from being reused or freed before a copy that does not block is done.
        return tensor.to(device, non_blocking=device.type == "cuda")

    return batch._replace(payload=tree_map_only(Tensor, move, batch.payload))


def _copied_ahead(batches: Iterator[WorkerBatch], device: torch.device) -> Iterator[WorkerBatch]:
    """Each batch is copied on a side stream while the one before it is in use. An error waits for its turn."""
    side = _side_stream(torch.cuda.current_stream(device).device)
    waiting = None
    try:
        for batch in batches:
            with torch.cuda.stream(side):
                following = _moved(batch, side.device), side.record_event()
            if waiting is not None:
                yield _arrived(*waiting, side.device)
            waiting = following
    except DataError:
        if waiting is not None:
            yield _arrived(*waiting, side.device)
        raise
    if waiting is not None:
        yield _arrived(*waiting, side.device)


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """The stream for copies. All passes share it, since the allocator keeps freed memory for the stream that had it."""
    return torch.cuda.Stream(device)


def _arrived(batch: WorkerBatch, copied: torch.cuda.Event, device: torch.device) -> WorkerBatch:
    """The batch, once the current stream has been told to wait for its copy."""
    stream = torch.cuda.current_stream(device)
    stream.wait_event(copied)
    for leaf in tree_leaves(batch.payload):
        if isinstance(leaf, Tensor):
            leaf.record_stream(stream)  # or the allocator would hand its memory to the next copy too early
    return batch
