"""The images below one folder, in order, with the names of their classes."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Literal

import numpy as np

from lightning_data.columns import Strings
from lightning_data.errors import DataError, warn
from lightning_data.files.trees import Listing, join
from lightning_data.spelling import composed
from lightning_data.targets.target import UNLABELLED

FolderRule = Literal["torchvision", "timm"]

EXTENSIONS = tuple(".jpg .jpeg .jpe .jfif .png .bmp .gif .tif .tiff .webp .avif .jp2 .ppm .pgm .pbm .pnm".split())  # noqa: SIM905

_UNREAD_EXTENSIONS = tuple(".heic .heif .jxl .dcm .exr .tga .psd .svg .dng .cr2 .cr3 .nef .arw .nii .nii.gz".split())  # noqa: SIM905
_NUMBER = re.compile(r"\d+")


class MissingImages(DataError):
    """A table has lines whose images are not there."""


@dataclass(frozen=True)
class FolderImages:
    """The rows of a split, before the splits have agreed on one list of classes.

    Attributes:
        top: The split's folder.
        paths: From the root of the tree.
        names: The classes that this split knows of, with images or without.
        codes: (N,) int64: each row's place in `names`, or -1.
        notes: What was left out, for `Source.notes`.
        doubts: Signs that the data is not read as it was meant, for `Source.doubts`.
        columns: Those of a table, with a value for each row.
    """

    top: str
    paths: Strings
    names: Sequence[str]
    codes: np.ndarray
    notes: Mapping[str, int | str] = field(default_factory=dict)
    doubts: Sequence[str] = ()
    columns: Mapping[str, np.ndarray | Strings] = field(default_factory=dict)

    @classmethod
    def below(cls, top: str, listings: Mapping[str, Listing], rule: FolderRule) -> "FolderImages":
        """The images at any depth below the folder `top`. Those directly in it have no class."""
        within = {
            folder: composed(folder[len(top) :].lstrip("/"))
            for folder in listings
            if not top or f"{folder}/".startswith(f"{top}/")
        }
        folders = sorted(within, key=lambda folder: (within[folder].partition("/")[0], within[folder]))
        places: dict[str, int] = {}
        codes, counts = [], []
        others, unread = Counter[str](), list[str]()

        def paths() -> Iterable[str]:
            for folder in folders:
                files = listings[folder].files
                images = sorted(filter(is_image, files), key=composed)
                if rule == "torchvision":
                    name = within[folder].partition("/")[0]
                elif images or not listings[folder].folders:
                    name = posixpath.basename(within[folder])
                else:
                    name = ""
                codes.append(places.setdefault(name, len(places)) if name else UNLABELLED)
                counts.append(len(images))
                if len(images) < len(files):
                    others["files that are not images"] += len(files) - len(images)
                    unread.extend(join(folder, file) for file in files if file.lower().endswith(_UNREAD_EXTENSIONS))
                yield from (join(folder, name) for name in images)

        found = cls(top, Strings.of(paths()), list(places), np.repeat(np.array(codes, np.int64), counts), others)
        if unread:
            doubt = f"{len(unread):,} pictures in formats that are not read are left out, such as {unread[0]}."
            warn(f"{doubt} Convert them to PNG or JPEG.")
            found = found.doubting(doubt)
        return found._in_natural_order() if rule == "timm" else found

    def counts(self) -> dict[str, int]:
        """The number of images of each class."""
        counts = np.bincount(self.codes[self.codes != UNLABELLED], minlength=len(self.names))
        return dict(zip(self.names, counts.tolist(), strict=True))

    def labelled(self, names: Iterable[str | None]) -> "FolderImages":
        """The same rows with other classes: a name or `None` for each."""
        places: dict[str, int] = {}
        codes = [UNLABELLED if name is None else places.setdefault(name, len(places)) for name in names]
        return replace(self, names=list(places), codes=np.array(codes, np.int64))

    def only(self, classes: Collection[str], note: str) -> "FolderImages":
        """The rows of some classes, and those that have none. The others are counted under `note`."""
        wanted = np.array([name in classes for name in self.names] + [True])
        kept = self.where(wanted[self.codes], note)
        places = np.append(np.cumsum(wanted[:-1]) - 1, UNLABELLED)
        return replace(kept, names=list(compress(self.names, wanted)), codes=places[kept.codes])

    def without_empty_classes(self) -> "FolderImages":
        """The same rows, knowing only of the classes that they have."""
        return self.only({name for name, count in self.counts().items() if count}, note="")

    def where(self, keep: np.ndarray, note: str) -> "FolderImages":
        """The rows of a mask. The others are counted under `note`."""
        if keep.all():
            return self
        paths = Strings.of(compress(self.paths, keep))
        columns = {
            name: Strings.of(compress(column, keep)) if isinstance(column, Strings) else column[keep]
            for name, column in self.columns.items()
        }
        kept = replace(self, paths=paths, codes=self.codes[keep], columns=columns)
        return kept.noting(note, len(keep) - len(paths))

    def noting(self, note: str, value: int | str) -> "FolderImages":
        """The same rows, with one more note of what was left out."""
        return replace(self, notes={**self.notes, note: value})

    def doubting(self, doubt: str) -> "FolderImages":
        """The same rows, with one more sentence for the audit. It must hold no absolute path."""
        return replace(self, doubts=(*self.doubts, doubt))

    def _in_natural_order(self) -> "FolderImages":
        order = np.fromiter(map(natural_key, self.paths), object, len(self.paths)).argsort(kind="stable")
        return replace(self, paths=Strings.of(map(self.paths.__getitem__, order)), codes=self.codes[order])


def is_image(name: str) -> bool:
    """Whether a file counts as an image. Its format is told from its content, when it is read."""
    return name.lower().endswith(EXTENSIONS)


def natural_key(name: str) -> str:
    """Sorts ``img2`` before ``IMG10``, as timm's key of that name does, at a fraction of the memory."""
    return _NUMBER.sub(_sortable_number, composed(name).lower())


def _sortable_number(match: re.Match[str]) -> str:
    """Text that sorts before any letter, then by its count of digits, then by its digits."""
    digits = str(int(match[0]))
    return f"\0{chr(len(digits))}{digits}"
