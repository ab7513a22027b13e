"""One COCO annotation file as columns. Polygons, which are most of such a file, are skipped unless asked for."""

import json
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np

from lightning_data.errors import DataError
from lightning_data.formats.coco.poses import PoseCategory, read_keypoints
from lightning_data.formats.labelled_images import MAX_SIDE
from lightning_data.targets.instance_masks import InstanceMasks
from lightning_data.targets.keypoints import Keypoints
from lightning_data.targets.objects import Id, id_number

_Side = Annotated[int, msgspec.Meta(ge=0, le=MAX_SIDE)]
_UNKNOWN = -1
_NULL = msgspec.Raw(b"null")


class _Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str
    height: _Side | None = None
    width: _Side | None = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, ...] | None = None
    area: float | None = None
    iscrowd: bool | float | None = None
    id: Id | None = None
    attributes: msgspec.Raw = msgspec.Raw()  # each tool has its own


class _Category(msgspec.Struct, gc=False):
    id: Id
    name: str | int | None = None
    supercategory: Any = None


class _FullAnnotation(_Annotation, gc=False):
    segmentation: msgspec.Raw = _NULL  # parsed one at a time, so that their numbers are never all Python objects
    keypoints: msgspec.Raw = _NULL


class _FullCategory(_Category, gc=False):
    keypoints: msgspec.Raw = _NULL
    skeleton: msgspec.Raw = _NULL
    flip_idx: msgspec.Raw = _NULL


class _CvatAttributes(msgspec.Struct):
    rotation: float = 0.0


_Record = TypeVar("_Record", _Image, _Category)


class _File(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation] | None = None
    categories: list[_Category] | None = None


class _FullFile(_File):
    annotations: list[_FullAnnotation] | None = None  # type: ignore[assignment]
    categories: list[_FullCategory] | None = None  # type: ignore[assignment]


@dataclass(frozen=True)
class Records:
    """What a file says of N images and of the M annotations that have a box.

    Attributes:
        name: What messages call the file.
        image_ids: As the file spells them.
        file_names: As the file spells them.
        image_places: (N,) where each image first stands in the file's list.
        sizes: (N, 2) height and width; 0 where the file has none.
        categories: The name of each id, in ascending order of ids.
        parents: The ids of the categories that are another's ``supercategory``.
        places: (M,) where each annotation stands in the file's list.
        rows: (M,) its image.
        labels: (M,) the place of its category in `categories`.
        xywh: (M, 4) pixels.
        area: (M,) 0 where the file has none.
        crowd: (M,) bool.
        ids: (M,) int64.
        boxless: How many annotations have no box.
        rotated: How many have a box that CVAT says is rotated.
        masks: Of the M annotations, if they were asked for.
        keypoints: Likewise, if the file has any.
    """

    name: str
    image_ids: list[Id]
    file_names: list[str]
    image_places: np.ndarray
    sizes: np.ndarray
    categories: dict[Id, str]
    parents: set[Id]
    places: np.ndarray
    rows: np.ndarray
    labels: np.ndarray
    xywh: np.ndarray
    area: np.ndarray
    crowd: np.ndarray
    ids: np.ndarray
    boxless: int
    rotated: int
    masks: InstanceMasks | None
    keypoints: Keypoints | None

    def describe_image(self, row: int) -> str:
        """What a message calls an image's record."""
        return f"{self.name}: images[{self.image_places[row]}] (id {self.image_ids[row]!r})"


