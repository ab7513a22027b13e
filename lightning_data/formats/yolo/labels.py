"""The lines of YOLO's label files: boxes, polygons and poses."""

import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lightning_data.files.trees import Tree
from lightning_data.formats.label_files import Rejects, contents
from lightning_data.formats.yolo.description import MAX_CLASS, Description

_LOW, _HIGH = -0.01, 1.01  # Ultralytics allows a coordinate as much rounding
_BOX = 5  # numbers in the line of a box


@dataclass(frozen=True)
class LineRules:
    """How lines are read.

    Attributes:
        description: Has the classes and the shape of a pose.
        masks: Keep the polygons, and refuse lines that are none.
        keypoints: Keep the points of poses.
    """

    description: Description
    masks: bool = False
    keypoints: bool = False


class Labels:
    """The M objects in the label files of one split, as columns. Coordinates are shares of the image's sides.

    Args:
        tree: Holds the files.
        paths: The label file of each image, or "" if it has none.
        rules: How to read them.

    Attributes:
        rows: (M,) the image of each object.
        lines: (M,) its line in that image's file, from 1.
        class_ids: (M,) its class as the file numbers it.
        corners: (4 M,) xyxy.
        areas: (M,) of a polygon; 0 for a box.
        polygons: x and y of the points of all polygons, if masks are kept.
        point_counts: (M,) how many points each has, likewise.
        poses: The numbers of all poses, if keypoints are kept.
        repeats: The image of each line that was left out for repeating another.
        rejects: The lines that cannot be read.
    """

    def __init__(self, tree: Tree, paths: Sequence[str], rules: LineRules) -> None:
        self._rules, self._names, self._shape = rules, rules.description.names, rules.description.point_shape
        self.rows, self.lines, self.class_ids, self.point_counts = array("q"), array("q"), array("q"), array("q")
        self.corners, self.areas, self.polygons, self.poses = array("d"), array("d"), array("d"), array("d")
        self.repeats: list[int] = []
        self.rejects = Rejects("label lines")
        for row, content in contents(tree, paths):
            seen = set()
            for number, line in enumerate(content.decode("utf-8-sig", "replace").splitlines(), 1):
                words = tuple(line.split())
                if not words:
                    continue
                if words in seen:
                    self.repeats.append(row)
                    continue
                try:
                    self._add(words)
                except ValueError as cause:
                    self.rejects.add(row, f"{tree.describe(paths[row])}, line {number}: {cause}")
                    continue
                seen.add(words)
                self.rows.append(row)
                self.lines.append(number)

    def _add(self, words: Sequence[str]) -> None:
        """Add the object of one line, or nothing and raise a `ValueError` that says why."""
        try:
            kind, *numbers = map(float, words)
        except ValueError:
            raise ValueError(_why_not_numbers(words)) from None
        if kind not in self._names:
            self._check_class(kind)
        if len(words) == _BOX or self._shape is not None:
            self._add_box(numbers)
        elif len(words) > _BOX and len(words) % 2:
            self._add_polygon(numbers)
        else:
            raise ValueError(_why_not_an_object(len(words)))
        self.class_ids.append(int(kind))

    def _check_class(self, kind: float) -> None:
        if not (kind.is_integer() and 0 <= kind < MAX_CLASS):
            raise ValueError(f"the class is {kind:g}, but must be a whole number from 0 to {MAX_CLASS - 1:,}.")
        if self._names:
            raise ValueError(
                f"the class is {kind:g}, which {self._rules.description.name} lacks. It names {len(self._names)} "
                f"classes, the first with the number {next(iter(self._names))}."
            )

    def _add_box(self, numbers: list[float]) -> None:
        pose = None if self._shape is None else _pose(numbers, *self._shape)
        x, y, width, height = box = numbers[:4]
        if not (_LOW <= x <= _HIGH and _LOW <= y <= _HIGH and _LOW <= width <= _HIGH and _LOW <= height <= _HIGH):
            _check_shares(box)
        if self._rules.masks:
            raise ValueError("this is a box, and masks=True needs a polygon for every object.")
        self.corners.extend((x - width / 2, y - height / 2, x + width / 2, y + height / 2))
        self.areas.append(0)
        if pose is not None and self._rules.keypoints:
            self.poses.extend(pose)

    def _add_polygon(self, numbers: list[float]) -> None:
        xs, ys = numbers[::2], numbers[1::2]
        corners = min(xs), min(ys), max(xs), max(ys)
        if min(corners) < _LOW or max(corners) > _HIGH or math.isnan(sum(numbers)):
            _check_shares(numbers)
        self.corners.extend(corners)
        self.areas.append(abs(np.dot(xs, ys[1:] + ys[:1]) - np.dot(ys, xs[1:] + xs[:1])) / 2)
        if self._rules.masks:
            self.polygons.extend(numbers)
            self.point_counts.append(len(xs))


def _pose(numbers: list[float], count: int, width: int) -> list[float]:
    """x, y and COCO's visibility for each point after the box. A box alone has no labelled point."""
    if len(numbers) == 4:
        return [0.0] * (3 * count)
    if len(numbers) != 4 + count * width:
        raise ValueError(
            f"there are {len(numbers) + 1} numbers, but kpt_shape [{count}, {width}] needs {_BOX + count * width}: "
            "the class, the box and the points."
        )
    pose = []
    for start in range(4, len(numbers), width):
        x, y = numbers[start], numbers[start + 1]
        if width == 3:
            visibility = numbers[start + 2]
        elif x < 0 or y < 0 or x == y == 0:
            visibility = 0
        else:
            visibility = 2
        if visibility not in (0, 1, 2):
            raise ValueError(f"a point's visibility is {visibility:g}, but must be 0, 1 or 2.")
        if visibility:
            _check_shares((x, y))
        pose += [x, y, visibility]
    return pose


def _check_shares(numbers: Sequence[float]) -> None:
    for number in numbers:
        if not _LOW <= number <= _HIGH:
            raise ValueError(
                f"the coordinate {number:g} is not between 0 and 1. Coordinates are shares of the image's width and "
                "height, not pixels."
            )


def _why_not_numbers(words: Sequence[str]) -> str:
    line = " ".join(words)
    if "\0" in line:
        return "this is not UTF-8 text. Save the file as UTF-8."
    advice = "Separate numbers by spaces, and write decimals with a point."
    if "," not in line and ";" not in line:
        advice = "A line has the number of a class, and then coordinates."
    return f"{line[:60]!r} is not a row of numbers. {advice}"


def _why_not_an_object(count: int) -> str:
    cause = f"there are {count} numbers, but a box has 5 and a polygon 7, 9, 11 and so on."
    if count == _BOX + 1:
        return f"{cause} A sixth may be the confidence of a prediction, or a track's id."
    if count > _BOX:
        return f"{cause} For poses, add kpt_shape to the YAML file."
    return cause
