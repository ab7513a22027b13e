"""Samples as the model gets them, in a form that people can look at."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from lightning_data.errors import DataError
from lightning_data.explore.parts import Part
from lightning_data.explore.tiles import Box, Tile, named_boxes, original
from lightning_data.loading.batcher import Batcher
from lightning_data.loading.dataset import SplitDataset
from lightning_data.sampling.keyed import keyed
from lightning_data.sampling.schedule import Step
from lightning_data.sources.source import UNLABELLED, Source
from lightning_data.tasks.detection.batcher import DetectionBatcher
from lightning_data.tasks.images import PictureBatcher
from lightning_data.transforms.base import Transform
from lightning_data.transforms.foreign import Foreign, members
from lightning_data.transforms.images import Images, Scaling

_LARGE_CELLS, _SMALL_CELLS = 6, 24  # that fill a screen
_AUGMENTATIONS = 11


def front(step: Step, batcher: Batcher, count: int | None) -> Step:
    """The first samples of a step. Rows that are mixed stay with their partners."""
    small = isinstance(batcher, PictureBatcher) and batcher.source.box_annotations is None
    count = count or (_SMALL_CELLS if small else _LARGE_CELLS)
    return step.select(np.arange(min(count + (count % 2 if batcher.paired else 0), len(step))))


def repeated(index: int, dataset: SplitDataset, count: int | None, seed: int) -> Step:
    """One row several times, with new draws each time. Where rows are mixed, each is followed by some other row."""
    batcher = dataset.batcher
    if isinstance(index, bool) or not isinstance(index, int | np.integer) or not 0 <= index < len(dataset):
        raise ValueError(f"index={index!r} must be a whole number from 0 to {len(dataset) - 1}.")
    batcher.check(int(dataset.rows[index]))  # a row that stood in for an unreadable one would mislead
    count = count or (_AUGMENTATIONS if batcher.source.box_annotations is None else _LARGE_CELLS - 1)
    stride = 1 + batcher.paired
    slots = np.arange(stride * count if isinstance(batcher, PictureBatcher) else 1)
    keys = keyed(slots, "show", int(index), seed)
    return Step(np.where(slots % stride, (keys % len(dataset)).astype(np.int64), index), keys, slots, len(slots))


def name_of(part: Part, row: int) -> str:
    """A row's path within the data, else its number."""
    return str(part.source.checked_columns["path"][row]) if "path" in part.source.checked_columns else f"row {row}"


def label_of(source: Source, row: int, classes: Sequence[str]) -> str | None:
    """A row's class name, or its target of any other kind."""
    if source.row_labels is not None:
        return None if source.row_labels[row] == UNLABELLED else classes[source.row_labels[row]]
    target = source.checked_columns["label"][row] if "label" in source.checked_columns else None
    return target if isinstance(target, str | None) else np.array2string(np.asarray(target), precision=3, threshold=8)


def text_rows(
    dataset: SplitDataset, step: Step, classes: Sequence[str], decode: Callable[[np.ndarray], str]
) -> list[tuple[str, str]]:
    """The label of each sample, and the words that its tokens stand for."""
    source, rows = dataset.batcher.source, dataset.rows[step.indices]
    labels = [label_of(source, row, classes) or "" for row in rows.tolist()]
    return list(zip(labels, map(decode, source.read(rows)), strict=True))


def batch_tiles(dataset: SplitDataset, step: Step, classes: Sequence[str]) -> list[list[Tile]]:
    """For each sample, a tile for each of its views."""
    batcher = dataset.batcher
    assert isinstance(batcher, PictureBatcher)
    rows, stack, source = dataset.rows[step.indices], batcher.stack, batcher.source
    pictures = batcher.pictures(rows, step)
    boxes = batcher.boxes(rows) if isinstance(batcher, DetectionBatcher) else None
    started = stack.start(pictures, step.draws(), boxes)
    if stack.mixes and source.row_labels is not None and (source.row_labels[rows] != UNLABELLED).all():
        started = [started[0]._replace(labels=torch.from_numpy(source.row_labels[rows]), num_classes=len(classes))]
    finished = stack.finish(started, step.draws())

    tiles = []
    for place, row in enumerate(rows.tolist()):
        views = [
            (pixels, _boxes(batcher, after, place, classes))
            for view, before, after in zip(stack.views, started, finished, strict=True)
            for pixels in _unscaled(_tensors(after, place, before, pictures[place].shape), after.scaling, view.ops)
        ]
        if not views:
            raise DataError("The transforms return nothing that can be drawn as an image.")
        caption = _mixture(finished[0].labels, place, classes) or [label_of(source, row, classes) or ""]
        numbers = [[f"view {number + 1}"] if len(views) > 1 else [] for number in range(len(views))]
        tiles.append([Tile.of(pixels, caption + n, own) for (pixels, own), n in zip(views, numbers, strict=True)])
    return tiles


