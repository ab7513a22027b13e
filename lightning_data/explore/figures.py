"""Figures of pictures and of texts."""

import io
import math
import textwrap
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from PIL import Image

from lightning_data.explore.lettering import lettered
from lightning_data.explore.regions import HATCHES, Region
from lightning_data.explore.tiles import Tile

WIDTH = 10.0
"""Of a full figure. All lengths are in inches."""

INK, FAINT = "#1f2430", "#6b7280"

_GAP, _LINE, _HEADING = 0.12, 0.16, 0.34
_LETTER = 0.072  # the width of an average one
_MOST_LINES = 5  # of one text
_MOST_NAMED = 8  # boxes on a picture; with more, each class is named once if colours tell them apart
_MOST_BY_COLOUR = 6  # classes in a legend; with more, each region also bears its label
_MOST_IN_LEGEND = 256
_LEGEND_LETTERS = 24
_LEAST_DEPTH = 0.035  # of a region that bears its label


class Sheet(Figure):
    """A figure that pyplot does not keep: a notebook displays it once, and it is freed like any other object."""

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png")
        return file.getvalue()

    def show(self, warn: bool = True) -> None:
        """Open the figure in the system's image viewer."""
        Image.open(io.BytesIO(self._repr_png_())).show()

    def write(self, x: float, y: float, text: str, room: float, size: float) -> None:
        """Put text that fits into `room` at a distance from the top left corner."""
        letters = lettered(text, int(room / _LETTER * 8.5 / size))
        left, top = x / self.get_figwidth(), 1 - y / self.get_figheight()
        self.text(left, top, "", size=size, va="top", color=INK).set(**letters)


def grid(samples: Sequence[Sequence[Tile]], title: str) -> Sheet:
    """Tiles in rows. A sample's views stay side by side."""
    tiles, views = [tile for sample in samples for tile in sample], max(map(len, samples))
    if any(tile.boxes or tile.regions for tile in tiles):
        columns = 3
    else:
        columns = 8 if _longest_side(tiles) <= 64 and len(tiles) > 12 else 6
    per_row = max(1, columns // views)
    rows = [[t for sample in samples[n : n + per_row] for t in sample] for n in range(0, len(samples), per_row)]
    return strips([("", row) for row in rows], title, max(columns, views))


def strips(rows: Sequence[tuple[str, Sequence[Tile]]], title: str, columns: int) -> Sheet:
    """Rows of up to `columns` tiles, each under its heading if it has one, and a legend of their label masks."""
    side = (WIDTH - _GAP) / columns - _GAP
    layout, y = [], _HEADING + _GAP
    for heading, tiles in rows:
        top = y + (_HEADING if heading else 0)
        height = side * max((_aspect(tile) for tile in tiles), default=0)
        layout.append((y, top, height))
        y = top + height + _LINE * max((len(list(filter(None, tile.caption))) for tile in tiles), default=0) + _GAP
    used = max((len(tiles) for _, tiles in rows), default=0)
    letters = max([len(title) * 11, *(len(heading) * 9.5 for heading, _ in rows)]) / 8.5 + 1
    width = min(max(used * (side + _GAP) + _GAP, letters * _LETTER + 2 * _GAP, WIDTH / 2), WIDTH)
    legend = _Legend([region for _, tiles in rows for tile in tiles for region in tile.regions], width)
    y += legend.height
    sheet = Sheet((width, y), facecolor="white")
    legend.draw(sheet)
    sheet.write(_GAP, _GAP, title, width - 2 * _GAP, 11)
    for (heading, tiles), (start, top, height) in zip(rows, layout, strict=True):
        if heading:
            sheet.write(_GAP, start + _GAP, heading, width - 2 * _GAP, 9.5)
        for column, tile in enumerate(tiles):
            left = _GAP + column * (side + _GAP)
            axes = sheet.add_axes((left / width, 1 - (top + height) / y, side / width, height / y))
            _draw(axes, tile, side)
            if len(legend.entries) > _MOST_BY_COLOUR:
                _draw_labels(axes, tile, side)
    return sheet


class _Legend:
    """The classes of some regions, in columns at the foot of a sheet. Of too many, it has those that cover most."""

    def __init__(self, regions: Sequence[Region], width: float) -> None:
        shares: dict[int, float] = defaultdict(float)
        for region in regions:
            shares[region.label] += region.share
        by_label = {region.label: region for region in regions}
        largest = sorted(shares, key=shares.__getitem__, reverse=True)[:_MOST_IN_LEGEND]
        self.entries = [by_label[label] for label in sorted(largest, key=lambda label: (label in HATCHES, label))]
        self.titles = [lettered(_shortened(entry.title, _LEGEND_LETTERS)) for entry in self.entries]
        self.handles = [_swatch(entry) for entry in self.entries]
        if len(shares) > len(largest):
            self.titles.append(lettered(f"and {len(shares) - len(largest):,} more"))
            self.handles.append(Patch(visible=False))
        letters = max((len(title["text"]) for title in self.titles), default=0)
        self.columns = max(int((width - 2 * _GAP) / (letters * _LETTER + 3 * _GAP)), 1)
        self.height = math.ceil(len(self.titles) / self.columns) * 1.1 * _LINE + _GAP if regions else 0

    def draw(self, sheet: Sheet) -> None:
        """Add the legend to a sheet that has room for it."""
        if not self.entries:
            return
        spacing = {"handlelength": 1.3, "handleheight": 1, "handletextpad": 0.4, "columnspacing": 1}
        blanks = [""] * len(self.handles)  # names are set afterwards, to be lettered as they are
        legend = sheet.legend(
            self.handles, blanks, loc="lower left", ncols=self.columns, fontsize=8, frameon=False, **spacing
        )
        for text, title in zip(legend.get_texts(), self.titles, strict=True):
            text.set(color=INK, **title)


def _swatch(region: Region) -> Patch:
    if region.label in HATCHES:
        dark, light = HATCHES[region.label]
        return Patch(facecolor=light, edgecolor=dark, hatch="//////", linewidth=0.5)
    return Patch(facecolor=region.colour or "none", edgecolor=region.colour or FAINT, linewidth=0.5)


def table(rows: Sequence[tuple[str, str]], title: str) -> Sheet:
    """Texts beside their labels."""
    left = min(_LETTER * max(len(label) for label, _ in rows), 2.0) + 3 * _GAP
    texts = [_wrapped(text, int((WIDTH - left) / _LETTER * 1.08), _MOST_LINES) for _, text in rows]
    heights = [0.148 * (text.count("\n") + 1) + 1.5 * _GAP for text in texts]
    tops = _HEADING + _GAP + np.cumsum([0, *heights])
    sheet = Sheet((WIDTH, tops[-1]), facecolor="white")
    sheet.write(_GAP, _GAP, title, WIDTH - 2 * _GAP, 11)
    axes = sheet.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(tops[-1], 0))
    axes.set_axis_off()
    axes.hlines(tops[:-1], _GAP, WIDTH - _GAP, color="#d9dce3", linewidth=0.8)
    for (label, _), text, top in zip(rows, texts, tops, strict=False):
        axes.text(_GAP, top + 0.09, "", size=8.5, va="top", color=FAINT).set(**lettered(label, int(2.0 / _LETTER)))
        axes.text(left, top + 0.09, "", size=8.5, va="top", color=INK).set(**lettered(text))
    return sheet


