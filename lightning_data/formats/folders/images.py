"""The images below one folder, in order, with the names of their classes."""

import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Literal

import numpy as np

from lightning_data.columns import Strings
from lightning_data.files.trees import Listing, join
from lightning_data.sources.source import UNLABELLED

FolderRule = Literal["torchvision", "timm"]

EXTENSIONS = tuple(".jpg .jpeg .jpe .jfif .png .bmp .gif .tif .tiff .webp .avif .jp2 .ppm .pgm .pbm .pnm".split())  # noqa: SIM905

_NUMBER = re.compile(r"\d+")


@dataclass(frozen=True)
class Images:
    """The rows of a split, before the splits have agreed on one list of classes.

    Attributes:
        top: The split's folder.
        paths: From the root of the tree.
        names: The classes that this split knows of, with images or without.
        codes: (N,) int64: each row's place in `names`, or -1.
        notes: How many files were left out, for each reason.
    """

    top: str
    paths: Strings
    names: Sequence[str]
    codes: np.ndarray
    notes: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def below(cls, top: str, listings: Mapping[str, Listing], rule: FolderRule) -> "Images":
        """Those directly in `top` have no class. `listings` may hold other folders too."""
        within = {
            folder: composed(folder[len(top) :].lstrip("/"))
            for folder in listings
            if not top or f"{folder}/".startswith(f"{top}/")
        }
        folders = sorted(within, key=lambda folder: (within[folder].partition("/")[0], within[folder]))
        places: dict[str, int] = {}
        codes, counts, others = [], [], Counter[str]()

        def paths() -> Iterable[str]:
            for folder in folders:
                files = listings[folder].files
                images = sorted(filter(is_image, files), key=composed)
                name = within[folder].partition("/")[0] if rule == "torchvision" else posixpath.basename(within[folder])
                is_class = name and (rule == "torchvision" or images or not listings[folder].folders)
                codes.append(places.setdefault(name, len(places)) if is_class else UNLABELLED)
                counts.append(len(images))
                others["files that are not images"] += len(files) - len(images)
                yield from (join(folder, name) for name in images)

        found = cls(top, Strings.of(paths()), list(places), np.repeat(np.array(codes, np.int64), counts), +others)
        return found._in_natural_order() if rule == "timm" else found

    def counts(self) -> dict[str, int]:
        """The number of images of each class."""
        return dict(
            zip(self.names, np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:].tolist(), strict=True)
        )

    def labelled(self, names: Iterable[str | None]) -> "Images":
        """The same rows with other classes: a name or `None` for each."""
        places: dict[str, int] = {}
        codes = [UNLABELLED if name is None else places.setdefault(name, len(places)) for name in names]
        return replace(self, names=list(places), codes=np.array(codes, np.int64))

    def only(self, classes: Collection[str], note: str) -> "Images":
        """Without the rows of other classes, which are counted under `note`."""
        wanted = np.array([name in classes for name in self.names] + [True])
        kept = self.where(wanted[self.codes], note)
        places = np.append(np.cumsum(wanted[:-1]) - 1, UNLABELLED)
        return replace(kept, names=list(compress(self.names, wanted)), codes=places[kept.codes])

    def where(self, keep: np.ndarray, note: str) -> "Images":
        """The rows of a mask. The others are counted under `note`."""
        if keep.all():
            return self
        paths = Strings.of(compress(self.paths, keep))
        return replace(self, paths=paths, codes=self.codes[keep]).noting(note, len(keep) - len(paths))

    def noting(self, note: str, count: int) -> "Images":
        """With one more count of what was left out."""
        return replace(self, notes={**self.notes, note: count})

    def _in_natural_order(self) -> "Images":
        order = np.fromiter(map(natural_key, self.paths), object, len(self.paths)).argsort(kind="stable")
        return replace(self, paths=Strings.of(map(self.paths.__getitem__, order)), codes=self.codes[order])


def is_image(name: str) -> bool:
    """Whether a file counts as an image. Its format is told from its content, when it is read."""
    return name.lower().endswith(EXTENSIONS)


def composed(name: str) -> str:
    """One spelling of accents, which macOS stores apart from their letters and other systems do not."""
    return unicodedata.normalize("NFC", name)


def natural_key(name: str) -> str:
    """Sorts ``img2`` before ``IMG10``, as timm's key of that name does, at a fraction of the memory."""
    return _NUMBER.sub(lambda match: f"\0{chr(len(digits := str(int(match[0]))))}{digits}", composed(name).lower())