def parse(content: bytes, name: str, *, masks: bool = False, keypoints: bool = False) -> Records:
    """The records in a file's bytes. Pass the only reference to them, so that they are freed once they are read."""
    file = _decoded(content, name, _FullFile if masks or keypoints else _File)
    del content
    annotations = file.annotations or []
    image_places = _first_places(file.images, _image_facts, f"{name}: two images")
    images = [file.images[place] for place in image_places]
    listed = sorted(file.categories or [], key=lambda category: _order(category.id))
    categories = [listed[place] for place in _first_places(listed, _category_name, f"{name}: two categories")]

    def column(values: Iterable[object], dtype: type) -> np.ndarray:
        return np.fromiter(values, dtype, len(annotations))

    def describe(place: int) -> str:
        own_id = annotations[place].id
        return f"{name}: annotations[{place}]" + ("" if own_id is None else f" (id {own_id!r})")

    def describe_boxed(number: int) -> str:
        return describe(places[number])

    def refuse(wrong: np.ndarray, field: str, cause: str) -> None:
        if wrong.any():
            record = annotations[place := int(wrong.argmax())]
            others = f" {wrong.sum():,} annotations have this fault." if wrong.sum() > 1 else ""
            raise DataError(f"{describe(place)} has the {field} {getattr(record, field)!r:.100}, {cause}.{others}")

    rows = column(map(_Places(images).__getitem__, map(attrgetter("image_id"), annotations)), np.int64)
    labels = column(map(_Places(categories).__getitem__, map(attrgetter("category_id"), annotations)), np.int64)
    boxes = [record.bbox or () for record in annotations]
    lengths = column(map(len, boxes), np.int64)
    refuse(rows == _UNKNOWN, "image_id", 'which "images" lacks. Add the image, or remove the annotation')
    refuse(labels == _UNKNOWN, "category_id", 'which "categories" lacks. Add the category, or remove the annotation')
    refuse((lengths != 0) & (lengths != 4), "bbox", "but a box is [x, y, width, height]")
    refuse((lengths == 0) & (not lengths.any()), "bbox", "and no other has a box. Export boxes for object detection")
    places = np.flatnonzero(lengths)
    ids = (place if record.id is None else id_number(record.id) for place, record in enumerate(annotations, 1))
    boxed: list[Any] = [annotations[place] for place in places.tolist()] if masks or keypoints else []
    used = [categories[label] for label in np.unique(labels).tolist()] if keypoints else []
    return Records(
        name=name,
        image_ids=[image.id for image in images],
        file_names=[image.file_name for image in images],
        image_places=np.array(image_places, np.int64),
        sizes=np.array([[image.height or 0 for image in images], [image.width or 0 for image in images]], np.int64).T,
        categories={category.id: _category_name(category) for category in categories},
        parents=_parents(categories),
        places=places,
        rows=rows[places],
        labels=labels[places],
        xywh=np.fromiter(chain.from_iterable(boxes), np.float64, 4 * len(places)).reshape(-1, 4),
        area=column((record.area or 0 for record in annotations), np.float64)[places],
        crowd=column(map(attrgetter("iscrowd"), annotations), bool)[places],
        ids=column(ids, np.int64)[places],
        boxless=len(annotations) - len(places),
        rotated=sum(map(_is_rotated, filter(None, map(attrgetter("attributes"), annotations)))),
        masks=_masks(boxed, name, describe_boxed) if masks else None,
        keypoints=_keypoints(boxed, used or categories, name, describe_boxed) if keypoints else None,
    )


def _masks(annotations: Sequence[_FullAnnotation], name: str, describe: Callable[[int], str]) -> InstanceMasks:
    masks = InstanceMasks.of(_values(annotations, "segmentation", Any, describe), describe)
    if annotations and not masks.present().any():
        raise DataError(
            f'masks=True, but no annotation of {name} has a "segmentation". Export it for instance segmentation, or '
            "leave out masks=True."
        )
    return masks


def _keypoints(
    annotations: Sequence[_FullAnnotation], categories: Sequence[Any], name: str, describe: Callable[[int], str]
) -> Keypoints | None:
    def describe_category(place: int) -> str:
        return f'{name}: the category "{_category_name(categories[place])}"'

    poses = map(
        PoseCategory,
        map(_category_name, categories),
        _values(categories, "keypoints", list[str | int] | None, describe_category),
        _values(categories, "skeleton", list[list[int]] | None, describe_category),
        _values(categories, "flip_idx", list[int] | None, describe_category),
    )
    numbers = [array("d", own or ()) for own in _values(annotations, "keypoints", list[float] | None, describe)]
    if annotations and not any(numbers):
        raise DataError(
            f'keypoints=True, but no annotation of {name} has "keypoints". Use a file that has them, as COCO\'s '
            "person_keypoints_*.json do, or leave out keypoints=True."
        )
    return read_keypoints(numbers, list(poses), name, describe)


