"""Plots of `Statistics`."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from lightning_data.explore.figures import FAINT, WIDTH, Sheet
from lightning_data.explore.lettering import lettered
from lightning_data.explore.measurements import Measurements
from lightning_data.explore.regions import IGNORED

_COLOURS = {"train": "#3b6fb6", "val": "#e8912d", "test": "#3f9b6d", "predict": "#8d6bb8"}
_MOST_NAMED = 24  # classes
_MOST_DOTS = 5000
_MOST_HISTOGRAMS = 3
_MOST_IN_ROW = 3  # panels


def plots(statistics: Measurements) -> Sheet:
    """A panel for each thing that the data has."""
    panels: list[Callable[[Axes], None]] = []
    if statistics.class_counts:
        panels.append(partial(_pixels if statistics.ignored_pixels else _classes, statistics))
    for name, column in zip(statistics.classes[:_MOST_HISTOGRAMS], statistics.values.T, strict=False):
        panels.append(partial(_values, f"Labels in {statistics.split}", name, column))
    for name, sizes in ("Image", statistics.image_sizes), ("Box", statistics.box_sizes):
        if len(sizes):
            panels.append(partial(_sizes, f"{name} sizes in {statistics.split}", sizes))
    if len(statistics.mask_areas):
        panels.append(partial(_mask_areas, f"Mask areas in {statistics.split}", statistics.mask_areas))
    if statistics.keypoint_counts.any():
        panels.append(partial(_keypoints, statistics))
    if len(statistics.text_lengths):
        panels.append(partial(_lengths, f"Text lengths in {statistics.split}", statistics.text_lengths))
    rows = math.ceil(len(panels) / _MOST_IN_ROW)
    columns = math.ceil(len(panels) / rows)
    sheet = Sheet((min(WIDTH, 5 * columns), 3.8 * rows), layout="constrained", facecolor="white")
    for number, panel in enumerate(panels, 1):
        axes = sheet.add_subplot(rows, columns, number)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[:].set_color(FAINT)
        axes.tick_params(labelsize=8, color=FAINT)
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
            axis.label.set_fontsize(9)
        panel(axes)
        axes.title.set_fontsize(10)
    return sheet


def _classes(statistics: Measurements, axes: Axes) -> None:
    counts, unit = statistics.class_counts, statistics.count_unit
    order = np.argsort(-next(iter(counts.values())), kind="stable")
    places, start = np.arange(len(order)), np.zeros(len(order))
    for split, count in counts.items():
        if len(order) <= _MOST_NAMED:
            axes.barh(places, count[order], left=start, color=_COLOURS[split], label=split)
        else:
            axes.stairs(start + count[order], baseline=start, fill=True, color=_COLOURS[split], label=split)
        start = start + count[order]
    if len(order) <= _MOST_NAMED:
        _name_bars(axes, [statistics.classes[label] for label in order])
        axes.set_xlabel(unit)
    else:
        axes.set(xlabel="classes, commonest first", ylabel=unit, xlim=(0, len(order)))
    axes.set_title("Classes", pad=18)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=len(counts), frameon=False, fontsize=8)


def _pixels(statistics: Measurements, axes: Axes) -> None:
    """Each class's share of each split's pixels. The axis is logarithmic, since shares differ by orders of size."""
    counts = statistics.class_counts
    order = np.lexsort([-count for count in counts.values()][::-1])
    order = order[np.sum(list(counts.values()), axis=0)[order] > 0]
    absent = len(statistics.classes) - len(order)
    names = [statistics.classes[label] for label in order[:_MOST_NAMED]]
    if len(order) > _MOST_NAMED:
        names[-1] = f"the other {len(order) - _MOST_NAMED + 1:,}"
    if has_ignored := any(statistics.ignored_pixels.values()):
        names.append(f"({IGNORED})")
    thickness = 0.8 / len(counts)
    for number, (split, count) in enumerate(counts.items()):
        ignored = statistics.ignored_pixels[split]
        bars = count[order[:_MOST_NAMED]]
        bars[_MOST_NAMED - 1 :] += count[order[_MOST_NAMED:]].sum()
        shares = 100 * np.append(bars, [ignored] * has_ignored) / (count.sum() + ignored)
        places = np.arange(len(names)) - 0.4 + number * thickness
        axes.barh(places, shares, thickness, align="edge", log=True, color=_COLOURS[split], label=split)
    _name_bars(axes, names)
    axes.set(xlabel="share of the pixels", xlim=(min(axes.get_xlim()[0] / 2, 1), 100))
    axes.xaxis.set_major_formatter("{x:g}%")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_title(f"Classes ({absent:,} more have no pixel)" if absent else "Classes", pad=18)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=len(counts), frameon=False, fontsize=8)


def _name_bars(axes: Axes, names: Sequence[str]) -> None:
    """Label horizontal bars, from the top down."""
    letters = [lettered(name, 22) for name in names]
    axes.set_yticks(range(len(names)), [own["text"] for own in letters])
    for tick, own in zip(axes.get_yticklabels(), letters, strict=True):
        tick.set(**own)
    axes.set_ylim(len(names) - 0.4, -0.6)


def _keypoints(statistics: Measurements, axes: Axes) -> None:
    names, (_, hidden, visible) = statistics.keypoint_names, statistics.keypoint_counts.T
    axes.barh(range(len(names)), visible, color=_COLOURS["train"], label="visible")
    axes.barh(range(len(names)), hidden, left=visible, color=FAINT, label="hidden")
    if len(names) <= _MOST_NAMED:
        _name_bars(axes, names)
    axes.set(xlabel="objects", xlim=(0, statistics.keypoint_counts[0].sum()))
    axes.set_title(f"Keypoints in {statistics.split}", pad=18)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=2, frameon=False, fontsize=8)


def _mask_areas(title: str, areas: np.ndarray, axes: Axes) -> None:
    """Draw a histogram of the masks' areas on a logarithmic axis. An empty mask counts as one pixel."""
    areas = areas.clip(1)
    axes.hist(areas, bins=np.geomspace(areas.min() / 2, areas.max() * 2, 31).tolist(), color=_COLOURS["train"])
    axes.set(xscale="log", xlabel="pixels", ylabel="masks")
    axes.set_title(title, pad=18)


