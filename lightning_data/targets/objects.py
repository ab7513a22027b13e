"""The objects on the images of a detection source, as columns."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lightning_data.columns import Strings
from lightning_data.errors import DataError, check_choice
from lightning_data.sampling.keyed import digest
from lightning_data.sampling.strata import rarest_classes
from lightning_data.targets.class_numbers import class_numbers
from lightning_data.targets.instance_masks import InstanceMasks
from lightning_data.targets.keypoints import Keypoints
from lightning_data.targets.target import Target, items_of

Id = int | str

BOX_FORMATS = ("xyxy", "xywh", "cxcywh", "xyxy_normalized", "xywh_normalized", "cxcywh_normalized")
"""Two corners, a corner and the sides, or the centre and the sides; in pixels, or as shares of the image's sides."""

SLIGHT_OVERHANG = 1.0
"""A box that sticks out of its image by fewer pixels has only been rounded. It is clipped, but is not at fault."""

MASKLESS = "objects dropped for having no mask"
"""The note, and the fault, of objects that have only a box among others that have masks."""

_CLIPPED = "boxes clipped to their image"
_EMPTY = "boxes dropped for having no width or height in their image"
BOX_FAULTS = (_CLIPPED, _EMPTY)
_MOST_DIGITS = 18  # that always fit an int64
_ROUNDING = 0.01  # pixels: a box that sticks out by less is not counted, and a thinner one is empty