def _values(records: Sequence[Any], field: str, kind: Any, describe: Callable[[int], str]) -> Iterator[Any]:
    """Parse a field that the file's decoder has left as text, in each record."""
    decoder = msgspec.json.Decoder(kind, strict=False)
    for place, record in enumerate(records):
        try:
            yield decoder.decode(getattr(record, field))
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise DataError(f'{describe(place)} has "{field}" that is not in COCO\'s format: {error}.') from None


def _first_places(records: Sequence[_Record], facts: Callable[[_Record], object], what: str) -> list[int]:
    """Where each id first stands. A record may be repeated with the same `facts`, as VIA does for each region."""
    firsts: dict[int, int] = {}
    for place, record in enumerate(records):
        first = firsts.setdefault(id_number(record.id), place)
        if first != place and facts(records[first]) != facts(record):
            raise DataError(
                f"{what} have the id {record.id!r}: {facts(records[first])!r} and {facts(record)!r}. Give each its own."
            )
    return list(firsts.values())


def _image_facts(image: _Image) -> tuple[str, int, int]:
    return image.file_name, image.width or 0, image.height or 0


def _category_name(category: _Category) -> str:
    name = category.id if category.name is None else category.name
    return str(name).strip()


def _parents(categories: Sequence[_Category]) -> set[Id]:
    """The categories that another names as its parent. Of two with one name, as Roboflow writes, it is the first."""
    firsts = {_category_name(category): category.id for category in reversed(categories)}
    parents = set()
    for category in categories:
        parent = firsts.get(str(category.supercategory).strip())
        if parent is not None and parent != category.id:
            parents.add(parent)
    return parents


def _is_rotated(attributes: msgspec.Raw) -> bool:
    try:
        return msgspec.json.decode(attributes, type=_CvatAttributes).rotation % 180 != 0
    except (msgspec.ValidationError, UnicodeError):
        return False


def _decoded(content: bytes, name: str, kind: type[_File]) -> _File:
    if not content:
        raise DataError(f"{name} is empty. Export or copy it again.")
    try:
        encoding = json.detect_encoding(content)
        content = content if encoding == "utf-8" else content.decode(encoding).encode()
        return msgspec.json.decode(content, type=kind, strict=False)  # which also reads "640" and 640.0 as 640
    except msgspec.ValidationError as error:
        raise DataError(f"{name} is not in COCO's format for object detection: {error}.") from None
    except msgspec.DecodeError as error:
        raise DataError(f"{name} is not valid JSON: {error}{_context(content, str(error))}.") from None
    except UnicodeError as error:
        raise DataError(f"{name} is not Unicode text. Save it as UTF-8: {error}.") from None
    except RecursionError:
        raise DataError(f"{name} nests lists or objects many hundreds deep, which no COCO file does.") from None


def _context(content: bytes, message: str) -> str:
    """The line and the text around a fault. Exports are often one long line, so the text says more."""
    if (match := re.search(r"\(byte (\d+)\)", message)) is None:
        return ""
    at = int(match[1])
    line = content.count(b"\n", 0, at) + 1
    text = content[max(0, at - 30) : at + 30].decode(errors="replace")
    context = f", in line {line}, near {text!r}"
    if content.startswith((b"NaN", b"Infinity"), at):
        context += ". Python writes NaN and Infinity, but JSON has neither. Write a number, or null for a missing value"
    return context


def _order(own: Id) -> tuple[int, str]:
    return (id_number(own), "") if str(own).isdecimal() else (2**63, str(own))


class _Places(dict[Id, int]):
    """The place of each id in a list of records, or `_UNKNOWN`. 7 and "7" are one id."""

    def __init__(self, records: Sequence[_Image | _Category]) -> None:
        super().__init__((id_number(record.id), place) for place, record in enumerate(records))

    def __missing__(self, own: Id) -> int:
        self[own] = self.get(id_number(own), _UNKNOWN)
        return self[own]
