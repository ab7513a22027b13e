"""A summary of a DataModule, for a terminal or a notebook."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lightning_data.errors import listed
from lightning_data.explore import summaries


@dataclass(frozen=True, repr=False)
class Info:
    """What `DataModule.info` returns.

    Attributes:
        name: The DataModule's class.
        sizes: The rows that each split serves.
        full_sizes: The rows that each had before any subset or exclusion.
        dims: The shape of the model's input for one row; `None` stands for a length that varies.
        dtype: Its type, such as ``"float32"``.
        classes: The name of each label.
        transforms: The ops of ``"train"`` and of ``"eval"``.
        notes: For each split, whatever was skipped, dropped, clipped or renumbered, and what was found.
    """

    name: str
    sizes: Mapping[str, int]
    full_sizes: Mapping[str, int]
    dims: tuple[int | None, ...]
    dtype: str
    classes: Sequence[str]
    transforms: Mapping[str, Sequence[str]]
    notes: Mapping[str, Mapping[str, int | str]]

    @property
    def num_classes(self) -> int:
        """The number of classes."""
        return len(self.classes)

    def _lines(self) -> summaries.Lines:
        lines = []
        for split, size in self.sizes.items():
            of = "" if size == self.full_sizes[split] else f" of {self.full_sizes[split]:,}"
            lines.append((split, f"{size:,}{of} rows"))
            notes = self.notes.get(split, {}).items()
            lines += [("", f"{what}: {note:,}" if isinstance(note, int) else f"{what}: {note}") for what, note in notes]
        shape = " x ".join("any" if side is None else str(side) for side in self.dims)
        lines.append(("input", f"{shape} {self.dtype}".strip()))
        lines.append(("classes", f"{self.num_classes:,}: {listed(self.classes, 10)}" if self.classes else "none"))
        for side, ops in self.transforms.items():
            lines += [("" if place else f"{side} ops", op) for place, op in enumerate(ops or ["none"])]
        return lines

    def __repr__(self) -> str:
        return summaries.as_text(self.name, self._lines())

    def _repr_html_(self) -> str:
        return summaries.as_html(self.name, self._lines())
