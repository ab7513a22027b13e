"""Ops that lay another row of the training split over an image with objects. Both have their top left corners alike."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from lightning_data.sampling.keyed import Draws, keyed
from lightning_data.transforms import arguments
from lightning_data.transforms.base import Op, Others, Transform
from lightning_data.transforms.boxes import Boxes
from lightning_data.transforms.images import Images, batched
from lightning_data.transforms.mixing import MixUp
from lightning_data.transforms.plan import Plan
from lightning_data.transforms.shapes import Shapes
from lightning_data.transforms.spans import Spans


class _Layering(Transform, ABC):
    """An op that gives the share `p` of images one companion each."""

    p: float

    moves_pixels = True

    @property
    def companions(self) -> int:
        return 1

    @abstractmethod
    def _layered(self, own: Tensor, boxes: Boxes, other: Tensor, theirs: Boxes, draws: Draws) -> tuple[Tensor, Boxes]:
        """One (C, H, W) image with its boxes, from two."""

    def combine(self, images: Images, draws: Draws, others: Others) -> Images:
        assert images.boxes is not None
        chosen = np.flatnonzero(draws.coin(self.p))
        if not len(chosen):
            return images
        companions = others(draws.select(chosen).for_op(0))
        assert companions.boxes is not None
        pixels, places = list(images.pixels), list(np.arange(len(draws))[:, None])
        boxes = [images.boxes.on(place) for place in places]
        for number, place in enumerate(chosen.tolist()):
            other, theirs = companions.pixels[number], companions.boxes.on(places[number])
            own_draws = draws.select(places[place]).for_op(1)
            pixels[place], boxes[place] = self._layered(pixels[place], boxes[place], other, theirs, own_draws)
        return images._replace(pixels=batched(pixels), overlay=Boxes.join(boxes, places))


@dataclass(frozen=True)
class _MixUpWithBoxes(_Layering):
    """Blends two images on a canvas of zeros that holds both, and keeps all objects of each."""

    alpha: float
    p: float

    def _layered(self, own: Tensor, boxes: Boxes, other: Tensor, theirs: Boxes, draws: Draws) -> tuple[Tensor, Boxes]:
        from scipy.special import betaincinv

        share = float(betaincinv(self.alpha, self.alpha, draws.uniform()[0]))
        blend = torch.zeros(np.maximum(own.shape, other.shape).tolist())
        for image, weight in (own, share), (other, 1 - share):
            blend[:, : image.shape[1], : image.shape[2]] += image * weight
        if own.dtype == torch.uint8:
            blend = blend.round_().to(torch.uint8)
        return blend, _together(boxes, theirs)


def for_boxes(op: Op) -> list[Op] | None:
    """What runs in place of an op where images have boxes, if anything does."""
    if not isinstance(op, MixUp):
        return None
    if op.label_smoothing or op.num_classes is not None:
        raise ValueError("With boxes, MixUp keeps the label of each. Leave out label_smoothing and num_classes.")
    return [_MixUpWithBoxes(op.alpha, op.p)]


@dataclass(frozen=True)
class CopyPaste(_Layering):
    """Paste some objects of another row of the training split, where they are in their own image. It needs masks.

    As in "Simple Copy-Paste is a Strong Data Augmentation Method for Instance Segmentation": of the other row's n
    objects, a number uniform in 0..n is pasted with hard edges, and crowds never are. The other row goes through the
    ops before this one too, with draws of its own. An object that is partly covered loses those pixels and keypoints,
    and its box becomes that of the rest.

    Args:
        p: The share of images that get a companion.
        min_area: An object that is partly covered is dropped unless more than this many pixels are left of it.
    """

    p: float = 1.0
    min_area: float = 0

    def __post_init__(self) -> None:
        arguments.probability(self)
        arguments.numbers(self, "min_area", (1,), least=0)

    def _layered(self, own: Tensor, boxes: Boxes, other: Tensor, theirs: Boxes, draws: Draws) -> tuple[Tensor, Boxes]:
        if boxes.masks is None:
            raise ValueError("CopyPaste needs the masks of objects, and an op before it has dropped them.")
        height, width = own.shape[1:]
        shared = np.minimum(own.shape[1:], other.shape[1:])
        pasted = _cropped(theirs[theirs.fields["iscrowd"] == 0], shared)
        count = draws.integers(len(pasted) + 1)[0]
        if count == 0:
            return own, boxes
        order = np.argsort(keyed(np.arange(len(pasted), dtype=np.uint64) + draws.seeds(), "pasted"))
        pasted = pasted[np.sort(order[:count])]
        assert pasted.masks is not None
        cover = np.zeros((height, width), bool)
        for where, patch in pasted.masks.spans().patches():
            cover[where] |= patch.view(bool)
        rows, columns = slice(shared[0]), slice(shared[1])
        np.copyto(own.numpy()[:, rows, columns], other.numpy()[:, rows, columns], where=cover[rows, columns])
        return own, _together(self._uncovered(boxes, cover), pasted)

    def _uncovered(self, boxes: Boxes, cover: np.ndarray) -> Boxes:
        """What the (H, W) `cover` leaves of one image's objects."""
        assert boxes.masks is not None
        shapes, numbers = [boxes.masks], np.arange(len(boxes))
        xyxy, area, kept = boxes.xyxy.copy(), boxes.area.copy(), np.ones(len(boxes), bool)
        for number, (where, patch) in enumerate(boxes.masks.spans().patches()):
            if not (cover[where] & patch.view(bool)).any():
                continue
            rest = np.zeros(cover.shape, bool)
            rest[where] = patch.view(bool) & ~cover[where]
            spans = Spans.of_bitmaps(rest[None])
            xyxy[number], area[number] = spans.extents()[0], spans.areas()[0]
            kept[number] = area[number] > self.min_area
            numbers[number] = len(boxes) + len(shapes) - 1
            shapes.append(Shapes.of_spans(spans, np.array(cover.shape)))
        boxes = replace(boxes, xyxy=xyxy, area=area, masks=Shapes.concatenate(shapes)[numbers])
        if boxes.keypoints is not None:
            points = boxes.keypoints.points.copy()
            columns, rows = np.moveaxis(points[..., :2].astype(int).clip(0, np.array(cover.shape[::-1]) - 1), -1, 0)
            points[cover[rows, columns]] = 0
            boxes = replace(boxes, keypoints=replace(boxes.keypoints, points=points))
        return boxes[kept]


def _cropped(boxes: Boxes, size: np.ndarray) -> Boxes:
    """One image's objects within the (height, width) at its top left."""
    plan = Plan.of(size[:, None].astype(float))
    plan.cropped[:] = (boxes.xyxy[:, 2:] > size[::-1]).any()
    return boxes.moved(plan)


def _together(first: Boxes, second: Boxes) -> Boxes:
    """The objects of two images, on one."""
    return Boxes.join([first, second], [np.zeros(1, np.int64)] * 2)
