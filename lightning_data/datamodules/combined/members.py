"""The named DataModules of a split, and whether they mean the same by a label."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import combinations
from typing import Any

from lightning_data.datamodules.base import DataModule
from lightning_data.datamodules.nested import as_datamodule
from lightning_data.errors import concerning, listed, warn
from lightning_data.splits.corpus import Corpus
from lightning_data.splits.mixed import MixedCorpus
from lightning_data.splits.split import Split

Members = dict[str, DataModule]
Labels = Mapping[str, Any]
"""What a model learns from a member, as its state has it: ``"classes"``, ``"task"`` and ``"categories"``."""
UNNAMED = ""
"""The name of a DataModule that is given by itself, in place of a mapping."""


def as_members(value: Any, split: str) -> Members:
    """The members that an argument stands for. A checkpoint has plain data in place of each."""
    if value is None:
        return {}
    if isinstance(value, list | tuple):
        raise ValueError(f'{split}= needs a name for each DataModule, as in {split}={{"first": a, "second": b}}.')
    if not isinstance(value, Mapping) or isinstance(value.get("class_path"), str):
        return {UNNAMED: as_datamodule(value, split)}
    if not value:
        raise ValueError(f"{split}= is empty. Give it a DataModule, or leave it out.")
    for name in value:
        if not (isinstance(name, str) and name):
            raise ValueError(f"{split}= has the name {name!r}. Each name must be text that is not empty.")
    return {name: as_datamodule(member, place(split, name)) for name, member in value.items()}


def place(split: str, name: str) -> str:
    """What messages call a member, as in ``val["clean"]``."""
    return split if name == UNNAMED else f'{split}["{name}"]'


def naming(split: str, name: str) -> AbstractContextManager[None]:
    """Put a member's place in front of its warnings and errors."""
    return concerning(place(split, name))


@contextmanager
def in_role(split: str, name: str, member: DataModule) -> Iterator[None]:
    """As `naming`. A member whose first place is not in training is told so, and keeps out of the fit's position."""
    member._is_only_evaluated = split != "train"
    try:
        with naming(split, name):
            yield
    finally:
        del member._is_only_evaluated


def most_alike(classes: Sequence[str], trained: Sequence[Labels]) -> Labels:
    """Of the labels of each training member, those that data with these classes is scored by."""
    names = set(classes)
    return max(trained, key=lambda own: (own["classes"] == list(classes), len(names.intersection(own["classes"]))))


def warn_of_other_labels(split: str, classes: Mapping[str, Sequence[str]]) -> None:
    """Warn if two members have a class in common, but not its label."""
    labels = {member: {name: label for label, name in enumerate(own)} for member, own in classes.items()}
    for (first, ours), (second, theirs) in combinations(labels.items(), 2):
        moved = [name for name, label in ours.items() if theirs.get(name, label) != label and name != "N/A"]
        if moved:
            warn(
                f"{place(split, first)} and {place(split, second)} have different labels for {listed(moved)}. "
                "Unless the model has a head for each, give both the same classes=."
            )
            return


def warn_of_stray_holdouts(validated: Members, trained: Members) -> None:
    """Warn of a validation set that is the default holdout of its data, unless training leaves out the same rows.

    It is then a small part of data that was meant to be scored in full, or it has rows that are trained on.
    """
    training = [split for member in trained.values() for split in _training_splits(member._corpus)]
    for name, member in validated.items():
        held = _default_holdout(member._corpus)
        if held is None or member in trained.values() or any(_leaves_out(split, held) for split in training):
            continue
        warn(
            f"{place('val', name)} has no validation split of its own, so only {len(held.rows):,} of its "
            f'{len(held.source):,} rows are scored. Pass it val_split="all" to score them all. If it is also '
            "trained on, give it the split options of the training member."
        )


def _training_splits(corpus: Corpus) -> list[Split]:
    """The training split, or that of each member of a mixture."""
    parts = corpus.members.values() if isinstance(corpus, MixedCorpus) else [corpus]
    return [part.splits["train"] for part in parts if "train" in part.splits]


def _default_holdout(corpus: Corpus) -> Split | None:
    """The validation split, if it was taken from the training rows although no option asks for that."""
    if isinstance(corpus, MixedCorpus) or "val" in corpus.sources:
        return None
    rules = corpus.rules
    if any(rule is not None for rule in (rules.val_split, rules.fold, rules.split_column)):
        return None
    return corpus.splits.get("val")


def _leaves_out(train: Split, held: Split) -> bool:
    """Whether a training split seems to be of the same data as a holdout, and has none of its rows."""
    if len(train.source) != len(held.source) or train.is_sharded != held.is_sharded:
        return False
    return len(held.rows_without(train.rows)) == len(held.rows)
