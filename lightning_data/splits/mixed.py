"""The corpus of a mixture: its members' classes merged by name, and their splits joined."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from lightning_data.errors import DataError, listed, warn
from lightning_data.sources.mixed import MemberSource, MixedSource
from lightning_data.sources.source import Source
from lightning_data.split_names import SPLITS
from lightning_data.splits.corpus import Corpus
from lightning_data.splits.exclusions import excluded_rows
from lightning_data.splits.split import Split
from lightning_data.targets.objects import Id, Objects
from lightning_data.targets.renumbering import MergedClasses, renumbered
from lightning_data.targets.target import Target

NEW_CATEGORY_IDS = "category ids that are new, since the members differ in them"
"""A note of the mixture's source."""

_NEW_IMAGE_IDS = "image ids that are new, since some occur twice"


@dataclass(frozen=True, eq=False)
class MemberCorpus(Corpus):
    """A member's corpus with the merged classes. Its splits are the member's own, and are not drawn again."""

    drawn: Mapping[str, Split] = field(default_factory=dict)

    @cached_property
    def listed_splits(self) -> dict[str, Split]:
        return dict(self.drawn)


@dataclass(frozen=True, eq=False, kw_only=True)
class MixedCorpus(Corpus):
    """Each split is the members' splits of that name, end to end.

    Attributes:
        members: By name.
        source: Has the rows of every split.
    """

    members: Mapping[str, MemberCorpus]
    source: MixedSource

    @cached_property
    def listed_splits(self) -> dict[str, Split]:
        return self._joined({name: member.listed_splits for name, member in self.members.items()})

    @cached_property
    def splits(self) -> dict[str, Split]:
        return self._joined({name: member.splits for name, member in self.members.items()})

    def sizes(self, split: str) -> list[int]:
        """The rows that each member has in a split."""
        return [len(own.splits[split].rows) if split in own.splits else 0 for own in self.members.values()]

    def _joined(self, splits_by_member: Mapping[str, Mapping[str, Split]]) -> dict[str, Split]:
        joined = {}
        for split in SPLITS:
            parts = {name: own[split] for name, own in splits_by_member.items() if split in own}
            if parts:
                rows = np.concatenate([self.source.start_of(part.source) + part.rows for part in parts.values()])
                notes = {f"{name}: {what}": note for name, part in parts.items() for what, note in part.notes.items()}
                joined[split] = Split(self.source, rows, sum(part.full_size for part in parts.values()), notes)
        return joined


def mixed_corpus(corpora: Mapping[str, Corpus], exclude: Any) -> MixedCorpus:
    """The corpus of some members, by name, without the rows that the mixture's own option ``exclude`` names."""
    _check_alike(corpora)
    merged = MergedClasses()
    tables = {name: merged.add(corpus.classes, _placeholders(corpus)) for name, corpus in corpora.items()}
    _warn_of_spellings(merged.names)
    members = {name: _with_classes(corpus, tables[name], merged.names) for name, corpus in corpora.items()}
    parts = [
        MemberSource(number, name, member.origin(source), source)
        for number, (name, member) in enumerate(members.items())
        for source in {id(source): source for source in member.sources.values()}.values()
    ]
    notes = {}
    if all(isinstance(part.source.row_targets, Objects) for part in parts):
        notes = _give_ids(parts, _category_ids(corpora, tables, len(merged.names)))
    source = MixedSource(parts)
    source.notes = notes
    sources = {split: source for split in SPLITS if any(split in own.listed_splits for own in members.values())}
    if exclude is not None:
        rows = np.concatenate(list(excluded_rows(exclude, sources, "", sources).values()))
        members = {name: _without(member, source, rows) for name, member in members.items()}
    skips = any(corpus.rules.on_error == "skip" for corpus in corpora.values())
    rules = replace(next(iter(corpora.values())).rules, on_error="skip" if skips else "raise")
    return MixedCorpus(sources, rules, merged.names, members=members, source=source)


