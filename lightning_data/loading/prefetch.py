"""Bring parcels to the device."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from lightning_data.loading.dataset import Parcel


def moved(parcel: Parcel, device: torch.device) -> Parcel:
    """The parcel with its tensors on `device`."""
    if device.type == "cpu":
        return parcel
    return parcel._replace(payload=tree_map_only(Tensor, lambda t: t.to(device, non_blocking=True), parcel.payload))


def on_device(parcels: Iterator[Parcel], device: torch.device) -> Iterator[Parcel]:
    """The parcels on `device`. On CUDA each is copied on a side stream while the one before it is in use."""
    if device.type != "cuda":
        yield from (moved(parcel, device) for parcel in parcels)
        return
    side = torch.cuda.Stream(device)
    waiting = None
    for parcel in parcels:
        with torch.cuda.stream(side):
            following = moved(parcel, device), side.record_event()
        if waiting is not None:
            yield _arrived(*waiting, device)
        waiting = following
    if waiting is not None:
        yield _arrived(*waiting, device)


def _arrived(parcel: Parcel, copied: torch.cuda.Event, device: torch.device) -> Parcel:
    stream = torch.cuda.current_stream(device)
    stream.wait_event(copied)
    for leaf in tree_leaves(parcel.payload):
        if isinstance(leaf, Tensor):
            leaf.record_stream(stream)  # or the allocator would hand its memory to the next copy too early
    return parcel
