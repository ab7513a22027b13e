"""Bring parcels to the device."""

from collections.abc import Iterator
from functools import cache

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from lightning_data.loading.dataset import WorkerBatch


def on_device(parcels: Iterator[WorkerBatch], device: torch.device) -> Iterator[WorkerBatch]:
    """The parcels, with their tensors on `device`."""
    if device.type == "cpu":
        return parcels
    return _copied_ahead(parcels, device) if device.type == "cuda" else (_moved(parcel, device) for parcel in parcels)


def _moved(parcel: WorkerBatch, device: torch.device) -> WorkerBatch:
    ahead = device.type == "cuda"  # elsewhere, nothing keeps the source from being reused before the copy is done
    return parcel._replace(payload=tree_map_only(Tensor, lambda t: t.to(device, non_blocking=ahead), parcel.payload))


def _copied_ahead(parcels: Iterator[WorkerBatch], device: torch.device) -> Iterator[WorkerBatch]:
    """Each parcel is copied on a side stream while the one before it is in use."""
    side = _side_stream(torch.cuda.current_stream(device).device)
    waiting = None
    for parcel in parcels:
        with torch.cuda.stream(side):
            following = _moved(parcel, side.device), side.record_event()
        if waiting is not None:
            yield _arrived(*waiting, side.device)
        waiting = following
    if waiting is not None:
        yield _arrived(*waiting, side.device)


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all passes, since the allocator keeps freed memory for the stream that had it."""
    return torch.cuda.Stream(device)


def _arrived(parcel: WorkerBatch, copied: torch.cuda.Event, device: torch.device) -> WorkerBatch:
    stream = torch.cuda.current_stream(device)
    stream.wait_event(copied)
    for leaf in tree_leaves(parcel.payload):
        if isinstance(leaf, Tensor):
            leaf.record_stream(stream)  # or the allocator would hand its memory to the next copy too early
    return parcel
