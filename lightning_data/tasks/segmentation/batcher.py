"""Batches of images with label masks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from lightning_data.decoding.mask_fit import fitted
from lightning_data.decoding.reader import PictureReader
from lightning_data.errors import DataError
from lightning_data.loading.batcher import Destination, stacked
from lightning_data.sampling.schedule import Step
from lightning_data.sources.items import ItemSource
from lightning_data.sources.source import Source
from lightning_data.targets.masks import Masks
from lightning_data.tasks.fields import Fields
from lightning_data.tasks.padding import finished
from lightning_data.tasks.pictures import PictureBatcher, in_precision, read_seeded
from lightning_data.tasks.segmentation.placement import CANVAS, placements
from lightning_data.tasks.task import ModelInput
from lightning_data.transforms import buffers, limits
from lightning_data.transforms.base import Geometric
from lightning_data.transforms.images import Images, Scaling
from lightning_data.transforms.rasters import Rasters, Trace
from lightning_data.transforms.rendering import Pictures
from lightning_data.transforms.stack import Stack

MASK_FIELDS = ("image", "mask", "original_mask", "placement")
"""The fields that this task makes, beside those of every source."""


class _Payload(NamedTuple):
    """Images and masks, padded to one size. Masks are in their smallest type, and `None` if they are not served."""

    pixels: Tensor
    scaling: Scaling
    sizes: np.ndarray
    masks: Tensor | None
    original_masks: list[Tensor] | None
    placement: np.ndarray | None


def masks_of(source: Source) -> Masks:
    """The masks of a source that must have them."""
    if not isinstance(source.row_targets, Masks):
        raise DataError(f"{type(source).__name__} has no masks. For segmentation, every split's source must have them.")
    return source.row_targets


class SegmentationBatcher(PictureBatcher):
    """Makes the batches of a source with `Masks`. Images of different sizes are padded to the right and below.

    Args:
        reader: Reads the source.
        stack: Made with ``segmentation=True``.
        fields: Of a batch.
        training: ``original_mask`` is `None`.
        least_size: No batch has a smaller height or width.
    """

    def __init__(
        self, reader: PictureReader, stack: Stack, fields: Fields, training: bool, least_size: tuple[int, int] = (1, 1)
    ) -> None:
        super().__init__(reader, stack)
        self.masks, self.fields, self.least_size = masks_of(self.source), fields, least_size
        self.serves_originals = "original_mask" in fields.names and not training
        self.reads_masks = training or self.serves_originals or "mask" in fields.names

    @property
    def kernels(self) -> Sequence[str]:
        warps = any(op.moves_pixels and not isinstance(op, Geometric) for op in self.stack.ops)
        return [*super().kernels, *(["warp"] if warps else [])]

    def read(self, rows: np.ndarray, step: Step) -> tuple[Pictures, Rasters]:
        """The pictures and the masks of some rows, before any transform. A row without a mask is all ignored."""
        has_mask = self.masks.labelled()[rows] & self.reads_masks
        pictures, labels = self._read_pairs(rows, step, has_mask)
        planes = []
        for row, picture, is_masked in zip(rows.tolist(), pictures, has_mask, strict=True):
            if is_masked:
                planes.append(fitted(next(labels), picture, self.source, row))
            else:
                planes.append(np.full(picture.shape[:2], self.masks.ignore_index, self.masks.dtype))
        trace = Trace.of(np.array([plane.shape for plane in planes])) if "placement" in self.fields.names else None
        return pictures, Rasters(planes, self.masks.class_count(), self.masks.ignore_index, trace)

    def _read_pairs(self, rows: np.ndarray, step: Step, has_mask: np.ndarray) -> tuple[Pictures, Iterator[np.ndarray]]:
        """The pictures of all rows, and the labels of those that have a mask."""
        if not (isinstance(self.source, ItemSource) and has_mask.any()):
            return self.pictures(rows, step), iter(self.masks.labels(rows[has_mask]))
        pictures, contents = zip(*read_seeded(self.reader.read_item, rows, step), strict=True)
        places = np.flatnonzero(has_mask).tolist()
        return list(pictures), (self.masks.to_labels(contents[place], int(rows[place])) for place in places)

    def check(self, row: int) -> None:
        super().check(row)
        rows = np.array([row])
        self.read(rows, Step.of(rows))

    def assemble(self, rows: np.ndarray, step: Step) -> _Payload:
        pictures, stored = self.read(rows, step)
        (view,) = self.stack.start(pictures, step.draws(), stored)
        moved = view.overlay
        assert isinstance(moved, Rasters)
        sizes = np.array([plane.shape for plane in moved.planes])
        pixels, masks, originals, placement = view.pixels, None, None, None
        canvas = np.maximum(sizes.max(0), self.least_size)
        if not isinstance(pixels, Tensor) or (sizes != canvas).any():
            pixels = _padded([image.numpy() for image in pixels], canvas, 0)
        if "mask" in self.fields.names:
            masks = _padded(moved.planes, canvas, moved.ignore_index)
        if self.serves_originals:
            originals = [torch.from_numpy(plane.copy()) for plane in stored.planes]
        if moved.trace is not None:
            original_sizes = np.array([plane.shape for plane in stored.planes])
            placement = placements(original_sizes, sizes, canvas, moved.trace.matrices)
        return _Payload(pixels, view.scaling, sizes, masks, originals, placement)

    def finish(self, payload: _Payload, rows: np.ndarray, step: Step, to: Destination) -> Any:
        pixels = finished(self.stack, payload.pixels, payload.scaling, payload.sizes, step.draws())
        own = {"image": in_precision(pixels, to), "original_mask": None, "placement": payload.placement}
        if payload.masks is not None:
            own["mask"] = _as_int64(payload.masks)
        if payload.original_masks is not None:
            own["original_mask"] = [mask.long() for mask in payload.original_masks]
        return self.fields.pack(own, rows, step, to)

    def placement(self, rows: np.ndarray, step: Step) -> Tensor:
        """The field ``placement`` of an evaluation batch, whether or not it is served. The images are read again."""
        fields = Fields(["placement"], self.source, MASK_FIELDS)
        batcher = SegmentationBatcher(self.reader, self.stack, fields, training=False, least_size=self.least_size)
        return torch.tensor(batcher.assemble(rows, step).placement)

    def sample(self, batch: Any, place: int) -> Any:
        return self.fields.named([None if column is None else column[place] for column in _values(batch)])

    def collate(self, samples: Sequence[Any]) -> Any:
        columns = zip(*map(_values, samples), strict=True)
        named = zip(self.fields.names, columns, strict=True)
        return self.fields.named([self._collated(name, column) for name, column in named])

    def _collated(self, name: str, column: Sequence[Any]) -> Any:
        """One field of a batch, from that of each sample."""
        if name == "original_mask":
            return list(column) if self.serves_originals else None
        if name in ("image", "mask"):
            height, width = np.max([value.shape[-2:] for value in column], axis=0).tolist()
            fill = self.masks.ignore_index if name == "mask" else 0
            column = [pad(one, (0, width - one.shape[-1], 0, height - one.shape[-2]), value=fill) for one in column]
        batch = stacked(column)
        if name == "placement":
            batch[:, CANVAS] = batch[:, CANVAS].amax(0)
        return batch

    def input(self, row: int) -> ModelInput:
        rows = np.array([row])
        step = replace(Step.of(rows), epoch=self.stack.last_epoch)
        payload = self.assemble(rows, step)
        pixels = self.stack.finish([Images(payload.pixels, scaling=payload.scaling)], step.draws())[0].pixels[0]
        return tuple(pixels.shape), str(pixels.dtype).removeprefix("torch.")


def _values(batch: Any) -> Sequence[Any]:
    return list(batch.values()) if isinstance(batch, Mapping) else batch


def _padded(arrays: Sequence[np.ndarray], canvas: np.ndarray, fill: int) -> Tensor:
    """(N, ..., H, W) from N arrays whose last two sides are at most those of the `canvas`."""
    height, width = canvas.tolist()
    limits.check_output(len(arrays), len(arrays[0]) if arrays[0].ndim == 3 else 1, height, width)
    batch = buffers.empty((len(arrays), *arrays[0].shape[:-2], height, width), arrays[0].dtype)
    for out, array in zip(batch.numpy(), arrays, strict=True):
        rows, columns = array.shape[-2:]
        out[..., :rows, :columns] = array
        out[..., :rows, columns:] = fill
        out[..., rows:, :] = fill
    return batch


def _as_int64(masks: Tensor) -> Tensor:
    """Like ``masks.long()``, but on the CPU in recycled memory."""
    return buffers.empty(masks.shape, np.int64).copy_(masks) if masks.is_cpu else masks.long()
