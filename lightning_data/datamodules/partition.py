"""From sources to splits: hold out validation rows, take subsets, then exclude, and count what each step removes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from lightning_data.datamodules.options import CommonOptions
from lightning_data.datamodules.row_names import excluded_rows, group_identities, group_names
from lightning_data.errors import DataError, listed, warn
from lightning_data.formats.split_names import SPLITS
from lightning_data.sampling.splits import holdout, k_fold
from lightning_data.sampling.subsets import subset
from lightning_data.sources.source import UNLABELLED, Source

_USUAL_HOLDOUT = 0.1


@dataclass(frozen=True)
class Split:
    """Rows of a source, in the order in which they are served.

    Attributes:
        source: Where they are.
        rows: (N,) int64.
        full_size: How many there were before any subset or exclusion.
        notes: What was left out, and why.
    """

    source: Source
    rows: np.ndarray
    full_size: int
    notes: Mapping[str, int | str] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Source, rows: np.ndarray | None = None) -> "Split":
        """All of a source, or some of its rows."""
        rows = np.arange(len(source)) if rows is None else rows
        return cls(source, rows, len(rows))

    def noting(self, what: str, note: int | str) -> "Split":
        """The split with one more note, unless there is nothing to tell."""
        return replace(self, notes={**self.notes, what: note}) if note else self


def partition(
    sources: Mapping[str, Source], options: CommonOptions, classes: Sequence[str], labelled: bool, root: str
) -> dict[str, Split]:
    """The splits that have rows.

    Args:
        sources: By the split that the data set itself puts them in.
        options: Say how to split.
        classes: Names, for messages.
        labelled: Batches have labels, so rows without one are only for prediction.
        root: The folder that paths are relative to.
    """
    whole = {name: Split.of(source) for name, source in sources.items() if len(source)}
    splits = {name: _labelled(split) if labelled and name != "predict" else split for name, split in whole.items()}
    splits = {name: split for name, split in splits.items() if len(split.rows)}
    splits = _with_validation(splits, options)
    for name, amount in ("train", options.train_subset), ("val", options.eval_subset), ("test", options.eval_subset):
        if amount is not None and name in splits:
            splits[name] = _subset(name, splits[name], amount, options, classes)
    if "train" in splits and (options.num_folds or options.groups is not None):
        splits["train"] = _noting_lost_classes(splits["train"], whole["train"].rows, classes, "The training split")
    if "predict" not in splits:  # a split that has unlabelled rows is predicted on whole
        unlabelled = [
            split for name, split in whole.items() if labelled and len(_labelled(split).rows) < len(split.rows)
        ]
        evaluated = [splits[name] for name in ("val", "test") if name in splits]
        preferred = [split for split in unlabelled if split.source is not sources.get("train")]
        if candidates := preferred or evaluated or unlabelled:
            splits["predict"] = candidates[-1]
    if options.exclude is not None:
        served = {name: split.source for name, split in splits.items()}
        excluded = excluded_rows(options.exclude, served, root, sources)
        splits = {name: _without(split, excluded[name]) for name, split in splits.items()}
    return {name: splits[name] for name in SPLITS if name in splits and len(splits[name].rows)}


def _labelled(split: Split) -> Split:
    source = split.source
    if source.row_labels is None:
        return split if "label" in source.checked_columns else Split.of(source, split.rows[:0])
    rows = split.rows[source.row_labels != UNLABELLED]
    return Split.of(source, rows).noting("rows without a label", len(split.rows) - len(rows))


def _with_validation(splits: dict[str, Split], options: CommonOptions) -> dict[str, Split]:
    others = {name: split for name, split in splits.items() if name != "val"}
    if options.val_split == "test":
        if "test" not in splits:
            raise DataError('val_split="test" needs a test split with labels, and the data has none.')
        return others | {"val": splits["test"]}
    if options.val_split == 0:
        return others
    if "train" not in splits:
        return splits
    train = splits["train"]
    source, rows = train.source, train.rows
    names = None if options.groups is None else group_names(options.groups, source)[rows]
    groups = None if names is None else group_identities(names)
    if groups is not None and isinstance(options.groups, str):
        _check_groups_apart(groups, options.groups, splits)
    if options.num_folds is not None and options.fold is not None:
        held = k_fold(source.row_strata[rows], names, options.num_folds, options.fold, options.split_seed)
    elif options.val_split is None and "val" in splits:
        return splits
    else:
        amount = options.val_split or _USUAL_HOLDOUT
        if amount >= len(rows) and isinstance(amount, int):
            raise ValueError(f"val_split={amount} leaves none of the {len(rows)} training rows. Hold out fewer.")
        held = holdout(
            source.row_strata[rows],
            source.row_identities[rows] if groups is None else groups,
            amount,
            options.split_seed,
        )
        if not held.any():
            warn("There is no validation split: no class has a second row or group to hold out. Pass val_split=0.")
    kept = replace(Split.of(source, rows[~held]), notes=train.notes)
    kept = kept.noting(
        "rows of the data set's own validation split, unused", len(splits["val"].rows) if "val" in splits else 0
    )
    return others | {"train": kept} | ({"val": Split.of(source, rows[held])} if held.any() else {})


def _check_groups_apart(training: np.ndarray, groups: str, splits: Mapping[str, Split]) -> None:
    """A data set's own splits are not redrawn, so the most that can be done about a shared group is to say so."""
    for name in "val", "test":
        if name in splits and {groups, "path"} & splits[name].source.checked_columns.keys():
            source = splits[name].source
            if len(shared := np.flatnonzero(np.isin(group_identities(group_names(groups, source)), training))):
                warn(
                    f"{len(shared)} rows of the data set's own {name} split, such as {source.describe(shared[0])}, are "
                    "in a group that also has training rows."
                )


def _subset(name: str, split: Split, amount: int | float, options: CommonOptions, classes: Sequence[str]) -> Split:
    source, rows, method = split.source, split.rows, options.subset_method
    if method == "stratified" and source.box_annotations is not None:
        method = "nested"  # scikit-learn rounds a rare class down to nothing
    seed = options.split_seed if options.subset_seed is None else options.subset_seed
    kept = replace(split, rows=rows[subset(source.row_strata[rows], source.row_identities[rows], amount, method, seed)])
    return _noting_lost_classes(kept, rows, classes, f"The {name} subset")


def _noting_lost_classes(split: Split, before: np.ndarray, classes: Sequence[str], what: str) -> Split:
    had, has = (np.flatnonzero(split.source.count_classes(rows)) for rows in (before, split.rows))
    if not (lost := [classes[label] for label in np.setdiff1d(had, has)]):
        return split
    warn(f"{what} has lost {len(lost)} of its {len(had)} classes: {listed(lost)}.")
    return split.noting("classes lost", listed(lost, 100))


def _without(split: Split, excluded: np.ndarray) -> Split:
    rows = split.rows[~np.isin(split.rows, excluded)]
    return replace(split, rows=rows).noting("rows excluded", len(split.rows) - len(rows))
