"""A data set's sources, classes and splits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lightning_data.errors import DataError, check_choice, listed, warn
from lightning_data.sources.source import Source
from lightning_data.split_names import SPLITS
from lightning_data.splits.partition import partition
from lightning_data.splits.split import Split, SplitRules
from lightning_data.targets.class_numbers import MAX_CLASSES
from lightning_data.targets.target import LabelKind


@dataclass(frozen=True, eq=False)
class Corpus:
    """Sources, and the splits that some rules give of them. Each result is worked out once, when it is first used.

    Attributes:
        sources: By the split that the data set itself puts them in.
        rules: How to split them.
        given_classes: The names of the classes, where they do not come from the sources.
    """

    sources: Mapping[str, Source]
    rules: SplitRules
    given_classes: Sequence[str] | None = None

    @cached_property
    def classes(self) -> Sequence[str]:
        """The name of each class number of the sources. Where they have no names, the numbers as text."""
        if self.given_classes is not None:
            return self.given_classes
        named = [names for names in map(_class_names, self.sources.values()) if names is not None]
        if any(names != named[0] for names in named):
            raise DataError(f"The splits number their classes differently: {' and '.join(map(listed, named))}.")
        if named:
            return named[0]
        count = self._class_count()
        if count > MAX_CLASSES:
            raise DataError(
                f"The greatest label is {count - 1:,}. Labels number the classes from 0, up to {MAX_CLASSES:,}."
            )
        return [str(label) for label in range(count)]

    @cached_property
    def listed_splits(self) -> dict[str, Split]:
        """The splits, still with the rows that are known not to load. An audit reports on these."""
        count = self._class_count()
        if count > len(self.classes):
            raise DataError(f"The data has the label {count - 1}, but only {len(self.classes)} classes are named.")
        return partition(self.sources, self.rules, self.classes)

    @cached_property
    def splits(self) -> dict[str, Split]:
        """The splits that have rows to serve, in the order train, val, test, predict."""
        usable = {name: self._usable(name, split) for name, split in self.listed_splits.items()}
        return {name: split for name, split in usable.items() if len(split.rows)}

    def split(self, name: str) -> Split:
        """One split, or an error that says why there is none."""
        check_choice("split", name, SPLITS)
        if name in self.splits:
            return self.splits[name]
        source = self.sources.get(name)
        if source is not None and len(source) and self.rules.needs_labels and not source.row_targets.has_labels():
            field = "tokens" if source.holds_text else "image"
            raise DataError(
                f'The {name} split has no labels. Predict on it, or load it without them: returns=("{field}",).'
            )
        raise DataError(f"The data has no rows in a {name} split. Its splits are {listed(list(self.splits))}.")

    @property
    def first_split(self) -> str:
        """The name of the training split, else of the first that there is."""
        return next(iter(self.splits), "train")

    @property
    def label_kind(self) -> LabelKind | None:
        """The kind of the labels, as the option ``task`` names it; `None` if it has no name for them."""
        targets = [source.row_targets for source in self.sources.values()]
        return next((target.kind for target in targets if target.kind and target.has_labels()), None)

    def origin(self, source: Source) -> str:
        """The split that the data set itself puts a source in: ``"train"`` for the source of a holdout."""
        return next(name for name, own in self.sources.items() if own is source)

    def unserved_sources(self) -> dict[str, Source]:
        """The sources that no split serves, because batches need labels and none of their rows has one."""
        if not self.rules.needs_labels:
            return {}
        served = {id(split.source) for split in self.listed_splits.values()}
        idle = {name: source for name, source in self.sources.items() if len(source) and id(source) not in served}
        return {name: source for name, source in idle.items() if not source.row_targets.has_labels()}

    def _class_count(self) -> int:
        return max((source.row_targets.class_count() for source in self.sources.values()), default=0)

    def _usable(self, name: str, split: Split) -> Split:
        """The split without the rows that are known not to load, if these may be skipped."""
        faults = split.source.row_targets.unusable_rows()
        if not faults:
            return split
        lost = split.rows[np.isin(split.rows, list(faults))]
        if not len(lost):
            return split
        message = f"{faults[lost[0]]} {len(faults):,} of {len(split.source):,} images cannot be used."
        if self.rules.on_error != "skip":
            raise DataError(f'{message} Restore them, or pass on_error="skip" or exclude=data.audit().')
        if name != "predict":  # whose rows are another split's
            warn(f"Skipping images. {message}")
        return split.without(lost, "images skipped as missing or unreadable")


def _class_names(source: Source) -> list[str] | None:
    names = source.row_targets.class_names() or source.classes
    return None if names is None else list(names)
