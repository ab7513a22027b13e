"""How each library's callables take and return the boxes of one image, with their masks and keypoints."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_data.transforms.boxes import Boxes
from lightning_data.transforms.foreign_parts import Handover, Parts
from lightning_data.transforms.motion import MovedBoxes


class Returned(NamedTuple):
    """What a callable made of an image and its boxes.

    Attributes:
        image: As it was returned.
        xyxy: (K, 4) pixels.
        origins: (K,) which of the given boxes each is.
        labels: (K,) which it may have changed.
        parts: The masks and keypoints.
    """

    image: Any
    xyxy: np.ndarray
    origins: np.ndarray
    labels: np.ndarray
    parts: Parts

    def boxes(self, handover: Handover, height: int, width: int) -> Boxes:
        """The boxes with all their fields, clipped to the new image. An area grows and shrinks with its box."""
        xyxy = self.xyxy.astype(np.float64).clip(0, [width, height, width, height])
        kept = handover.received(self.parts, self.origins, xyxy, (height, width))
        growth = (xyxy[:, 2:] - xyxy[:, :2]).prod(1) / (kept.xyxy[:, 2:] - kept.xyxy[:, :2]).prod(1)
        kept = replace(kept, fields=kept.fields | {"labels": self.labels.astype(np.int64)})
        return kept.placed(MovedBoxes(xyxy, growth, cut=np.zeros(len(kept), bool)))


def takes_target(function: Callable[..., Any], name: str = "target") -> bool:
    """Whether a callable is written for ``(image, target)``, as torchvision's v2 transforms are.

    A second parameter that has a default counts only if its name holds "target" or `name`.
    """
    try:
        parameters = list(inspect.signature(getattr(function, "forward", function)).parameters.values())[:2]
    except ValueError:  # a built-in function
        return False
    return any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters) or any(
        second.kind is not second.VAR_KEYWORD
        and (second.default is second.empty or "target" in second.name or name in second.name)
        for second in parameters[1:]
    )


def through_torchvision(handover: Handover, image: Any, rewind: Callable[[], None]) -> Returned:
    """Call ``function(image, target)``. `rewind` seeds the generators, so that a second call does the same."""
    from torchvision import tv_tensors
    from torchvision.transforms.v2.functional import convert_bounding_box_format

    function, boxes, size = handover.function, handover.boxes, handover.size

    def call(labels: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray, Parts]:
        rewind()
        target = {
            "boxes": tv_tensors.BoundingBoxes(boxes.xyxy.astype(np.float32), format="XYXY", canvas_size=size),
            "labels": torch.tensor(labels),
            "area": torch.tensor(boxes.area, dtype=torch.float32),
            "iscrowd": torch.tensor(boxes.fields["iscrowd"]),
        }
        for name, part in handover.given._asdict().items():
            if part is not None and name in ("masks", "shown"):
                target[name] = tv_tensors.Mask(part.copy())
            elif part is not None:
                target[name] = tv_tensors.KeyPoints(part.copy(), canvas_size=size)
        match function(tv_tensors.Image(image) if isinstance(image, Tensor) else image, target):
            case (result, {"boxes": Tensor() as moved, "labels": Tensor() as new} as returned) if len(moved) == len(
                new
            ):
                if isinstance(moved, tv_tensors.BoundingBoxes):
                    moved = convert_bounding_box_format(moved, new_format=tv_tensors.BoundingBoxFormat.XYXY)
                parts = {name: np.asarray(returned[name]) for name in Parts._fields if name in returned}
                return result, moved.numpy().reshape(-1, 4), new.numpy(), Parts(**parts)
        raise ValueError(f'{function!r} must return (image, target), with one of "labels" for each of "boxes".')

    result, xyxy, labels, parts = call(boxes.fields["labels"])
    if (xyxy[:, 2:] < xyxy[:, :2]).any():
        raise ValueError(
            f"{function!r} returns boxes that are not xyxy, in a tensor that does not say what they are. Leave out the "
            "conversion: target_format decides what a batch's boxes are."
        )
    origins = np.arange(len(boxes))
    if not np.array_equal(labels, boxes.fields["labels"]):
        # SanitizeBoundingBoxes drops a box's label and no other field, so the labels have to tell which are left.
        _, again, traced, _ = call(origins + 1)
        if np.array_equal(xyxy, again) and np.isin(traced, origins + 1).all():
            origins = traced - 1
        elif len(xyxy) != len(boxes):
            raise ValueError(
                f"{function!r} adds boxes, or drops them by their labels, so their other fields cannot follow. "
                "Remove such boxes from the annotations instead."
            )
    return Returned(result, xyxy, origins, labels, parts)


def through_albumentations(handover: Handover, image: np.ndarray) -> Returned:
    """Call a pipeline in the format of its ``bbox_params``. A fifth column, which stays with its box, numbers them."""
    from albumentations.core.bbox_utils import convert_bboxes_from_albumentations, convert_bboxes_to_albumentations

    function, boxes = handover.function, handover.boxes

    def sides(of: Any) -> tuple[int, ...]:
        return of.shape[-2:] if isinstance(of, Tensor) else of.shape[:2]

    def shape(of: Any) -> Any:
        return dict(zip(("height", "width"), sides(of), strict=True))

    params = _params(function, "bboxes")
    box_format, labels = getattr(params, "format", "albumentations"), boxes.fields["labels"]
    table = np.column_stack([boxes.xyxy / np.tile(sides(image)[::-1], 2), np.arange(len(boxes))]).astype(np.float32)
    if box_format != "albumentations":
        table = convert_bboxes_from_albumentations(table, box_format, shape(image))
    fields = {name: labels.tolist() for name in getattr(params, "label_fields", None) or ()}
    result = function(image=image, bboxes=table, **fields, **_albumentations_arguments(handover))
    table = np.asarray(result["bboxes"], np.float32).reshape(-1, 5)
    if box_format != "albumentations":
        table = convert_bboxes_to_albumentations(table, box_format, shape(result["image"]))
    origins = table[:, 4].astype(np.int64)
    xyxy = table[:, :4] * np.tile(sides(result["image"])[::-1], 2)
    return Returned(result["image"], xyxy, origins, labels[origins], _albumentations_parts(handover, result, origins))


def _params(pipeline: Any, kind: str) -> Any:
    """A pipeline's ``bbox_params`` or ``keypoint_params``, if it has them."""
    return getattr(getattr(pipeline, "processors", {}).get(kind), "params", None)


