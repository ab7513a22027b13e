"""A figure of samples as the model gets them."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lightning_data.errors import as_count, check_count
from lightning_data.explore import figures
from lightning_data.explore.parts import Part
from lightning_data.explore.tiles import Tile, named_boxes, original
from lightning_data.loading.dataset import SplitDataset
from lightning_data.loading.feed import Feed, step_at
from lightning_data.sampling.keyed import keyed
from lightning_data.sampling.schedule import Position, Step
from lightning_data.tasks.task import Preview, Task

_LINE, _MOST_LINES = 21, 5  # letters and lines of a caption, which may be a sentence or many tags


def show(
    feed: Feed, task: Task, split: str, index: int | None, count: int | None, at: Position, seed: int, world_size: int
) -> figures.Sheet:
    """The front of the batch at a position, or one row beside its augmentations. See `DataModule.show`."""
    epoch = as_count("epoch", at.epoch, 0)
    if count is not None:
        check_count("count", count)
    corpus, training = feed.corpus, split == "train"
    dataset = feed.dataset(split, training)
    part = Part.of(corpus, split, corpus.split(split), task)
    if index is None:
        if training and feed.rules.drop_last and len(dataset) < feed.rules.size(True).rows:
            step = replace(Step.of(np.arange(len(dataset))), epoch=epoch)  # too few to train on, but not to look at
        else:
            step = step_at(feed.schedule(split, training, seed, world_size), at, split)
        step = _front(step, count or task.screenful, dataset.batcher.paired)
        title = f"{split}, epoch {epoch}, step {at.step}" if training else f"{split}, step {at.step}"
    else:
        is_augmented = training and bool(task.described_ops())
        step = _repeated(index, dataset, (count or task.augmentations) if is_augmented else 1, epoch)
        title = f"{split}[{index}]: {part.name_of(int(dataset.rows[index]))}"

    assembled = dataset.assemble(step)  # fails as a loader would, or has rows that stand in for unreadable ones
    feed.failures[split].add(assembled.failures)
    samples = task.previews(corpus, split, assembled.step)
    texts = [(views[0].caption[0], views[0].content) for views in samples if isinstance(views[0].content, str)]
    if texts:
        return figures.table(texts, title)
    tiles = [[_tile(view, corpus.classes) for view in views] for views in samples]
    if index is None:
        return figures.grid(tiles, title)
    row = int(dataset.rows[index])
    label = part.source.row_targets.caption(row, corpus.classes)
    first = original(part, row, corpus.classes, ["original", label or ""])
    return figures.grid([[first], *tiles[:: 2 if dataset.batcher.paired else 1]], title)


def _front(step: Step, count: int, paired: bool) -> Step:
    """The first samples of a step. Rows that are mixed stay with their partners."""
    if paired:
        count += count % 2
    return step.select(np.arange(min(count, len(step))))


def _repeated(index: int, dataset: SplitDataset, count: int, epoch: int) -> Step:
    """One row several times, with new draws each time. Where rows are mixed, each is followed by some other row."""
    if isinstance(index, bool) or not isinstance(index, int | np.integer) or not 0 <= index < len(dataset):
        raise ValueError(f"index={index!r} must be a whole number from 0 to {len(dataset) - 1}.")
    dataset.batcher.check(int(dataset.rows[index]))  # a row that stood in for an unreadable one would mislead
    stride = 2 if dataset.batcher.paired else 1
    slots = np.arange(stride * count)
    keys = keyed(slots, "show", int(index), epoch)
    partners = (keys % len(dataset)).astype(np.int64)
    return Step(np.where(slots % stride, partners, index), keys, slots, len(slots), epoch=epoch)


def _tile(view: Preview, classes: Sequence[str]) -> Tile:
    assert isinstance(view.content, np.ndarray)
    lines = [
        part
        for line in view.caption
        for part in textwrap.wrap(line, _LINE, max_lines=_MOST_LINES, break_long_words=False, placeholder=" …") or [""]
    ]
    tile = Tile.of(view.content, lines, named_boxes(view.xyxy, view.classes, classes), view.masks, view.keypoints)
    return tile.with_labels(view.label_mask, classes)
