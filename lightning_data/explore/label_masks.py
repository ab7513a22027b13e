"""Label masks: what summaries, pictures and statistics take from them, and what an audit finds."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lightning_data.decoding.mask_fit import fitted
from lightning_data.errors import DataError
from lightning_data.explore.parts import Part, in_chunks
from lightning_data.explore.regions import STRAY, is_background
from lightning_data.sampling.schedule import Step
from lightning_data.sources.items import ItemSource
from lightning_data.targets.label_map import IGNORE, OTHER, UNKNOWN, LabelMap, Span
from lightning_data.targets.masks import Masks
from lightning_data.targets.stored_mask import StoredMask
from lightning_data.targets.target import UNLABELLED, Target
from lightning_data.tasks.pictures import read_seeded

_MOST_ENTRIES = 32  # of a label map in a summary


class PixelCounts(NamedTuple):
    """What the masks of a part add up to.

    Attributes:
        classes: (classes,) the pixels of each.
        ignored: The pixels that are in no class.
        skipped: The source rows whose masks could not be counted.
    """

    classes: np.ndarray
    ignored: int
    skipped: list[int]


class MaskCheck(NamedTuple):
    """What an audit has found out about one mask.

    Attributes:
        present: The classes that it has.
        flaw: What is wrong with it, if anything.
        usable: It loads, and has a pixel to learn from.
    """

    present: Sequence[int] = ()
    flaw: str | None = None
    usable: bool = True


def as_masks(target: Target) -> Masks | None:
    """The target, if it is one of segmentation."""
    return target if isinstance(target, Masks) else None


def described_map(meaning: LabelMap) -> str:
    """The label of each stored value, as in ``0 -> ignore, 1-150 -> 0-149``."""

    def word(label: int) -> str:
        return IGNORE if label == meaning.ignore_index else str(label)

    spans = list(zip(meaning.lows.tolist(), meaning.highs.tolist(), meaning.labels.tolist(), strict=True))
    if meaning.of_colours:
        groups = [[span] for span in sorted(spans, key=lambda span: span[2])]
    else:
        groups = [spans[:1]]
        for before, span in pairwise(spans):
            if _continues(before, span, meaning.ignore_index):
                groups[-1].append(span)
            else:
                groups.append([span])
    entries = []
    for group in groups[:_MOST_ENTRIES]:
        (low, _, first), (_, high, last) = group[0], group[-1]
        labels = word(first) if first == last else f"{first}-{last}"
        entries.append(f"{Span(low, high, meaning.of_colours).plain()} -> {labels}")
    if len(groups) > _MOST_ENTRIES:
        entries.append(f"{len(groups) - _MOST_ENTRIES:,} more")
    if meaning.other != UNKNOWN:
        entries.append(f"{OTHER} -> {word(meaning.other)}")
    return ", ".join(entries)


def _continues(before: tuple[int, int, int], span: tuple[int, int, int], ignore_index: int) -> bool:
    """Whether two (low, high, label) read as one range: both are ignored, or values and labels count on together."""
    (last_low, last_high, last_label), (low, high, label) = before, span
    if ignore_index in (last_label, label):
        return low == last_high + 1 and label == last_label
    return low == high == last_low + 1 and label == last_label + 1


def count_pixels(part: Part, threads: int, skip: bool) -> PixelCounts | None:
    """Read every mask of a part, if it has any. With `skip`, those that would not load are left out."""
    masks = as_masks(part.source.row_targets)
    if masks is None or not len(rows := part.rows[masks.labelled()[part.rows]]):
        return None
    total, skipped = np.zeros(masks.class_count() + 1, np.int64), []
    title = f"Counting the pixels of {part.name}"
    for counts, lost in in_chunks(partial(_counted, part, masks, skip), rows, threads, title):
        total += counts
        skipped += lost
    return PixelCounts(total[:-1], int(total[-1]), skipped)


def _counted(part: Part, masks: Masks, skip: bool, rows: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """(classes + 1,) the pixels of each class and then the ignored ones; and the rows that were skipped."""
    try:
        return np.sum([_pixel_counts(masks, labels) for labels in _served_labels(part, masks, rows)], axis=0), []
    except DataError as error:
        if not skip:
            raise DataError(f'{error} To go on without it, pass on_error="skip" or exclude=data.audit().') from None
    if len(rows) == 1:
        return np.zeros(masks.class_count() + 1, np.int64), rows.tolist()
    singles = [_counted(part, masks, skip, row) for row in rows[:, None]]
    return np.sum([counts for counts, _ in singles], axis=0), [row for _, lost in singles for row in lost]


def _pixel_counts(masks: Masks, labels: np.ndarray) -> np.ndarray:
    """(classes + 1,) the pixels of each class in one mask, and then the ignored ones."""
    values, lengths = StoredMask(labels).runs
    classes = masks.class_count()
    return np.bincount(np.where(values == masks.ignore_index, classes, values), lengths, classes + 1).astype(np.int64)


def _served_labels(part: Part, masks: Masks, rows: np.ndarray) -> Iterator[np.ndarray]:
    """(H, W) the labels of each row, or a `DataError` if they do not fit its image. No image file is decoded."""
    assert part.reader is not None
    if isinstance(part.source, ItemSource):  # it may draw a new size at each read, so both must come from one
        items = read_seeded(part.reader.read_item, rows, Step.of(rows))
        for row, (picture, content) in zip(rows.tolist(), items, strict=True):
            yield fitted(masks.to_labels(content, row), picture, part.source, row)
    else:
        for row, labels, picture in zip(rows.tolist(), masks.labels(rows), part.reader.read(rows), strict=True):
            yield fitted(labels, picture, part.source, row)


def check_masks(part: Part, sizes: np.ndarray, threads: int) -> list[MaskCheck]:
    """Read the mask of each row of a part. It gives an empty list if the part has no masks.

    Args:
        part: What to read.
        sizes: (N, 2) the height and width of its images, or zeros where one is unreadable.
        threads: How many read at once.
    """
    masks = as_masks(part.source.row_targets)
    if masks is None:
        return []
    unusable, labelled = masks.unusable_rows(), masks.labelled()

    def check(place: int) -> MaskCheck:
        row = int(part.rows[place])
        if row in unusable:
            return MaskCheck(flaw=unusable[row], usable=False)
        return _checked(part, masks, row, sizes[place]) if labelled[row] else MaskCheck()

    places, title = np.arange(len(part.rows)), f"Reading the masks of {part.name}"
    chunks = in_chunks(lambda some: [check(place) for place in some.tolist()], places, threads, title)
    return [one for chunk in chunks for one in chunk]


def _checked(part: Part, masks: Masks, row: int, size: np.ndarray) -> MaskCheck:
    try:
        if size.any() and isinstance(part.source, ItemSource):
            (labels,) = _served_labels(part, masks, np.array([row]))
        else:
            (labels,) = masks.labels(np.array([row]))
            if size.any():
                fitted(labels, np.broadcast_to(0, size), part.source, row)
    except DataError as error:
        return MaskCheck(flaw=str(error), usable=False)
    values, _ = StoredMask(labels).runs
    present = np.unique(values[values != masks.ignore_index]).tolist()
    if not present:
        return MaskCheck(flaw=f"{masks.describe(row)} is empty: every pixel is ignored.", usable=False)
    name = masks.meaning.classes[present[0]]
    if len(present) == 1 and (present == [0] or is_background(name)):
        return MaskCheck(present, f'{masks.describe(row)} is empty: it has no class but "{name}".')
    return MaskCheck(present)


def drawn_labels(part: Part, row: int, pixels: np.ndarray) -> np.ndarray | None:
    """(H, W) a row's labels, even if they are faulty; `None` if it has no mask that can be read.

    Ignored pixels are -1, and values without a label are `STRAY`. The size may not be that of `pixels`.
    """
    masks = as_masks(part.source.row_targets)
    if masks is None:
        return None
    try:
        stored = masks.stored(row)
    except DataError:
        return None
    found = masks.meaning_of(row).lookup(stored)
    found = np.select([found == masks.ignore_index, found == UNKNOWN], [UNLABELLED, STRAY], found)
    labels = stored.relabelled(found.astype(np.int32))
    with suppress(DataError):
        return fitted(labels, pixels, part.source, row)
    return labels
