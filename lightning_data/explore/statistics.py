"""Exact statistics of the data, from one pass over the training split."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from lightning_data.errors import DataError
from lightning_data.explore import summaries
from lightning_data.explore.instances import keypoints_on, mask_measures
from lightning_data.explore.label_masks import count_pixels
from lightning_data.explore.measurements import Measurements
from lightning_data.explore.page import figure_tag
from lightning_data.explore.parts import Part, in_chunks
from lightning_data.explore.regions import IGNORED
from lightning_data.targets.labels import balanced_weights

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SHARES = 5  # classes whose share of the pixels is printed
_BLOCK = 2**16  # pixels that are turned into float64 at a time


@dataclass(frozen=True, repr=False, eq=False)
class Statistics(Measurements):
    """What `DataModule.statistics` returns. ``Normalize(stats.mean, stats.std)`` standardises the training pixels."""

    def show(self) -> "Figure":
        """A matplotlib figure of the class counts and the sizes."""
        from lightning_data.explore.plots import plots

        return plots(self)

    def _lines(self) -> summaries.Lines:
        lines = [
            (name, ", ".join(f"{value:.4f}" for value in values))
            for name, values in (("mean", self.mean), ("std", self.std))
            if values
        ]
        for name, sizes in ("images", self.image_sizes), ("boxes", self.box_sizes):
            if len(sizes):
                lines.append((name, f"{len(sizes):,}: height {_spread(sizes[:, 0])}; width {_spread(sizes[:, 1])}"))
        if len(self.mask_areas):
            lines.append(("masks", f"{len(self.mask_areas):,}: pixels {_spread(self.mask_areas)}"))
        if self.keypoint_counts.any():
            unlabelled, hidden, visible = self.keypoint_counts.sum(0) / self.keypoint_counts.sum()
            shares = f"{visible:.0%} visible, {hidden:.0%} hidden, {unlabelled:.0%} unlabelled"
            lines.append(("keypoints", f"{len(self.keypoint_names)} on each object: {shares}"))
        if len(self.text_lengths):
            lines.append(("texts", f"{len(self.text_lengths):,}: words {_spread(self.text_lengths)}"))
        for name, column in zip(self.classes, self.values.T, strict=False):
            least, median, most = np.percentile(column, [0, 50, 100])
            spread = f"mean {column.mean():.4g}, std {column.std():.4g}"
            lines.append(("labels", f"{name}: {least:.4g} to {most:.4g}, median {median:.4g}, {spread}"))
        if self.unreadable:
            lines.append(("unreadable", f"{self.unreadable:,} left out"))
        for name, counts in self.class_counts.items():
            lines.append((name, f"{self.count_unit} per class {_spread(counts)}"))
            if name in self.ignored_pixels:
                lines.append(("", _shares(counts, self.ignored_pixels[name], self.classes)))
        return lines

    def __repr__(self) -> str:
        return summaries.as_text(f"Statistics of {self.split}", self._lines())

    def _repr_html_(self) -> str:
        return summaries.as_html(f"Statistics of {self.split}", self._lines()) + figure_tag(self.show())


@dataclass
class _Tally:
    """What some rows add up to. Sums of 8-bit pixels are whole numbers, which float64 holds exactly."""

    sums: dict[int, np.ndarray] = field(default_factory=dict)  # by number of channels: (2, C), values and squares
    sizes: list[tuple[int, ...]] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)


def measure(parts: Sequence[Part], classes: Sequence[str], threads: int, skip: bool) -> Statistics:
    """Count the classes of all parts, and read the first. With `skip`, unreadable rows are counted and left out."""
    part, total = parts[0], _Tally()
    for tally in in_chunks(partial(_tally, part, skip), part.rows, threads, f"Measuring {part.name}"):
        total.sums |= {channels: total.sums.get(channels, 0) + sums for channels, sums in tally.sums.items()}
        total.sizes += tally.sizes
        total.lengths += tally.lengths
        total.skipped += tally.skipped
    if len(total.sums) > 1:
        counts = " and ".join(map(str, sorted(total.sums)))
        raise DataError(f"The {part.name} split has images of {counts} channels. Give all the same number.")
    if not (total.sizes or total.lengths):
        raise DataError(f"No row of the {part.name} split is readable. audit() tells why.")
    sizes = np.array(total.sizes, np.int64).reshape(-1, 2)
    mean, squares = next(iter(total.sums.values())) / sizes.prod(1).sum() if total.sums else np.zeros((2, 0))
    xyxy, _ = part.source.row_targets.outlines(part.rows)
    keypoints = keypoints_on(part.source.row_targets, part.rows)
    visibilities = np.zeros((0, 0)) if keypoints is None else keypoints.points[..., 2]
    pixels = {own.name: found for own in parts if (found := count_pixels(own, threads, skip)) is not None}
    if part.name in pixels:
        total.skipped += pixels[part.name].skipped
    pixels = {name: counts for name, counts in pixels.items() if counts.ignored or counts.classes.any()}
    return Statistics(
        split=part.name,
        mean=tuple((mean / 255).tolist()),
        std=tuple((np.sqrt((squares - mean**2).clip(0)) / 255).tolist()),
        classes=list(classes),
        class_counts={name: counts.classes for name, counts in pixels.items()} or class_counts(parts, len(classes)),
        image_sizes=sizes,
        box_sizes=(xyxy[:, 2:] - xyxy[:, :2])[:, ::-1],
        text_lengths=np.array(total.lengths, np.int64),
        unreadable=len(set(total.skipped)),
        values=part.source.row_targets.measurements(part.rows),
        mask_areas=mask_measures(part, threads)[0],
        keypoint_names=() if keypoints is None else keypoints.names,
        keypoint_counts=(visibilities[..., None] == np.arange(3)).sum(0),
        ignored_pixels={name: counts.ignored for name, counts in pixels.items()},
    )


def loss_weights(part: Part, classes: int, threads: int, skip: bool) -> np.ndarray:
    """(classes,) the weights that make all classes of a part count alike. Label masks are read for their pixels."""
    pixels = count_pixels(part, threads, skip)
    if pixels is None:
        return part.source.row_targets.loss_weights(part.rows, classes)
    return balanced_weights(pixels.classes)


def class_counts(parts: Sequence[Part], classes: int) -> dict[str, np.ndarray]:
    """(classes,) how often each class occurs, for each part that has labels."""
    counts = {part.name: part.source.count_classes(part.rows) for part in parts}
    return {name: np.pad(count, (0, classes - len(count))) for name, count in counts.items() if count.any()}


def _tally(part: Part, skip: bool, rows: np.ndarray) -> _Tally:
    tally = _Tally()
    for row, content in zip(rows.tolist(), part.contents(rows), strict=True):
        if isinstance(content, str):
            tally.lengths.append(len(content.split()))
        elif isinstance(content, np.ndarray):
            tally.sizes.append(content.shape[:2])
            tally.sums[content.shape[2]] = tally.sums.get(content.shape[2], 0) + _sums(content)
        elif skip:
            tally.skipped.append(row)
        else:
            raise DataError(f'{content} To go on without it, pass on_error="skip" or exclude=data.audit().')
    return tally


def _sums(image: np.ndarray) -> np.ndarray:
    """(2, C) the sum and the sum of squares of each channel, on a scale of 0..255."""
    pixels, sums = image.reshape(-1, image.shape[2]), np.zeros((2, image.shape[2]))
    for start in range(0, len(pixels), _BLOCK):
        block = pixels[start : start + _BLOCK].T.astype(np.float64, order="C")
        sums += block.sum(1), np.einsum("cn,cn->c", block, block)
    return sums if image.dtype == np.uint8 else sums * [[255], [255**2]]


def _shares(counts: np.ndarray, ignored: int, classes: Sequence[str]) -> str:
    """The shares of the pixels that the largest classes have, and the share that is ignored."""
    total = counts.sum() + ignored
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    shares = [f"{classes[label]} {100 * counts[label] / total:.3g}%" for label in order[:_MOST_SHARES]]
    if len(order) > _MOST_SHARES:
        shares.append(f"{len(order) - _MOST_SHARES:,} more")
    return "; ".join([*shares, f"{IGNORED} {100 * ignored / total:.3g}%"])


def _spread(values: np.ndarray) -> str:
    least, median, most = (f"{value:,.0f}" for value in np.percentile(values, [0, 50, 100]))
    return least if least == most else f"{least} to {most}, median {median}"
