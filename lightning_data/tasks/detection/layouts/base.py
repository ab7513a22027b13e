"""What every target format does, and the pieces that they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, ClassVar, NamedTuple

import numpy as np
from torch import Tensor
from torch.nn.functional import pad
from torch.utils._pytree import tree_map

from lightning_data.loading.batcher import Destination
from lightning_data.transforms import buffers
from lightning_data.transforms.boxes import Boxes
from lightning_data.transforms.spans import Spans

Scale = Callable[[Tensor, np.ndarray], Tensor]
"""Runs the stack's scaling op on (N, C, H, W) pixels, and gives 0 outside the images of (N, 2) sizes."""

STRIDE = 32
"""Models with a feature pyramid need sides that are multiples of this."""


@dataclass(frozen=True)
class Targets:
    """What a batch says about its N images, as flat columns.

    Attributes:
        boxes: In the transformed images, with the fields ``labels``, ``iscrowd`` and ``id``, and with keypoints.
        image_ids: (N,) int64.
        sizes: (N, 2) height and width after the transforms.
        original_sizes: (N, 2) before them.
        masks: Those of the boxes, if masks are served. They leave a worker in this form, and are painted afterwards.
    """

    boxes: Boxes
    image_ids: np.ndarray
    sizes: np.ndarray
    original_sizes: np.ndarray
    masks: Spans | None = None

    @property
    def counts(self) -> np.ndarray:
        """(N,) how many boxes each image has."""
        return np.bincount(self.boxes.image, minlength=len(self.sizes))

    @property
    def slots(self) -> np.ndarray:
        """(M,) the place of each box among those of its image."""
        counts = self.counts
        return np.arange(len(self.boxes)) - (np.cumsum(counts) - counts)[self.boxes.image]

    def of_objects(self, numbers: np.ndarray) -> "Targets":
        """The targets with only these objects, in this order."""
        return replace(self, boxes=self.boxes[numbers], masks=None if self.masks is None else self.masks[numbers])

    def centred(self, frames: np.ndarray) -> np.ndarray:
        """(M, 4) float32, cxcywh as shares of (N, 2) `frames`: a height and a width for each image."""
        low, high, sides = self.boxes.xyxy[:, :2], self.boxes.xyxy[:, 2:], frames[self.boxes.image, ::-1]
        return np.hstack([(low + high) / 2 / sides, (high - low) / sides]).astype(np.float32)

    def keypoint_column(self, frames: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """``keypoints`` (M, K, 3) float32, in pixels or as shares of `frames`. Empty if keypoints are not served."""
        if self.boxes.keypoints is None:
            return {}
        points = self.boxes.keypoints.points.copy()
        if frames is not None:
            points[..., :2] /= frames[self.boxes.image, None, ::-1]
        return {"keypoints": points.astype(np.float32)}

    def mask_planes(self, frames: np.ndarray, dtype: type, to: Destination) -> list[Tensor]:
        """For each image, its (M, H, W) masks at the height and width that (N, 2) `frames` gives it."""
        assert self.masks is not None
        shapes = np.column_stack([self.counts, frames])
        ends = np.cumsum(shapes.prod(1))
        block = buffers.zeros(int(ends[-1]), dtype)
        per_image = [part.reshape(shape) for part, shape in zip(np.split(block, ends[:-1]), shapes, strict=True)]
        self.masks.paint(chain.from_iterable(per_image))
        return [to.tensor(masks) for masks in per_image]

    def dicts(
        self, per_box: Mapping[str, np.ndarray], per_image: Mapping[str, np.ndarray], to: Destination
    ) -> list[dict[str, Tensor]]:
        """A dict for each image, with its part of the given columns and of ``area`` and ``iscrowd``."""
        per_box = {**per_box, "area": self.boxes.area.astype(np.float32), "iscrowd": self.boxes.fields["iscrowd"]}
        counts = self.counts.tolist()
        columns = {name: to.tensor(column).split(counts) for name, column in per_box.items()}
        columns |= {name: to.tensor(column).unbind() for name, column in per_image.items()}
        return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


class _SampleFields(NamedTuple):
    pixels: Tensor
    xyxy: np.ndarray
    labels: np.ndarray
    crowd: np.ndarray
    image_id: int


class Sample(_SampleFields):
    """One image of a batch, whatever its format. As a tuple it has the first five attributes.

    Attributes:
        pixels: (C, H, W) as the model gets them, without padding.
        xyxy: (M, 4) pixels.
        labels: (M,) places in the DataModule's `classes`.
        crowd: (M,) bool.
        image_id: As the batch has it.
        masks: (M, H, W) bool, if the batch has masks.
        keypoints: (M, K, 3) x and y in pixels, and the visibility, if the batch has keypoints.
    """

    masks: np.ndarray | None = None
    keypoints: np.ndarray | None = None

    @classmethod
    def of(cls, pixels: Tensor, xyxy: np.ndarray, labels: Tensor, crowd: Tensor, image_id: Tensor) -> "Sample":
        """From the tensors of a batch."""
        return cls(pixels, xyxy, labels.numpy(force=True), crowd.bool().numpy(force=True), int(image_id))

    def add_masks(self, planes: Tensor) -> None:
        """Take the masks from (M, H, W) planes, which may be padded."""
        height, width = self.pixels.shape[1:]
        self.masks = planes[:, :height, :width].bool().numpy(force=True)

    def add_keypoints(self, points: Tensor, frame: np.ndarray | None = None) -> None:
        """Take (M, K, 3) keypoints that are in pixels, or else shares of the height and width in `frame`."""
        self.keypoints = as_array(points)
        if frame is not None:
            self.keypoints = self.keypoints * [frame[1], frame[0], 1]


class TargetFormat(ABC):
    """Lays out a batch for one family of models.

    Attributes:
        box_format: Of its boxes, which are in the transformed image.
        has_background: Label 0 means no object.
        trains_on_crowds: Crowd boxes are in training batches too.
        side: The height and width of every batch, if they are fixed.
    """

    box_format: ClassVar[str]
    has_background: ClassVar[bool]
    trains_on_crowds: ClassVar[bool] = False
    side: int | None = None

    def box_frames(self, sizes: np.ndarray) -> np.ndarray:
        """(N, 2) the height and width of which boxes are shares, in a batch of images of (N, 2) `sizes`."""
        return sizes

    @abstractmethod
    def pack(self, images: Tensor | list[Tensor]) -> Tensor:
        """In a worker: (C, H, W) images of any sizes as one tensor."""

    @abstractmethod
    def batch(self, packed: Tensor, scale: Scale, targets: Targets, to: Destination) -> Any:
        """In the main process: the batch."""

    def row(self, batch: Any, place: int) -> Any:
        """One image's part of a batch, as a plain data set gives it."""
        return tree_map(lambda column: column[place], batch, is_leaf=lambda value: isinstance(value, list))

    def rows(self, batch: Any, counts: np.ndarray) -> list[Any]:
        """The `row` of each image, which have (N,) `counts` of objects. It reads no value from the device."""
        return [self.row(batch, place) for place in range(len(counts))]

    @abstractmethod
    def collate(self, samples: Sequence[Any]) -> Any:
        """The batch of some samples of a plain data set, each of which is the only row of a batch."""

    @abstractmethod
    def samples(self, batch: Any) -> list[Sample]:
        """The reverse of `batch`, for a look at it."""


def as_array(values: Any) -> np.ndarray:
    """float64, from a list, an array, or a tensor of any type on any device."""
    return np.asarray(values.detach().cpu().double() if isinstance(values, Tensor) else values, np.float64)


def canvas_size(sizes: Any, multiple: int = 1) -> list[int]:
    """The least height and width that hold images of (N, 2) `sizes`, and are multiples of a number."""
    largest = np.max(sizes, axis=0)
    return (largest + -largest % multiple).tolist()


def on_canvas(images: Tensor | list[Tensor], height: int, width: int) -> Tensor:
    """(N, C, height, width) with each image at the top left. The padding is left as it is, until scaling."""
    if isinstance(images, Tensor) and images.shape[2:] == (height, width) and images.is_contiguous():
        return images
    canvas = buffers.empty((len(images), len(images[0]), height, width), images[0].numpy().dtype)
    for place, image in zip(canvas.numpy(), images, strict=True):
        place[:, : image.shape[1], : image.shape[2]] = image.numpy()
    return canvas


def padded_to(planes: Tensor, height: int, width: int) -> Tensor:
    """(..., height, width), with zeros below and to the right."""
    return pad(planes, (0, width - planes.shape[-1], 0, height - planes.shape[-2]))
