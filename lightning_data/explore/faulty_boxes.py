"""Boxes that a labelling tool, or a conversion between formats, got wrong."""

from collections import defaultdict

import numpy as np

from lightning_data.targets.objects import Objects


def faulty_boxes(annotations: Objects, rows: np.ndarray) -> list[tuple[int, str]]:
    """The places in `rows` of the images that have any, and what is wrong on each."""
    numbers, places = annotations.boxes_of(rows)
    xyxy = annotations.xyxy[numbers]
    corners = np.column_stack([places, xyxy.round()])
    order = np.lexsort(corners.T)
    repeated = order[1:][(np.diff(corners[order], axis=0) == 0).all(1)]

    place_of = np.full(len(annotations.image_ids), -1)
    place_of[rows] = np.arange(len(rows))
    faults = {
        **{what: place_of[images] for what, images in annotations.faults.items()},
        "boxes that repeat another": places[repeated],
        "boxes under a pixel wide or high": places[(xyxy[:, 2:] - xyxy[:, :2]).min(1) < 1],
    }
    reasons = defaultdict(list)
    for what, found in faults.items():
        for place, count in zip(*np.unique(found[found >= 0], return_counts=True), strict=True):
            reasons[int(place)].append(f"{what}: {count}")
    return [(place, "; ".join(reasons[place])) for place in sorted(reasons)]
