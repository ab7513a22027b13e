"""Batches of images with boxes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils._pytree import tree_map_only

from lightning_data.decoding.reader import PictureReader
from lightning_data.errors import DataError
from lightning_data.loading.batcher import Destination
from lightning_data.sampling.schedule import Step
from lightning_data.sources.source import Source
from lightning_data.targets.instance_masks import InstanceMasks
from lightning_data.targets.keypoints import Keypoints
from lightning_data.targets.objects import Objects
from lightning_data.tasks.detection.companions import Companions
from lightning_data.tasks.detection.layouts.base import TargetFormat, Targets
from lightning_data.tasks.padding import finished
from lightning_data.tasks.pictures import PictureBatcher, in_precision
from lightning_data.transforms.boxes import Boxes
from lightning_data.transforms.images import Images, Scaling
from lightning_data.transforms.rendering import Pictures
from lightning_data.transforms.shapes import Shapes
from lightning_data.transforms.stack import Stack

Payload = tuple[Tensor, Scaling, Targets]


def objects_of(source: Source) -> Objects:
    """The objects of a source that must have them."""
    if not isinstance(source.row_targets, Objects):
        raise DataError(f"{type(source).__name__} has no boxes. For detection, every split's source must have them.")
    return source.row_targets


class DetectionBatcher(PictureBatcher):
    """Makes the batches of a source with `Objects`. Pixels leave a worker as one tensor, and boxes as columns.

    Args:
        reader: Reads the source.
        stack: Made with ``detection=True``.
        target_format: Lays out the batch.
        labels: (classes,) the label that a batch gives each of the source's classes.
        split_rows: (N,) the source rows that are served, among which ops draw companions.
        training: Crowd boxes are left out, unless the format trains on them.
        masks: Serve the objects' masks.
        keypoints: The keypoints of the source's objects, if they are served.
    """

    def __init__(
        self,
        reader: PictureReader,
        stack: Stack,
        target_format: TargetFormat,
        labels: np.ndarray,
        split_rows: np.ndarray,
        training: bool,
        masks: bool = False,
        keypoints: Keypoints | None = None,
    ) -> None:
        super().__init__(reader, stack)
        self.objects, self.format, self.labels = objects_of(self.source), target_format, labels
        self.split_rows = split_rows
        self.keeps_crowds = target_format.trains_on_crowds or not training
        self.training = training
        self.masks = self.objects.masks if masks else None
        if masks and not len(self.objects.labels):  # as in a test file, whose batches have the same keys
            self.masks = InstanceMasks.of([])
        self.keypoints = keypoints

    def boxes(self, rows: np.ndarray) -> Boxes:
        """The boxes on some rows, before any transform."""
        known = self.objects
        chosen, places = known.boxes_of(rows)
        if not self.keeps_crowds:
            single = ~known.crowd[chosen]
            chosen, places = chosen[single], places[single]
        crowd = known.crowd[chosen]
        fields = {"labels": self.labels[known.labels[chosen]], "iscrowd": crowd.astype(int), "id": known.ids[chosen]}
        masks = None if self.masks is None else Shapes.of(self.masks[chosen], known.image_sizes[rows[places]])
        keypoints = None if self.keypoints is None else self.keypoints[chosen]
        return Boxes(known.xyxy[chosen], places, known.area[chosen], fields, masks, keypoints)

    def read(self, rows: np.ndarray, step: Step) -> tuple[Pictures, Boxes]:
        """The pictures and the boxes of some rows, before any transform."""
        pictures, original_sizes = self.pictures(rows, step), self.objects.image_sizes[rows]
        for row, picture, size in zip(rows.tolist(), pictures, original_sizes.tolist(), strict=True):
            if list(picture.shape[:2]) != size:
                raise DataError(
                    f"{self.source.describe(row)} is {picture.shape[1]} x {picture.shape[0]} pixels, but its boxes "
                    f"are for {size[1]} x {size[0]}. Correct its width and height, or use the file that was labelled."
                )
        return pictures, self.boxes(rows)

    def start(self, pictures: Pictures, boxes: Boxes, step: Step) -> list[Images]:
        """Run the worker's share of the stack."""
        return self.stack.start(pictures, step.draws(), boxes, Companions(self.split_rows, self.read))

    def assemble(self, rows: np.ndarray, step: Step) -> Payload:
        (view,) = self.start(*self.read(rows, step), step)
        original_sizes = self.objects.image_sizes[rows]
        assert view.boxes is not None
        images = view.pixels
        sizes = np.array([image.shape[1:] for image in images])
        if sizes.max() > (self.format.side or np.inf):
            raise ValueError(
                f"The transforms give {self.source.describe(rows[sizes.max(1).argmax()])} a side of {sizes.max()} "
                f"pixels, but batches are padded to {self.format.side}. Raise pad_to, or resize further."
            )
        targets = Targets(view.boxes, self.objects.image_ids[rows], sizes, original_sizes)
        return self.format.pack(view.pixels), view.scaling, self._rasterised(targets)

    def _rasterised(self, targets: Targets) -> Targets:
        """The targets with their masks as pixels. Training leaves out an object whose mask has none left."""
        shapes = targets.boxes.masks
        if (shapes is None and self.masks is not None) or (
            targets.boxes.keypoints is None and self.keypoints is not None
        ):
            raise ValueError(
                "An op has returned boxes without their masks or keypoints. Move them with images.moved(pixels, "
                "motion), and choose among them with boxes[chosen]."
            )
        if shapes is None:
            return targets
        spans = shapes.spans()
        targets = replace(targets, boxes=replace(targets.boxes, masks=None), masks=spans)
        filled = np.flatnonzero(np.diff(spans.offsets))
        return targets.of_objects(filled) if self.training and len(filled) < len(spans) else targets

    def finish(self, payload: Payload, rows: np.ndarray, step: Step, to: Destination) -> Any:
        packed, scaling, targets = payload

        def scale(pixels: Tensor, sizes: np.ndarray) -> Tensor:
            return in_precision(finished(self.stack, pixels, scaling, sizes, step.draws()), to)

        if step.substeps is None:
            return self.format.batch(packed, scale, targets, to)
        batch = self.format.batch(packed, scale, targets, replace(to, capacity=len(rows)))
        return tree_map_only(Tensor, lambda tensor: tensor.unflatten(0, (step.substeps, -1)), batch)

    def sample(self, batch: Any, place: int) -> Any:
        return self.format.row(batch, place)

    def collate(self, samples: Sequence[Any]) -> Any:
        return self.format.collate(samples)

    def input(self, row: int) -> tuple[tuple[int | None, ...], str]:
        rows = np.array([row])
        step = replace(Step.of(rows), epoch=self.stack.last_epoch)
        pixels = self.format.samples(self.finish(self.assemble(rows, step), rows, step, Destination()))[0].pixels
        return (len(pixels), self.format.side, self.format.side), str(pixels.dtype).removeprefix("torch.")
