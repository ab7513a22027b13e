"""Clip polygons, and find the pixels inside them. Polygons are a `Ragged` of (P, 2) points, x before y."""

import numpy as np

from lightning_data.targets.ragged import Ragged

_FINE = 5  # COCO traces outlines on a grid that is this much finer than the pixels
_TIE = 1e-7  # a pixel whose centre is on an edge lies after that edge, however the edge was rounded


def first_pixel(edge: np.ndarray) -> np.ndarray:
    """The first pixel whose centre is not before each coordinate."""
    return np.ceil(edge - (0.5 + _TIE)).astype(np.int64)


def clipped(polygons: Ragged, windows: np.ndarray) -> Ragged:
    """The part of each of R polygons that is in its xyxy window, of (R, 4). One that is outside has no points left."""
    for side, inward in enumerate((1, 1, -1, -1)):
        points, owners = polygons.values, polygons.owners()
        depth = inward * (points[:, side % 2] - windows[owners, side])
        inside = depth >= 0
        if inside.all():
            continue
        following = _following(polygons)
        crosses = inside != inside[following]
        share = np.divide(depth, depth - depth[following], out=np.zeros(len(depth)), where=crosses)
        crossings = points + share[:, None] * (points[following] - points)
        candidates = Ragged(2 * polygons.offsets, np.stack([points, crossings], axis=1).reshape(-1, 2))
        polygons = candidates.filtered(np.stack([inside, crosses], axis=1).ravel())
    return polygons


def spans_inside(polygons: Ragged, windows: np.ndarray, as_coco: bool) -> tuple[np.ndarray, ...]:
    """The pixels whose centres are inside each polygon, by the even-odd rule, and inside its window.

    Args:
        polygons: R polygons.
        windows: (R, 4) xyxy.
        as_coco: Round outlines to fifths of a pixel, so that the result equals ``pycocotools.mask.frPyObjects``.

    Returns:
        For each vertical span of pixels: its polygon, its column, its first row, and the row after its last.
    """
    owners, following = polygons.owners(), _following(polygons)
    left, top, right, bottom = first_pixel(windows).T
    points = np.trunc(polygons.values * _FINE + 0.5) if as_coco else polygons.values
    next_column = first_pixel(points[:, 0] / _FINE if as_coco else points[:, 0]).clip(left[owners], right[owners])

    # Each edge crosses the centre lines of a range of columns.
    first = np.minimum(next_column, next_column[following])
    counts = np.abs(next_column - next_column[following])
    column = np.arange(counts.sum()) + np.repeat(first - (np.cumsum(counts) - counts), counts)
    crossing = _coco_crossings if as_coco else _exact_crossings
    with np.errstate(divide="ignore", invalid="ignore"):  # of edges that cross no column
        y = crossing(points, points[following], counts, column)
    polygon = np.repeat(owners, counts)
    row = first_pixel(y).clip(top[polygon], bottom[polygon])

    # Down a column, crossings enter and leave a polygon in turn.
    row_bits, column_bits = int(bottom.max(initial=0)).bit_length(), int(right.max(initial=0)).bit_length()
    keys = np.sort((polygon << column_bits | column) << row_bits | row)
    strips, rows = keys[::2] >> row_bits, keys & (1 << row_bits) - 1
    return strips >> column_bits, strips & (1 << column_bits) - 1, rows[::2], rows[1::2]


def _following(polygons: Ragged) -> np.ndarray:
    """For each point, the number of the next one around its polygon."""
    following = np.arange(1, len(polygons.values) + 1)
    filled = np.flatnonzero(polygons.lengths)
    following[polygons.offsets[filled + 1] - 1] = polygons.offsets[filled]
    return following


def _exact_crossings(start: np.ndarray, end: np.ndarray, counts: np.ndarray, column: np.ndarray) -> np.ndarray:
    """The y at which edges cross the centre of each `column`. Each edge has `counts` of the columns, in turn."""
    slope = (end[:, 1] - start[:, 1]) / (end[:, 0] - start[:, 0])
    x, y, slope = np.repeat([start[:, 0], start[:, 1], slope], counts, axis=1)
    return y + slope * (column + 0.5 - x)


def _coco_crossings(start: np.ndarray, end: np.ndarray, counts: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Like `_exact_crossings`, for edges on the fine grid.

    COCO walks an edge in whole steps along its longer axis, and rounds the other coordinate. The crossing is the upper
    of the two steps that lie on either side of the column's centre.
    """
    width, height = (end - start).T
    steep = np.abs(height) > np.abs(width)
    backward = np.where(steep, height, width) < 0
    origin = np.where(backward[:, None], end, start)
    slope = np.where(steep, width / height, height / width)
    x, y, slope = np.repeat([origin[:, 0], origin[:, 1], slope], counts, axis=1)
    before = column * _FINE + float(_FINE // 2)  # the last fine column before the centre
    fine_row = np.trunc(y + slope * (before - x + (slope < 0)) + 0.5)

    chosen = np.flatnonzero(np.repeat(steep, counts))
    x, y, slope, before = x[chosen], y[chosen], slope[chosen], before[chosen]
    steps = np.rint((before + 0.5 - x) / slope)
    has_crossed = (x + slope * steps + 0.5 >= before + 1) == (slope > 0)
    fine_row[chosen] = y + steps - has_crossed
    return fine_row / _FINE
