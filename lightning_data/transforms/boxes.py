"""The boxes of a batch, with their masks and keypoints, as flat columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lightning_data.targets.keypoints import Keypoints
from lightning_data.transforms.motion import Motion, MovedBoxes, Overlay
from lightning_data.transforms.points import moved_keypoints
from lightning_data.transforms.shapes import Shapes

_THINNEST = 0.01  # pixels; less is what rounding leaves of a box that ends where a crop begins


@dataclass(frozen=True)
class Boxes(Overlay):
    """M boxes, in the order of the images that they are on. A mask and keypoints are dropped with their box.

    Attributes:
        xyxy: (M, 4) float64, pixels.
        image: (M,) the place of each box's image in the batch.
        area: (M,) float64, square pixels.
        fields: Further (M,) columns that stay with their boxes, such as ``"labels"``.
        masks: The mask of each, if masks are served.
        keypoints: The keypoints of each, if keypoints are served.
    """

    xyxy: np.ndarray
    image: np.ndarray
    area: np.ndarray
    fields: dict[str, np.ndarray]
    masks: Shapes | None = None
    keypoints: Keypoints | None = None

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Boxes":
        fields = {name: column[chosen] for name, column in self.fields.items()}
        masks = None if self.masks is None else self.masks[np.arange(len(self))[chosen]]
        keypoints = None if self.keypoints is None else self.keypoints[chosen]
        return Boxes(self.xyxy[chosen], self.image[chosen], self.area[chosen], fields, masks, keypoints)

    def moved(self, motion: Motion) -> "Boxes":
        boxes = self.placed(motion.boxes(self.xyxy, self.image))
        if boxes.masks is not None:
            boxes = replace(boxes, masks=boxes.masks.moved(motion, boxes.image))
        if boxes.keypoints is not None:
            boxes = replace(boxes, keypoints=moved_keypoints(boxes.keypoints, motion, boxes.image))
        return boxes

    def placed(self, new: MovedBoxes) -> "Boxes":
        """The boxes at their new places, without those that have no width or height left.

        The area of a box that was cut becomes that of the new box, as it does after a crop in DETR. Masks and
        keypoints stay where they are.
        """
        sides = new.xyxy[:, 2:] - new.xyxy[:, :2]
        area = np.where(new.cut, sides.prod(1), self.area * new.growth)
        visible = np.flatnonzero((sides >= _THINNEST).all(1))
        return Boxes(new.xyxy, self.image, area, self.fields, self.masks, self.keypoints)[visible]

    def on(self, images: np.ndarray) -> "Boxes":
        chosen = self[np.isin(self.image, images)]
        return replace(chosen, image=np.searchsorted(images, chosen.image))

    @classmethod
    def join(cls, parts: Sequence["Boxes"], images: Sequence[np.ndarray]) -> "Boxes":
        image = np.concatenate([places[part.image] for part, places in zip(parts, images, strict=True)])
        fields = {name: np.concatenate([part.fields[name] for part in parts]) for name in parts[0].fields}
        xyxy = np.concatenate([part.xyxy for part in parts])
        area = np.concatenate([part.area for part in parts])
        shapes = [part.masks for part in parts if part.masks is not None]
        masks = Shapes.concatenate(shapes) if shapes else None
        poses = [part.keypoints for part in parts if part.keypoints is not None]
        keypoints = replace(poses[0], points=np.concatenate([own.points for own in poses])) if poses else None
        return Boxes(xyxy, image, area, fields, masks, keypoints)[np.argsort(image, kind="stable")]
