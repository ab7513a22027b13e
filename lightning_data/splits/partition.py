"""From sources to splits: hold out validation rows, take subsets, then exclude, and count what each step removes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from lightning_data.errors import DataError, listed, warn
from lightning_data.sampling import multilabel
from lightning_data.sampling.ranges import RowRanges, same_rows
from lightning_data.sampling.splits import holdout, k_fold
from lightning_data.sampling.subsets import SubsetMethod, subset
from lightning_data.sources.source import Source
from lightning_data.split_names import SPLITS
from lightning_data.splits import sharded
from lightning_data.splits.assigned import by_split_column, in_fold
from lightning_data.splits.exclusions import excluded_rows
from lightning_data.splits.groups import group_identities, group_names, groups_of, warn_of_shared_groups
from lightning_data.splits.split import Split, SplitRules

NOT_VALIDATED = "classes of the training rows that it lacks"
"""The note on a holdout or a fold that has no row of some classes."""

_USUAL_HOLDOUT = 0.1
_Splits = dict[str, Split]


def partition(sources: Mapping[str, Source], rules: SplitRules, classes: Sequence[str]) -> _Splits:
    """The splits that have rows. `classes` are for messages."""
    whole = {name: Split.of(source) for name, source in sources.items() if len(source)}
    if any(split.is_sharded for split in whole.values()):
        sharded.check_rules(rules)
    if rules.split_column is not None and whole:
        whole = by_split_column(whole, rules.split_column)
    _warn_of_idle_rules(whole, rules)
    splits = _labelled_only(whole) if rules.needs_labels else whole
    splits = _with_test(splits, rules)
    splits = _with_validation(splits, rules, classes)
    splits = _with_subsets(splits, rules, classes)
    if "train" in splits and (rules.fold is not None or rules.groups is not None):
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
    given = {name: getattr(rules, name) for name in ("fold", "groups", "test_split", "train_subset")}
    if rules.val_split not in (0, "test"):
        given["val_split"] = rules.val_split
    for option, value in given.items():
        if value is not None and whole.keys() - {"predict"}:
            warn(f"{option} has no effect: it divides the training split, and the data has only {listed(list(whole))}.")


def _labelled_only(whole: _Splits) -> _Splits:
    """The splits without their unlabelled rows, and without any split that is left empty. "predict" keeps all."""
    splits = {}
    for name, split in whole.items():
        if name != "predict":
            rows = _labelled_rows(split)
            split = _only(split, rows).noting("rows without a label", len(split.rows) - len(rows))
        if len(split.rows):
            splits[name] = split
    return splits


def _labelled_rows(split: Split) -> np.ndarray | RowRanges:
    target = split.source.row_targets
    if not split.is_sharded:
        return split.rows[target.labelled()[split.rows]]
    return split.rows_without(target.unlabelled_rows()) if target.has_labels() else RowRanges([], [])


def _only(split: Split, rows: np.ndarray | RowRanges) -> Split:
    """Some of a split's rows as a whole split, with its notes."""
    return replace(split.keeping(rows), full_size=len(rows))


def _divided(train: Split, held: np.ndarray | RowRanges) -> tuple[Split, Split]:
    """What is left to train on, and what is held out. `held` is a mask of the training rows, or rows in shards."""
    if isinstance(held, RowRanges):
        kept = _only(train, train.rows_without(held))
        return kept, Split.of(train.source, held).noting(*sharded.NOTE)
    return _only(train, train.rows[~held]), Split.of(train.source, train.rows[held])


def _with_test(splits: _Splits, rules: SplitRules) -> _Splits:
    if rules.test_split is None or "train" not in splits:
        return splits
    if "test" in splits:
        raise DataError(f"test_split={rules.test_split} is given, but the data has a test split. Leave it out.")
    if rules.test_split == "all":
        return _training_rows_as("test", splits)
    train = splits["train"]
    kept, test = _divided(train, _held_out(train, "test_split", rules.test_split, rules))
    if not len(test.rows):
        raise DataError("test_split finds nothing to hold out: no class has a second row or group.")
    return splits | {"train": kept, "test": test}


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
    if rules.val_split is None and rules.fold is None and "val" in splits:
        return _as_they_are(splits, rules)
    if rules.val_split == "all":
        if "val" in splits:
            raise DataError('val_split="all" is given, but the data has a validation split. Leave it out.')
        return _training_rows_as("val", splits)

    train = splits["train"]
    if isinstance(rules.groups, str):
        warn_of_shared_groups(rules.groups, others)
    kept, val = _divided(train, _validation_rows(train, rules))
    if "val" in splits:
        kept = kept.noting("rows of the data set's own validation split, unused", len(splits["val"].rows))
    if not len(val.rows):
        warn("There is no validation split: no class has a second row or group to hold out. Pass val_split=0.")
        return others | {"train": kept}
    if train.is_sharded and rules.needs_labels and rules.val_split is None and rules.fold is None:
        sharded.warn_of_usual_holdout(len(val.rows))
    if rules.fold_column is not None and rules.groups is not None:
        _warn_of_divided_groups(kept, val, rules)
    val = val.noting(NOT_VALIDATED, listed(_lost_classes(val, train.rows, classes), 20))
    return others | {"train": kept, "val": val}


def _training_rows_as(name: str, splits: _Splits) -> _Splits:
    """The splits with the training split under another name, for data that is only evaluated on."""
    others = dict(splits)
    others[name] = others.pop("train")
    return others


