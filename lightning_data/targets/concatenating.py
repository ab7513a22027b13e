"""The targets of several sources, end to end."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from lightning_data.columns import Strings
from lightning_data.errors import DataError
from lightning_data.targets.class_sets import ClassSets
from lightning_data.targets.instance_masks import InstanceMasks
from lightning_data.targets.keypoints import Keypoints
from lightning_data.targets.label_map import LabelMap
from lightning_data.targets.labels import ClassLabels, NoLabels, Values
from lightning_data.targets.masks import Masks
from lightning_data.targets.objects import Objects
from lightning_data.targets.ragged import Ragged
from lightning_data.targets.scores import Scores
from lightning_data.targets.stored_mask import StoredMask
from lightning_data.targets.target import Target


class Sections:
    """Rows that are end to end in sections of some lengths.

    Attributes:
        starts: (S + 1,) where each section begins.
    """

    def __init__(self, lengths: Sequence[int]) -> None:
        self.starts = np.cumsum([0, *lengths])

    def numbers(self, rows: Any) -> Any:
        """The section of each of some rows."""
        return np.searchsorted(self.starts, rows, side="right") - 1

    def locate(self, row: int) -> tuple[int, int]:
        """The section of a row, and its place there."""
        section = int(self.numbers(row))
        return section, int(row - self.starts[section])

    def divide(self, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each section that has any of some rows, with their places in `rows` and in the section."""
        sections = self.numbers(rows)
        for section in np.unique(sections).tolist():
            places = np.flatnonzero(sections == section)
            yield section, places, rows[places] - self.starts[section]

    def gather(self, rows: np.ndarray, read: Callable[[int, np.ndarray], Any]) -> list[Any]:
        """An item for each row, from ``read(section, its rows)``."""
        items: list[Any] = [None] * len(rows)
        for section, places, own_rows in self.divide(rows):
            for place, item in zip(places.tolist(), read(section, own_rows), strict=True):
                items[place] = item
        return items


def concatenated(targets: Sequence[Target]) -> Target:
    """One target for the rows of several, which are of one kind and number their classes alike, or have no labels."""
    model = next((target for target in targets if target.labelled().any()), targets[0])
    parts: list[Any] = list(targets)
    if isinstance(model, Objects):
        return _objects(parts)
    if isinstance(model, Masks):
        return _ConcatenatedMasks(parts)
    if isinstance(model, ClassSets):
        parts = [own if isinstance(own, ClassSets) else model.like(np.full(len(own), -1)) for own in parts]
        tags = Ragged.concatenate([Ragged(own.offsets, own.numbers) for own in parts])
        return ClassSets(tags.offsets, tags.values, model.class_total, np.concatenate([own.known for own in parts]))
    if isinstance(model, ClassLabels):
        return ClassLabels(_labels(model, targets, -1))
    if isinstance(model, Scores):
        return Scores(_labels(model, targets, np.nan).astype(np.float32), model.names)
    if isinstance(model, Values):
        return Values(_labels(model, targets, -1))
    return NoLabels(sum(map(len, targets)))


def _labels(model: Target, targets: Sequence[Target], absent: float) -> np.ndarray:
    shape = model.take(np.zeros(0, np.int64)).shape[1:]
    columns = []
    for target in targets:
        if target.labelled().any():
            column = target.take(np.arange(len(target)))
        else:
            column = np.full((len(target), *shape), absent)
        if column.shape[1:] != shape:
            raise DataError(
                f"The members have labels of the shapes {shape} and {column.shape[1:]}. Give all one shape."
            )
        columns.append(column)
    return np.concatenate(columns)


def _objects(parts: Sequence[Objects]) -> Objects:
    starts = Sections([len(part) for part in parts]).starts.tolist()
    columns = "image_ids", "image_sizes", "xyxy", "labels", "area", "crowd", "ids"
    joined: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in columns}
    faults = {
        what: np.concatenate([part.faults[what] + start for part, start in zip(parts, starts) if what in part.faults])  # noqa: B905
        for what in dict.fromkeys(what for part in parts for what in part.faults)
    }
    spelled = None
    if any(part.spelled_ids is not None for part in parts):
        spelled = Strings.of(str(own) for part in parts for own in part.spelled_ids or part.image_ids)
    with_objects = [part for part in parts if len(part.labels)]
    used = {label for part in parts for label in np.unique(part.labels).tolist()}
    return Objects(
        offsets=np.cumsum(np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])),
        category_ids=parts[0].category_ids,
        spelled_ids=spelled,
        faults=faults,
        unusable=_unusable(parts),
        names=parts[0].names,
        placeholders=sorted({label for part in parts for label in part.placeholders} - used),
        dropped_category_ids=[own for part in parts for own in part.dropped_category_ids],
        masks=_instance_masks([part.masks for part in with_objects]),
        keypoints=_keypoints([part.keypoints for part in with_objects]),
        **joined,
    )


def _instance_masks(parts: Sequence[Any]) -> InstanceMasks | None:
    if not parts or any(part is None for part in parts):
        return None
    polygons = Ragged.concatenate([part.polygons for part in parts])
    runs = Ragged.concatenate([part.runs for part in parts])
    return InstanceMasks(polygons, runs, np.concatenate([part.run_sizes for part in parts]))


def _keypoints(parts: Sequence[Any]) -> Keypoints | None:
    if not parts or any(part is None or part.names != parts[0].names for part in parts):
        return None
    first = parts[0]
    return Keypoints(np.concatenate([part.points for part in parts]), first.names, first.skeleton, first.mirror)


def _unusable(targets: Sequence[Target]) -> dict[int, str]:
    starts = Sections([len(target) for target in targets]).starts[:-1].tolist()
    placed = zip(targets, starts, strict=True)
    return {start + row: why for target, start in placed for row, why in target.unusable_rows().items()}


class _ConcatenatedMasks(Masks):
    """Each part reads its own masks, and has its own map from stored values to the labels that all share."""

    def __init__(self, parts: Sequence[Masks]) -> None:
        self._parts, self._sections = parts, Sections([len(part) for part in parts])
        labelled = np.concatenate([part.labelled() for part in parts])
        super().__init__(self._read, len(labelled), labelled=labelled, unusable=_unusable(parts))
        self._meaning = parts[0].meaning

    def meaning_of(self, row: int) -> LabelMap:
        return self._parts[self._sections.locate(row)[0]].meaning

    def describe(self, row: int) -> str:
        part, own_row = self._sections.locate(row)
        return self._parts[part].describe(own_row)

    def stored(self, row: int) -> StoredMask:
        part, own_row = self._sections.locate(row)
        return self._parts[part].stored(own_row)

    def _read(self, rows: np.ndarray) -> list[Any]:
        return self._sections.gather(rows, lambda part, own_rows: self._parts[part].read(own_rows))

    def _looked_up(self, content: Any, row: int) -> tuple[StoredMask, np.ndarray]:
        part, own_row = self._sections.locate(row)
        return self._parts[part]._looked_up(content, own_row)
