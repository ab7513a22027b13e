"""Rows that are an image file with a mask file."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from lightning_data.columns import Strings
from lightning_data.errors import DataError, warn
from lightning_data.files.trees import Tree, is_url
from lightning_data.formats.masks.pairing import Pair
from lightning_data.sources.ahead import ReadAhead
from lightning_data.sources.files import FileSource
from lightning_data.targets.label_map import PlainMap
from lightning_data.targets.masks import Masks


class MaskFiles:
    """The mask file of each row, or "" for none."""

    def __init__(self, tree: Tree, paths: Strings) -> None:
        self.tree, self.paths = tree, paths
        self._files = ReadAhead(tree.read)
        self._started: list[list[str]] = []
        self._held: dict[str, bytes] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return MaskFiles, (self.tree, self.paths)

    def prefetch(self, rows: np.ndarray) -> None:
        """Begin to read the files of a batch."""
        paths = self.paths.take(rows)
        self._files.start(paths)
        self._started = [*self._started[-1:], paths]

    def read(self, rows: np.ndarray) -> list[bytes]:
        """The contents of some rows' files. A batch that was begun may be asked for in parts."""
        paths, held = self.paths.take(rows), self._held
        if batch := next((batch for batch in self._started if batch[: len(paths)] == paths), None):
            self._started = [other for other in self._started if other is not batch]
            with suppress(DataError):  # it is raised again below, if it concerns these rows
                self._held = held = dict(zip(batch, self._files.read(batch), strict=True))
        if held.keys() >= set(paths):
            return [held[path] for path in paths]
        return self.tree.read(paths)

    def describe(self, row: int) -> str:
        """What a message calls a row's mask."""
        return self.tree.describe(self.paths[row])


class MaskedImageSource(FileSource):
    """One row for each pair.

    A pair that lacks a file is a row too, so that an audit can report it and ``exclude`` can name it.

    Args:
        tree: Holds the files.
        pairs: In the order of the rows.
        label_map: What the stored values mean, if the format knows.
        classes: The name of each label, likewise.
        labelled: Whether the images are to have masks.
    """

    def __init__(
        self,
        tree: Tree,
        pairs: Sequence[Pair],
        label_map: PlainMap | None,
        classes: Sequence[str] | None,
        labelled: bool = True,
    ) -> None:
        super().__init__(tree, Strings.of(pair.image or pair.mask for pair in pairs), classes=classes)
        faults = {row: fault for row, pair in enumerate(pairs) if (fault := _fault(tree, pair, labelled))}
        self._without_image = {row: faults[row] for row in faults if pairs[row].fault or not pairs[row].image}
        self._masks = MaskFiles(tree, Strings.of(pair.mask for pair in pairs))
        self._labelled = labelled
        self.mask_annotations = Masks(
            self._masks.read,
            len(pairs),
            labelled=np.full(len(pairs), labelled),
            describe=self._masks.describe,
            unusable=faults,
            label_map=label_map,
        )

    def read(self, rows: np.ndarray) -> list[bytes]:
        if missing := self._without_image.keys() & rows.tolist():
            raise DataError(self._without_image[min(missing)])
        return super().read(rows)

    def prefetch(self, rows: np.ndarray) -> None:
        super().prefetch(rows)
        if self._labelled and is_url(self.location):
            self._masks.prefetch(rows)


def _fault(tree: Tree, pair: Pair, labelled: bool) -> str:
    if pair.fault:
        return pair.fault
    if not pair.image:
        return f"The mask {tree.describe(pair.mask)} has no image."
    return f"{tree.describe(pair.image)} has no mask." if labelled and not pair.mask else ""


def masked_sources(
    tree: Tree,
    splits: Mapping[str, Sequence[Pair]],
    label_map: PlainMap | None,
    classes: Sequence[str] | None,
    notes: Mapping[str, int | str],
) -> dict[str, MaskedImageSource]:
    """A source for each split that has pairs. One without any mask is for prediction, unless it is for training."""
    sources = {}
    for split, pairs in splits.items():
        if pairs:
            labelled = split == "train" or any(pair.mask for pair in pairs)
            if split == "val" and not labelled:
                warn(f"The validation images of {tree.location} have no masks, so they serve only for prediction.")
            sources[split] = MaskedImageSource(tree, pairs, label_map, classes, labelled)
    next(iter(sources.values())).notes = {what: note for what, note in notes.items() if note}
    return sources
