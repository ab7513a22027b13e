"""From a model's predictions to a score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_data.errors import check_choice, warn
from lightning_data.sampling.schedule import Step
from lightning_data.splits.corpus import Corpus
from lightning_data.splits.split import Split
from lightning_data.targets.objects import BOX_FORMATS, Objects, id_number
from lightning_data.tasks.detection.batcher import objects_of
from lightning_data.tasks.detection.coco_records import Record, rle_of_bitmap, segmentation
from lightning_data.tasks.detection.layouts.base import STRIDE, as_array, canvas_size
from lightning_data.tasks.detection.layouts.padded import NO_IMAGE
from lightning_data.tasks.detection.predicted_parts import Convention, original_keypoints, original_masks
from lightning_data.tasks.detection.predictions import Frame, checked_xyxy
from lightning_data.tasks.detection.task import Detection
from lightning_data.transforms.shapes import Shapes

_TRANSFORMED = "xyxy_transformed"


class _ScoredImage(NamedTuple):
    """An image of a batch: its place there, its place in its split, and its row in its source's objects."""

    slot: int
    place: int
    row: int
    objects: Objects

    @property
    def name(self) -> str:
        return f"image {self.objects.own_id(self.row)!r}"

    @property
    def size(self) -> np.ndarray:
        return self.objects.image_sizes[self.row]


