"""The boxes of a detection source, as columns."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from lightning_data.columns import Strings
from lightning_data.errors import DataError
from lightning_data.sampling.keyed import digest

Id = int | str

BOX_FORMATS = ("xyxy", "xywh", "cxcywh", "xyxy_normalized", "xywh_normalized", "cxcywh_normalized")
"""Two corners, a corner and the sides, or the centre and the sides; in pixels, or as shares of the image's sides."""

_MOST_DIGITS = 18  # that always fit an int64
_ROUNDING = 0.01  # pixels: a box that sticks out by less is not counted, and a thinner one is empty


@dataclass(frozen=True)
class Objects:
    """M boxes on N images, in the order of the images. Every box lies within its image and has an area.

    Attributes:
        offsets: (N + 1,) where each image's boxes begin.
        image_ids: (N,) int64, from `id_number`.
        sizes: (N, 2) height and width of each image in the frame that its boxes are in.
        xyxy: (M, 4) pixels.
        labels: (M,) places in the source's `classes`, from 0.
        area: (M,) square pixels.
        crowd: (M,) bool.
        ids: (M,) int64.
        category_ids: The data's own id of each class.
        spelled_ids: The data's own id of each image, as JSON, if any differs from its number.
        faults: For each thing that had to be done to the data's boxes, the image of each box that it was done to.
        unusable: The rows whose images set-up has found missing, unreadable or of another size, each with a message.
    """

    offsets: np.ndarray
    image_ids: np.ndarray
    sizes: np.ndarray
    xyxy: np.ndarray
    labels: np.ndarray
    area: np.ndarray
    crowd: np.ndarray
    ids: np.ndarray
    category_ids: Sequence[Id]
    spelled_ids: Strings | None = None
    faults: Mapping[str, np.ndarray] = field(default_factory=dict)
    unusable: Mapping[int, str] = field(default_factory=dict)

    def own_id(self, row: int) -> Id:
        """An image's id as the data has it."""
        return int(self.image_ids[row]) if self.spelled_ids is None else json.loads(self.spelled_ids[row])

    def boxes_of(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the boxes on some images, and for each the place of its image in `rows`."""
        starts, counts = self.offsets[rows], self.offsets[rows + 1] - self.offsets[rows]
        places = np.repeat(np.arange(len(rows)), counts)
        return np.arange(len(places)) + (starts - (np.cumsum(counts) - counts))[places], places

    def rarest_labels(self) -> np.ndarray:
        """(N,) of each image's classes, the one that the fewest images have; -1 if it has none."""
        images, classes = len(self.image_ids), len(self.category_ids)
        pairs = np.sort(self.boxes_of(np.arange(images))[1] * classes + self.labels)
        owners, labels = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], classes)  # np.unique is several times slower
        by_rarity = np.argsort(np.bincount(labels, minlength=classes), kind="stable")
        rarest = np.full(images, classes)
        np.minimum.at(rarest, owners, np.argsort(by_rarity)[labels])
        return np.append(by_rarity, -1)[rarest]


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
    describe: Callable[[int], str] = "box {}".format,
) -> tuple[Objects, dict[str, int | str]]:
    """Annotations from raw columns, with boxes clipped and the empty ones dropped, and the notes that count these.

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
    kept = np.flatnonzero(whole)[np.argsort(rows[whole], kind="stable")]
    box_area = (clipped[:, 2:] - clipped[:, :2]).prod(1)
    numbers = [id_number(own) for own in image_ids]
    faults = {
        "boxes clipped to their image": rows[whole & (np.abs(clipped - xyxy) > _ROUNDING).any(1)],
        "boxes dropped for having no width or height in their image": rows[~whole],
    }
    annotations = Objects(
        offsets=np.searchsorted(rows[kept], np.arange(len(sizes) + 1)),
        image_ids=np.array(numbers, np.int64),
        sizes=sizes,
        xyxy=clipped[kept],
        labels=labels[kept].astype(np.int64),
        area=(box_area if area is None else np.where((area > 0) & (area < 2**63), area, box_area))[kept],
        crowd=np.zeros(len(kept), bool) if crowd is None else crowd[kept].astype(bool),
        ids=kept + 1 if ids is None else ids[kept].astype(np.int64),
        category_ids=list(category_ids),
        spelled_ids=None if numbers == list(image_ids) else Strings.of(map(json.dumps, image_ids)),
        faults={what: images for what, images in faults.items() if len(images)},
    )
    counts = {
        **{what: len(images) for what, images in faults.items()},
        "crowd boxes": annotations.crowd.sum(),
        "image ids that batches give as hashes": sum(not str(own).isdecimal() for own in image_ids),
        "images without boxes": (np.diff(annotations.offsets) == 0).sum(),
    }
    return annotations, {what: int(count) for what, count in counts.items() if count}
