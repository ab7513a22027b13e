"""A picture with its caption and boxes, ready for a figure or a page."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from lightning_data.errors import DataError
from lightning_data.explore.parts import Part

_COLOURS = "#ffd60a", "#4cc9f0", "#ff7096", "#80ed99", "#ff9f1c", "#c8a2ff", "#2ee6d6", "#f8f9fa"  # under black text
_LONGEST_SIDE = 640


class Box(NamedTuple):
    """A box in its picture's pixels, with its class's name and colour."""

    xyxy: Sequence[float]
    name: str
    colour: str


@dataclass(frozen=True)
class Tile:
    """One cell of a sheet of pictures.

    Attributes:
        content: A picture, or a text to stand in its place.
        caption: Its lines.
        boxes: What to draw on it.
    """

    content: Image.Image | str
    caption: Sequence[str] = ()
    boxes: Sequence[Box] = ()

    @classmethod
    def of(cls, pixels: np.ndarray, caption: Sequence[str], boxes: Sequence[Box] = ()) -> "Tile":
        """From (H, W, C) pixels, shrunk with their boxes if they are larger than any sheet shows them."""
        image = viewable(pixels)
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        scale = np.tile(np.divide(image.size, pixels.shape[1::-1]), 2)
        return cls(image, caption, [box._replace(xyxy=(box.xyxy * scale).tolist()) for box in boxes])


def viewable(pixels: np.ndarray) -> Image.Image:
    """Grey or RGB, from (H, W, C) uint8 or floats in 0..1. Channels past the first three are left out."""
    pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
    if pixels.dtype != np.uint8:
        pixels = (np.nan_to_num(pixels).clip(0, 1) * 255).round().astype(np.uint8)
    return Image.fromarray(pixels)


def named_boxes(xyxy: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> list[Box]:
    """From (M, 4) corners and (M,) class numbers. A class has its usual colour, unless another here has taken it."""
    colours: dict[int, str] = {}
    for label in np.unique(labels).tolist():
        choices = np.roll(_COLOURS, -label).tolist()
        colours[label] = next((colour for colour in choices if colour not in colours.values()), choices[0])
    return [Box(box, classes[n], colours[n]) for box, n in zip(xyxy.tolist(), labels.tolist(), strict=True)]


def original(part: Part, row: int, classes: Sequence[str], caption: Sequence[str]) -> Tile:
    """A source row before any transform."""
    content = part.content(row)
    if not isinstance(content, np.ndarray):
        return Tile("unreadable" if isinstance(content, DataError) else content, caption)
    xyxy, labels = part.source.row_targets.outlines(np.array([row]))
    return Tile.of(content, caption, named_boxes(xyxy, labels, classes))
