"""The masks and keypoints of objects: what pictures and statistics take from them, and what an audit finds."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from lightning_data.explore.parts import Part, in_chunks
from lightning_data.targets.keypoints import Keypoints
from lightning_data.targets.objects import Objects
from lightning_data.targets.target import Target
from lightning_data.transforms.shapes import Shapes

Flaws = list[tuple[int, str]]
"""Places in a part's rows, each with what is wrong there."""

# Far outside a box is by these shares of its longer side, and the slack. Hidden joints often lie a little outside.
_MASK_MARGIN, _POINT_MARGIN = 0.1, 0.5
_SLACK = 2  # pixels


def masks_on(target: Target, rows: np.ndarray) -> Shapes | None:
    """The masks of the boxes that `Target.outlines` gives, if they have any."""
    if not isinstance(target, Objects) or target.masks is None:
        return None
    numbers, places = target.boxes_of(rows)
    return Shapes.of(target.masks[numbers], target.image_sizes[rows[places]])


def keypoints_on(target: Target, rows: np.ndarray) -> Keypoints | None:
    """The keypoints of the boxes that `Target.outlines` gives, if they have any."""
    if not isinstance(target, Objects) or target.keypoints is None:
        return None
    return target.keypoints[target.boxes_of(rows)[0]]


def mask_measures(part: Part, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """The (M,) pixels of each mask of a part, and the (M, 4) xyxy around them. Both are empty without masks."""
    target, measures = part.source.row_targets, [np.zeros((0, 5), np.int64)]
    if masks_on(target, part.rows[:0]) is not None:
        measures += in_chunks(partial(_measured, target), part.rows, threads, f"Drawing the masks of {part.name}")
    table = np.concatenate(measures)
    return table[:, 0], table[:, 1:]


def _measured(target: Target, rows: np.ndarray) -> np.ndarray:
    shapes = masks_on(target, rows)
    assert shapes is not None
    spans = shapes.spans()
    return np.column_stack([spans.areas(), spans.extents()])


def flaws_by_kind(part: Part, threads: int) -> dict[str, Flaws]:
    """The rows of a part with faulty ``"boxes"``, ``"masks"`` and ``"keypoints"``."""
    objects = part.source.row_targets
    if not isinstance(objects, Objects):
        return {"boxes": objects.flaws(part.rows), "masks": [], "keypoints": []}
    faults: dict[str, dict[str, np.ndarray]] = {"boxes": {}, "masks": {}, "keypoints": {}}
    for what, rows in objects.faults.items():  # what set-up has already dropped or unlabelled
        faults[_kind_of_fault(what)][what] = rows

    numbers, places = objects.boxes_of(part.rows)
    xyxy, owners = objects.xyxy[numbers], part.rows[places]
    if objects.masks is not None:
        areas, extents = mask_measures(part, threads)
        astray = _far_outside(extents.reshape(-1, 2, 2), xyxy, _MASK_MARGIN).any(1)
        faults["masks"]["masks that cover no pixel"] = owners[areas == 0]
        faults["masks"]["masks that reach far outside their box"] = owners[astray & (areas > 0)]
    if objects.keypoints is not None:
        keypoints = objects.keypoints[numbers]
        astray = _far_outside(keypoints.points[..., :2], xyxy, _POINT_MARGIN) & keypoints.labelled
        faults["keypoints"]["keypoints far outside their box"] = owners[np.nonzero(astray)[0]]
    return {
        "boxes": replace(objects, faults=faults["boxes"]).flaws(part.rows),
        "masks": _by_place(faults["masks"], part.rows),
        "keypoints": _by_place(faults["keypoints"], part.rows),
    }


def _kind_of_fault(what: str) -> str:
    if "keypoint" in what:
        return "keypoints"
    if "mask" in what or what.startswith("polygons"):
        return "masks"
    return "boxes"


def _far_outside(points: np.ndarray, xyxy: np.ndarray, share: float) -> np.ndarray:
    """(M, P) whether each of (M, P, 2) points is off its object's box by more than a share of the longer side."""
    low, high = xyxy[:, None, :2], xyxy[:, None, 2:]
    distances = np.maximum(low - points, points - high).max(2)
    return distances > share * (high - low).max(2) + _SLACK


def _by_place(faults: Mapping[str, np.ndarray], rows: np.ndarray) -> Flaws:
    """The place and the reasons of each faulty row, from the source row of each occurrence of each fault."""
    reasons = defaultdict(list)
    for what, found in faults.items():
        for row, count in Counter(found.tolist()).items():
            reasons[row].append(f"{what}: {count}")
    places = np.flatnonzero(np.isin(rows, list(reasons))).tolist()
    return [(place, "; ".join(reasons[int(rows[place])])) for place in places]


def without_keypoints(part: Part) -> np.ndarray:
    """For each object of a part that has no labelled keypoint and is no crowd, the place of its row."""
    objects = part.source.row_targets
    if not isinstance(objects, Objects) or objects.keypoints is None:
        return np.zeros(0, np.int64)
    numbers, places = objects.boxes_of(part.rows)
    return places[~objects.keypoints.labelled[numbers].any(1) & ~objects.crowd[numbers]]


def mirror_doubts(part: Part) -> Iterator[str]:
    """Why a mirror may leave the keypoints of a part on the wrong side."""
    keypoints = keypoints_on(part.source.row_targets, part.rows[:0])
    if keypoints is None or len(keypoints.names) < 2:
        return
    by_names = Keypoints.of(keypoints.points, keypoints.names).mirror
    if keypoints.mirror is None:
        yield "Which keypoints are left and right of each other is unknown, so a mirror swaps none. State flip_idx."
    elif by_names not in (None, keypoints.mirror):
        yield f"The mirror pairs are {list(keypoints.mirror)}, but the keypoints' names suggest {list(by_names or ())}."
    elif keypoints.mirror == tuple(range(len(keypoints.names))):
        yield "The mirror pairs swap no keypoints. That is right only if none has a partner on the other side."
