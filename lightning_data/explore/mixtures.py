"""What is told of a mixture beside what is told of any data."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from lightning_data.errors import DataError
from lightning_data.explore.info import Info
from lightning_data.explore.label_masks import as_masks, count_pixels, described_map
from lightning_data.explore.parts import Part
from lightning_data.loading.mixed_feed import MixedFeed
from lightning_data.splits.corpus import Corpus
from lightning_data.targets.labels import balanced_weights
from lightning_data.tasks.task import Task


def mixed_info(info: Info, feed: MixedFeed, tasks: Mapping[str, Task]) -> Info:
    """A mixture's summary, with each member's rows, share of training, notes and label map."""
    corpus = feed.corpus
    notes = {split: _rows_by_member(feed, split) for split in info.sizes}
    for split, own in info.notes.items():
        notes.setdefault(split, {}).update(own)
    for name, member in corpus.members.items():
        for split, what, note in _member_notes(member, tasks[name]):
            notes.setdefault(split, {})[f"{name}: {what}"] = note
    label_maps = {
        f"{part.name}, {part.origin}": described_map(masks.meaning)
        for part in corpus.source.parts
        if (masks := as_masks(part.source.row_targets)) is not None and masks.labelled().any()
    }
    return replace(info, notes=notes, label_maps=label_maps)


def _rows_by_member(feed: MixedFeed, split: str) -> dict[str, int | str]:
    sizes = feed.corpus.sizes(split)
    notes: dict[str, int | str] = {}
    for number, (name, size) in enumerate(zip(feed.corpus.members, sizes, strict=True)):
        text = "1 row" if size == 1 else f"{size:,} rows"
        if split == "train" and size:
            share = feed.shares[number]
            text += f", {share:.1%} of an epoch, which is {share * sum(sizes) / size:.2f} passes"
        notes[f"member {name}"] = text
    return notes


def _member_notes(member: Corpus, task: Task) -> Iterator[tuple[str, str, int | str]]:
    """The split, the subject and the value of each note on a member's sources."""
    told = set()
    for name, split in member.splits.items():
        source = split.source
        if id(source) not in told:
            told.add(id(source))
            for what, note in {**source.notes, **source.row_targets.remarks(), **task.notes(member, name)}.items():
                yield name, what, note
    for name, source in member.unserved_sources().items():
        yield name, "rows left out for want of labels", len(source)


def mixed_loss_weights(feed: MixedFeed, task: Task, threads: int, skip: bool) -> np.ndarray:
    """(classes,) the weights that make all classes of the training stream count alike."""
    corpus = feed.corpus
    train, total = Part.of(corpus, "train", corpus.split("train"), task), len(corpus.classes)
    if corpus.label_kind not in ("multiclass", "multilabel", "segmentation"):
        raise DataError("Class weights need a class, or a set of classes, for each row, and the labels are neither.")
    members, rates = corpus.source.members_of(train.rows), np.zeros(total)
    for member in np.flatnonzero(feed.shares).tolist():
        part = replace(train, rows=train.rows[members == member])
        pixels = count_pixels(part, threads, skip)
        counts = corpus.source.count_classes(part.rows) if pixels is None else pixels.classes
        rates[: len(counts)] += counts * (feed.shares[member] / len(part.rows))
    if corpus.label_kind == "multilabel":
        is_mixed = (rates > 0) & ~np.isclose(rates, 1, rtol=1e-12, atol=0)
        return np.where(is_mixed, (1 - rates) / np.where(is_mixed, rates, 1), 1.0)
    return balanced_weights(rates / rates[rates > 0].min(initial=1))