def augmentation_tiles(part: Part, dataset: SplitDataset, step: Step, classes: Sequence[str]) -> list[list[Tile]]:
    """The original of a `repeated` row, then each of its augmentations."""
    row = int(dataset.rows[step.indices[0]])
    first = original(part, row, classes, [label_of(part.source, row, classes) or ""])
    first = replace(first, caption=["original", *first.caption])
    return [[first], *batch_tiles(dataset, step, classes)[:: 1 + dataset.batcher.paired]]


def _tensors(after: Images, place: int, before: Images, picture: tuple[int, ...]) -> list[Tensor]:
    """The (C, H, W) images of one sample, whatever a callable has nested or stacked them in, or an op flattened."""
    ragged = isinstance(after.pixels, list) and all(getattr(image, "ndim", 0) == 3 for image in after.pixels)
    leaves = [leaf for leaf in tree_leaves(after.pixels) if isinstance(leaf, Tensor) and leaf.ndim > 1]
    images: list[Tensor] = []
    for image in [after.pixels[place]] if ragged else [leaf[place] for leaf in leaves]:
        if image.ndim > 1:
            images += image.reshape(-1, *(1, *image.shape)[-3:])
        elif isinstance(before.pixels, Tensor) and before.pixels.ndim == 4:  # by Flatten
            images.append(image.reshape(*before.pixels.shape[2:], -1).permute(2, 0, 1))
        else:  # by a callable: a row of pixels, unless it has the original's size
            height, width, channels = picture if len(image) == math.prod(picture) else (1, len(image), 1)
            images.append(image.reshape(channels, height, width))
    return images


def _unscaled(images: list[Tensor], scaling: Scaling, ops: Sequence[Transform]) -> Iterator[np.ndarray]:
    """(H, W, C) uint8, or floats in 0..1. What a callable has scaled in some unknown way is stretched to that range."""
    callables = [member for op in ops if isinstance(op, Foreign) for member in members(op)]
    foreign = [_normalisation(op) for op in callables if type(op).__name__ == "Normalize" and op.std is not None]
    for image in images:
        if image.dtype != torch.uint8:
            image = image.float()
            for one in [scaling, *reversed(foreign)]:
                image = one.undo(image)
            low, high = min(image.min().item(), 0), max(image.max().item(), 1)
            if callables and not foreign:
                image = (image - low) / (high - low)
        yield image.permute(1, 2, 0).numpy(force=True)


def _normalisation(op: Any) -> Scaling:
    """What the ``Normalize`` of torchvision or albumentations does."""
    mean, std = (np.ravel(np.asarray(values)) for values in (op.mean, op.std))
    return Scaling(tuple(1 / std), tuple(-mean / std))


def _boxes(batcher: Batcher, images: Images, place: int, classes: Sequence[str]) -> list[Box]:
    if images.boxes is None or not isinstance(batcher, DetectionBatcher):
        return []
    own = images.boxes[images.boxes.image == place]
    return named_boxes(own.xyxy, (own.fields["labels"][:, None] == batcher.labels).argmax(1), classes)


def _mixture(labels: Tensor | None, place: int, classes: Sequence[str]) -> list[str]:
    """The one or two classes that have more than label smoothing gives to all."""
    if labels is None or labels.ndim == 1:
        return []
    weights = labels[place].numpy()
    floor = weights.min() if len(weights) > 2 else 0.0
    return [f"{weights[n]:.0%} {classes[n]}" for n in np.argsort(-weights)[:2] if weights[n] > floor + 0.005]