def _as_they_are(splits: _Splits, rules: SplitRules) -> _Splits:
    """Splits from which nothing is held out. Groups can then only be checked, and only if every split has them."""
    if rules.groups is not None and "train" in splits:
        if isinstance(rules.groups, str):
            try:
                warn_of_shared_groups(rules.groups, splits)
            except DataError as error:
                warn(f"The splits cannot be checked for shared groups: {error}")
        elif rules.test_split is None:
            group_names(rules.groups, splits["train"].source)  # refuses an array of the wrong length
            warn("groups has no effect, since no training rows are held out. Pass val_split or num_folds with it.")
    return splits


def _validation_rows(train: Split, rules: SplitRules) -> np.ndarray | RowRanges:
    """Which training rows are for validation, as `_divided` takes them."""
    if rules.fold is None:
        assert not isinstance(rules.val_split, str)
        return _held_out(train, "val_split", rules.val_split or _USUAL_HOLDOUT, rules)
    if rules.fold_column is not None:
        return in_fold(train, rules.fold_column, rules.fold)
    assert rules.num_folds is not None
    if train.is_sharded:
        return sharded.fold(train, rules.num_folds, rules.fold, rules.split_seed)
    source, rows = train.source, train.rows
    if (memberships := source.row_targets.memberships(rows)) is not None:
        return multilabel.folds(memberships, _identities(train, rules), rules.num_folds, rules.split_seed) == rules.fold
    groups = None if rules.groups is None else groups_of(train, rules.groups)
    if groups is not None and groups.dtype.kind == "f":
        groups = np.unique(groups, return_inverse=True)[1]  # scikit-learn refuses NaN
    return k_fold(source.row_strata[rows], groups, rules.num_folds, rules.fold, rules.split_seed)


def _held_out(train: Split, option: str, amount: int | float, rules: SplitRules) -> np.ndarray | RowRanges:
    """A share of the training rows, as `_divided` takes it. It is stratified, unless they lie in shards."""
    source, rows = train.source, train.rows
    if isinstance(amount, int) and amount >= len(rows):
        raise ValueError(f"{option}={amount} leaves none of the {len(rows)} training rows. Hold out fewer.")
    if train.is_sharded:
        return sharded.held_out(train, amount, rules)
    identities = _identities(train, rules)
    if (memberships := source.row_targets.memberships(rows)) is not None:
        return multilabel.portion(memberships, identities, amount, rules.split_seed, is_kept=False)
    return holdout(source.row_strata[rows], identities, amount, rules.split_seed)


def _identities(split: Split, rules: SplitRules) -> np.ndarray:
    """(N,) a number that is the same for rows that must stay together."""
    if rules.groups is None:
        return split.source.row_identities[split.rows]
    return group_identities(groups_of(split, rules.groups))


def _warn_of_divided_groups(train: Split, val: Split, rules: SplitRules) -> None:
    shared = val.rows[np.isin(_identities(val, rules), _identities(train, rules))]
    if len(shared):
        warn(
            f"fold_column={rules.fold_column!r} divides groups: {len(shared):,} validation rows, such as "
            f"{val.source.describe(shared[0])}, are in a group that also has training rows. Pass num_folds instead."
        )


def _with_subsets(splits: _Splits, rules: SplitRules, classes: Sequence[str]) -> _Splits:
    amounts = {"train": rules.train_subset, "val": rules.eval_subset, "test": rules.eval_subset}
    seed = rules.split_seed if rules.subset_seed is None else rules.subset_seed
    subsets = {}
    for name, split in splits.items():
        if (amount := amounts.get(name)) is None:
            continue
        if split.is_sharded:
            kept = split.keeping(sharded.subset(split, amount, rules.subset_method, seed))
            if rules.subset_method != "first":
                kept = kept.noting(*sharded.NOTE)
        else:
            kept = split.keeping(split.rows[_subset(split, amount, rules.subset_method, seed)])
        subsets[name] = _noting_lost_classes(kept, split.rows, classes, f"The {name} subset")
    return splits | subsets


def _subset(split: Split, amount: int | float, method: SubsetMethod, seed: int) -> np.ndarray:
    """The places of the rows that a subset keeps."""
    source, rows = split.source, split.rows
    identities = source.row_identities[rows]
    if method == "stratified":
        if (memberships := source.row_targets.memberships(rows)) is not None:
            return np.flatnonzero(multilabel.portion(memberships, identities, amount, seed, is_kept=True))
        if source.row_targets.has_rare_strata:
            method = "nested"  # scikit-learn rounds a rare class down to nothing
    return subset(source.row_strata[rows], identities, amount, method, seed)


def _prediction_split(whole: _Splits, splits: _Splits, rules: SplitRules) -> _Splits:
    """The split to predict on, for data that names none.

    It is the first of these that exists: a whole evaluation split that has unlabelled rows, the test split, the
    validation split, and the whole training split if that has unlabelled rows.
    """
    unlabelled = []
    if rules.needs_labels:
        unlabelled = [split for split in whole.values() if len(_labelled_rows(split)) < len(split.rows)]
    preferred = [split for split in unlabelled if not _is_training(split, whole.get("train"))]
    evaluated = [splits[name] for name in ("val", "test") if name in splits]
    candidates = preferred or evaluated or unlabelled
    return {"predict": candidates[-1]} if candidates else {}


def _is_training(split: Split, train: Split | None) -> bool:
    return train is not None and split.source is train.source and same_rows(split.rows, train.rows)


def _lost_classes(split: Split, before: np.ndarray, classes: Sequence[str]) -> list[str]:
    """The classes that the rows `before` had, and that a split of the same source lacks. Shards are not read for it."""
    if split.is_sharded:
        return []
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
