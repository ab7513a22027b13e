"""Holdouts, folds and subsets of rows that lie in shards. Each is some whole shards and a part of one or two more.

So no split needs the shards of another, and no label has to be read. The rows are a stored format.
"""

import numpy as np

from lightning_data.errors import warn
from lightning_data.sampling.keyed import keyed
from lightning_data.sampling.ranges import RowRanges
from lightning_data.sampling.strata import share
from lightning_data.sampling.subsets import SubsetMethod
from lightning_data.splits.split import Split, SplitRules

NOTE = "rows chosen", "by whole shards, not by class"
"""What `DataModule.info` tells of such a split."""


def check_rules(rules: SplitRules) -> None:
    """Refuse the options that need a value for each row."""
    for option in ("groups", "split_column", "fold_column"):
        if getattr(rules, option) is not None:
            raise ValueError(
                f"{option} does not go with shards, which are split whole. Write each split into shards of its own."
            )
    if rules.subset_method == "per_class":
        raise ValueError(
            'subset_method="per_class" does not go with shards: it needs the label of every row. Leave it out, for a '
            'subset of whole shards, or pass "first".'
        )


def held_out(train: Split, amount: int | float, rules: SplitRules) -> RowRanges:
    """A share of the training rows. One row at least is left."""
    count = min(share(amount, len(train.rows)), len(train.rows) - 1)
    return _stretch(train, 0, count, "holdout", rules.split_seed)


def fold(train: Split, num_folds: int, number: int, seed: int) -> RowRanges:
    """The validation rows of one fold."""
    rows = len(train.rows)
    if rows < num_folds:
        raise ValueError(f"num_folds={num_folds} is more than the {rows} training rows. Use fewer folds.")
    return _stretch(train, rows * number // num_folds, rows * (number + 1) // num_folds, "folds", seed)


def subset(split: Split, amount: int | float, method: SubsetMethod, seed: int) -> RowRanges:
    """The rows that a subset keeps. A smaller subset lies within a larger one."""
    count = share(amount, len(split.rows))
    if method == "first":
        return split.ranges.at(RowRanges([0], [count]))
    return _stretch(split, 0, count, "subset", seed)


def warn_of_usual_holdout(held: int) -> None:
    """Say that labelled shards are held out although nobody asked for it."""
    warn(
        f"There are no validation shards, so {held:,} training rows are held out, by whole shards. If the shards are "
        "sorted by class, some classes are then never trained on. Pass val=, or val_split to confirm it (0 for none)."
    )


def _stretch(split: Split, start: int, stop: int, purpose: str, seed: int) -> RowRanges:
    """The rows from `start` to `stop`, when a split's shards are laid end to end in a random order."""
    assert split.source.shard_layout is not None
    bounds = split.ranges.searchsorted(split.source.shard_layout.starts)
    shards = np.argsort(keyed(np.arange(len(bounds) - 1), purpose, "shards", seed))
    firsts, lengths = bounds[shards], np.diff(bounds)[shards]
    before = np.cumsum(lengths) - lengths
    places = RowRanges(firsts + np.clip(start - before, 0, lengths), firsts + np.clip(stop - before, 0, lengths))
    return split.ranges.at(places)
