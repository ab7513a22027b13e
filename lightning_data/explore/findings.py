"""The things that an audit can find."""

from dataclasses import dataclass

KINDS = {
    "layout": "Labels or files that are not read",
    "unreadable": "Unreadable files",
    "leaks": "Copies across splits",
    "similar": "Similar images across splits",
    "conflicts": "Copies with different labels",
    "duplicates": "Copies within a split",
    "missing_classes": "Missing classes",
    "rare_classes": "Rare classes",
    "tiny": "Tiny images",
    "blank": "Blank images or texts",
    "boxes": "Faulty boxes",
    "masks": "Faulty masks",
    "keypoints": "Faulty or missing keypoints",
}
"""The attributes of a `Report` that hold findings, gravest first, and their titles."""


@dataclass(frozen=True)
class Item:
    """A row that a finding is about.

    Attributes:
        split: The one that serves it.
        row: Its number in the source, as in `DataModule.indices`.
        name: Its path within the data, else ``"row 7"``.
        label: Its class name.
        size: An image's height and width.
        excluded: ``exclude=report`` leaves it out.
    """

    split: str
    row: int
    name: str
    label: str | None
    size: tuple[int, int] | None
    excluded: bool

    @property
    def facts(self) -> list[str]:
        """Its split, its label, and its width by its height, as text."""
        return [fact for fact in (self.split, self.label, self.size and "{1} x {0}".format(*self.size)) if fact]

    @property
    def fate(self) -> str:
        """What ``exclude=report`` does with it."""
        return "excluded" if self.excluded else "kept"


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong.

    Attributes:
        reason: What it is, in words.
        items: The rows concerned.
    """

    reason: str
    items: tuple[Item, ...]


@dataclass(frozen=True)
class Copies(Finding):
    """Rows that hold the same picture or text. One that is kept comes first.

    Attributes:
        exact: All are equal in every pixel or letter.
    """

    exact: bool


@dataclass(frozen=True)
class SimilarPair(Finding):
    """Two rows in different splits, of which one may be a changed copy of the other.

    The row of the split that is evaluated later comes first.

    Attributes:
        score: How well their details agree once they are aligned. Equal pictures score 1.
        mirrored: They agree when one is mirrored.
    """

    score: float
    mirrored: bool


@dataclass(frozen=True)
class ScarceClass(Finding):
    """A class that a split has too little of.

    Attributes:
        name: Of the class.
        split: Which split.
        count: Its rows there, its boxes, or the label masks that have it.
    """

    name: str
    split: str
    count: int
