"""Plots of `Statistics`."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from lightning_data.explore.figures import FAINT, WIDTH, Sheet
from lightning_data.explore.lettering import lettered
from lightning_data.explore.measurements import Measurements

_COLOURS = {"train": "#3b6fb6", "val": "#e8912d", "test": "#3f9b6d", "predict": "#8d6bb8"}
_MOST_NAMED = 24  # classes
_MOST_DOTS = 5000
_MOST_HISTOGRAMS = 3


def plots(statistics: Measurements) -> Sheet:
    """A panel for each thing that the data has."""
    panels: list[Callable[[Axes], None]] = [partial(_classes, statistics)] if statistics.class_counts else []
    for name, column in zip(statistics.classes[:_MOST_HISTOGRAMS], statistics.values.T, strict=False):
        panels.append(partial(_values, f"Labels in {statistics.split}", name, column))
    for name, sizes in ("Image", statistics.image_sizes), ("Box", statistics.box_sizes):
        if len(sizes):
            panels.append(partial(_sizes, f"{name} sizes in {statistics.split}", sizes))
    if len(statistics.text_lengths):
        panels.append(partial(_lengths, f"Text lengths in {statistics.split}", statistics.text_lengths))
    sheet = Sheet((min(WIDTH, 5 * len(panels)), 3.8), layout="constrained", facecolor="white")
    for panel, axes in zip(panels, sheet.subplots(1, len(panels), squeeze=False)[0], strict=True):
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[:].set_color(FAINT)
        axes.tick_params(labelsize=8, color=FAINT)
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
            axis.label.set_size(9)
        panel(axes)
        axes.title.set_size(10)
    return sheet


def _classes(statistics: Measurements, axes: Axes) -> None:
    counts, unit = statistics.class_counts, "boxes" if len(statistics.box_sizes) else "rows"
    order = np.argsort(-next(iter(counts.values())), kind="stable")
    places, start = np.arange(len(order)), np.zeros(len(order))
    for split, count in counts.items():
        if len(order) <= _MOST_NAMED:
            axes.barh(places, count[order], left=start, color=_COLOURS[split], label=split)
        else:
            axes.stairs(start + count[order], baseline=start, fill=True, color=_COLOURS[split], label=split)
        start = start + count[order]
    if len(order) <= _MOST_NAMED:
        names = [lettered(statistics.classes[label], 22) for label in order]
        axes.set_yticks(places, [name["text"] for name in names])
        for tick, name in zip(axes.get_yticklabels(), names, strict=True):
            tick.set(**name)
        axes.set(xlabel=unit, ylim=(len(order) - 0.4, -0.6))
    else:
        axes.set(xlabel="classes, commonest first", ylabel=unit, xlim=(0, len(order)))
    axes.set_title("Classes", pad=18)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=len(counts), frameon=False, fontsize=8)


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
