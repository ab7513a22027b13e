"""The sources of a mixture's members, end to end."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lightning_data.columns import Strings, checksum
from lightning_data.sources.source import Source
from lightning_data.targets.concatenating import Sections, concatenated


class MemberSource(NamedTuple):
    """One source of a member.

    Attributes:
        member: The member's number.
        name: The member's name.
        origin: The split that the member's data puts the source in.
        source: Has the merged classes.
    """

    member: int
    name: str
    origin: str
    source: Source

    def paths(self) -> Iterator[str]:
        """What the mixture calls each row."""
        own = self.source.checked_columns.get("path")
        if isinstance(own, Strings):
            return (f"{self.name}/{path}" for path in own)
        return (f"{self.name}/{self.origin}/{row}" for row in range(len(self.source)))


class MixedSource(Source):
    """All rows of all members. Every split of a mixture is some of these rows."""

    def __init__(self, parts: Sequence[MemberSource]) -> None:
        self.parts = parts
        self.sections = Sections([len(part.source) for part in parts])
        self.holds_text = parts[0].source.holds_text
        self.doubts = [f"Member {part.name}: {doubt}" for part in parts for doubt in part.source.doubts]
        self.row_targets = concatenated([part.source.row_targets for part in parts])

    def __len__(self) -> int:
        return int(self.sections.starts[-1])

    @cached_property
    def columns(self) -> Mapping[str, Any]:
        return {"path": Strings.of(path for part in self.parts for path in part.paths())}

    def read(self, rows: np.ndarray) -> list[Any]:
        return self.sections.gather(rows, lambda part, own_rows: self.parts[part].source.read(own_rows))

    def describe(self, row: int) -> str:
        part, own_row = self.sections.locate(row)
        return self.parts[part].source.describe(own_row)

    def fingerprint(self) -> int:
        """That of the members' training sources, so that a resumed run does not mind new validation rows."""
        return checksum([np.array([part.source.fingerprint() for part in self.parts if part.origin == "train"])])

    def members_of(self, rows: np.ndarray) -> np.ndarray:
        """(N,) int64: the member that each of some rows is from."""
        return np.array([part.member for part in self.parts], np.int64)[self.sections.numbers(rows)]

    def section_of(self, source: Source) -> int:
        """The place of a member's source in `parts`."""
        return next(number for number, part in enumerate(self.parts) if part.source is source)

    def start_of(self, source: Source) -> int:
        """The row at which a member's source begins."""
        return int(self.sections.starts[self.section_of(source)])
