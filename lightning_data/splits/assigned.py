"""The options ``split_column`` and ``fold_column``: splits that the user has drawn."""

from collections.abc import Mapping

import numpy as np

from lightning_data.errors import DataError, listed
from lightning_data.sources.named_columns import distinct_values, named_column
from lightning_data.split_names import SPLIT_BY_WORD, SPLITS
from lightning_data.splits.split import Split

_IS_VALIDATION = {"true": "val", "false": "train", "1": "val", "0": "train"}  # as in fastai's column is_valid


def by_split_column(whole: Mapping[str, Split], column: str) -> dict[str, Split]:
    """The splits that a column names. A source without any value in it stays the split that it is."""
    if not any(column in split.source.checked_columns for split in whole.values()):
        named_column(next(iter(whole.values())).source, column, "split_column")  # raises, and lists the columns
    splits: dict[str, Split] = {}
    origins: dict[str, str] = {}
    seen = set()
    for origin, split in whole.items():
        if id(split.source) in seen:  # as when a flat folder is for training and for prediction
            continue
        seen.add(id(split.source))
        for name, part in _divided(origin, split, column).items():
            if name in splits:
                raise DataError(
                    f"split_column={column!r} puts rows of both the data's {origins[name]} and {origin} splits into "
                    f"{name}. Make the column agree with the folders, or leave it out."
                )
            splits[name], origins[name] = part, origin
    return splits


def in_fold(train: Split, column: str, fold: int) -> np.ndarray:
    """(N,) whether each training row has this fold. Rows without a fold, or with -1, are always trained on."""
    values, codes = distinct_values(named_column(train.source, column, "fold_column"))
    if words := [value for value in values if value and not value.removeprefix("-").isdecimal()]:
        raise DataError(f"fold_column={column!r} must hold whole numbers, but it has {listed(words)}.")
    matches = np.array([bool(value) and int(value) == fold for value in values])
    held = matches[codes[train.rows]]
    if held.all() or not held.any():
        raise ValueError(
            f"fold={fold} would leave no rows to {'train' if held.any() else 'validate'} on: "
            f"fold_column={column!r} has {listed([value for value in values if value], 20)}."
        )
    return held


def _divided(origin: str, split: Split, column: str) -> dict[str, Split]:
    source = split.source
    if column not in source.checked_columns:
        return {origin: split}
    values, codes = distinct_values(named_column(source, column, "split_column"))
    if values == [""]:
        return {origin: split}
    meanings = SPLIT_BY_WORD | (_IS_VALIDATION if "val" in column.lower() else {})
    if unknown := [value for value in values if value and value.lower() not in meanings]:
        raise DataError(
            f"split_column={column!r} has {listed(unknown)}, but a split is one of {listed(list(SPLIT_BY_WORD), 20)}. "
            "For numbered folds, use fold_column."
        )
    names = np.array([meanings.get(value.lower(), "") for value in values])[codes]
    unassigned = names == ""
    if (lost := np.flatnonzero(unassigned & source.row_targets.labelled())).size:
        raise DataError(
            f"split_column={column!r} is empty for {len(lost):,} labelled rows, such as {source.describe(lost[0])}. "
            "Give each row a split."
        )
    parts = {name: Split.of(source, np.flatnonzero(names == name)) for name in SPLITS if (names == name).any()}
    first = next(iter(parts))
    return parts | {first: parts[first].noting("rows in no split", int(unassigned.sum()))}
