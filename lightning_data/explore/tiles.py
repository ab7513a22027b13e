"""A picture with its caption and objects, ready for a figure or a page."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor

from lightning_data.errors import DataError
from lightning_data.explore.instances import keypoints_on, masks_on
from lightning_data.explore.label_masks import drawn_labels
from lightning_data.explore.parts import Part
from lightning_data.explore.regions import Region, painted
from lightning_data.targets.keypoints import Keypoints
from lightning_data.targets.target import UNLABELLED
from lightning_data.transforms.shapes import Shapes

_COLOURS = "#ffd60a", "#4cc9f0", "#ff7096", "#80ed99", "#ff9f1c", "#c8a2ff", "#2ee6d6", "#f8f9fa"  # under black text
_LONGEST_SIDE = 640
_MASK_OPACITY = 0.45
_MIDDLE, _FIRST_SIDE, _SECOND_SIDE = "#ffffff", "#00e5ff", "#ff3d71"  # of keypoints, by their mirror pairs
# COCO's person, which files in YOLO's format give no skeleton: the face and the arms, then the trunk and the legs.
_PERSON_MIRROR = (0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15)
_PERSON_CHAINS = (3, 1, 0, 2, 4), (9, 7, 5, 6, 8, 10), (5, 11, 13, 15), (6, 12, 14, 16), (11, 12)


class Joint(NamedTuple):
    """A labelled keypoint in its picture's pixels. Its colour tells its side of the body."""

    xy: Sequence[float]
    colour: str
    visible: bool


class Bone(NamedTuple):
    """A line of a skeleton, from one x and y to another."""

    start: Sequence[float]
    end: Sequence[float]
    colour: str


class Box(NamedTuple):
    """A box in its picture's pixels, with its class's name and colour."""

    xyxy: Sequence[float]
    name: str
    colour: str


@dataclass(frozen=True)
class Tile:
    """One cell of a sheet of pictures.

    Attributes:
        content: A picture with its masks painted on, or a text to stand in its place.
        caption: Its lines.
        boxes: To draw on it.
        joints: Likewise.
        bones: Likewise.
        regions: The classes of the label mask that is painted on it.
    """

    content: Image.Image | str
    caption: Sequence[str] = ()
    boxes: Sequence[Box] = ()
    joints: Sequence[Joint] = ()
    bones: Sequence[Bone] = ()
    regions: Sequence[Region] = ()

    @classmethod
    def of(
        cls,
        pixels: np.ndarray,
        caption: Sequence[str],
        boxes: Sequence[Box] = (),
        masks: Shapes | None = None,
        keypoints: Keypoints | None = None,
    ) -> "Tile":
        """From (H, W, C) pixels, shrunk with their objects if they are larger than any sheet shows them."""
        image = viewable(pixels)
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        scale = np.divide(image.size, pixels.shape[1::-1])
        if masks is not None and len(masks):
            image = _with_masks(image, masks.scaled(scale.min()), [box.colour for box in boxes])
        scaled_boxes = [box._replace(xyxy=(box.xyxy * np.tile(scale, 2)).tolist()) for box in boxes]
        if keypoints is None:
            return cls(image, caption, scaled_boxes)
        return cls(image, caption, scaled_boxes, *_skeletons(keypoints, scale))

    def with_labels(self, labels: np.ndarray | None, classes: Sequence[str]) -> "Tile":
        """The tile with an (H, W) label mask painted on, if there is one. -1 marks ignored pixels."""
        if labels is None or isinstance(self.content, str):
            return self
        image, regions = painted(self.content, labels, classes)
        return replace(self, content=image, regions=regions)


def _with_masks(image: Image.Image, masks: Shapes, colours: Sequence[str]) -> Image.Image:
    """The image with each mask tinted in its colour, and outlined so that neighbours of one class stay apart."""
    canvas = np.array(image.convert("RGB"), np.float32)
    for (where, patch), colour in zip(masks.spans().patches(), colours, strict=True):
        around = np.pad(patch, 1)
        interior = around[:-2, 1:-1] & around[2:, 1:-1] & around[1:-1, :-2] & around[1:-1, 2:]
        opacity = patch * np.where(interior, _MASK_OPACITY, 1)
        canvas[where] += (ImageColor.getrgb(colour) - canvas[where]) * opacity[..., None]
    return Image.fromarray(canvas.round().astype(np.uint8))


def _skeletons(keypoints: Keypoints, scale: np.ndarray) -> tuple[list[Joint], list[Bone]]:
    """The labelled points, with x and y multiplied by (2,) `scale`, and the bones between them."""
    colours = [_MIDDLE] * len(keypoints.names)
    for point, partner in enumerate(keypoints.mirror or ()):
        if point < partner:
            colours[point], colours[partner] = _FIRST_SIDE, _SECOND_SIDE
    skeleton = list(keypoints.skeleton)
    if not skeleton and keypoints.mirror == _PERSON_MIRROR:
        skeleton = [bone for chain in _PERSON_CHAINS for bone in pairwise(chain)]
    joints: list[Joint] = []
    bones = []
    for points in (keypoints.points * [*scale, 1]).tolist():
        own = {number: Joint((x, y), colours[number], v == 2) for number, (x, y, v) in enumerate(points) if v}
        joints += own.values()
        for start, end in skeleton:
            if start in own and end in own:
                colour = colours[start] if colours[start] == colours[end] else _MIDDLE
                bones.append(Bone(own[start].xy, own[end].xy, colour))
    return joints, bones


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
    if (labels := drawn_labels(part, row, content)) is not None:
        size = np.maximum(content.shape[:2], labels.shape)  # a mask of another size is seen not to fit
        tile = Tile.of(_padded(content, size, 0), caption)
        return tile.with_labels(_padded(labels, size, UNLABELLED), classes)
    target, rows = part.source.row_targets, np.array([row])
    boxes = named_boxes(*target.outlines(rows), classes)
    return Tile.of(content, caption, boxes, masks_on(target, rows), keypoints_on(target, rows))


def _padded(array: np.ndarray, size: np.ndarray, fill: int) -> np.ndarray:
    """An (H, W) or (H, W, C) array, filled up to a height and width on the right and below."""
    margins = [(0, margin) for margin in size - array.shape[:2]] + [(0, 0)] * (array.ndim - 2)
    return np.pad(array, margins, constant_values=fill)
