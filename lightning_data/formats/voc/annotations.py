"""One XML file of Pascal VOC. A document type that declares or refers to anything is refused, so no entity is read."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from lightning_data.formats.labelled_images import MAX_SIDE
from lightning_data.spelling import tidy_name

MAX_BYTES = 2**24
"""A larger XML file is refused."""

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


class VocObject(NamedTuple):
    """An ``object`` element. `number` is its place among those of its file, and `line` its line, both from 1."""

    name: str
    corners: list[float]
    difficult: bool
    number: int
    line: int


@dataclass
class Annotation:
    """What an XML file says.

    Attributes:
        file_name: Of its image, or "".
        size: The image's height and width, with 0 for what is not stated.
        is_official: It names the database of a VOC challenge as its source.
        objects: Those that can be read.
        faults: A message for each that cannot.
        unreadable: A message, if the whole file cannot be read.
        parts: How many ``part`` elements the objects have.
    """

    file_name: str = ""
    size: tuple[int, int] = (0, 0)
    is_official: bool = False
    objects: list[VocObject] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    unreadable: str = ""
    parts: int = 0


def parse_annotation(content: bytes, name: str) -> Annotation | None:
    """Read a file, which messages call `name`. `None` if it is XML of another kind."""
    try:
        root, lines = _elements(content)
    except expat.ExpatError as error:
        cause = expat.ErrorString(error.code)
        return Annotation(unreadable=f"{name}, line {error.lineno}: this is not valid XML in UTF-8 ({cause}).")
    except (ValueError, LookupError) as error:
        return Annotation(unreadable=f"{name} cannot be read: {error}.")
    if root.tag != "annotation":
        return None
    annotation = Annotation(
        file_name=_text(root, "filename"),
        size=(_side(root, "size/height"), _side(root, "size/width")),
        is_official=_text(root, "source/database").startswith("The VOC20"),
    )
    for number, element in enumerate(root.findall("object"), 1):
        annotation.parts += len(element.findall("part"))
        try:
            annotation.objects.append(_object(element, number, lines[element]))
        except ValueError as cause:
            annotation.faults.append(f"{name}, line {lines[element]}: {cause}")
    return annotation


def _elements(content: bytes) -> tuple[Element, dict[Element, int]]:
    """The root element, and the line of each element. Tags are in lower case and have no namespace prefix."""
    if len(content) > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES:,} bytes")
    parser, builder, lines = expat.ParserCreate(), TreeBuilder(), {}

    def start(tag: str, attributes: dict[str, str]) -> None:
        lines[builder.start(tag.rpartition(":")[2].lower(), {})] = parser.CurrentLineNumber

    def document_type(name: str, system_id: str | None, public_id: str | None, has_declarations: int) -> None:
        if system_id or has_declarations:
            raise ValueError(f"line {parser.CurrentLineNumber} has a DOCTYPE, whose entities are never read")

    parser.buffer_text = True
    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: builder.end(tag.rpartition(":")[2].lower())
    parser.CharacterDataHandler = builder.data
    parser.StartDoctypeDeclHandler = document_type
    parser.Parse(content, True)
    return builder.close(), lines


def _object(element: Element, number: int, line: int) -> VocObject:
    name = tidy_name(_text(element, "name"))
    if not name:
        raise ValueError("the object has no <name>.")
    boxes = element.findall("bndbox")
    if len(boxes) != 1:
        raise ValueError(f"the object has {len(boxes)} <bndbox> elements, but needs one.")
    corners = [_number(boxes[0], corner) for corner in _CORNERS]
    for corner, value in zip(_CORNERS, corners, strict=True):
        if not math.isfinite(value):
            raise ValueError(f"the object's <{corner}> is {_text(boxes[0], corner)!r:.40}, which is not a number.")
    if corners[0] > corners[2] or corners[1] > corners[3]:
        raise ValueError(f"the object's xmin, ymin, xmax and ymax are {corners}, so a minimum is above its maximum.")
    difficult = _text(element, "difficult").lower()
    if difficult not in _FLAGS:
        raise ValueError(f"the object's <difficult> is {difficult!r:.40}, but must be 0 or 1.")
    return VocObject(name, corners, _FLAGS[difficult], number, line)


def _text(element: Element, path: str) -> str:
    return element.findtext(path, "").strip()


def _number(element: Element, path: str) -> float:
    try:
        return float(_text(element, path))
    except ValueError:
        return math.nan


def _side(root: Element, path: str) -> int:
    """A stated side, or 0 if it makes no sense. The image file then tells."""
    side = _number(root, path)
    return int(side) if 0 < side <= MAX_SIDE and side.is_integer() else 0
