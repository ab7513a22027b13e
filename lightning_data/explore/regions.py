"""Paint the classes of a label mask over its picture."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor

from lightning_data.targets.target import UNLABELLED

IGNORED = "ignored"
"""What legends call the pixels that no loss or score counts."""
STRAY = -2
"""The label of pixels whose stored value stands for no class. Only an audit shows such."""
HATCHES = {UNLABELLED: ("#282828", "#ebebeb"), STRAY: ("#e00000", "#ffe600")}
"""The two colours of the stripes on pixels that have no class."""

_FIRST_COLOURS = "#3d8bff", "#ff3b30", "#2fd24f", "#ffd60a", "#d94bff", "#2ee6d6", "#ff9f1c", "#ff9ec4"
_NAMES = {UNLABELLED: IGNORED, STRAY: "unknown value"}
_COLOUR_COUNT = 256
_OPACITY, _HATCH_OPACITY = 0.55, 0.8
_STRIPES = 56  # of the hatching, along a picture's longer side
_SEARCH_SIDE = 96  # a mask is thinned to about this, to find the middle of each region


class Region(NamedTuple):
    """The pixels of one class on a picture.

    Attributes:
        label: The class number, or a key of `HATCHES`.
        name: The class name.
        colour: `None` for the background, which is not tinted, and for hatched pixels.
        share: Of the picture's pixels.
        xy: The point that lies deepest inside, in the picture's pixels.
        depth: Its distance from the region's edge, as a share of the picture's longer side.
    """

    label: int
    name: str
    colour: str | None
    share: float
    xy: tuple[float, float]
    depth: float

    @property
    def title(self) -> str:
        """Its entry in a legend: the label and the name."""
        if self.label in HATCHES or self.name == str(self.label):
            return self.name
        return f"{self.label} {self.name}"


def class_colour(label: int) -> str:
    """The colour of a class. It depends on the label alone, so it is the same in every picture."""
    return _palette()[label % _COLOUR_COUNT]


def is_background(name: str) -> bool:
    """Whether a class name stands for all that is not of interest. LabelMe writes ``_background_``."""
    return name.strip("_ ").lower() == "background"


@cache
def _palette() -> list[str]:
    """Eight plain colours, then again and again the one that looks least like all before it. None is grey or dark."""
    first = [ImageColor.getrgb(colour) for colour in _FIRST_COLOURS]
    cube = np.indices((16, 16, 16)).reshape(3, -1).T * 17
    colours = np.concatenate([first, cube[(cube.max(1) > 110) & (np.ptp(cube, axis=1) > 60)]]).astype(np.uint8)
    bands = Image.fromarray(colours[None]).convert("LAB").split()
    lab = np.concatenate([np.asarray(band) for band in bands]).T * [100 / 255, 1, 1]
    chosen, distances = [], np.full(len(colours), np.inf)
    for number in range(_COLOUR_COUNT):
        chosen.append(number if number < len(first) else int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(lab - lab[chosen[-1]], axis=1))
    return [f"#{colour.tobytes().hex()}" for colour in colours[chosen]]


def painted(image: Image.Image, labels: np.ndarray, classes: Sequence[str]) -> tuple[Image.Image, list[Region]]:
    """The image with each class tinted and outlined and with ignored pixels hatched, and what is on it.

    Args:
        image: It may have been shrunk.
        labels: (H, W) at the image's size before that, with -1 for ignored pixels, or `STRAY`.
        classes: The name of each label.
    """
    regions = _regions(labels, classes, image.size)
    shown = np.asarray(Image.fromarray(labels.astype(np.int32)).resize(image.size, Image.Resampling.NEAREST))
    places = np.searchsorted([region.label for region in regions], shown)
    tints = np.array([ImageColor.getrgb(region.colour or "black") for region in regions], np.float32)[places]
    opacity = np.where(_edges(shown), 1, _OPACITY) * np.array([bool(region.colour) for region in regions])[places]

    stripe = max(max(image.size) // _STRIPES, 2)
    for label, colours in HATCHES.items():
        y, x = np.nonzero(shown == label)
        tints[y, x] = np.array([ImageColor.getrgb(colour) for colour in colours])[(x + y) // stripe % 2]
        opacity[y, x] = _HATCH_OPACITY

    canvas = np.array(image.convert("RGB"), np.float32)
    canvas += (tints - canvas) * opacity[..., None]
    return Image.fromarray(canvas.round().astype(np.uint8)), regions


def _regions(labels: np.ndarray, classes: Sequence[str], size: tuple[int, int]) -> list[Region]:
    """A region for each label that occurs, in ascending order, with positions in a picture of (width, height)."""
    from scipy.ndimage import distance_transform_edt

    stride = max(max(labels.shape) // _SEARCH_SIDE, 1)
    thinned = labels[::stride, ::stride]
    depths = distance_transform_edt(np.pad(~_edges(thinned), 1))[1:-1, 1:-1]
    counts = np.bincount(labels.ravel().astype(np.int64) - STRAY)
    regions = []
    for label in (np.flatnonzero(counts) + STRAY).tolist():
        own = np.where(thinned == label, depths, 0)
        y, x = np.unravel_index(own.argmax(), own.shape)
        xy = float((x + 0.5) / own.shape[1] * size[0]), float((y + 0.5) / own.shape[0] * size[1])
        name = _NAMES.get(label) or classes[label]
        is_plain = label in HATCHES or is_background(name) or (label, name) == (0, "0")
        colour = None if is_plain else class_colour(label)
        regions.append(Region(label, name, colour, counts[label - STRAY] / labels.size, xy, own[y, x] / max(own.shape)))
    return regions


def _edges(labels: np.ndarray) -> np.ndarray:
    """(H, W) whether each pixel touches one of another label."""
    around = np.pad(labels, 1, mode="edge")
    neighbours = around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]
    return np.any([neighbour != labels for neighbour in neighbours], axis=0)