def _sizes(title: str, sizes: np.ndarray, axes: Axes) -> None:
    """A dot for each size, larger for a common one. One that most have is written out."""
    distinct, counts = np.unique(sizes.round(), axis=0, return_counts=True)
    shown = slice(None, None, 1 + len(distinct) // _MOST_DOTS)
    areas = 10 + 150 * (counts - 1) / max(counts.max(), 10)
    heights, widths = distinct[shown].T
    axes.scatter(widths, heights, s=areas[shown], color=_COLOURS["train"], alpha=0.55, linewidths=0)
    if counts.max() > len(sizes) / 2:
        height, width = distinct[counts.argmax()]
        text = f"{counts.max():,} of {width:.0f} x {height:.0f}"
        axes.annotate(text, (width, height), (-10, 0), textcoords="offset points", ha="right", va="center", size=8)
    limit = 0, 1.08 * max(sizes.max(), 1)
    axes.set(xlabel="width", ylabel="height", xlim=limit, ylim=limit)
    axes.set_title(title, pad=18)


def _values(title: str, name: str, values: np.ndarray, axes: Axes) -> None:
    axes.hist(values, bins=min(40, len(np.unique(values))), color=_COLOURS["train"])
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.xaxis.label.set(**lettered(name, 40))
    axes.set_ylabel("rows")
    axes.set_title(title, pad=18)


def _lengths(title: str, lengths: np.ndarray, axes: Axes) -> None:
    axes.hist(lengths, bins=min(40, np.ptp(lengths) + 1), color=_COLOURS["train"])
    axes.set(xlabel="words", ylabel="texts")
    axes.set_title(title, pad=18)