@dataclass(frozen=True)
class Objects(Target):
    """M boxes on N images, in the order of the images. Every box lies within its image and has an area.

    Make them with `Objects.of`. The attributes are the package's own, and may change.

    Attributes:
        offsets: (N + 1,) where each image's boxes begin.
        image_ids: (N,) int64, from `id_number`.
        image_sizes: (N, 2) height and width of each image in the frame that its boxes are in.
        xyxy: (M, 4) pixels.
        labels: (M,) places in the source's `classes`, from 0.
        area: (M,) square pixels.
        crowd: (M,) bool.
        ids: (M,) int64.
        category_ids: The data's own id of each class.
        spelled_ids: The data's own id of each image, as JSON, if any differs from its number.
        faults: For each thing that had to be done to the data's boxes, the image of each box that it was done to.
        unusable: The rows whose images set-up has found missing, unreadable or of another size, each with a message.
        notes: How many boxes were clipped or dropped, and the like.
        names: Of the classes, where the source does not have them.
        placeholders: The classes that are only the parents of others.
        dropped_category_ids: The data's own ids of the classes that the option ``classes`` has left out.
        masks: Of the M objects, if masks were read. Every object then has one.
        keypoints: Of the M objects, if keypoints were read.
    """

    offsets: np.ndarray
    image_ids: np.ndarray
    image_sizes: np.ndarray
    xyxy: np.ndarray
    labels: np.ndarray
    area: np.ndarray
    crowd: np.ndarray
    ids: np.ndarray
    category_ids: Sequence[Id]
    spelled_ids: Strings | None = None
    faults: Mapping[str, np.ndarray] = field(default_factory=dict)
    unusable: Mapping[int, str] = field(default_factory=dict)
    notes: Mapping[str, int | str] = field(default_factory=dict)
    names: Sequence[str] | None = None
    placeholders: Sequence[int] = ()
    dropped_category_ids: Sequence[Id] = ()
    masks: InstanceMasks | None = None
    keypoints: Keypoints | None = None

    has_rare_strata = True

    @staticmethod
    def of(
        boxes: Sequence[Any],
        labels: Sequence[Any],
        sizes: Any,
        classes: Sequence[str],
        *,
        box_format: str = "xyxy",
        image_ids: Sequence[Id] | None = None,
        crowd: Sequence[Any] | None = None,
        masks: Sequence[Any] | None = None,
        keypoints: Sequence[Any] | None = None,
        keypoint_names: Sequence[str] | None = None,
        skeleton: Sequence[Sequence[int]] | None = None,
        mirror: Sequence[int] | None = None,
    ) -> "Objects":
        """The objects on N images, for `Source.box_annotations`. Boxes are clipped, and empty ones dropped and counted.

        Args:
            boxes: For each image, its (M, 4) boxes. M may be 0.
            labels: For each image, the M names of their classes, or their places in `classes`.
            sizes: (N, 2) the height and width of each image.
            classes: The names of all classes.
            box_format: ``"xyxy"``, ``"xywh"`` or ``"cxcywh"``, in pixels, or one of these with ``"_normalized"``.
            image_ids: What COCO records call each image. By default its row.
            crowd: For each image, which of its boxes are around crowds. By default none is.
            masks: For each image, the mask of each box: a list of polygons in pixels, an RLE as in COCO, or an (H, W)
                array. They are served with ``masks=True``.
            keypoints: For each image, (M, K, 3) x and y in pixels and COCO's visibility, or (M, K, 2). They are served
                with ``keypoints=True``.
            keypoint_names: The names of the K points. A mirror swaps those that differ in left and right.
            skeleton: The pairs of points, counted from 0, that a drawing joins.
            mirror: For each point, the one on the other side, where the names do not tell.
        """
        check_choice("box_format", box_format, BOX_FORMATS)
        sizes = np.asarray(sizes)
        if sizes.shape != (len(boxes), 2) or not (sizes >= 1).all():
            raise DataError(f"sizes must be a height and a width, of at least 1, for each of the {len(boxes)} images.")
        ids = np.arange(len(boxes)).tolist() if image_ids is None else np.asarray(image_ids, object).tolist()
        ids = [own.item() if isinstance(own, np.generic) else own for own in ids]
        if len(ids) != len(boxes) or len(set(map(id_number, ids))) != len(ids):
            raise DataError(f"image_ids must have an id of its own for each of the {len(boxes)} images.")
        counts = [len(own) for own in boxes]
        rows = np.repeat(np.arange(len(boxes)), counts)
        numbers = _joined("labels", labels, counts, ())
        if numbers.dtype.kind in "OUT":
            numbers = class_numbers(numbers.tolist(), classes, "A box")
        elif (numbers % 1).any():
            raise DataError("labels holds fractions. A label is the name of a class, or its place in classes.")
        if keypoints is None and any(given is not None for given in (keypoint_names, skeleton, mirror)):
            raise DataError("keypoint_names, skeleton and mirror describe keypoints. Pass keypoints too.")

        def describe(box: int) -> str:
            return f"A box of row {rows[box]}"

        points = None if keypoints is None else _joined_points(keypoints, counts, keypoint_names)
        objects = annotate(
            image_ids=ids,
            sizes=sizes,
            category_ids=range(len(classes)),
            rows=rows,
            xyxy=as_xyxy(_joined("boxes", boxes, counts, (4,)), box_format, sizes[rows]),
            labels=numbers,
            crowd=None if crowd is None else _joined("crowd", crowd, counts, ()),
            masks=None if masks is None else InstanceMasks.of(_each_mask(masks, counts), describe),
            keypoints=None if points is None else Keypoints.of(points, keypoint_names, skeleton, mirror, "Objects.of"),
            describe=describe,
        )
        return replace(objects, names=[str(name) for name in classes])

    def __len__(self) -> int:
        return len(self.image_ids)

    def own_id(self, row: int) -> Id:
        """An image's id as the data has it."""
        return int(self.image_ids[row]) if self.spelled_ids is None else json.loads(self.spelled_ids[row])

    def boxes_of(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the boxes on some images, and for each the place of its image in `rows`."""
        return items_of(self.offsets, rows)

    def strata(self) -> np.ndarray:
        """(N,) of each image's classes, the one that the fewest images have; -1 if it has none."""
        _, images = self.boxes_of(np.arange(len(self)))
        return rarest_classes(images, self.labels, len(self), len(self.category_ids))

    def class_count(self) -> int:
        return len(self.category_ids)

    def class_names(self) -> Sequence[str] | None:
        return self.names

    def placeholder_classes(self) -> Sequence[int]:
        return self.placeholders

    def counts(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(self.outlines(rows)[1])

    def fingerprinted(self) -> list[np.ndarray]:
        arrays = [self.offsets, self.xyxy, self.labels]
        if self.masks is not None:
            arrays += self.masks.fingerprinted()
        if self.keypoints is not None:
            arrays.append(self.keypoints.points)
        return arrays

    def sizes(self) -> np.ndarray:
        return self.image_sizes

    def outlines(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        numbers, _ = self.boxes_of(rows)
        return self.xyxy[numbers], self.labels[numbers]

    def flaws(self, rows: np.ndarray) -> list[tuple[int, str]]:
        """The images with boxes that a labelling tool, or a conversion between formats, got wrong."""
        numbers, places = self.boxes_of(rows)
        xyxy = self.xyxy[numbers]
        corners = np.column_stack([places, xyxy.round()])
        order = np.lexsort(corners.T)
        repeated = order[1:][(np.diff(corners[order], axis=0) == 0).all(1)]

        place_of = np.full(len(self.image_ids), -1)
        place_of[rows] = np.arange(len(rows))
        faults = {
            **{what: place_of[images] for what, images in self.faults.items()},
            "boxes that repeat another": places[repeated],
            "boxes under a pixel wide or high": places[(xyxy[:, 2:] - xyxy[:, :2]).min(1) < 1],
        }
        reasons = defaultdict(list)
        for what, found in faults.items():
            for place, count in zip(*np.unique(found[found >= 0], return_counts=True), strict=True):
                reasons[int(place)].append(f"{what}: {count}")
        return [(place, "; ".join(reasons[place])) for place in sorted(reasons)]

    def unusable_rows(self) -> Mapping[int, str]:
        return self.unusable

    def remarks(self) -> Mapping[str, int | str]:
        return self.notes


def _joined(name: str, per_image: Sequence[Any], counts: Sequence[int], shape: tuple[int, ...]) -> np.ndarray:
    """(M, *shape): the values of all boxes, from those of each image."""
    if len(per_image) != len(counts):
        raise DataError(f"{name} has {len(per_image)} items, but there are boxes for {len(counts)} images.")
    parts = []
    for row, (values, count) in enumerate(zip(per_image, counts, strict=True)):
        part = np.asarray(values)
        if part.shape == (count, *shape) and count:
            parts.append(part)
        elif count or part.size:
            raise DataError(f"{name} of row {row} has the shape {part.shape}, but should have {(count, *shape)}.")
    return np.concatenate(parts) if parts else np.zeros((0, *shape), np.int64)


def _each_mask(per_image: Sequence[Any], counts: Sequence[int]) -> Iterator[Any]:
    """The masks of all boxes, from those of each image. An image's are not asked for before their turn."""
    if len(per_image) != len(counts):
        raise DataError(f"masks has {len(per_image)} items, but there are boxes for {len(counts)} images.")
    for row, (masks, count) in enumerate(zip(per_image, counts, strict=True)):
        if len(masks) != count:
            raise DataError(f"Row {row} has {len(masks)} masks, but {count} boxes. Give one mask for each box.")
        yield from masks


def _joined_points(per_image: Sequence[Any], counts: Sequence[int], names: Sequence[str] | None) -> np.ndarray:
    """(M, K, 2 or 3): the keypoints of all boxes, from those of each image."""
    shapes = (np.shape(own)[1:] for own in per_image if len(own))
    shape = next(shapes, (0 if names is None else len(names), 3))
    if len(shape) != 2 or shape[1] not in (2, 3):
        raise DataError(f"The keypoints of a box have the shape {shape}, but should have (K, 3) or (K, 2).")
    return _joined("keypoints", per_image, counts, shape)


def id_number(own: Id) -> int:
    """The int64 of at least 0 that stands for an id in a batch: the number that it spells, else a hash."""
    if isinstance(own, int) and 0 <= own < 2**63:
        return own
    text = str(own)
    return int(text) if text.isdecimal() and len(text) <= _MOST_DIGITS else digest(ascii(text).encode()) >> 1


def as_xyxy(boxes: np.ndarray, box_format: str, sizes: np.ndarray) -> np.ndarray:
    """(M, 4) float64 corners in pixels, from boxes in one of `BOX_FORMATS` on images of `sizes` (height, width)."""
    layout, _, normalized = box_format.partition("_")
    first, second = np.hsplit(np.asarray(boxes, np.float64).reshape(-1, 4), 2)
    low = first - second / 2 if layout == "cxcywh" else first
    xyxy = np.hstack([low, second if layout == "xyxy" else low + second])
    return xyxy * sizes[..., [1, 0, 1, 0]] if normalized else xyxy


def annotate(
    *,
    image_ids: Sequence[Id],
    sizes: np.ndarray,
    category_ids: Sequence[Id],
    rows: np.ndarray,
    xyxy: np.ndarray,
    labels: np.ndarray,
    area: np.ndarray | None = None,
    crowd: np.ndarray | None = None,
    ids: np.ndarray | None = None,
    masks: InstanceMasks | None = None,
    keypoints: Keypoints | None = None,
    describe: Callable[[int], str] = "box {}".format,
) -> Objects:
    """Objects from raw columns, with boxes clipped and the empty ones dropped. Their `notes` count these.

    Args:
        image_ids: The data's own id of each of N images.
        sizes: (N, 2) their heights and widths.
        category_ids: The data's own id of each class.
        rows: (M,) the image of each box, from 0 to N - 1, in any order.
        xyxy: (M, 4) pixels.
        labels: (M,) places in `category_ids`.
        area: (M,) square pixels. Where it is missing or not a positive number, it is the clipped box's.
        crowd: (M,) by default none is.
        ids: (M,) by default from 1.
        masks: Of the M objects. An object that has none is dropped.
        keypoints: Of the M objects. A point outside its image becomes unlabelled.
        describe: What a message calls the box at a place in these columns.
    """
    if len(wrong := np.flatnonzero(~np.isfinite(xyxy).all(1))):
        raise DataError(f"{describe(wrong[0])} has the corners {xyxy[wrong[0]].tolist()}. A box is four numbers.")
    if len(wrong := np.flatnonzero((labels < 0) | (labels >= len(category_ids)))):
        raise DataError(f"{describe(wrong[0])} has the label {labels[wrong[0]]}, of {len(category_ids)} classes.")
    if np.abs(xyxy).max(initial=0) <= 2 and (xyxy % 1).any():
        raise DataError(
            f"{describe(0)} has the corners {xyxy[0].tolist()}, and no box is larger. These look like shares of the "
            "image's sides, but were read as pixels. Multiply them by its width and height."
        )
    sizes = np.asarray(sizes, np.int64).reshape(-1, 2)
    clipped = xyxy.clip(0.0, sizes[:, [1, 0, 1, 0]][rows])
    whole = (clipped[:, 2:] - clipped[:, :2] >= _ROUNDING).all(1)
    box_area = (clipped[:, 2:] - clipped[:, :2]).prod(1)
    numbers = [id_number(own) for own in image_ids]
    overhangs = np.abs(clipped - xyxy).max(1)
    faults = {
        _CLIPPED: rows[whole & (overhangs >= SLIGHT_OVERHANG)],
        _EMPTY: rows[~whole],
    }
    if masks is not None:
        masks, owners = masks.checked(sizes[rows], describe)
        faults["polygons dropped for having under three points"] = rows[owners]
        faults[MASKLESS] = rows[whole & ~masks.present()]
        whole &= masks.present()
    if keypoints is not None:
        keypoints, owners = keypoints.checked(sizes[rows], describe)
        faults["keypoints unlabelled for lying outside their image"] = rows[owners]
    kept = np.flatnonzero(whole)[np.argsort(rows[whole], kind="stable")]
    annotations = Objects(
        offsets=np.searchsorted(rows[kept], np.arange(len(sizes) + 1)),
        image_ids=np.array(numbers, np.int64),
        image_sizes=sizes,
        xyxy=clipped[kept],
        labels=labels[kept].astype(np.int64),
        area=(box_area if area is None else np.where((area > 0) & (area < 2**63), area, box_area))[kept],
        crowd=np.zeros(len(kept), bool) if crowd is None else crowd[kept].astype(bool),
        ids=kept + 1 if ids is None else ids[kept].astype(np.int64),
        category_ids=list(category_ids),
        spelled_ids=None if numbers == list(image_ids) else Strings.of(map(json.dumps, image_ids)),
        faults={what: images for what, images in faults.items() if len(images)},
        masks=None if masks is None else masks[kept],
        keypoints=None if keypoints is None else keypoints[kept],
    )
    counts = {
        **{what: len(images) for what, images in faults.items()},
        _CLIPPED: (whole & (overhangs > _ROUNDING)).sum(),
        "crowd boxes": annotations.crowd.sum(),
        "image ids that batches give as hashes": sum(not str(own).isdecimal() for own in image_ids),
        "images without boxes": (np.diff(annotations.offsets) == 0).sum(),
    }
    if annotations.keypoints is not None:
        counts["objects with no labelled keypoint"] = (~annotations.keypoints.labelled.any(1)).sum()
    notes: dict[str, int | str] = {what: int(count) for what, count in counts.items() if count}
    return replace(annotations, notes=notes)
