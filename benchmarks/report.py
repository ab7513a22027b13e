"""Figures as Markdown tables and a chart."""

import importlib
import math
import os
import platform
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.timing import BASELINE, FLOOR, OURS, RELEASE

Rates = Mapping[str, Mapping[str, float]]


def section(name: str, chart_file: Path) -> str:
    """Run one benchmark module, and give its figures as Markdown."""
    module = importlib.import_module(f"benchmarks.{name}")
    if name != "workloads":
        return table([("Measured", "Result"), *module.measure()])
    rates = {workload: module.rates(workload) for workload in module.WORKLOADS}
    _chart(rates).savefig(chart_file, dpi=110)
    origin = f"Every table on this page comes from one run on {machine()}, with {software()}."
    return f"{_comparison(rates)}\n\n{origin}"


def table(rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def _times(ratio: float) -> str:
    return f"{ratio:.0f}x" if ratio >= 10 else f"{ratio:.1f}x"


def _peers(row: Mapping[str, float]) -> str:
    """The other loaders of a workload, fastest first."""
    peers = [who for who in row if who not in (OURS, BASELINE, FLOOR, RELEASE)]
    peers.sort(key=row.__getitem__, reverse=True)
    return ", ".join(f"{who} {_times(row[who] / row[BASELINE])}" for who in peers)


def _comparison(rates: Rates) -> str:
    rows = [
        [
            "Workload",
            f"{BASELINE}, images/s",
            "Ours, images/s",
            "Ours",
            "Others",
            "Floor",
            "Ours over the first release",
        ]
    ]
    for workload, row in rates.items():
        ours, floor = _times(row[OURS] / row[BASELINE]), _times(row[FLOOR] / row[BASELINE])
        gain = f"{row[OURS] / row[RELEASE]:.2f}" if RELEASE in row else ""
        rows.append(
            [f"`{workload}`", f"{row[BASELINE]:,.0f}", f"{row[OURS]:,.0f}", f"**{ours}**", _peers(row), floor, gain]
        )
    return table(rows)


def machine() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{os.cpu_count()} cores of an {named[1] if named else platform.processor()}"


def software() -> str:
    packages = ", ".join(f"{name} {version(name)}" for name in ("torch", "torchvision", "pillow", "timm", "numba"))
    return f"Python {platform.python_version()}, {packages}"


def _chart(rates: Rates) -> Figure:
    lines = math.ceil(len(rates) / 3)
    figure = Figure((11, 2.6 * lines), layout="constrained")
    figure.supxlabel("Images for each CPU-second, as a multiple of torchvision on Pillow", fontsize=11)
    for place, (workload, row) in enumerate(rates.items(), 1):
        axes = figure.add_subplot(lines, 3, place)
        shown = [who for who in sorted(row, key=row.__getitem__) if who not in (FLOOR, RELEASE)]
        ratios = {who: row[who] / row[BASELINE] for who in shown}
        bars = axes.barh(
            list(ratios), list(ratios.values()), color=["#6d3ad6" if who == OURS else "#b8bcc6" for who in ratios]
        )
        axes.bar_label(bars, list(map(_times, ratios.values())), padding=3)
        axes.set_title(workload, loc="left", fontweight="bold")
        axes.set(xticks=[], xlim=(0, 1.2 * max(ratios.values())), ylim=(len(ratios) - 7.5, len(ratios) - 0.5))
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
    return figure
