"""From a model's predictions to a score."""

from collections.abc import Iterator, Sequence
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
from lightning_data.tasks.detection.layouts.base import as_array
from lightning_data.tasks.detection.layouts.padded import NO_IMAGE
from lightning_data.tasks.detection.predictions import Frame, checked_xyxy
from lightning_data.tasks.detection.task import Detection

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


@dataclass(frozen=True)
class Scorer:
    """Takes a model's boxes back to the original pixels and ids. The DataModule's members of the same names use it.

    Attributes:
        task: Has made the batches.
        corpus: Has the images.
        running_split: The split that a Trainer is on, if one is running.
    """

    task: Detection
    corpus: Corpus
    running_split: str | None

    def to_coco(
        self, image_ids: Any, boxes: Any, scores: Any, labels: Any, box_format: str | None, split: str | None
    ) -> list[dict[str, Any]]:
        """COCO result records for the predictions on one batch."""
        images = self._find(image_ids, split, boxes=boxes, scores=scores, labels=labels)
        places = {label: place for place, label in enumerate(self.task.labels(self.corpus).tolist())}
        last_label = self.task.last_label(self.corpus)
        records = []
        for image, xyxy in zip(images, self._original_boxes(images, boxes, box_format), strict=True):
            own_scores, own_labels = as_array(scores[image.slot]), as_array(labels[image.slot])
            if not own_scores.shape == own_labels.shape == (len(xyxy),):
                raise ValueError(
                    f"{image.name} has {len(xyxy)} boxes, but scores of shape {own_scores.shape} and labels of shape "
                    f"{own_labels.shape}. Give one score and one label for each box."
                )
            known = (own_labels >= 0) & (own_labels <= last_label) & (own_labels % 1 == 0)
            if not known.all():
                raise ValueError(
                    f"{image.name} has the label {own_labels[known.argmin()]:g}, but labels run from 0 to "
                    f'{last_label}. A model trained on the data\'s own ids needs category_ids="original".'
                )
            image_id, category_ids = image.objects.own_id(image.row), image.objects.category_ids
            xywh = np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]])
            records += [
                {"image_id": image_id, "category_id": category_ids[places[label]], "bbox": box, "score": score}
                for box, score, label in zip(xywh.tolist(), own_scores.tolist(), own_labels.tolist(), strict=True)
                if label in places
            ]
        return records

    def original_boxes(self, image_ids: Any, boxes: Any, box_format: str | None, split: str | None) -> list[Tensor]:
        """Each image's boxes as (M, 4) xyxy in its original pixels."""
        images = self._find(image_ids, split, boxes=boxes)
        return [torch.from_numpy(xyxy).float() for xyxy in self._original_boxes(images, boxes, box_format)]

    def ground_truth(self, image_ids: Any, split: str | None) -> list[dict[str, Tensor]]:
        """The targets of some images, as torchmetrics takes them."""
        labels = self.task.labels(self.corpus)
        targets = []
        for _, _, row, known in self._find(image_ids, split):
            own = slice(*known.offsets[row : row + 2])
            targets.append(
                {
                    "boxes": torch.tensor(known.xyxy[own], dtype=torch.float32),
                    "labels": torch.tensor(labels[known.labels[own]]),
                    "area": torch.tensor(known.area[own], dtype=torch.float32),
                    "iscrowd": torch.tensor(known.crowd[own], dtype=torch.int64),
                }
            )
        return targets

    def coco_ground_truth(self, split: str) -> dict[str, Any]:
        """A split as the content of a COCO file."""
        served = self.corpus.split(split)
        objects, rows = objects_of(served.source), served.rows.tolist()
        images = []
        for row in rows:
            height, width = objects.image_sizes[row].tolist()
            name = served.source.checked_columns["path"][row] if "path" in served.source.checked_columns else ""
            images.append({"id": objects.own_id(row), "file_name": str(name), "height": height, "width": width})
        numbers, places = objects.boxes_of(served.rows)
        annotations: list[dict[str, Any]] = []
        for number, place in zip(numbers.tolist(), places.tolist(), strict=True):
            left, top, right, bottom = objects.xyxy[number].tolist()
            annotations.append(
                {
                    "id": len(annotations) + 1,  # pycocotools takes the id 0 for "no match"
                    "image_id": images[place]["id"],
                    "category_id": objects.category_ids[objects.labels[number]],
                    "bbox": [left, top, right - left, bottom - top],
                    "area": float(objects.area[number]),
                    "iscrowd": int(objects.crowd[number]),
                }
            )
        return {"info": {}, "images": images, "annotations": annotations, "categories": self.categories(split)}

    def categories(self, split: str) -> list[dict[str, Any]]:
        """The id that a split's own file gives each class, and its name."""
        named = zip(objects_of(self.corpus.split(split).source).category_ids, self.corpus.classes, strict=True)
        return [{"id": own, "name": name} for own, name in named]

    def _original_boxes(
        self, images: Sequence[_ScoredImage], boxes: Any, box_format: str | None
    ) -> Iterator[np.ndarray]:
        if box_format is not None:
            check_choice("box_format", box_format, [*BOX_FORMATS, _TRANSFORMED])
        in_frame = "xyxy" if box_format == _TRANSFORMED else self.task.layout.box_format
        frames = [] if box_format in BOX_FORMATS else [self._frame(image) for image in images]
        sizes = self.task.layout.box_frames(np.array([frame.size for frame in frames])) if frames else np.zeros((0, 2))
        for number, image in enumerate(images):
            own, size = as_array(boxes[image.slot]), image.objects.image_sizes[image.row]
            if own.size and own.shape[1:] != (4,):
                raise ValueError(f"The boxes of {image.name} have the shape {own.shape}. Give each image an (M, 4).")
            own = own.reshape(-1, 4)
            if box_format in BOX_FORMATS:
                yield checked_xyxy(own, box_format, size, image.name)
            else:
                yield frames[number].original(checked_xyxy(own, in_frame, sizes[number], image.name))

    def _frame(self, image: _ScoredImage) -> Frame:
        """Where the evaluation transforms put an image."""
        height, width = image.objects.image_sizes[image.row].tolist()
        shape = (height, width, self.task.decoding.channels)
        return Frame.after(self.task.stack(training=False), shape, Step.of(np.array([image.place])))

    def _find(self, image_ids: Any, split: str | None, **others: Any) -> list[_ScoredImage]:
        """The images of a batch that are not filler. Each of `others` must have an item for each id."""
        ids = [own.item() if hasattr(own, "item") else own for own in image_ids]
        for name, values in others.items():
            if len(values) != len(ids):
                raise ValueError(f"There are {len(ids)} image ids, but {name} for {len(values)} images.")
        slots = [slot for slot, own in enumerate(ids) if own != NO_IMAGE]
        numbers = np.array([id_number(ids[slot]) for slot in slots], np.int64)
        names = [name for name in ("val", "test", "predict", "train") if name in self.corpus.splits]
        found = {name: _places(self.corpus.split(name), numbers) for name in (names if split is None else [split])}
        if not (holders := [name for name, places in found.items() if len(places) == len(slots)]):
            raise ValueError(f"{'No split has' if split is None else f'The {split} split lacks'} the image ids {ids}.")
        name = self._likeliest(holders) if slots else holders[0]
        rows, objects = self.corpus.split(name).rows, objects_of(self.corpus.split(name).source)
        return [_ScoredImage(slot, at, int(rows[at]), objects) for slot, at in zip(slots, found[name], strict=True)]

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


def _places(split: Split, numbers: np.ndarray) -> list[int]:
    """The place in a split of each of these image ids that it has."""
    own = objects_of(split.source).image_ids[split.rows]
    hits = np.flatnonzero(np.isin(own, numbers))
    places = dict(zip(own[hits].tolist(), hits.tolist(), strict=True))
    return [places[number] for number in numbers.tolist() if number in places]
