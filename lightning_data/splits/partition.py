"""From sources to splits: hold out validation rows, take subsets, then exclude, and count what each step removes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from lightning_data.errors import DataError, listed, warn
from lightning_data.sampling.splits import holdout, k_fold
from lightning_data.sampling.subsets import subset
from lightning_data.sources.source import Source
from lightning_data.split_names import SPLITS
from lightning_data.splits.exclusions import excluded_rows
from lightning_data.splits.groups import group_identities, group_names, warn_of_shared_groups
from lightning_data.splits.split import Split, SplitRules

NOT_VALIDATED = "classes of the training rows that it lacks"
"""The note on a holdout or a fold that has no row of some classes."""

_USUAL_HOLDOUT = 0.1
_Splits = dict[str, Split]


def partition(sources: Mapping[str, Source], rules: SplitRules, classes: Sequence[str]) -> _Splits:
    """The splits that have rows. `classes` are for messages."""
    whole = {name: Split.of(source) for name, source in sources.items() if len(source)}
    _warn_of_idle_rules(whole, rules)
    splits = _labelled_only(whole) if rules.needs_labels else whole
    splits = _with_validation(splits, rules, classes)
    splits = _with_subsets(splits, rules, classes)
    if "train" in splits and (rules.num_folds or rules.groups is not None):
        splits["train"] = _noting_lost_classes(splits["train"], whole["train"].rows, classes, "The training split")
    if "predict" not in splits:
        splits = splits | _prediction_split(whole, splits, rules)
    if rules.exclude is not None:
        served = {name: split.source for name, split in splits.items()}
        excluded = excluded_rows(rules.exclude, served, rules.root, sources)
        splits = {name: split.without(excluded[name], "rows excluded") for name, split in splits.items()}
    return {name: splits[name] for name in SPLITS if name in splits and len(splits[name].rows)}


def _warn_of_idle_rules(whole: _Splits, rules: SplitRules) -> None:
    """Say so if an option divides a training split that the data does not have."""
    if "train" in whole:
        return
    given = {"num_folds": rules.num_folds, "groups": rules.groups, "train_subset": rules.train_subset}
    if rules.val_split not in (0, "test"):
        given["val_split"] = rules.val_split
    for option, value in given.items():
        if value is not None and whole.keys() - {"predict"}:
            warn(f"{option} has no effect: it divides the training split, and the data has only {listed(list(whole))}.")


def _labelled_only(whole: _Splits) -> _Splits:
    """Each split but the one for prediction without its unlabelled rows, if it has others."""
    splits = {}
    for name, split in whole.items():
        if name != "predict":
            rows = np.flatnonzero(split.source.row_targets.labelled())
            split = Split.of(split.source, rows).noting("rows without a label", len(split.rows) - len(rows))
        if len(split.rows):
            splits[name] = split
    return splits


def _with_validation(splits: _Splits, rules: SplitRules, classes: Sequence[str]) -> _Splits:
    others = {name: split for name, split in splits.items() if name != "val"}
    if rules.val_split == "test":
        if "test" not in splits:
            raise DataError('val_split="test" needs a test split with labels, and the data has none.')
        return _as_they_are(others | {"val": splits["test"]}, rules)
    if rules.val_split == 0:
        return _as_they_are(others, rules)
    if "train" not in splits:
        return splits
    if rules.val_split is None and rules.num_folds is None and "val" in splits:
        return _as_they_are(splits, rules)

    train = splits["train"]
    if isinstance(rules.groups, str):
        warn_of_shared_groups(rules.groups, others)
    held = _held_out(train, rules)
    kept = replace(Split.of(train.source, train.rows[~held]), notes=train.notes)
    if "val" in splits:
        kept = kept.noting("rows of the data set's own validation split, unused", len(splits["val"].rows))
    if not held.any():
        warn("There is no validation split: no class has a second row or group to hold out. Pass val_split=0.")
        return others | {"train": kept}
    val = Split.of(train.source, train.rows[held])
    val = val.noting(NOT_VALIDATED, listed(_lost_classes(val, train.rows, classes), 100))
    return others | {"train": kept, "val": val}


def _as_they_are(splits: _Splits, rules: SplitRules) -> _Splits:
    """Splits from which nothing is held out. Groups can then only be checked, and only if every split has them."""
    if rules.groups is not None and "train" in splits:
        if isinstance(rules.groups, str):
            warn_of_shared_groups(rules.groups, splits)
        else:
            group_names(rules.groups, splits["train"].source)  # refuses an array of the wrong length
            warn("groups has no effect, since no training rows are held out. Pass val_split or num_folds with it.")
    return splits


def _held_out(train: Split, rules: SplitRules) -> np.ndarray:
    """(N,) which training rows are for validation."""
    source, rows = train.source, train.rows
    strata = source.row_strata[rows]
    groups = None if rules.groups is None else group_names(rules.groups, source)[rows]
    if rules.num_folds is not None and rules.fold is not None:
        return k_fold(strata, groups, rules.num_folds, rules.fold, rules.split_seed)
    amount = rules.val_split or _USUAL_HOLDOUT
    assert not isinstance(amount, str)
    if isinstance(amount, int) and amount >= len(rows):
        raise ValueError(f"val_split={amount} leaves none of the {len(rows)} training rows. Hold out fewer.")
    identities = source.row_identities[rows] if groups is None else group_identities(groups)
    return holdout(strata, identities, amount, rules.split_seed)


def _with_subsets(splits: _Splits, rules: SplitRules, classes: Sequence[str]) -> _Splits:
    amounts = {"train": rules.train_subset, "val": rules.eval_subset, "test": rules.eval_subset}
    seed = rules.split_seed if rules.subset_seed is None else rules.subset_seed
    subsets = {}
    for name, split in splits.items():
        if (amount := amounts.get(name)) is None:
            continue
        source, rows, method = split.source, split.rows, rules.subset_method
        if method == "stratified" and source.row_targets.has_rare_strata:
            method = "nested"  # scikit-learn rounds a rare class down to nothing
        places = subset(source.row_strata[rows], source.row_identities[rows], amount, method, seed)
        subsets[name] = _noting_lost_classes(replace(split, rows=rows[places]), rows, classes, f"The {name} subset")
    return splits | subsets


def _prediction_split(whole: _Splits, splits: _Splits, rules: SplitRules) -> _Splits:
    """An evaluation split that has unlabelled rows, whole; else the test or validation split; else unlabelled rows."""
    unlabelled = []
    if rules.needs_labels:
        unlabelled = [split for split in whole.values() if not split.source.row_targets.labelled().all()]
    training = whole["train"].source if "train" in whole else None
    preferred = [split for split in unlabelled if split.source is not training]
    evaluated = [splits[name] for name in ("val", "test") if name in splits]
    candidates = preferred or evaluated or unlabelled
    return {"predict": candidates[-1]} if candidates else {}


def _lost_classes(split: Split, before: np.ndarray, classes: Sequence[str]) -> list[str]:
    """The classes that the rows `before` had, and that a split of the same source lacks."""
    had = np.flatnonzero(split.source.count_classes(before))
    has = np.flatnonzero(split.source.count_classes(split.rows))
    return [classes[label] for label in np.setdiff1d(had, has)]


def _noting_lost_classes(split: Split, before: np.ndarray, classes: Sequence[str], what: str) -> Split:
    """The split, with a warning and a note if it has lost classes."""
    lost = _lost_classes(split, before, classes)
    if lost:
        had = np.count_nonzero(split.source.count_classes(before))
        warn(f"{what} has lost {len(lost)} of its {had} classes: {listed(lost)}.")
    return split.noting("classes lost", listed(lost, 100))