def _check_alike(corpora: Mapping[str, Corpus]) -> None:
    """Refuse members whose labels do not mean the same kind of thing."""
    for name, corpus in corpora.items():
        if any(source.shard_layout is not None for source in corpus.sources.values()):
            raise ValueError(
                f"Member {name} is in shards, which are read in an order of their own, and a mixture draws rows from "
                "anywhere. List all the shards in one WebDatasetDataModule, or use CombinedDataModule."
            )
    labelled = {name: corpus for name, corpus in corpora.items() if any(map(_has_labels, corpus.sources.values()))}
    first_name, first = next(iter((labelled or corpora).items()))
    for name, corpus in labelled.items():
        pair = f"Member {first_name} has {{}}, but member {name} has {{}}."
        if corpus.label_kind != first.label_kind:
            kinds = (f"{own.label_kind or 'plain'} labels" for own in (first, corpus))
            raise DataError(f"{pair.format(*kinds)} Give both the same task=.")
        if corpus.label_kind == "regression" and list(corpus.classes) != list(first.classes):
            values = (f"the values {listed(own.classes)}" for own in (first, corpus))
            raise DataError(f"{pair.format(*values)} Give both the same, in one order.")
        if _is_nameless(corpus) != _is_nameless(first) and set(corpus.classes).isdisjoint(first.classes):
            names = (f"the classes {listed(own.classes)}" for own in (first, corpus))
            raise DataError(f"{pair.format(*names)} Classes are merged by name, so name the numbers with classes=.")


def _has_labels(source: Source) -> bool:
    return bool(source.row_targets.labelled().any())


def _is_nameless(corpus: Corpus) -> bool:
    return all(name == str(number) for number, name in enumerate(corpus.classes))


def _placeholders(corpus: Corpus) -> set[int]:
    return {label for source in corpus.sources.values() for label in source.row_targets.placeholder_classes()}


def _warn_of_spellings(classes: Sequence[str]) -> None:
    spellings: dict[str, str] = {}
    for name in classes:
        other = spellings.setdefault(" ".join(name.casefold().replace("_", " ").split()), name)
        if other != name:
            warn(f'The mixture has the classes "{other}" and "{name}". If they are one, spell them alike.')


def _with_classes(corpus: Corpus, table: np.ndarray, classes: Sequence[str]) -> MemberCorpus:
    """A member's corpus on copies of its sources. The member itself keeps its own labels."""
    copies = {id(source): copy.copy(source) for source in corpus.sources.values()}
    for source in copies.values():
        source.row_targets = renumbered(source.row_targets, table, classes)
    sources = {split: copies[id(source)] for split, source in corpus.sources.items()}
    drawn = {name: replace(split, source=copies[id(split.source)]) for name, split in corpus.listed_splits.items()}
    return MemberCorpus(sources, corpus.rules, classes, drawn)


def _category_ids(corpora: Mapping[str, Corpus], tables: Mapping[str, np.ndarray], count: int) -> Sequence[Id] | None:
    """The data's own id of each merged class, if each class has one id and each id one class."""
    pairs = {
        pair
        for name, corpus in corpora.items()
        for source in corpus.sources.values()
        for pair in zip(tables[name].tolist(), _objects(source.row_targets).category_ids, strict=True)
    }
    if len(pairs) == len({own for _, own in pairs}) == count:
        return [own for _, own in sorted(pairs)]
    return None


def _give_ids(parts: Sequence[MemberSource], category_ids: Sequence[Id] | None) -> dict[str, int | str]:
    """Give each class and each image one id in all sources, and return notes on the ids that are new."""
    targets = [_objects(part.source.row_targets) for part in parts]
    notes: dict[str, int | str] = {}
    if category_ids is None:
        category_ids = list(range(1, len(targets[0].names or ()) + 1))
        notes[NEW_CATEGORY_IDS] = len(category_ids)
    image_ids = np.concatenate([objects.image_ids for objects in targets])
    if len(np.unique(image_ids)) < len(image_ids):
        notes[_NEW_IMAGE_IDS] = len(image_ids)
    first = 1
    for part, objects in zip(parts, targets, strict=True):
        if _NEW_IMAGE_IDS in notes:
            objects = replace(objects, image_ids=first + np.arange(len(objects)), spelled_ids=None)
        part.source.row_targets = replace(objects, category_ids=category_ids)
        first += len(objects)
    return notes


def _objects(target: Target) -> Objects:
    assert isinstance(target, Objects)
    return target


def _without(member: MemberCorpus, source: MixedSource, rows: np.ndarray) -> MemberCorpus:
    drawn = {
        name: split.without(rows - source.start_of(split.source), "rows excluded by the mixture")
        for name, split in member.drawn.items()
    }
    return replace(member, drawn=drawn)
