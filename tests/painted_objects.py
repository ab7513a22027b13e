"""A source whose objects are painted, each into a channel of its own, so that the pixels tell where targets belong."""

import numpy as np
from pycocotools import mask as coco_masks

import lightning_data as ld

NAMES = ["nose", "left_eye", "right_eye"]
DOTS = [130, 190, 250]
"""The brightness around each keypoint. The rest of an object has `BODY`."""
BODY = 70


class Painted(ld.Source):
    """Images with three L-shaped objects, whose masks are a polygon, an RLE and an array."""

    def __init__(self, seed=0, count=4, **overrides):
        rng = np.random.default_rng(seed)
        self.images, boxes, masks, keypoints = [], [], [], []
        for _ in range(count):
            height, width = rng.integers(64, 90, 2).tolist()
            corners = rng.integers([width - 40, height - 40], size=(3, 2))
            self.images.append(np.zeros((height, width, 3), np.uint8))
            for plane, (x, y) in zip(self.images[-1].transpose(2, 0, 1), corners, strict=True):
                plane[y : y + 40, x : x + 18] = plane[y + 22 : y + 40, x : x + 40] = BODY
                for level, (column, row) in zip(DOTS, np.add(_POINTS, [x, y]), strict=True):
                    plane[row - 6 : row + 6, column - 6 : column + 6] = level
            bitmaps = (self.images[-1] > 0).transpose(2, 0, 1).astype(np.uint8)
            boxes.append(np.hstack([corners, corners + 40]))
            masks.append([[_OUTLINE + corners[0]], coco_masks.encode(np.asfortranarray(bitmaps[1])), bitmaps[2]])
            keypoints.append(corners[:, None] + _POINTS)
        self.masks, self.keypoints = [(image > 0).transpose(2, 0, 1) for image in self.images], keypoints
        parts = {"masks": masks, "keypoints": keypoints, "keypoint_names": NAMES} | overrides
        sizes = [image.shape[:2] for image in self.images]
        self.box_annotations = ld.Objects.of(boxes, [[0, 1, 2]] * count, sizes, ["red", "green", "blue"], **parts)

    def __len__(self):
        return len(self.images)

    def read(self, rows):
        return [self.images[row] for row in rows]


_OUTLINE = np.array([[0, 0], [18, 0], [18, 22], [40, 22], [40, 40], [0, 40]])
_POINTS = np.array([[9, 31], [9, 9], [31, 31]])


def served(ops, source=None, **options):
    """A DataModule that runs `ops` in training and in evaluation."""
    source = Painted() if source is None else source
    options = {"masks": True, "keypoints": True, "batch_size": len(source), "num_workers": 0} | options
    return ld.DataModule(source, val=source, train_transforms=ops, eval_transforms=ops, **options)