def _point_columns(pipeline: Any) -> str:
    """A letter for each column of the keypoints that a pipeline takes. Without parameters, those of its ops."""
    return getattr(_params(pipeline, "keypoints"), "format", "xyzas")


def _albumentations_arguments(handover: Handover) -> dict[str, Any]:
    """All masks as one array, and all points as one table, whose last column numbers them."""
    given, arguments = handover.given, {}
    planes = [part for part in (given.masks, given.shown) if part is not None]
    if planes and len(handover.boxes):
        arguments["masks"] = np.concatenate(planes)
    points = np.zeros((0, 2))
    if given.keypoints is not None:
        points = np.concatenate([given.keypoints.reshape(-1, 2), given.landmarks])
    params, columns = _params(handover.function, "keypoints"), _point_columns(handover.function)
    if len(points) or params is not None:
        table = np.zeros((len(points), len(columns) + 1), np.float32)
        table[:, [columns.index("x"), columns.index("y")]] = points
        table[:, -1] = np.arange(len(points))
        arguments["keypoints"] = table
        arguments |= {name: [0] * len(points) for name in getattr(params, "label_fields", None) or ()}
    return arguments


def _albumentations_parts(handover: Handover, result: dict[str, Any], origins: np.ndarray) -> Parts:
    """The reverse of `_albumentations_arguments`, for the boxes at `origins`."""
    given = handover.given
    if "masks" not in result:
        return Parts()
    planes = np.asarray(result["masks"])
    masks = None if given.masks is None else planes[origins]
    if given.keypoints is None:
        return Parts(masks)
    columns = _point_columns(handover.function)
    table = np.asarray(result["keypoints"], np.float32).reshape(-1, len(columns) + 1)
    count = given.keypoints.size // 2
    points = np.full((count + len(given.landmarks), 2), np.nan, np.float32)
    points[table[:, -1].astype(int)] = table[:, [columns.index("x"), columns.index("y")]]
    return Parts(masks, points[:count].reshape(given.keypoints.shape)[origins], points[count:], planes[-1:])
