"""How each library's callables take and return the boxes of one image."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_data.transforms.boxes import Boxes
from lightning_data.transforms.motion import MovedBoxes


class Returned(NamedTuple):
    """What a callable made of an image and its boxes.

    Attributes:
        image: As it was returned.
        xyxy: (K, 4) pixels.
        origins: (K,) which of the given boxes each is.
        labels: (K,) which it may have changed.
    """

    image: Any
    xyxy: np.ndarray
    origins: np.ndarray
    labels: np.ndarray

    def boxes(self, given: Boxes, height: int, width: int) -> Boxes:
        """The boxes with all their fields, clipped to the new image. An area grows and shrinks with its box."""
        kept = given[self.origins]
        xyxy = self.xyxy.astype(np.float64).clip(0, [width, height, width, height])
        growth = (xyxy[:, 2:] - xyxy[:, :2]).prod(1) / (kept.xyxy[:, 2:] - kept.xyxy[:, :2]).prod(1)
        kept = replace(kept, fields=kept.fields | {"labels": self.labels.astype(np.int64)})
        return kept.placed(MovedBoxes(xyxy, growth, cut=np.zeros(len(kept), bool)))


def takes_target(function: Callable[..., Any]) -> bool:
    """Whether a callable is written for ``(image, target)``, as torchvision's v2 transforms are."""
    try:
        parameters = list(inspect.signature(getattr(function, "forward", function)).parameters.values())[:2]
    except ValueError:  # a built-in function
        return False
    return any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters) or any(
        second.kind is not second.VAR_KEYWORD and (second.default is second.empty or "target" in second.name)
        for second in parameters[1:]
    )


def through_torchvision(
    function: Callable[..., Any], image: Any, size: tuple[int, int], boxes: Boxes, rewind: Callable[[], None]
) -> Returned:
    """Call ``function(image, target)``. `rewind` seeds the generators, so that a second call does the same."""
    from torchvision import tv_tensors
    from torchvision.transforms.v2.functional import convert_bounding_box_format

    def call(labels: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
        rewind()
        target = {
            "boxes": tv_tensors.BoundingBoxes(boxes.xyxy.astype(np.float32), format="XYXY", canvas_size=size),
            "labels": torch.tensor(labels),
            "area": torch.tensor(boxes.area, dtype=torch.float32),
            "iscrowd": torch.tensor(boxes.fields["iscrowd"]),
        }
        match function(tv_tensors.Image(image) if isinstance(image, Tensor) else image, target):
            case (result, {"boxes": Tensor() as moved, "labels": Tensor() as new}) if len(moved) == len(new):
                if isinstance(moved, tv_tensors.BoundingBoxes):
                    moved = convert_bounding_box_format(moved, new_format=tv_tensors.BoundingBoxFormat.XYXY)
                return result, moved.numpy().reshape(-1, 4), new.numpy()
        raise ValueError(f'{function!r} must return (image, target), with one of "labels" for each of "boxes".')

    result, xyxy, labels = call(boxes.fields["labels"])
    if (xyxy[:, 2:] < xyxy[:, :2]).any():
        raise ValueError(
            f"{function!r} returns boxes that are not xyxy, in a tensor that does not say what they are. Leave out the "
            "conversion: target_format decides what a batch's boxes are."
        )
    origins = np.arange(len(boxes))
    if not np.array_equal(labels, boxes.fields["labels"]):
        # SanitizeBoundingBoxes drops a box's label and no other field, so the labels have to tell which are left.
        _, again, traced = call(origins + 1)
        if np.array_equal(xyxy, again) and np.isin(traced, origins + 1).all():
            origins = traced - 1
        elif len(xyxy) != len(boxes):
            raise ValueError(
                f"{function!r} adds boxes, or drops them by their labels, so their other fields cannot follow. "
                "Remove such boxes from the annotations instead."
            )
    return Returned(result, xyxy, origins, labels)


def through_albumentations(function: Any, image: np.ndarray, boxes: Boxes) -> Returned:
    """Call a pipeline in the format of its ``bbox_params``. A fifth column, which stays with its box, numbers them."""
    from albumentations.core.bbox_utils import convert_bboxes_from_albumentations, convert_bboxes_to_albumentations

    def sides(of: Any) -> tuple[int, ...]:
        return of.shape[-2:] if isinstance(of, Tensor) else of.shape[:2]

    def shape(of: Any) -> Any:
        return dict(zip(("height", "width"), sides(of), strict=True))

    params = getattr(getattr(function, "processors", {}).get("bboxes"), "params", None)
    box_format, labels = getattr(params, "format", "albumentations"), boxes.fields["labels"]
    table = np.column_stack([boxes.xyxy / np.tile(sides(image)[::-1], 2), np.arange(len(boxes))]).astype(np.float32)
    if box_format != "albumentations":
        table = convert_bboxes_from_albumentations(table, box_format, shape(image))
    fields = {name: labels.tolist() for name in getattr(params, "label_fields", None) or ()}
    result = function(image=image, bboxes=table, **fields)
    table = np.asarray(result["bboxes"], np.float32).reshape(-1, 5)
    if box_format != "albumentations":
        table = convert_bboxes_to_albumentations(table, box_format, shape(result["image"]))
    origins = table[:, 4].astype(np.int64)
    return Returned(result["image"], table[:, :4] * np.tile(sides(result["image"])[::-1], 2), origins, labels[origins])
