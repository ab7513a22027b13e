"""The boxes of a batch, as flat columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

_THINNEST = 0.01  # pixels; less is what rounding leaves of a box that ends where a crop begins


@dataclass(frozen=True)
class Boxes:
    """M boxes, in the order of the images that they are on.

    Attributes:
        xyxy: (M, 4) float64, pixels.
        image: (M,) the place of each box's image in the batch.
        area: (M,) float64, square pixels.
        fields: Further (M,) columns that stay with their boxes, such as ``"labels"``.
    """

    xyxy: np.ndarray
    image: np.ndarray
    area: np.ndarray
    fields: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.image)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Boxes":
        fields = {name: column[chosen] for name, column in self.fields.items()}
        return Boxes(self.xyxy[chosen], self.image[chosen], self.area[chosen], fields)

    def moved(self, xyxy: np.ndarray, scale: np.ndarray, cut: np.ndarray) -> "Boxes":
        """The boxes at new, clipped places, without those that have no width or height left.

        Args:
            xyxy: (M, 4) the new places.
            scale: (M,) by how much areas have grown.
            cut: (M,) where the area is to be that of the new box instead, as it is after a crop in DETR.
        """
        sides = xyxy[:, 2:] - xyxy[:, :2]
        area = np.where(cut, sides.prod(1), self.area * scale)
        return replace(self, xyxy=xyxy, area=area)[np.flatnonzero((sides >= _THINNEST).all(1))]

    def on(self, images: np.ndarray) -> "Boxes":
        """The boxes of some images, given in ascending order, as a batch of their own."""
        chosen = self[np.isin(self.image, images)]
        return replace(chosen, image=np.searchsorted(images, chosen.image))

    @staticmethod
    def join(parts: Sequence["Boxes"], images: Sequence[np.ndarray]) -> "Boxes":
        """The reverse of `on`: one batch from parts, and the images that each part was taken from."""
        image = np.concatenate([places[part.image] for part, places in zip(parts, images, strict=True)])
        fields = {name: np.concatenate([part.fields[name] for part in parts]) for name in parts[0].fields}
        xyxy, area = np.concatenate([part.xyxy for part in parts]), np.concatenate([part.area for part in parts])
        return Boxes(xyxy, image, area, fields)[np.argsort(image, kind="stable")]