def _draw(axes: Axes, tile: Tile, side: float) -> None:
    axes.set(xticks=[], yticks=[], facecolor="#f3f4f6")
    axes.spines[:].set(color="#d9dce3", linewidth=0.6)  # or a white picture would not be seen
    room = int(side / _LETTER)
    axes.xaxis.label.set(size=8.5, color=INK, **lettered("\n".join(filter(None, tile.caption)), room))
    axes.xaxis.labelpad = 2.5
    if isinstance(tile.content, str):
        text = lettered(_wrapped(tile.content, room, int(side / _LINE)))
        axes.text(0.5, 0.5, "", size=7.5, color=FAINT, ha="center", va="center").set(**text)
        return
    width, height = tile.content.size
    axes.imshow(np.asarray(tile.content), cmap="gray", vmin=0, vmax=255, extent=(0, width, height, 0))
    axes.set(anchor="S", autoscale_on=False)
    _draw_skeletons(axes, tile, side)
    last_of_class = {box.name: box for box in tile.boxes}
    by_colour = len(tile.boxes) > _MOST_NAMED and len({box.colour for box in tile.boxes}) == len(last_of_class)
    for box in tile.boxes:
        left, top, right, bottom = box.xyxy
        axes.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, color=box.colour, linewidth=1.3))
        if by_colour and box is not last_of_class[box.name]:
            continue
        tag = {"facecolor": box.colour, "linewidth": 0, "pad": 1, "alpha": 0.9}
        above, fits = top > 0.06 * max(width, height), left < 0.8 * width
        alignment = {"va": "bottom" if above else "top", "ha": "left" if fits else "right"}
        name = axes.text(left if fits else right, top, "", size=6.5, color="black", bbox=tag, clip_on=True)
        name.set(**alignment, **lettered(box.name, 20))


def _draw_labels(axes: Axes, tile: Tile, side: float) -> None:
    """Write its label into each tinted region that has room for it."""
    for region in tile.regions:
        if region.colour is not None and region.depth * side >= _LEAST_DEPTH:
            tag = {"facecolor": "white", "edgecolor": region.colour, "linewidth": 0.8, "pad": 1, "alpha": 0.85}
            axes.text(*region.xy, str(region.label), size=6.5, color=INK, ha="center", va="center", bbox=tag)


def _draw_skeletons(axes: Axes, tile: Tile, side: float) -> None:
    """Bones as lines, and joints as dots. A hidden joint is dark inside."""
    if not tile.joints:
        return
    lines = [(bone.start, bone.end) for bone in tile.bones]
    axes.add_collection(LineCollection(lines, colors=[bone.colour for bone in tile.bones], linewidths=side / 3))
    x, y = np.transpose([joint.xy for joint in tile.joints])
    insides = [joint.colour if joint.visible else INK for joint in tile.joints]
    edges = [INK if joint.visible else joint.colour for joint in tile.joints]
    axes.scatter(x, y, s=side**2, facecolors=insides, edgecolors=edges, linewidths=side / 6, zorder=2.5)


def _wrapped(text: str, width: int, lines: int) -> str:
    shown = lettered(" ".join(text[: 4 * width * lines].split()))["text"]
    return textwrap.fill(shown, width, max_lines=lines, placeholder=" …")


def _shortened(text: str, width: int) -> str:
    """One line that has lost its end if it was too long."""
    line = lettered(" ".join(text.split()))["text"]
    return line if len(line) <= width else f"{line[: width - 1]}…"


def _aspect(tile: Tile) -> float:
    """Height by width of the cell that a tile needs."""
    return 1.0 if isinstance(tile.content, str) else float(np.clip(tile.content.height / tile.content.width, 0.2, 1))


def _longest_side(tiles: Sequence[Tile]) -> float:
    return max(math.inf if isinstance(tile.content, str) else max(tile.content.size) for tile in tiles)