@dataclass(frozen=True)
class Scorer:
    """Takes predictions back to the original pixels and ids. The DataModule's members of the same names use it.

    Attributes:
        task: Has made the batches.
        corpus: Has the images.
        running_split: The split that a Trainer is on, if one is running.
    """

    task: Detection
    corpus: Corpus
    running_split: str | None

    def to_coco(
        self,
        image_ids: Any,
        boxes: Any,
        scores: Any,
        labels: Any,
        masks: Any,
        keypoints: Any,
        box_format: str | None,
        split: str | None,
    ) -> list[Record]:
        """COCO result records for the predictions on one batch."""
        _, images = self._find(
            image_ids, split, boxes=boxes, scores=scores, labels=labels, masks=masks, keypoints=keypoints
        )
        places = {label: place for place, label in enumerate(self.task.labels(self.corpus).tolist())}
        last_label = self.task.last_label(self.corpus)
        records = []
        for image, convention in zip(images, self._conventions(images, box_format), strict=True):
            xyxy = _original_boxes(boxes[image.slot], convention)
            own_scores, own_labels = as_array(scores[image.slot]), as_array(labels[image.slot])
            _check_labels(image.name, len(xyxy), own_scores, own_labels, last_label)
            kept = np.flatnonzero(np.isin(own_labels, list(places)))
            columns = {
                "category_id": [image.objects.category_ids[places[label]] for label in own_labels[kept].tolist()],
                "bbox": np.hstack([xyxy[kept, :2], xyxy[kept, 2:] - xyxy[kept, :2]]).tolist(),
                "score": own_scores[kept].tolist(),
            }
            if masks is not None:
                planes = masks[image.slot]
                if len(planes) != len(xyxy):
                    raise ValueError(f"{image.name} has {len(xyxy)} boxes, but {len(planes)} masks. Give one for each.")
                bitmaps = original_masks((planes[number] for number in kept.tolist()), convention)
                columns["segmentation"] = [rle_of_bitmap(bitmap) for bitmap in bitmaps]
            if keypoints is not None:
                points = original_keypoints(keypoints[image.slot], len(xyxy), convention, image.objects.keypoints)
                columns["keypoints"] = [own.ravel().tolist() for own in points[kept]]
            image_id = image.objects.own_id(image.row)
            for values in zip(*columns.values(), strict=True):
                records.append({"image_id": image_id, **dict(zip(columns, values, strict=True))})
        return records

    def original_boxes(self, image_ids: Any, boxes: Any, box_format: str | None, split: str | None) -> list[Tensor]:
        """Each image's boxes as (M, 4) xyxy in its original pixels."""
        _, images = self._find(image_ids, split, boxes=boxes)
        placed = zip(images, self._conventions(images, box_format), strict=True)
        return [
            torch.from_numpy(_original_boxes(boxes[image.slot], convention)).float() for image, convention in placed
        ]

    def original_masks(self, image_ids: Any, masks: Any, split: str | None) -> list[Tensor]:
        """Each image's masks as (M, H, W) bool in its original pixels."""
        _, images = self._find(image_ids, split, masks=masks)
        stacks = []
        for image, convention in zip(images, self._conventions(images, None), strict=True):
            stack = np.zeros((len(masks[image.slot]), *image.size), bool)
            for number, bitmap in enumerate(original_masks(masks[image.slot], convention)):
                stack[number] = bitmap
            stacks.append(torch.from_numpy(stack))
        return stacks

    def ground_truth(self, image_ids: Any, split: str | None) -> list[dict[str, Tensor]]:
        """The targets of some images, as torchmetrics takes them."""
        labels = self.task.labels(self.corpus)
        targets = []
        for image in self._find(image_ids, split)[1]:
            known = image.objects
            own = np.arange(*known.offsets[image.row : image.row + 2])
            target = {
                "boxes": torch.tensor(known.xyxy[own], dtype=torch.float32),
                "labels": torch.tensor(labels[known.labels[own]]),
                "area": torch.tensor(known.area[own], dtype=torch.float32),
                "iscrowd": torch.tensor(known.crowd[own], dtype=torch.int64),
            }
            if self.task.masks:
                target["masks"] = torch.from_numpy(_true_masks(known, own, image.size))
            if self.task.keypoints:
                points = np.zeros((0, 0, 3)) if known.keypoints is None else known.keypoints.points[own]
                target["keypoints"] = torch.tensor(points, dtype=torch.float32)
            targets.append(target)
        return targets

    def coco_ground_truth(self, split: str) -> Record:
        """A split as the content of a COCO file."""
        return self._coco_content(split, self.corpus.split(split).rows)

    def coco_ground_truth_of(self, image_ids: Any, split: str | None = None) -> Record:
        """Some images of one split as the content of a COCO file."""
        name, images = self._find(image_ids, split)
        return self._coco_content(name, np.array([image.row for image in images], np.int64))

    def _coco_content(self, split: str, rows: np.ndarray) -> Record:
        source = self.corpus.split(split).source
        objects, paths = objects_of(source), source.checked_columns.get("path")
        masks = objects.masks if self.task.masks else None
        keypoints = objects.keypoints if self.task.keypoints else None
        images = []
        for row in rows.tolist():
            height, width = objects.image_sizes[row].tolist()
            name = "" if paths is None else str(paths[row])
            images.append({"id": objects.own_id(row), "file_name": name, "height": height, "width": width})
        numbers, places = objects.boxes_of(rows)
        annotations: list[Record] = []
        for number, place in zip(numbers.tolist(), places.tolist(), strict=True):
            left, top, right, bottom = objects.xyxy[number].tolist()
            annotation = {
                "id": len(annotations) + 1,  # pycocotools takes the id 0 for "no match"
                "image_id": images[place]["id"],
                "category_id": objects.category_ids[objects.labels[number]],
                "bbox": [left, top, right - left, bottom - top],
                "area": float(objects.area[number]),
                "iscrowd": int(objects.crowd[number]),
            }
            if masks is not None:
                annotation["segmentation"] = segmentation(masks, number)
            if keypoints is not None:
                points = keypoints.points[number]
                annotation["keypoints"] = [value for x, y, v in points.tolist() for value in (x, y, int(v))]
                annotation["num_keypoints"] = int((points[:, 2] > 0).sum())
            annotations.append(annotation)
        categories = self.categories(split)
        if keypoints is not None:
            for category in categories:
                category["keypoints"] = list(keypoints.names)
                category["skeleton"] = [[start + 1, end + 1] for start, end in keypoints.skeleton]
        return {"info": {}, "images": images, "annotations": annotations, "categories": categories}

    def categories(self, split: str) -> list[dict[str, Any]]:
        """The id that a split's own file gives each class, and its name."""
        named = zip(objects_of(self.corpus.split(split).source).category_ids, self.corpus.classes, strict=True)
        return [{"id": own, "name": name} for own, name in named]

    def _conventions(self, images: Sequence[_ScoredImage], box_format: str | None) -> list[Convention]:
        """Where the predictions for each image of a batch are, by `to_coco`'s ``box_format``."""
        if box_format is not None:
            check_choice("box_format", box_format, [*BOX_FORMATS, _TRANSFORMED])
        if not images:
            return []
        if box_format in BOX_FORMATS:
            return [Convention(one.name, one.size, Frame.unmoved(one.size), box_format, one.size) for one in images]

        layout, tasks = self.task.layout, [self._task_of(image.row) for image in images]
        stacks = {task: task.stack(training=False) for task in set(tasks)}
        frames = []
        for image, task in zip(images, tasks, strict=True):
            shape = (int(image.size[0]), int(image.size[1]), task.decoding.channels)
            frames.append(Frame.after(stacks[task], shape, Step.of(np.array([image.place]))))
        sizes = np.array([frame.size for frame in frames])
        padded_sizes = [[layout.side] * 2] if layout.side else [canvas_size(sizes), canvas_size(sizes, STRIDE)]
        in_frame, units = layout.box_format, layout.box_frames(sizes)
        if box_format == _TRANSFORMED:
            in_frame, units = "xyxy", sizes
        return [
            Convention(image.name, image.size, frame, in_frame, unit, padded_sizes)
            for image, frame, unit in zip(images, frames, units, strict=True)
        ]

    def _task_of(self, row: int) -> Detection:
        """The task that has transformed a source row."""
        return self.task

    def _find(self, image_ids: Any, split: str | None, **others: Any) -> tuple[str, list[_ScoredImage]]:
        """The split of a batch, and its images that are not filler. Each of `others` has an item for each id."""
        ids = [own.item() if hasattr(own, "item") else own for own in image_ids]
        for name, values in others.items():
            if values is not None and len(values) != len(ids):
                raise ValueError(f"There are {len(ids)} image ids, but {name} for {len(values)} images.")
        slots = [slot for slot, own in enumerate(ids) if own != NO_IMAGE]
        numbers = np.array([id_number(ids[slot]) for slot in slots], np.int64)
        names = [name for name in ("val", "test", "predict", "train") if name in self.corpus.splits]
        found = {name: _places(self.corpus.split(name), numbers) for name in (names if split is None else [split])}
        if not (holders := [name for name, places in found.items() if len(places) == len(slots)]):
            raise ValueError(f"{'No split has' if split is None else f'The {split} split lacks'} the image ids {ids}.")
        name = self._likeliest(holders) if slots else holders[0]
        rows, objects = self.corpus.split(name).rows, objects_of(self.corpus.split(name).source)
        placed = zip(slots, found[name], strict=True)
        return name, [_ScoredImage(slot, place, int(rows[place]), objects) for slot, place in placed]

    def _likeliest(self, holders: list[str]) -> str:
        """Of the splits that have some ids, the one that they came from. Roboflow numbers each split from 0."""
        if self.running_split in holders:
            return self.running_split
        first = holders[0]
        if rivals := [
            name for name in holders if self.corpus.split(name).source is not self.corpus.split(first).source
        ]:
            warn(f"The {first} and {rivals[0]} splits both have these image ids. Taking {first}'s; pass split= to say.")
        return first


