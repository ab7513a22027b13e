"""What the names of folders and files say: whether they hold images or masks, of which split, and of what."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from lightning_data.spelling import composed
from lightning_data.split_names import split_named

Role = Literal["images", "masks", "instances"]

_WORD = re.compile(r"[^\W\d_]+|\d+")
_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=JPEG|.PNG)(?=Images)|(?=annot)")
_IMAGE_WORD = re.compile(r"(left|jpe?g|png)?(images?|imgs?)|frames?|photos?|raw|inputs?|originals?")
_MASK_WORD = re.compile(
    r"masks?|labels?|labell?ed|anns?|annots?|annotations?|segs?|segmentations?(class\w*)?|semantics?|trimaps?"
    r"|gts?|gtfine|(ground)?truths?"
)
_INSTANCE_WORD = re.compile(r"instances?|objects?|panoptic")
_FILLER_WORD = re.compile(r"set|data|dir")

_MASK_AFFIX = r"(?:seg_?)?mask|labels?|annotation|seg|segmentation|gt|groundtruth"
_IMAGE_AFFIX = r"image|img|rgb|sat|raw|input"


def _affixed(words: str) -> re.Pattern[str]:
    """Matches one of some words at the end or the start of a name, with what sets it off."""
    return re.compile(rf"(?:^|[ ._-]+|(?<=\d))(?:{words})$|^(?:{words})(?:[ ._-]+|(?=\d))", re.IGNORECASE)


MASK_AFFIX = _affixed(_MASK_AFFIX)
"""What marks a file among the images as a mask."""

ANY_MASK_AFFIX = _affixed(rf"{_MASK_AFFIX}|l|m|lab|(?:gtfine_)?label(?:train)?ids|train_id")
"""What the name of a file that is known to be a mask may have beyond that of its image."""

IMAGE_AFFIX = _affixed(rf"{_IMAGE_AFFIX}|leftimg8bit")
"""What the name of an image may have beyond that of its mask."""


class FolderMeaning(NamedTuple):
    """What a folder's path says. For ``val/bonn/left_images`` it is images, val, ("bonn",) and ("left",).

    Attributes:
        role: What the folder holds, if its path says so.
        split: The split that it belongs to, likewise.
        context: The other parts of the path. An image and its mask have the same.
        qualifiers: The other words of the parts that give the role.
    """

    role: Role | None
    split: str | None
    context: tuple[str, ...]
    qualifiers: tuple[str, ...]


def is_array(name: str) -> bool:
    """Whether a file is one of NumPy's. A mask may be such a file, but an image may not."""
    return name.lower().endswith(".npy")


def meaning_of(parts: Iterable[str]) -> FolderMeaning:
    """The meaning of a path, from its parts. The last that names a role counts."""
    role, split = None, None
    context, qualifiers = list[str](), list[str]()
    for part in parts:
        words = [word.lower() for word in _WORD.findall(_JOINT.sub(" ", composed(part)))]
        own_role = _role_of(words)
        splits = {split_named(word) for word in words} - {None}
        others = [word for word in words if not _says_role_or_split(word)]
        # Below a split, a folder such as train/ or test_tubes/ may be named for what its images show.
        is_split = len(splits) == 1 and (split is None or (split == "train" and not others))
        if is_split:
            split = splits.pop()
        if own_role:
            role = own_role
            qualifiers += others
        elif is_split:
            context += others
        elif role == "masks" and len(words) == 1 and _INSTANCE_WORD.fullmatch(words[0]):
            role = "instances"
        elif part:
            context.append(composed(part))
    return FolderMeaning(role, split, tuple(context), tuple(qualifiers))


def _role_of(words: list[str]) -> Role | None:
    if any(map(_MASK_WORD.fullmatch, words)):
        return "instances" if any(map(_INSTANCE_WORD.fullmatch, words)) else "masks"
    return "images" if any(map(_IMAGE_WORD.fullmatch, words)) else None


def _says_role_or_split(word: str) -> bool:
    return bool(split_named(word)) or any(kind.fullmatch(word) for kind in (_IMAGE_WORD, _MASK_WORD, _FILLER_WORD))
