"""The summaries and pictures of several DataModules, put together."""

from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from lightning_data.errors import printable
from lightning_data.explore import summaries
from lightning_data.explore.info import Info

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class CombinedInfo:
    """What `CombinedDataModule.info` returns.

    Attributes:
        members: The `Info` of each member, by its split and its name.
        steps: The length of an epoch, or `None` without training members.
        own_steps: The length of each training member by itself.
    """

    members: Mapping[str, Mapping[str, Info]]
    steps: int | None
    own_steps: Mapping[str, int]

    def _lines(self) -> summaries.Lines:
        lines = [] if self.steps is None else [("epoch", f"{self.steps:,} steps")]
        for split, named in self.members.items():
            for name, info in named.items():
                rows = info.sizes.get(split, 0)
                shape = " x ".join("any" if side is None else str(side) for side in info.dims)
                text = f"{info.name}, {rows:,} rows of {shape}"
                if info.num_classes:
                    text += f", {info.num_classes:,} classes"
                if split == "train" and self.steps is not None:
                    text += f", {self.steps / self.own_steps[name]:,.2f} passes in an epoch"
                lines.append((split, f"{name}: {text}" if name else text))
                lines += [("", f"  {what}: {note}") for what, note in info.notes.get(split, {}).items()]
        return lines

    def __repr__(self) -> str:
        return summaries.as_text("CombinedDataModule", self._lines())

    def _repr_html_(self) -> str:
        return summaries.as_html("CombinedDataModule", self._lines())


def stacked(figures: Mapping[str, "Figure"]) -> "Figure":
    """One figure with several others below each other, at their own size, each under its name."""
    first = next(iter(figures.values()))
    pictures = {name: _pixels(figure, first.dpi) for name, figure in figures.items()}
    heading = round(0.4 * first.dpi)
    width = max(picture.shape[1] for picture in pictures.values())
    height = sum(heading + len(picture) for picture in pictures.values())
    whole = type(first)(figsize=(width / first.dpi, height / first.dpi), dpi=first.dpi)
    top = height
    for name, picture in pictures.items():
        top -= heading
        whole.text(0.01, (top + heading / 4) / height, printable(name), weight="bold", parse_math=False)
        top -= len(picture)
        axes = whole.add_axes((0, top / height, picture.shape[1] / width, len(picture) / height))
        axes.imshow(picture, interpolation="none")
        axes.set_axis_off()
    return whole


def _pixels(figure: "Figure", dpi: float) -> np.ndarray:
    file = BytesIO()
    figure.savefig(file, format="png", dpi=dpi)
    return np.asarray(Image.open(file))