def _original_boxes(boxes: Any, convention: Convention) -> np.ndarray:
    """One image's boxes as (M, 4) xyxy in its original pixels."""
    given = as_array(boxes)
    if given.size and given.shape[1:] != (4,):
        raise ValueError(f"The boxes of {convention.name} have the shape {given.shape}. Give each image an (M, 4).")
    xyxy = checked_xyxy(given.reshape(-1, 4), convention.box_format, convention.unit, convention.name)
    return convention.frame.original(xyxy)


def _check_labels(image: str, count: int, scores: np.ndarray, labels: np.ndarray, last_label: int) -> None:
    if not scores.shape == labels.shape == (count,):
        raise ValueError(
            f"{image} has {count} boxes, but scores of shape {scores.shape} and labels of shape {labels.shape}. Give "
            "one score and one label for each box."
        )
    known = (labels >= 0) & (labels <= last_label) & (labels % 1 == 0)
    if not known.all():
        raise ValueError(
            f"{image} has the label {labels[known.argmin()]:g}, but labels run from 0 to {last_label}. A model trained "
            'on the data\'s own ids needs category_ids="original".'
        )


def _true_masks(objects: Objects, numbers: np.ndarray, size: np.ndarray) -> np.ndarray:
    """(M, H, W) bool: the masks of some objects on one image."""
    if objects.masks is None or not len(numbers):
        return np.zeros((0, *size), bool)
    return Shapes.of(objects.masks[numbers], np.tile(size, (len(numbers), 1))).bitmaps(*size).view(bool)


def _places(split: Split, numbers: np.ndarray) -> list[int]:
    """The place in a split of each of these image ids that it has."""
    own = objects_of(split.source).image_ids[split.rows]
    hits = np.flatnonzero(np.isin(own, numbers))
    places = dict(zip(own[hits].tolist(), hits.tolist(), strict=True))
    return [places[number] for number in numbers.tolist() if number in places]
