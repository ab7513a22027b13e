"""What a ``data.yaml`` says. It is parsed to nodes and never constructed, so no tag runs and no anchor is expanded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import yaml

from lightning_data.errors import DataError
from lightning_data.split_names import LABELLED_SPLITS, split_named
from lightning_data.targets.keypoints import MAX_POINTS

MAX_BYTES = 2**22
"""A larger YAML file is refused."""

MAX_CLASS = 10**6
"""Classes are numbered below this."""

_MAX_TEXT = 4096
_KEYS = ("path", "train", "val", "test", "names", "nc", "kpt_shape", "kpt_names", "flip_idx")
_PLAIN_TAGS = {f"tag:yaml.org,2002:{kind}" for kind in "str int float bool null timestamp value seq map".split()}  # noqa: SIM905


@dataclass(frozen=True)
class Description:
    """The keys of a ``data.yaml`` that are used.

    Attributes:
        name: What messages call the file.
        path: The root of the data as it is written, or "".
        splits: The folders and lists of images of each split, as they are written.
        names: The name of each class by its number, in order. Empty if nothing names the classes.
        point_shape: ``kpt_shape``: the points of a pose, and the numbers of each.
        point_names: ``kpt_names``, of the first class.
        mirror: ``flip_idx``.
    """

    name: str
    path: str = ""
    splits: Mapping[str, Sequence[str]] = field(default_factory=dict)
    names: Mapping[int, str] = field(default_factory=dict)
    point_shape: tuple[int, int] | None = None
    point_names: Sequence[str] | None = None
    mirror: Sequence[int] | None = None


class _Fault(Exception):
    """A value that is not what its key takes."""

    def __init__(self, node: yaml.Node, cause: str) -> None:
        super().__init__(f"line {node.start_mark.line + 1}: {cause}")


def is_description(content: bytes, name: str) -> bool:
    """Whether a YAML file describes YOLO data, rather than a training run or something else."""
    try:
        keys = _top_level(content, name)
    except DataError:
        return False
    return bool(keys.keys() & {"names", "nc"}) and bool(keys.keys() & {"train", "val", "test", "path"})


def parse_description(content: bytes, name: str) -> Description:
    """Read a ``data.yaml``. Names stay as they are spelled, also ``no`` and ``007``."""
    keys = _top_level(content, name)
    if not keys.keys() & {"names", "nc"}:
        raise DataError(f"{name} does not name the classes. Add a line such as names: [cat, dog].")
    try:
        return Description(
            name=name,
            path=_text(keys["path"]) if "path" in keys else "",
            splits={split: _texts(keys[split]) for split in LABELLED_SPLITS if split in keys},
            names=_class_names(keys.get("names"), keys.get("nc")),
            point_shape=_point_shape(keys["kpt_shape"]) if "kpt_shape" in keys else None,
            point_names=_point_names(keys["kpt_names"]) if "kpt_names" in keys else None,
            mirror=[_number(item) for item in _items(keys["flip_idx"])] if "flip_idx" in keys else None,
        )
    except _Fault as fault:
        raise DataError(f"{name}, {fault}") from None


def _top_level(content: bytes, name: str) -> dict[str, yaml.Node]:
    """The value of each key that is used and is not empty."""
    if len(content) > MAX_BYTES:
        raise DataError(f"{name} is larger than the limit of {MAX_BYTES:,} bytes for a YAML file.")
    try:
        root = yaml.compose(content, yaml.SafeLoader)
    except yaml.reader.ReaderError as error:
        raise DataError(f"{name} cannot be read at position {error.position}. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise DataError(f"{name}, line {line}: this is not valid YAML ({error.problem}).") from None
    except (ValueError, OverflowError, RecursionError) as error:  # an escape that is no character; deep nesting
        raise DataError(f"{name} cannot be read as YAML: {error}.") from None
    if not isinstance(root, yaml.MappingNode):
        raise DataError(f"{name} must have the keys train, val and names, each at the start of a line.")
    keys: dict[str, yaml.Node] = {}
    for key, value in root.value:
        if not isinstance(key, yaml.ScalarNode) or len(key.value) > _MAX_TEXT:
            continue
        word = split_named(key.value) or key.value
        is_empty = value.tag.endswith(":null") or (value.tag in _PLAIN_TAGS and not value.value)
        if word not in _KEYS or is_empty:
            continue
        if word in keys:
            raise DataError(f"{name}, line {key.start_mark.line + 1}: {word} is given a second time. Remove one.")
        keys[word] = value
    return keys


def _class_names(names: yaml.Node | None, count: yaml.Node | None) -> dict[int, str]:
    if names is None:
        assert count is not None
        return {number: str(number) for number in range(_number(count))}
    if isinstance(names, yaml.MappingNode):
        table: dict[int, str] = {}
        for key, value in names.value:
            if _number(key) in table:
                raise _Fault(key, f"the class {_number(key)} is named a second time. Give each its own number.")
            table[_number(key)] = _text(value)
    else:
        table = dict(enumerate(map(_text, _items(names))))
    if count is not None and _number(count) != len(table):
        raise _Fault(count, f"nc is {_number(count)}, but there are {len(table)} names. Correct one of them.")
    return dict(sorted(table.items()))


def _point_shape(node: yaml.Node) -> tuple[int, int]:
    shape = [_number(item) for item in _items(node)]
    if len(shape) != 2 or not 1 <= shape[0] <= MAX_POINTS or shape[1] not in (2, 3):
        raise _Fault(node, f"kpt_shape must be up to {MAX_POINTS} points and then 2 or 3, as in [17, 3].")
    return shape[0], shape[1]


def _point_names(node: yaml.Node) -> list[str]:
    return _texts(node.value[0][1] if isinstance(node, yaml.MappingNode) else node)


def _texts(node: yaml.Node) -> list[str]:
    if isinstance(node, yaml.ScalarNode):
        return [_text(node)]
    return [_text(item) for item in _items(node)]


def _items(node: yaml.Node) -> list[yaml.Node]:
    _check_tag(node)
    if not isinstance(node, yaml.SequenceNode):
        raise _Fault(node, "this must be a list, as in [a, b].")
    return node.value


def _text(node: yaml.Node) -> str:
    _check_tag(node)
    if not isinstance(node, yaml.ScalarNode):
        raise _Fault(node, "this must be one value, not a list or a mapping.")
    if len(node.value) > _MAX_TEXT or "\0" in node.value:
        raise _Fault(node, f"a value must be text of at most {_MAX_TEXT:,} characters.")
    return node.value.strip()


def _number(node: yaml.Node) -> int:
    text = _text(node)
    if not text.isdecimal() or int(text) >= MAX_CLASS:
        raise _Fault(node, f"{text!r:.40} must be a whole number from 0 to {MAX_CLASS - 1:,}.")
    return int(text)


def _check_tag(node: yaml.Node) -> None:
    if node.tag not in _PLAIN_TAGS:
        raise _Fault(node, f"the tag {node.tag!r:.80} is not read. Write a plain value.")
